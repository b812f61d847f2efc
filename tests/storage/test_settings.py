import pickle
from datetime import date

import pytest

from bm25_hybrid import Analyzer, Index, IndexFileError, Passage

from .. import internals
from .helpers import answers, corpus, ids, make

PASSAGES = [Passage("a", "running 人工智能", {"author": "张三"}), Passage("b", "other|thing")]


def by_bars(text):
    return text.split("|")


def test_a_file_remembers_every_setting(path, tmp_path):
    (words := tmp_path / "words.txt").write_text("东区的退 10 n\n", encoding="utf-8")
    options = {
        "analyzer": Analyzer(
            language="porter",
            synonyms={"user": ["发票"]},
            words=words,
            boosts={"refund": 3},
            idf_floors={"发票": 4},
        ),
        "k1": 0.9,
        "b": 0.3,
        "idf": "okapi",
        "epsilon": 0.5,
        "fields": {"title": 5},
        "metadata_boosts": [
            ({"$or": [{"group": {"$in": [2]}}, {"day": {"$gt": date(2024, 1, 1)}}]}, 1.5)
        ],
    }
    memory = Index(**options)
    memory.upsert(corpus(40))
    make(path, corpus(40), **options)
    before = path.read_bytes()
    Index(path, **options).close()
    assert path.read_bytes() == before
    words.unlink()
    assert answers(Index(path)) == answers(memory)
    assert internals.have_same_settings(Index(path), memory)
    assert answers(pickle.loads(pickle.dumps(Index(path)))) == answers(memory)


def test_query_settings_change_for_everyone_and_keep_the_rest(path):
    make(path, PASSAGES, analyzer=Analyzer(synonyms=[["AI", "人工智能"]]))
    worker = Index(path)
    Index(path, analyzer=Analyzer(words=["工智"]), k1=1.1)
    assert (internals.k1(worker), ids(worker.search("AI"))) == (1.1, ["a"])
    Index(path).configure(analyzer=Analyzer(synonyms=[]))
    assert not worker.search("AI")


@pytest.mark.parametrize(
    ("options", "query", "before", "after"),
    [
        ({"analyzer": Analyzer(language=None)}, "runs", ["a"], []),
        ({"analyzer": Analyzer(tokenizer=by_bars)}, "running", ["a"], []),
        ({"fields": {"author": 1}}, "张三", [], ["a"]),
    ],
)
def test_settings_that_conflict_need_a_reindex(path, options, query, before, after):
    make(path, PASSAGES)
    with pytest.raises(ValueError, match="reindex=True"):
        Index(path, **options)
    with pytest.raises(ValueError, match="reindex=True"):
        Index(path).configure(**options)
    assert ids(Index(path).search(query)) == before
    index = Index(path, reindex=True, **options)
    assert (ids(index.search(query)), list(index)) == (after, PASSAGES)


def test_reindex_reaches_other_workers_and_equals_a_fresh_build(path):
    make(path, corpus(40))
    worker = Index(path)
    worker.delete(["p39"])
    old = answers(worker)
    options = {"analyzer": Analyzer(language=None), "fields": {"group": 1}}
    Index(path).reindex(**options)
    fresh = Index(**options)
    fresh.upsert(corpus(39))
    assert answers(worker) == answers(fresh) != old


@pytest.mark.parametrize("role", ["tokenizer", "segmenter"])
def test_a_missing_function_is_named_with_the_remedy(path, role):
    make(path, PASSAGES, analyzer=Analyzer(**{role: by_bars}))
    for options in ({}, {"analyzer": Analyzer(**{role: str.split})}):
        with pytest.raises(IndexFileError, match=f"your own {role}, by_bars.*reindex=True"):
            Index(path, **options)
    same = Analyzer(**{role: lambda text: text.split("|")})
    assert ids(Index(path, analyzer=same).search("thing")) == ["b"]
    Index(path, reindex=True).close()
    assert ids(Index(path).search("runs")) == ["a"]


def test_bad_paths_are_refused_and_nothing_is_created(tmp_path, path):
    for given, options, error in [
        (tmp_path, {}, IsADirectoryError),
        (tmp_path / "no" / "kb.db", {}, FileNotFoundError),
        (path, {"read_only": True}, FileNotFoundError),
        (path, {"k1": -1}, ValueError),
        (":memory:", {}, ValueError),
        (None, {"read_only": True}, ValueError),
    ]:
        with pytest.raises(error):
            Index(given, **options)
    assert not list(tmp_path.iterdir())


def test_a_path_may_hold_any_character(tmp_path):
    make(path := tmp_path / "知识 库?#%41[1].db", PASSAGES)
    assert list(tmp_path.iterdir()) == [path]
    Index(path).backup("v1")
    assert list(Index(path).open_version("v1")) == PASSAGES
