import json
import runpy
import subprocess
import sys

import ir_measures
import pytest
from ir_measures import RR, P, R, nDCG
from langchain_core.documents import Document

from bm25_hybrid import Evaluation, LabelledQuestion, UnknownIdWarning, compare

from ..backends import IN_MEMORY, backend, document, filler, ids, passage, uid
from .helpers import corpus, lopsided, questions

PASSAGES = corpus()
QUESTIONS = questions(PASSAGES)


@pytest.fixture(params=IN_MEMORY)
def store(request):
    return backend(request.param, PASSAGES)


@pytest.mark.parametrize("k", [1, 5])
def test_each_row_is_what_trec_eval_gives_for_real_searches(store, k):
    retriever = store.hybrid(k=k, fetch_k=8)
    report = retriever.evaluate(QUESTIONS)
    assert store.embedding.calls.queries == len(QUESTIONS)

    searches = {
        "vectors": retriever.with_options(vector_weight=1).search,
        "bm25": lambda text: retriever.index.search(text, k),
        "rerank only": retriever.with_options(candidates="vector").search,
        "hybrid": retriever.search,
    }
    measures = {"recall": R @ k, "mrr": RR, "ndcg": nDCG @ k, "first_hit": P @ 1}
    assert list(report.metrics) == list(searches)
    for system, search in searches.items():
        found = {text: ids(search(text)) for text in QUESTIONS}
        assert found == {each.text: each.outcomes[system].ids for each in report.questions}
        run = {text: {id: -float(n) for n, id in enumerate(hits)} for text, hits in found.items()}
        expected = ir_measures.pytrec_eval.calc_aggregate(measures.values(), QUESTIONS, run)
        for name, measure in measures.items():
            assert report.metrics[system][name] == pytest.approx(expected[measure])


def test_an_answer_that_only_bm25_finds_is_not_among_the_vector_candidates(store):
    store.add([passage("far", "unrelated ECONNRESET")])
    report = store.hybrid(fetch_k=8).evaluate({"ECONNRESET": uid("far")})
    found = {system: figures["found"] for system, figures in report.metrics.items()}
    assert found == {"vectors": 0, "bm25": 1, "rerank only": 0, "hybrid": 1}


def test_kinds_are_the_users_own_or_else_by_identifier(store):
    target = PASSAGES[3].id
    asked = [("E003", target), ("zebra", target), LabelledQuestion("piano", target, "music")]
    report = store.hybrid().evaluate(asked)
    assert list(report.by_kind) == ["identifier", "music", "no identifier"]
    assert report.by_kind["identifier"]["bm25"]["mrr"] == 1
    assert report.by_kind["no identifier"]["bm25"]["mrr"] == 0
    assert report.to_pandas("kind").loc[("identifier", "bm25"), "mrr"] == 1
    assert report.to_pandas().loc["hybrid"].to_dict() == pytest.approx(report.metrics["hybrid"])


@pytest.mark.parametrize("name", IN_MEMORY)
def test_a_source_counts_once_however_many_chunks_it_has(name):
    store = backend(name, filler(3))
    retriever = store.hybrid(k=3)
    chunks = [("refund refund", "a.md"), ("refund refund too", "a.md"), ("a slow refund", "b.md")]
    retriever.upsert([store.chunk(*each) for each in chunks])
    (result,) = retriever.evaluate({"refund": ["a.md", "b.md"]}).questions
    assert result.outcomes["bm25"].labels == ["a.md", "a.md", "b.md"]
    assert result.outcomes["bm25"].metrics["recall"] == 1
    assert result.outcomes["bm25"].metrics["ndcg"] == pytest.approx(1.5 / 1.6309, abs=1e-4)
    assert result.explain().expected.hit.text in [text for text, _ in chunks]


def test_source_key_names_any_metadata_even_numbers():
    store = backend("langchain/memory", [*filler(9), passage(1, "unrelated refund", page=7)])
    report = store.hybrid(fetch_k=5).evaluate({"refund": 7}, source_key="page")
    assert report.metrics["bm25"]["mrr"] == 1


def test_ids_that_are_misspelt_deleted_or_out_of_scope_are_reported(store):
    retriever = store.hybrid().scoped({"tenant": "a"})
    seen, hidden, deleted = (PASSAGES[n].id for n in (0, 1, 2))
    store.delete([deleted])
    with pytest.warns(UnknownIdWarning, match="typo"):
        report = retriever.evaluate({"E000": [seen, "typo"], "E001": hidden, "E002": deleted})
    assert report.unknown == ["typo", hidden, deleted]
    assert report.skipped == ["E001", "E002"]
    assert report.metrics["bm25"]["recall"] == 1
    assert "typo" in str(report)
    admitted = {each.id for each in PASSAGES[::2]}
    assert all(set(each.ids) <= admitted for each in report.questions[0].outcomes.values())
    with pytest.raises(ValueError, match="No label, such as 'typo'"):
        retriever.evaluate({"E000": "typo"})


def test_without_an_index_unseen_ids_are_reported_and_count(store):
    with pytest.warns(UnknownIdWarning, match="count as misses") as caught:
        report = store.reranking().evaluate({"E000": [PASSAGES[0].id, "typo"]})
    assert caught.pop(UnknownIdWarning).filename == __file__
    assert report.unseen == ["typo"]
    assert report.metrics["hybrid"]["recall"] == 0.5
    assert "bm25" not in report.metrics


@pytest.mark.parametrize("method", ["evaluate", "tune"])
def test_an_outage_raises_and_the_observer_hears_nothing(store, method):
    events = []
    retriever = store.hybrid(observer=events.append)
    retriever.evaluate(QUESTIONS)
    store.embedding.calls.error = ConnectionError("down")
    with pytest.raises(ConnectionError):
        getattr(retriever, method)(QUESTIONS)
    assert not events
    assert retriever.search("apple").status.is_fallback


def test_bm25_alone_says_what_to_use():
    retriever = backend("langchain/memory").adapter.BM25Retriever.from_documents(
        map(document, PASSAGES)
    )
    with pytest.raises(TypeError, match="Use a HybridRetriever"):
        retriever.evaluate(QUESTIONS)


def test_a_question_that_got_worse_explains_itself():
    retriever, labelled = lopsided("vectors", k=1)
    report = retriever.evaluate(labelled)
    assert len(report.worse) == len(labelled)
    assert not report.worse_than("bm25")
    expected = report.worse[0].explain().expected
    assert (expected.id, expected.vector_rank) == (labelled[report.worse[0].text], 1)


def test_users_text_stays_text(tmp_path):
    nasty = "E000 <script>\x1b[2J\ud800"
    retriever, _ = lopsided("vectors", targets={nasty[:-1] + "\ufffd": "fault E001"}, k=1)
    report = retriever.evaluate([(nasty, "1", "<b>"), ("E002", "2")])
    assert "&lt;script&gt;" in report._repr_html_()
    assert "<b>" not in report._repr_html_()
    assert "\x1b" not in str(report)
    report.save(tmp_path / "a.json")
    assert Evaluation.load(tmp_path / "a.json") == report


def test_comparing_saved_reports(tmp_path, monkeypatch, capsys):
    retriever, labelled = lopsided("bm25")
    good, bad = tmp_path / "good.json", tmp_path / "bad.json"
    retriever.evaluate(labelled).save(good)
    retriever.evaluate(labelled, vector_weight=1).save(bad)
    assert compare(bad, good)
    assert compare(good, bad, tolerance=1)
    failed = compare(good, bad)
    assert not failed
    assert len(failed.worse) == len(labelled)
    assert failed.changes["first_hit"] == (1, 0, (-1, -1))

    for files, code, verdict in [
        ((good, good), 0, "PASS"),
        ((good, bad), 1, "FAIL: Recall@5 fell"),
    ]:
        monkeypatch.setattr(sys, "argv", ["", *map(str, files)])
        with pytest.raises(SystemExit) as ended:
            runpy.run_module("bm25_hybrid.evaluation", run_name="__main__")
        assert ended.value.code == code
        assert capsys.readouterr().out.startswith(verdict)
    with pytest.raises(ValueError, match="k=5 and k=3"):
        compare(good, retriever.evaluate(labelled, k=3))
    bad.write_text(json.dumps({"format": 1}))
    with pytest.raises(ValueError, match="is not a report"):
        compare(good, bad)


def test_deleting_an_answer_fails_the_comparison_though_no_mean_falls():
    retriever, labelled = lopsided("bm25")
    before = retriever.evaluate(labelled)
    retriever.delete(["3"])
    with pytest.warns(UnknownIdWarning):
        comparison = compare(before, retriever.evaluate(labelled))
    assert comparison.changes["ndcg"].after == 1
    assert not comparison
    assert "'E003'" in str(comparison)


def test_the_core_imports_neither_pandas_nor_matplotlib():
    code = "import sys, bm25_hybrid; assert not {'pandas', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("page", [7, 7.0, "7"])
def test_with_source_key_an_id_does_not_pass_for_a_source(page):
    retriever, _ = lopsided("bm25")
    retriever.upsert([Document("appendix", id="last", metadata={"page": page})])
    report = retriever.evaluate({"E007": 7, "appendix": 7}, source_key="page")
    assert [each.outcomes["bm25"].rank for each in report.questions] == [None, 1]
