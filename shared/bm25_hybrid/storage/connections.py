"""SQLite connections for threads and forked workers.

A connection must never cross a fork: the child would believe that it holds its parent's locks. So
connections are lent for one transaction, and all are closed just before the process forks.
"""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from ..errors import IndexFileError

T = TypeVar("T")

_WRITER_WAIT_SECONDS = 600
_FORK_WAIT_SECONDS = 30
_MOST_IDLE = 8
_LONG_LOG_PAGES = 2000


class Connections:
    def __init__(self, path: Path, read_only: bool) -> None:
        self.path = path
        self.read_only = read_only
        self._idle: list[sqlite3.Connection] = []
        self._lent: dict[int, list[sqlite3.Connection]] = {}
        self._returned = threading.Condition(threading.Lock())
        self._is_forking = self._is_inherited = False
        self._stamp: object = None
        weakref.finalize(self, _close_all, self._idle)
        _EVERY.add(self)

    @property
    def current(self) -> sqlite3.Connection:
        """The connection of this thread's open transaction."""
        return self._lent[threading.get_ident()][-1]

    def close(self) -> None:
        with self._returned:
            _close_all(self._idle)

    @contextmanager
    def lend(self, begin: str | None = None) -> Iterator[sqlite3.Connection]:
        """`begin` starts a transaction, which is committed if the block succeeds."""
        db = None
        try:
            db = self._take()
            if begin:
                patiently(lambda: db.execute(begin))
            yield db
            if begin:
                db.execute("COMMIT")
        except sqlite3.Error as error:
            raise self.explained(error) from error
        finally:
            if db is not None:
                self._give_back(db)

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        self.check_writable()
        with self.lend("BEGIN IMMEDIATE") as db:
            yield db
        # The write is durable already. This brings it from the log into the file itself, so that
        # a copy of that one file is whole.
        with suppress(IndexFileError), self.lend() as db:
            _, logged, copied = db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            if logged > _LONG_LOG_PAGES or copied < logged:
                db.execute(
                    f"PRAGMA wal_checkpoint({'TRUNCATE' if logged > _LONG_LOG_PAGES else 'FULL'})"
                )

    def check_writable(self) -> None:
        if self.read_only:
            raise PermissionError(f"{self.path} is read-only. Write to a live, writable index.")

    def explained(self, error: sqlite3.Error) -> IndexFileError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            return foreign(self.path)
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            remedy = "The disk is full or failing. Nothing was changed; free some space and retry."
        elif code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            remedy = "Another writer has held it for too long. Nothing was changed; retry."
        elif code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM):
            remedy = "Check that its folder exists, and the permissions of both."
        else:
            return damaged(self.path, str(error))
        return IndexFileError(f"{self.path}: {error}. {remedy}")

    def _take(self) -> sqlite3.Connection:
        thread = threading.get_ident()
        with self._returned:
            if self._is_inherited:
                raise IndexFileError(
                    f"This process was forked during a write to {self.path}, so it cannot use the "
                    "file safely. Start workers before the write or after it."
                )
            while self._is_forking and thread not in self._lent:
                self._returned.wait()
            if self.read_only and (stamp := self._file_stamp()) != self._stamp:
                self._stamp = stamp
                _close_all(self._idle)
            db = self._idle.pop() if self._idle else self._connect()
            self._lent.setdefault(thread, []).append(db)
            return db

    def _give_back(self, db: sqlite3.Connection) -> None:
        thread = threading.get_ident()
        if db.in_transaction:
            with suppress(sqlite3.Error):
                db.rollback()
        with self._returned:
            is_stale = self.read_only and getattr(db, "stamp", None) != self._stamp
            if is_stale or db.in_transaction or len(self._idle) >= _MOST_IDLE:
                db.close()
            else:
                self._idle.append(db)
            self._lent[thread].pop()
            if not self._lent[thread]:
                del self._lent[thread]
            if self._is_forking:
                self._returned.notify_all()

    def _file_stamp(self) -> tuple[object, ...]:
        """Changes when a read-only file's connections must be opened again."""
        if os.path.exists(f"{self.path}-wal"):
            return ()
        try:
            stat = self.path.stat()
        except FileNotFoundError:
            raise IndexFileError(f"{self.path} no longer exists.") from None
        return stat.st_ino, stat.st_mtime_ns, stat.st_size

    def _connect(self) -> sqlite3.Connection:
        # With no writer about, "immutable" reads without making files in a folder that may be
        # read-only too.
        mode = (
            "mode=rwc"
            if not self.read_only
            else "mode=ro&immutable=1"
            if self._stamp
            else "mode=ro"
        )
        db = sqlite3.connect(
            f"{self.path.as_uri()}?{mode}",
            uri=True,
            timeout=0.2,
            isolation_level=None,
            check_same_thread=False,
            factory=_Connection,
        )
        db.stamp = self._stamp
        try:
            for setting in ("synchronous=FULL", "journal_size_limit=4194304", "trusted_schema=OFF"):
                patiently(lambda: db.execute(f"PRAGMA {setting}"))  # noqa: B023
        except sqlite3.Error:
            db.close()
            raise
        return db

    def _before_fork(self) -> None:
        own = {threading.get_ident()}
        self._returned.acquire()
        self._is_forking = True
        self._returned.wait_for(lambda: own.issuperset(self._lent), _FORK_WAIT_SECONDS)
        _close_all(self._idle)

    def _after_fork(self, in_child: bool) -> None:
        self._is_forking = False
        if in_child:
            self._is_inherited = bool(self._lent)
            self._returned = threading.Condition(threading.Lock())
        else:
            self._returned.notify_all()
            self._returned.release()


class _Connection(sqlite3.Connection):
    stamp: object = None


def patiently(call: Callable[[], T]) -> T:
    """Wait for another process's lock in short steps, between which Ctrl-C works."""
    deadline = time.monotonic() + _WRITER_WAIT_SECONDS
    while True:
        try:
            return call()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.001)


def foreign(path: Path) -> IndexFileError:
    return IndexFileError(
        f"{path} is not a bm25-hybrid index, or its start is damaged. Choose another path."
    )


def damaged(path: Path, how: str) -> IndexFileError:
    return IndexFileError(
        f"{path} is damaged or truncated ({how}). Restore a backup, or delete it and index again."
    )


def _close_all(idle: list[sqlite3.Connection]) -> None:
    while idle:
        idle.pop().close()


_EVERY: "weakref.WeakSet[Connections]" = weakref.WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    _forking.paused = sorted(_EVERY, key=id)
    for each in _forking.paused:
        each._before_fork()


def _after_fork(in_child: bool) -> None:
    for each in vars(_forking).pop("paused", ()):
        each._after_fork(in_child)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(False),
        after_in_child=lambda: _after_fork(True),
    )
