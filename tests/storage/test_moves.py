"""Another file is moved into the index's place while workers have it open."""

import fcntl
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from bm25_hybrid import Index, IndexFileError, Passage

from .. import internals
from .helpers import corpus, ids, in_child, make, run_sql

OLD, NEW = corpus(20, prefix="old"), corpus(400, seed=1, prefix="new")
LATE = Passage("late", "an acknowledged write")


@pytest.fixture
def rebuilt(path):
    make(path, OLD)
    make(rebuilt := path.with_name("rebuilt.db"), NEW)
    return rebuilt


def elsewhere(path, code):
    """Not in a fork, before which this process would close its connections."""
    start = "import sys; from bm25_hybrid import *; index = Index(sys.argv[1]); "
    subprocess.run([sys.executable, "-c", start + code, path], check=True)


def whole(path):
    with Index(path) as index:
        index.verify()
        return list(index)


def test_a_worker_goes_on_with_the_new_file_and_the_old_one_is_whole(path, rebuilt):
    worker, reader = Index(path), Index(path, read_only=True)
    worker.delete(["old0"])
    assert len(reader) == 19
    path.rename(aside := path.with_name("aside.db"))
    rebuilt.replace(path)
    assert list(worker) == list(reader) == NEW
    worker.upsert([LATE])
    assert "late" in reader
    reader.close()
    worker.close()
    assert sorted(path.parent.iterdir()) == [aside, path]
    assert (whole(path), whole(aside)) == ([*NEW, LATE], OLD[1:])


def test_another_process_opens_the_new_file_first(path, rebuilt):
    worker = Index(path)
    worker.delete(["old0"])
    rebuilt.replace(path)
    elsewhere(path, "assert index.delete(['new0']) == 1 and len(index) == 399")
    worker.upsert([LATE])
    worker.close()
    assert whole(path) == [*NEW[1:], LATE]


@pytest.mark.usefixtures("rebuilt")
@pytest.mark.parametrize("change", ["replace the file", "copy the folder"])
def test_a_killed_workers_log_goes_with_its_own_file(path, change):
    def die():
        index = Index(path)
        with internals.reading(index):  # It keeps the write in the log.
            index.upsert([LATE])
            os._exit(0)

    in_child(die)
    assert path.with_name("kb.db-wal").stat().st_size
    if change == "copy the folder":
        copy = shutil.copytree(path.parent, path.with_name("copy"))
        assert whole(copy / "kb.db") == [*OLD, LATE]
    else:
        path.with_name("rebuilt.db").replace(path)
        with pytest.MonkeyPatch.context() as unprivileged:
            unprivileged.setattr(os, "access", lambda *_: False)
            assert whole(path) == NEW
        assert whole(path) == NEW


def test_a_write_under_way_raises_and_harms_neither_file(path, rebuilt, monkeypatch):
    internals.set_limits(monkeypatch, write_rows=4)
    worker, aside = Index(path), path.with_name("aside.db")

    def passages():
        yield from corpus(10)
        path.rename(aside)
        rebuilt.replace(path)
        Index(path).get(["new0"])
        yield LATE

    with pytest.raises(IndexFileError, match="replaced during this write"):
        worker.upsert(passages())
    worker.upsert([LATE])
    worker.close()
    assert (whole(path), whole(aside)) == ([*NEW, LATE], OLD)


def test_the_new_file_is_still_open_under_its_old_name(path, rebuilt):
    worker, builder = Index(path), Index(rebuilt)
    builder.delete(["new0"])
    rebuilt.replace(path)
    worker.upsert([LATE])
    elsewhere(path, "assert index.delete(['late', 'new1']) == 2")
    assert list(worker) == NEW[2:]
    with pytest.raises(IndexFileError, match="no longer exists"):
        builder.upsert([LATE])


def test_the_old_file_is_moved_back_under_an_idle_worker(path, rebuilt):
    worker, aside = Index(path), path.with_name("aside.db")
    assert len(worker) == 20
    path.rename(aside)
    rebuilt.replace(path)
    Index(path).close()
    aside.replace(path)
    worker.upsert([LATE])
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT count(*) FROM passages").fetchone() == (21,)
    assert path.with_name("kb.db-shm").exists()
    assert ids(whole(path))[-1] == "late"


def test_the_file_is_replaced_while_a_connection_waits_to_open_it(path, rebuilt, monkeypatch):
    worker, flock, others = Index(path), fcntl.flock, []
    worker.close()

    def replace_first(*arguments):
        monkeypatch.undo()
        rebuilt.replace(path)
        others.extend([Index(path), path.with_name("kb.db-wal").open("rb")])
        flock(*arguments)

    monkeypatch.setattr(fcntl, "flock", replace_first)
    worker.upsert([LATE])
    other, its_log = others
    with its_log:
        assert os.fstat(its_log.fileno()).st_nlink == 1  # Not taken for the old file's.
    assert list(other) == list(worker) == [*NEW, LATE]


def test_a_newer_format_is_refused_there_too(path, rebuilt):
    worker = Index(path)
    run_sql(rebuilt, "PRAGMA user_version=99")
    rebuilt.replace(path)
    with pytest.raises(IndexFileError, match="newer bm25-hybrid"):
        worker.upsert([LATE])
