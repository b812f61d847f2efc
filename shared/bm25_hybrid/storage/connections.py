"""SQLite connections, lent for one transaction at a time, and their errors in plain words."""

import os
import sqlite3
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

from ..errors import IndexFileError
from .forks import GATE

T = TypeVar("T")

_WRITER_WAIT_SECONDS = 600
_MOST_IDLE = 8
_LONG_LOG_PAGES = 2000

# A small page cache: the system keeps the file's pages, and a reader keeps what it has decoded.
_SETTINGS = (
    "synchronous=FULL",
    "journal_size_limit=4194304",
    "trusted_schema=OFF",
    "cache_size=-512",
)

WRITE = "BEGIN IMMEDIATE"


class _Stamp(NamedTuple):
    inode: int
    modified: int
    size: int


class Connections:
    def __init__(self, path: Path, read_only: bool, is_frozen: bool = False) -> None:
        """`is_frozen`: read without locks while no writer is about, as locks need side files."""
        self.path = path
        self.read_only = read_only
        self._is_frozen = is_frozen
        self._idle = GATE.new_pool()
        self._lent: dict[int, list[sqlite3.Connection]] = {}
        self._stamp: _Stamp | None = None
        weakref.finalize(self, GATE.drop, self._idle)

    @property
    def current(self) -> sqlite3.Connection:
        """The connection of this thread's open transaction."""
        return self._lent[threading.get_ident()][-1]

    def close(self) -> None:
        GATE.empty(self._idle)

    @contextmanager
    def lend(self, begin: str | None = None, create: bool = False) -> Iterator[sqlite3.Connection]:
        """`begin` starts a transaction, which is committed if the block succeeds."""
        with GATE.using(self.path, is_write=begin == WRITE):
            db = None
            try:
                db = self._take(create)
                if begin:
                    patiently(lambda: db.execute(begin))
                yield db
                if begin:
                    db.execute("COMMIT")
            except (sqlite3.Error, UnicodeDecodeError) as error:
                # The second is SQLite quoting a damaged schema.
                if not _is_ours(error):
                    raise
                raise self.explained(error) from error
            finally:
                if db is not None:
                    self._give_back(db)

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        self.check_writable()
        with self.tidying(), self.lend(WRITE) as db:
            yield db

    @contextmanager
    def tidying(self) -> Iterator[None]:
        """Around a write, to empty the log afterwards."""
        try:
            yield
        except IndexFileError:
            # A write that filled the disk would otherwise keep it full.
            with suppress(IndexFileError), self.lend() as db:
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            raise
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
        # SQLite would go on writing to a deleted file, and lose it all on closing.
        self._stat()

    def explained(self, error: Exception) -> IndexFileError:
        code = _code(error)
        if code == sqlite3.SQLITE_NOTADB:
            return foreign(self.path)
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            remedy = "The disk is full or failing. Nothing was changed; free some space and retry."
        elif code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            remedy = "Another writer has held it for too long. Nothing was changed; retry."
        elif code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM):
            remedy = "Check that its folder exists, and the permissions of both."
        elif code == sqlite3.SQLITE_TOOBIG:
            remedy = "A passage's metadata must stay below 1 GB. Nothing was changed."
        else:
            return damaged(self.path, str(error))
        return IndexFileError(f"{self.path}: {error}. {remedy}")

    def _take(self, create: bool) -> "_Connection":
        stamp = self._stat() if self._is_frozen and not _has_log(self.path) else None
        with GATE.lock:
            if stamp != self._stamp:
                self._stamp = stamp
                self.close()
            idle = self._idle.pop() if self._idle else None
        db = cast(_Connection, idle) or self._connect(stamp, create)
        self._lent.setdefault(threading.get_ident(), []).append(db)
        return db

    def _give_back(self, db: "_Connection") -> None:
        if GATE.inherited and self.path in GATE.inherited:
            return  # Rolling back or closing would undo the parent's work in shared memory.
        thread = threading.get_ident()
        self._lent[thread].pop()
        if not self._lent[thread]:
            del self._lent[thread]
        if db.in_transaction:
            with suppress(sqlite3.Error):
                db.rollback()
        with GATE.lock:
            if db.stamp != self._stamp or db.in_transaction or len(self._idle) >= _MOST_IDLE:
                db.close()
            else:
                self._idle.append(db)
        if db.stamp and self._has_changed_in_place(db.stamp):
            raise IndexFileError(
                f"{self.path} was written during this read, by a user with more permissions. "
                "Retry, and keep the writer's index open, which lets readers take locks."
            )

    def _has_changed_in_place(self, before: _Stamp) -> bool:
        with suppress(IndexFileError):
            now = self._stat()
            return now.inode == before.inode and now != before
        return False

    def _stat(self) -> _Stamp:
        try:
            stat = self.path.stat()
        except FileNotFoundError:
            raise IndexFileError(f"{self.path} no longer exists.") from None
        return _Stamp(stat.st_ino, stat.st_mtime_ns, stat.st_size)

    def _connect(self, stamp: _Stamp | None, create: bool) -> "_Connection":
        if self.read_only:
            mode = "ro&immutable=1" if stamp else "ro"
        else:
            mode = "rwc" if create else "rw"
        db = sqlite3.connect(
            f"{self.path.as_uri()}?mode={mode}",
            uri=True,
            timeout=0.2,
            isolation_level=None,
            check_same_thread=False,
            factory=_Connection,
        )
        db.stamp = stamp
        try:
            for setting in _SETTINGS:
                patiently(lambda: db.execute(f"PRAGMA {setting}"))  # noqa: B023
        except BaseException:
            db.close()
            raise
        return db


class _Connection(sqlite3.Connection):
    stamp: _Stamp | None = None
    """The state of the file, if it is being read without locks."""


def _has_log(path: Path) -> bool:
    return os.path.exists(f"{path}-wal")


def _is_ours(error: Exception) -> bool:
    """A caller's generator or tokenizer runs inside a transaction, and may use SQLite itself."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame.f_globals.get("__package__") == __package__


def patiently(call: Callable[[], T]) -> T:
    """Wait for another process's lock in short steps, between which Ctrl-C works."""
    deadline = time.monotonic() + _WRITER_WAIT_SECONDS
    while True:
        try:
            return call()
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.001)


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def foreign(path: Path) -> IndexFileError:
    return IndexFileError(
        f"{path} is not a bm25-hybrid index, or its start is damaged. Choose another path."
    )


def damaged(path: Path, how: str) -> IndexFileError:
    return IndexFileError(
        f"{path} is damaged or truncated ({how}). Restore a backup, or delete it and index again."
    )
