import os
from pathlib import Path

import pytest

from benchmarks.durability import FORK, finish, start
from bm25_hybrid import Analyzer, Index, IndexFileError, Passage

from .helpers import QUERIES, answers, corpus, ids, in_child, run_sql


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


def test_a_repeated_switch_keeps_the_state_before_the_first(index):
    index.backup("v1")
    index.upsert([Passage("only", "copy")])
    for _ in range(2):
        index.switch("v1")
    assert (ids(index.open_version("previous")), index.versions()) == (["only"], ["previous", "v1"])
    for expected in (["only"], [], ["only"], []):
        index.switch("previous")
        assert ids(index) == expected
    index.switch("v1")
    assert (ids(index.open_version("previous")), index.versions()) == (["only"], ["previous", "v1"])


def test_a_switch_repeated_after_writes_loses_no_state(index):
    def saved():
        return {name: ids(index.open_version(name)) for name in index.versions()}

    index.backup("v1")
    for id in "abc":
        index.upsert([Passage(id, "text")])
        index.switch("v1")
    assert saved() == {"v1": [], "previous-1": ["a"], "previous-2": ["b"], "previous": ["c"]}
    for id in "de":
        index.upsert([Passage(id, "text")])
        index.switch("previous-1")
    assert (saved()["previous-3"], saved()["previous"]) == (["d"], ["a", "e"])


def test_workers_that_each_switch_keep_the_state_before(path):
    index, ready = Index(path), FORK.Barrier(3)
    index.backup("v1")
    index.upsert(corpus(5))
    finish(*[start(lambda: (ready.wait(20), index.switch("v1"))) for _ in range(3)])
    assert (list(index.open_version("previous")), index.versions()) == (
        corpus(5),
        ["previous", "v1"],
    )


@pytest.mark.parametrize("renames", [0, 1])
@pytest.mark.parametrize("then", ["open", "switch"])
def test_a_kill_just_after_a_switch_leaves_previous_right(path, renames, then):
    index, reader = Index(path), Index(path, read_only=True)
    index.backup("v1")
    index.upsert([Passage("first", "text")])
    index.switch("v1")
    index.upsert([Passage("second", "text")])

    def die_while_renaming():
        allowed = [Path.replace] * renames
        Path.replace = lambda *paths: allowed.pop()(*paths) if allowed else os._exit(0)
        index.switch("v1")
        os._exit(1)

    in_child(die_while_renaming)
    assert len(index) == 0
    index.upsert([Passage("later", "text")])
    saved = [ids(reader.open_version(name)) for name in ("previous-1", "previous")]
    assert saved == [["first"], ["second"]]
    if then == "open":
        Index(path)
    else:
        index.switch("previous")
        assert ids(index) == ["second"]
    files = sorted(file.name for file in path.with_name("kb.db.versions").iterdir())
    assert files == ["previous-1.db", "previous.db", "v1.db"]


def test_a_repeated_switch_repairs_damage(path):
    index = Index(path)
    index.upsert(corpus(5))
    index.backup("v1")
    index.switch("v1")
    run_sql(path, "DELETE FROM texts")
    index.switch("v1")
    assert list(index) == corpus(5)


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
