import pytest

from bm25_hybrid import Analyzer, Index, IndexFileError, Passage

from .helpers import QUERIES, answers, corpus, ids


def test_a_switch_restores_passages_and_settings_and_can_be_undone(index):
    index.upsert(corpus(20))
    index.backup("v1")
    old = answers(index)
    index.edit(corpus(10, seed=1), ["p15"])
    index.reindex(analyzer=Analyzer(language=None, synonyms=[["user", "发票"]]), k1=0.5)
    new = answers(index)
    assert answers(index.open_version("v1")) == old != new
    index.switch("v1")
    assert (answers(index), index.version, index.versions()) == (old, "v1", ["previous", "v1"])
    index.upsert([Passage("late", "发票")])
    assert "late" not in index.open_version("v1")
    index.switch("previous")
    assert (answers(index), index.version) == (new, None)
    assert "late" in index.open_version("previous")
    index.delete_version("v1")
    assert index.versions() == ["previous"]


def test_a_saved_version_is_read_only(index):
    index.backup("v1")
    version = index.open_version("v1")
    for write in (lambda: version.upsert(corpus(1)), lambda: version.backup("v2")):
        with pytest.raises(PermissionError):
            write()


def test_names(index):
    for name in ("", "../up", "a/b", ".hidden", "previous", "版" * 61, None):
        with pytest.raises(ValueError, match="cannot name a version"):
            index.backup(name)
    for name in ("2024.03-a", "版" * 60):
        index.backup(name)
    with pytest.raises(ValueError, match="overwrite=True"):
        index.backup("2024.03-a")
    for call in (index.switch, index.open_version, index.delete_version):
        with pytest.raises(ValueError, match=r"no version 'v9'.*2024\.03-a"):
            call("v9")


def test_an_open_version_follows_its_file(path):
    index = Index(path)
    index.backup("v1")
    version = index.open_version("v1")
    index.upsert(corpus(5))
    index.backup("v1", overwrite=True)
    assert list(version) == corpus(5)
    index.delete_version("v1")
    with pytest.raises(IndexFileError, match="no longer exists"):
        len(version)


def test_a_damaged_version_is_never_switched_to(path):
    index = Index(path)
    index.upsert([Passage("a", "precious")])
    index.backup("v1")
    saved = path.with_name("kb.db.versions") / "v1.db"
    saved.write_bytes(saved.read_bytes().replace(b"precious", b"precocio"))
    with pytest.raises(IndexFileError, match=r"v1\.db is damaged"):
        index.switch("v1")
    assert (ids(index.search("precious")), index.versions()) == (["a"], ["v1"])


@pytest.mark.parametrize("idf", ["lucene", "okapi"])
def test_pinned_statistics_keep_scores_exactly(index, idf):
    def scores():
        return [
            {hit.id: hit.score for hit in index.search(query, 1000) if hit.id in kept}
            for query in [*QUERIES, "发票 INV-20240312-8831 新品上市", "退货率 新品上市"]
        ]

    index.configure(idf=idf)
    index.upsert([*corpus(40), Passage("code", "发票 INV-20240312-8831")])
    kept = {"code", *ids(corpus(10))}
    before = scores()
    index.pin_statistics()
    index.upsert([*corpus(200, 1, "q"), Passage("new", "新品上市 zebra")])
    index.delete(ids(corpus(40)[10:]))
    index.close()
    assert index.is_pinned
    assert scores() == before
    assert ids(index.search("zebra")) == ["new"]
    index.release_statistics()
    fresh = Index(idf=idf)
    fresh.upsert(index)
    assert scores() != before
    assert answers(index) == answers(fresh)
