"""Pinned passages outlive their removal, for the statistics alone."""

import shutil
from pathlib import Path

import pytest

from bm25_hybrid import Index, IndexFileError, Passage

from .. import internals
from .helpers import corpus, ids, run_sql


def test_a_filter_sees_pinned_passages_as_they_were_and_nothing_else_does(index, path):
    index.upsert(corpus(30))
    index.pin_statistics()
    for _ in range(2):
        index.upsert(Passage(id, "moved", {"group": 7}) for id in ids(corpus(10)))
    index.delete(ids(corpus(30)[10:]))
    index.backup("v1")
    index.release_statistics()
    index.switch("v1")
    index.verify()
    for worker in [index, index.open_version("v1"), *([Index(path)] if path.exists() else [])]:
        assert [internals.count_pinned(worker, {"group": group}) for group in (0, 1, 7)] == [
            10,
            10,
            0,
        ]
        assert sorted(internals.digests(worker)) == sorted(ids(worker)) == ids(corpus(10))
        assert not any([worker.get(["p20"]), worker.where({"group": 1}), worker.search("发票")])


@pytest.mark.parametrize("end", [Index.pin_statistics, Index.release_statistics])
def test_removed_passages_leave_the_file_with_the_pin(path, end):
    with Index(path) as index:
        index.upsert([Passage("a", "text")])
        index.pin_statistics()
        size = path.stat().st_size
        index.upsert([Passage("b", "word " * 50_000, {"note": "x" * 100_000})])
        index.pin_statistics()
        index.delete(["b"])
        end(index)
    assert path.stat().st_size == size


def test_verify_reads_removed_pinned_passages(path):
    index = Index(path)
    index.upsert(corpus(3))
    index.pin_statistics()
    index.delete(["p0"])
    run_sql(path, "UPDATE texts SET text = x'41' WHERE num = 1")
    with pytest.raises(IndexFileError, match="damaged"):
        index.verify()


@pytest.mark.parametrize("read_only", [False, True])
def test_no_filter_admits_a_pinned_passage_that_the_first_release_removed(path, read_only):
    shutil.copy(Path(__file__).with_name("data") / "format-1.db", path)
    index = Index(path, read_only=read_only)
    assert internals.count_pinned(index, {"group": {"$ne": 5}}) == 3
    assert internals.count_pinned(index, {"group": 1}) == 1
