"""The quality benchmark, on a set small enough to score on paper."""

import json
import sys
from math import log2

import numpy as np
import pytest

from benchmarks.beir import LabelledSet, read_set, samples
from benchmarks.quality import main, score, score_texts
from benchmarks.tuned_peer import TunedBM25
from benchmarks.vectors import is_english, load_vectors

# Id, title, text, vector. The last two have one text and different vectors.
PASSAGES = [
    ("apple", "Apples", "grow on trees", [1, 0, 0, 0]),
    ("boat", "", "boats float", [0, 1, 0, 0]),
    ("cat", "", "cats purr", [0, 0, 1, 0]),
    ("twin", "", "cats purr", [0, 0, 0, 1]),
]
QUERIES = [
    # Vectors: boat, apple, cat, twin. BM25: apple, by its title.
    ("titled", "apple", [3, 4, 2, 1]),
    # A passage's text with another vector. Vectors: cat, apple, boat, twin. BM25: boat.
    ("quoted", "boats float", [3, 2, 4, 1]),
    # Vectors: twin, cat, boat, apple. BM25: nothing.
    ("unmatched", "kitten", [1, 2, 3, 4]),
    ("unlabelled", "trees", [4, 3, 2, 1]),
]
LABELS = ["titled\tapple\t1", "quoted\tboat\t2", "quoted\tcat\t1", "unmatched\ttwin\t1"]

# nDCG@10, Recall@5 and first-hit accuracy, each a mean over the three labelled queries.
IDEAL = 2 + 1 / log2(3)
VECTORS = [(1 / log2(3) + (1 + 2 / log2(4)) / IDEAL + 1) / 3, 1, 2 / 3]
BM25 = [(1 + 2 / IDEAL + 0) / 3, (1 + 1 / 2 + 0) / 3, 2 / 3]
HYBRID = [1, 1, 1]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


@pytest.fixture
def tiny(tmp_path):
    folder = tmp_path / "tiny"
    (folder / "qrels").mkdir(parents=True)
    write_rows(
        folder / "corpus.jsonl",
        [{"_id": id, "title": title, "text": text} for id, title, text, _ in PASSAGES],
    )
    write_rows(folder / "queries.jsonl", [{"_id": id, "text": text} for id, text, _ in QUERIES])
    (folder / "qrels/test.tsv").write_text("\n".join(["query-id\tcorpus-id\tscore", *LABELS]))
    np.savez(
        folder / "vectors.npz",
        corpus=np.array([vector for *_, vector in PASSAGES], dtype=np.float16),
        # Reversed, as a query's vector is found by its id.
        queries=np.array([vector for *_, vector in QUERIES[::-1]], dtype=np.float16),
        query_ids=[id for id, *_ in QUERIES[::-1]],
        model="toy",
    )
    return folder


def tables(output):
    """The printed cells, by table, row and column."""
    found = {}
    for section in output.split("## ")[1:]:
        title, _, *lines = section.strip().splitlines()
        header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
        found[title] = {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}
    return found


def figures(found, system):
    measures = ("nDCG@10", "Recall@5", "First-hit accuracy")
    return pytest.approx([float(found[each]["tiny"][system]) for each in measures], abs=0.0005)


def test_stored_vectors(tiny, capsys):
    bulk = tiny.parent / "bulk"
    bulk.mkdir()
    write_rows(bulk / "corpus.jsonl", [{"_id": "a", "text": "no labels"}])

    main([str(tiny.parent)])

    output, notes = capsys.readouterr()
    found = tables(output)
    assert "bulk: skipped" in notes
    assert found["Sets"] == {
        "tiny": {
            "Passages": "4",
            "Queries": "3",
            "Embeddings": "toy, stored",
            "Same top 10 in both adapters": "3",
        }
    }
    assert figures(found, "Vectors") == VECTORS
    assert figures(found, "BM25") == BM25
    for system in ("Re-rank only", "Default (LangChain)", "Default (LlamaIndex)"):
        assert figures(found, system) == HYBRID
    # The untuned peers pad in an order of their own, and merge equal texts, which may lose the twin.
    for system in ("Untuned LangChain", "Untuned LlamaIndex"):
        assert float(found["Recall@5"]["tiny"][system]) >= 0.666


def test_the_tuned_peer_is_credited_with_its_best_fuser(tiny, capsys):
    main([str(tiny), "--systems", "bm25,tuned-rrf,tuned-relative,tuned-distribution"])

    found = tables(capsys.readouterr().out)
    for measure in ("nDCG@10", "Recall@5", "First-hit accuracy"):
        row = found[measure]["tiny"]
        best = row.pop("Tuned peer, best")
        assert best == max(value for title, value in row.items() if title.startswith("Tuned"))
    # Only its keyword side can put the apple and the boat first.
    assert float(found["First-hit accuracy"]["tiny"]["Tuned, RRF"]) >= 0.666


@pytest.mark.parametrize(
    ("query", "expected"),
    [("科学", ["zh"]), ("Cleaned PUMP", ["en"]), ("the", []), ("kitten", []), ("？", [])],
)
def test_the_tuned_peer_segments_stems_and_returns_only_matches(query, expected):
    peer = TunedBM25({"zh": "他在中国科学院工作。", "en": "Cleaning the pumps"}, k=50)
    assert [id for id, _, _ in peer.search(query)] == expected


def test_a_set_that_needs_the_multilingual_model_names_the_extra(tiny, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)  # As if not installed.
    (tiny / "vectors.npz").unlink()
    write_rows(tiny / "corpus.jsonl", [{"_id": "apple", "text": "苹果"}])
    with pytest.raises(SystemExit):
        main([str(tiny)])
    assert "[multilingual]" in capsys.readouterr().err


def test_keyword_only_needs_no_vectors(tiny, capsys):
    (tiny / "vectors.npz").write_text("unreadable")

    main([str(tiny), "--keyword-only"])

    found = tables(capsys.readouterr().out)
    assert list(found["nDCG@10"]["tiny"]) == ["BM25"]
    assert figures(found, "BM25") == BM25


def test_language_reaches_the_stemmer(tiny, capsys):
    # The Turkish stemmer does not reduce "apples" to "apple".
    main([str(tiny), "--systems", "bm25", "--language", "turkish"])

    assert tables(capsys.readouterr().out)["First-hit accuracy"]["tiny"] == {"BM25": "0.333"}


def test_any_copy_of_a_labelled_text_counts_and_only_once(tiny):
    data = read_set(tiny)
    rankings = {"titled": [], "quoted": ["cat", "twin"], "unmatched": ["cat"]}
    figures = score_texts(rankings, data)
    assert figures["nDCG@10"] == pytest.approx((0 + 1 / IDEAL + 1) / 3)


def test_samples_are_small_and_hold_their_answers(tiny, capsys):
    drawn = list(samples(read_set(tiny), 3))
    assert [len(sample.passages) for sample in drawn] == [3, 3, 3]
    assert all(
        set(labels) <= set(sample.passages) and labels
        for sample in drawn
        for labels in sample.labels.values()
    )
    main([str(tiny), "--sample", "3", "--systems", "default-langchain"])
    assert tables(capsys.readouterr().out)["Recall@5"]["tiny"] == {"Default (LangChain)": "1.000"}


def test_the_returned_order_is_scored_and_no_results_count_as_zero():
    labels = {"q": {"a": 1}}
    assert score({"q": ["a", "b"]}, labels)["First-hit accuracy"] == 1
    assert score({"q": ["b", "a"]}, labels)["First-hit accuracy"] == 0
    assert set(score({"q": []}, labels).values()) == {0}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--sets", "tinny"], "No set named tinny"),
        (["--systems", "bm52"], "Cannot run bm52"),
        (["--systems", "rerank", "--keyword-only"], "Cannot run rerank with --keyword-only"),
        (["--language", "klingon"], "klingon"),
    ],
)
def test_a_wrong_argument_is_named(tiny, capsys, arguments, message):
    with pytest.raises(SystemExit):
        main([str(tiny), *arguments])
    assert message in capsys.readouterr().err


def test_vectors_of_another_corpus_are_refused(tiny, capsys):
    write_rows(tiny / "corpus.jsonl", [{"_id": "apple", "text": "apples"}])
    with pytest.raises(SystemExit):
        main([str(tiny)])
    assert "4 vectors for 1 passages" in capsys.readouterr().err


def test_vectors_are_made_unit_length(tiny):
    vectors = load_vectors(read_set(tiny))
    assert vectors.queries["kitten"] == pytest.approx(np.array([1, 2, 3, 4]) / 30**0.5)


@pytest.mark.parametrize(
    ("passage", "query", "expected"),
    [
        ("The refund arrives in a week.", "refund", True),
        ("The refund arrives in a week.", "退款多久到账", False),
        ("The refund arrives in a week.", "Wann kommt die Erstattung?", False),
        ("Die Erstattung kommt in einer Woche.", "Erstattung", False),
        ("退款一周内到账。", "退款", False),
    ],
)
def test_only_english_sets_get_the_english_model(tmp_path, passage, query, expected):
    assert is_english(LabelledSet(tmp_path, {"p": passage}, {"q": query}, {})) is expected
