"""SQLite connections, lent for one transaction at a time, and their errors in plain words."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path, PurePath
from typing import Any, NamedTuple, cast
from urllib.parse import quote

from ...errors import IndexFileError
from . import side_files
from .gate import GATE

_WRITER_WAIT_SECONDS = 600
_MOST_IDLE = 8
_BUSY = "Another writer has held it for too long. Nothing was changed; retry."
_FULL = "The disk is full or failing. Nothing was changed; free some space and retry."

_SETTINGS = (
    "synchronous=FULL",
    # On macOS, a plain fsync stops at the drive's cache. This covers checkpoints too.
    "fullfsync=ON",
    "journal_size_limit=4194304",
    "trusted_schema=OFF",
    # The page cache is small: the system keeps the file's pages, and a reader what it decoded.
    "cache_size=-512",
)


_with_shm: weakref.WeakSet["PooledConnection"] = weakref.WeakSet()
"""This process's connections that have a -shm file open."""


class _FileIdentity(NamedTuple):
    """The files at a path. A connection is used only while they are the ones that it opened."""

    inode: int
    shm_inode: int | None
    written: tuple[int, int] | None
    """The time of the last write and the size, if the file is read without locks."""


class PooledConnection(sqlite3.Connection):
    """A connection that knows which files it opened."""

    path: Path
    files: _FileIdentity
    has_claimed = False
    """Whether it has claimed the side files, and so must tidy them."""

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        """A statement's rows. It waits for locks in short steps, between which Ctrl-C works."""
        deadline = time.monotonic() + _WRITER_WAIT_SECONDS
        with explaining_errors(self.path):
            while True:
                try:
                    return self.execute(sql, values).fetchall()
                except sqlite3.OperationalError as error:
                    if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                    time.sleep(0.001)

    def close(self) -> None:
        with GATE.lock:
            _with_shm.discard(self)
        super().close()
        if self.has_claimed:
            side_files.tidy(self.path)


class ConnectionPool:
    """The connections to one path, which follow it when another file is moved there.

    A pool that `is_frozen` cannot make the side files that locks need, so it reads without locks
    while no writer is about.
    """

    def __init__(self, path: Path, read_only: bool, is_frozen: bool = False) -> None:
        self.path = path
        self.read_only = read_only
        self._is_frozen = is_frozen
        self._idle = GATE.new_pool()
        self._lent: dict[int, list[PooledConnection]] = {}
        weakref.finalize(self, GATE.drop, self._idle)

    @property
    def current(self) -> PooledConnection:
        """The connection of this thread's open transaction."""
        return self._lent[threading.get_ident()][-1]

    def close(self) -> None:
        """Close the idle connections. The next transaction opens another."""
        GATE.empty(self._idle)

    @contextmanager
    def lend(self, create: bool = False, is_write: bool = False) -> Iterator[PooledConnection]:
        """A connection for this thread alone. What the block leaves uncommitted is rolled back."""
        with GATE.admitting(self.path, is_write):
            with explaining_errors(self.path):
                db = self._take(create)
            try:
                yield db
            finally:
                self._give_back(db)

    @contextmanager
    def reading(self) -> Iterator[PooledConnection]:
        """A transaction that sees one state of the file."""
        with self.lend() as db:
            db.query("BEGIN")
            yield db
            db.query("COMMIT")

    @contextmanager
    def writing(self, then: Callable[[], None] | None = None) -> Iterator[PooledConnection]:
        """A write transaction. Its commit, `then` and a checkpoint all precede the next write.

        Up to SQLite 3.51.2, a checkpoint that races with a write can drop that write later (the
        "WAL-reset bug"). SQLite's own lock ends with the commit, and a checkpoint that cannot
        take it goes on without. So writers also hold a lock of ours.
        """
        self.check_writable()
        with (
            self.lend(is_write=True) as db,
            side_files.write_lock(self.path, _WRITER_WAIT_SECONDS) as is_free,
        ):
            if not is_free:
                raise IndexFileError(f"{self.path} is locked. {_BUSY}")
            try:
                db.query("BEGIN IMMEDIATE")
                yield db
                if db.files != self._identify():
                    raise IndexFileError(
                        f"{self.path} was replaced during this write. Nothing was changed; retry, "
                        "to write to the new file."
                    )
                with explaining_errors(self.path):
                    db.execute("COMMIT")
                if then:
                    then()
            finally:
                # Emptying the log makes a copy of the one file whole, and frees a disk that the
                # write has filled. It may fail, as a committed write is durable already.
                if self.path not in GATE.inherited:
                    with suppress(sqlite3.Error, UnicodeDecodeError):
                        db.rollback()
                        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def check_writable(self) -> None:
        """Raise if the file is read-only or gone."""
        if self.read_only:
            raise PermissionError(f"{self.path} is read-only. Write to a live, writable index.")
        self._stat()

    def _take(self, create: bool) -> PooledConnection:
        """An idle connection to the file that is now at the path, or else a new one."""
        with GATE.lock:
            db = cast(PooledConnection, self._idle.pop()) if self._idle else None
        try:
            if db and db.files != self._identify():
                db.close()
                self.close()
                db = None
        except BaseException:
            cast(PooledConnection, db).close()
            raise
        while db is None:
            db = self._connect(create)
        self._lent.setdefault(threading.get_ident(), []).append(db)
        return db

    def _give_back(self, db: PooledConnection) -> None:
        """End a loan, and raise if the file changed under a read that took no locks."""
        if self.path in GATE.inherited:
            return  # Rolling back or closing would undo the parent's work in shared memory.
        thread = threading.get_ident()
        self._lent[thread].pop()
        if not self._lent[thread]:
            del self._lent[thread]
        if db.in_transaction:
            with suppress(sqlite3.Error):
                db.rollback()
        with GATE.lock:
            if db.in_transaction or len(self._idle) >= _MOST_IDLE:
                db.close()
            else:
                self._idle.append(db)
        if db.files.written and self._has_changed_in_place(db.files):
            raise IndexFileError(
                f"{self.path} was written during this read, by a user with more permissions. "
                "Retry, and keep the writer's index open, which lets readers take locks."
            )

    def _has_changed_in_place(self, before: _FileIdentity) -> bool:
        with suppress(IndexFileError):
            now = self._stat()
            return now.st_ino == before.inode and (now.st_mtime_ns, now.st_size) != before.written
        return False

    def _stat(self) -> os.stat_result:
        try:
            return os.stat(self.path)
        except FileNotFoundError:
            raise IndexFileError(f"{self.path} no longer exists.") from None

    def _identify(self) -> _FileIdentity:
        stat = self._stat()
        if self._is_frozen and not side_files.has_log(self.path):
            return _FileIdentity(stat.st_ino, None, (stat.st_mtime_ns, stat.st_size))
        return _FileIdentity(stat.st_ino, side_files.inode(self.path, "-shm"), None)

    def _connect(self, create: bool) -> PooledConnection | None:
        """A new connection, or None if the file appeared or was replaced as it was opened."""
        is_new = create and not self.path.exists()
        files = _FileIdentity(-1, None, None) if is_new else self._identify()
        if self.read_only:
            mode = "ro&immutable=1" if files.written else "ro"
        else:
            mode = "rwc" if create else "rw"
        db = sqlite3.connect(
            f"{uri(self.path)}?mode={mode}",
            uri=True,
            timeout=0.2,
            isolation_level=None,
            check_same_thread=False,
            factory=PooledConnection,
        )
        try:
            db.path, db.has_claimed = self.path, not self._is_frozen
            with (
                side_files.claiming(self.path, files.inode)
                if db.has_claimed
                else nullcontext(self._identify() == files)
            ) as is_there:
                if not is_there:
                    db.close()
                    return None
                if not files.written:
                    self._close_moved(files.inode)
                for setting in _SETTINGS:
                    db.query(f"PRAGMA {setting}")
                shm_inode = None if files.written else side_files.inode(self.path, "-shm")
                db.files = files._replace(shm_inode=shm_inode)
                if shm_inode is not None:
                    with GATE.lock:
                        _with_shm.add(db)
        except BaseException:
            db.close()
            raise
        return db

    def _close_moved(self, inode: int) -> None:
        """Close the connections that opened this file before it was moved here.

        Within a process SQLite keeps one -shm file for each database, so it would give a new
        connection theirs, which other processes do not see.
        """
        with GATE.lock:
            shm_inode = side_files.inode(self.path, "-shm")
            for db in list(_with_shm):
                has_moved = db.files.inode == inode and db.files.shm_inode != shm_inode
                if has_moved and not GATE.close_if_idle(db):
                    raise IndexFileError(
                        f"{self.path} was moved while this process was using it. Retry."
                    )


def uri(path: PurePath) -> str:
    """The URI that makes SQLite open exactly this path.

    `Path.as_uri` makes a host of the start of a Windows network or extended path, and SQLite
    refuses a host.
    """
    return f"file:{quote(os.fsencode(path), safe='')}"


@contextmanager
def explaining_errors(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into an IndexFileError that names the remedy.

    It goes around our own statements and never around a transaction. A caller's generator or
    tokenizer runs inside one and may use SQLite itself, and its errors must stay its own.
    """
    try:
        yield
    except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite may quote a damaged schema.
        match _code(error):
            case sqlite3.SQLITE_NOTADB:
                raise foreign(path) from error
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                remedy = _FULL
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                remedy = _BUSY
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                remedy = "Check that its folder exists, and the permissions of both."
            case sqlite3.SQLITE_TOOBIG:
                remedy = "A passage's metadata must stay below 1 GB. Nothing was changed."
            case _:
                raise damaged(path, str(error)) from error
        raise IndexFileError(f"{path}: {error}. {remedy}") from error


def _code(error: Exception) -> int:
    """SQLite's primary result code, or 0 for an error that has none."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def foreign(path: Path) -> IndexFileError:
    """The error for a file that is not an index."""
    return IndexFileError(
        f"{path} is not a bm25-hybrid index, or its start is damaged. Choose another path."
    )


def damaged(path: Path, how: str) -> IndexFileError:
    """The error for an index that is damaged in the way that `how` says."""
    return IndexFileError(
        f"{path} is damaged or truncated ({how}). Restore a backup, or delete it and index again."
    )
