"""What SQLite's documentation asks of its callers. macOS and Windows cannot run here."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import PureWindowsPath

import pytest

from bm25_hybrid import Index, Passage

from .. import internals
from .helpers import ids


@pytest.fixture
def trace(monkeypatch):
    """Have a function called with each connection and statement, as the statement starts."""
    connect = sqlite3.connect

    def trace(function):
        def traced(*arguments, **options):
            db = connect(*arguments, **options)
            db.set_trace_callback(lambda sql: function(db, sql))
            return db

        monkeypatch.setattr(sqlite3, "connect", traced)

    return trace


def test_no_write_runs_beside_a_checkpoint(path, trace):
    other, writes, overlapped = Index(path), [], []

    def write_meanwhile(db, sql):
        if "wal_checkpoint" in sql and not writes:
            writes.append(pool.submit(other.upsert, [Passage("b", "text")]))
            wait(writes, timeout=0.2)
            overlapped.append("b" in other)

    trace(write_meanwhile)
    with ThreadPoolExecutor(1) as pool:
        Index(path).upsert([Passage("a", "text")])
    assert (overlapped, ids(other)) == ([False], ["a", "b"])


def test_every_connection_asks_macos_for_a_full_sync(path, trace):
    statements = {}
    trace(lambda db, sql: statements.setdefault(db, []).append(sql))
    index = Index(path)
    index.backup("v1")
    index.switch("v1")
    assert statements
    assert all("PRAGMA fullfsync=ON" in run for run in statements.values())


@pytest.mark.skipif(os.name != "posix", reason="Only there is a Windows path a plain file name.")
@pytest.mark.parametrize(
    "name", [r"\\server\share\kb.db", r"\\?\C:\知识 库\kb.db", r"\\?\UNC\server\share\kb.db"]
)
def test_sqlite_is_given_a_windows_path_as_it_is(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with closing(
        sqlite3.connect(f"{internals.sqlite_uri(PureWindowsPath(name))}?mode=rwc", uri=True)
    ):
        assert os.listdir() == [name]
