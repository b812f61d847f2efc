"""Writes that are killed, run out of space, or are fed by failing code."""

import resource
import sqlite3
from contextlib import closing

import pytest

from benchmarks.durability import BrokenPromiseError, batch, kill_writer, last_batch
from bm25_hybrid import Analyzer, Index, IndexFileError, Passage

from .. import internals
from .helpers import answers, corpus, ids, in_child, make


@pytest.fixture
def small_chunks(monkeypatch):
    """So that a generator is still being read inside the transaction."""
    internals.set_limits(monkeypatch, write_rows=4)


def test_a_killed_writer_loses_nothing_that_it_acknowledged(path):
    outcomes = kill_writer(path, kills=10)
    assert any("inside a write" in name for name in outcomes)


def test_the_check_notices_half_a_batch():
    index = Index()
    index.upsert([*batch(0, 1), *batch(0, 2)[5:]])
    with pytest.raises(BrokenPromiseError):
        last_batch(index, 0)


def test_a_full_disk_changes_nothing_and_a_retry_works(path):
    with Index(path) as index:
        index.upsert(corpus(1500))
        index.backup("big")
        index.delete(ids(corpus(1500)[20:]))
        right = answers(index)

    def fill():
        index = Index(path)
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        for limit, write in [
            (200_000, lambda: index.upsert(corpus(1500, seed=1))),
            (200_000, lambda: index.switch("big")),
            (50_000, lambda: index.backup("big", overwrite=True)),
        ]:
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, most))
            with pytest.raises(IndexFileError, match="disk is full"):
                write()
            assert answers(index) == right
            assert path.with_name("kb.db-wal").stat().st_size == 0
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        index.upsert([Passage("later", "text")])

    in_child(fill)
    index.verify()
    assert (len(index), len(index.open_version("big"))) == (21, 1500)
    assert [file.name for file in path.with_name("kb.db.versions").iterdir()] == ["big.db"]


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize(
    "kind", [KeyError, KeyboardInterrupt, sqlite3.OperationalError, sqlite3.DatabaseError]
)
def test_an_error_in_the_callers_generator_is_theirs(index, kind):
    index.upsert(corpus(10))
    right, error = answers(index), kind("theirs")

    def failing():
        yield from corpus(30, seed=1)
        raise error

    with pytest.raises(kind) as caught:
        index.edit(failing(), ["p1"])
    assert caught.value is error
    assert (answers(index), list(index)) == (right, corpus(10))
    assert index.delete(["p1"]) == 1


@pytest.mark.usefixtures("small_chunks")
def test_an_error_in_the_callers_cursor_is_theirs(index):
    with closing(sqlite3.connect(":memory:")) as db:
        db.create_function("fragile", 1, lambda number: str(1 / (20 - number)))
        rows = db.execute(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n) SELECT fragile(i) FROM n"
        )
        with pytest.raises(sqlite3.OperationalError):
            index.upsert(Passage(text, text) for (text,) in rows)
    assert len(index) == 0


def test_a_failed_reindex_changes_nothing(index):
    index.upsert(corpus(10))
    right = answers(index)

    def broken(text):
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        index.reindex(analyzer=Analyzer(tokenizer=broken))
    assert answers(index) == right


@pytest.mark.usefixtures("small_chunks")
def test_a_generator_may_read_the_index_but_not_write_to_it(index):
    index.upsert(corpus(10))
    index.upsert(Passage(id, index.get([id])[0].text + " more") for id in ids(corpus(10)))
    assert len(index.search("more", 20)) == 10
    with pytest.raises(RuntimeError, match="already writing"):
        index.upsert(
            passage
            for passage in corpus(20, prefix="q")
            if passage.id != "q15" or index.delete(["p1"])
        )
    assert len(index) == 10


def test_a_write_to_a_deleted_file_is_not_acknowledged(path):
    index = Index(path)
    path.unlink()
    with pytest.raises(IndexFileError, match="no longer exists"):
        index.upsert(corpus(1))
    index.close()
    with pytest.raises(IndexFileError):
        len(index)
    assert not path.exists()


def test_space_is_reclaimed(path):
    make(path, corpus(600))
    first, index = path.stat().st_size, Index(path)
    for seed in range(24):
        index.upsert(corpus(600, seed)[seed % 3 :: 3])
        assert path.stat().st_size < 2 * first
    index.pin_statistics()
    index.delete(ids(index))
    pinned = path.stat().st_size
    index.release_statistics()
    index.close()
    make(empty := path.with_name("empty.db"), [])
    assert path.stat().st_size == empty.stat().st_size < pinned
