"""The files beside an index file: whose they are, and the lock that writers take on them.

SQLite finds its log (-wal) and the log's index (-shm) by name. If another database is moved over
the first, SQLite applies the first one's log to it. So a third file (-owner) records the inodes of
all four, and side files that have outlived their database are removed before SQLite sees them.
Whoever still has them open keeps them, with the old database.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from ...concurrency.locks import on_fork

_SUFFIXES = ("-wal", "-shm", "-owner")
_FOLDER_WAIT_SECONDS = 5

_descriptors: dict[object, int] = {}
"""The descriptor of each lock that is held or awaited. The system reuses numbers, but not keys."""

if sys.platform == "win32":
    import msvcrt

    def _set_lock(descriptor: int, is_locked: bool) -> None:
        # Windows keeps others from the bytes that are locked, so this one is past any log's end.
        os.lseek(descriptor, 1 << 46, os.SEEK_SET)
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK if is_locked else msvcrt.LK_UNLCK, 1)
        except PermissionError:
            raise BlockingIOError from None

else:
    import fcntl

    def _set_lock(descriptor: int, is_locked: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if is_locked else fcntl.LOCK_UN)


def _close_inherited() -> None:
    """Close a child's copies, which would keep a lock held after its parent was killed."""
    while _descriptors:
        os.close(_descriptors.popitem()[1])


on_fork(in_child=_close_inherited)


@contextmanager
def _locked(path: str | Path, seconds: float) -> Iterator[bool]:
    """Lock a file or folder against threads and processes. Yields False if the wait runs out.

    Where there is nothing to lock, or the file system has no such locks, it goes on without.
    """
    key, is_free = object(), True
    deadline = time.monotonic() + seconds
    try:
        with suppress(OSError):
            descriptor = _descriptors[key] = os.open(path, os.O_RDONLY)
            while is_free:
                with suppress(BlockingIOError):
                    _set_lock(descriptor, True)
                    break
                time.sleep(0.001)
                is_free = time.monotonic() < deadline
        yield is_free
    finally:
        if key in _descriptors:  # A child that was forked meanwhile must not unlock for its parent.
            with suppress(OSError):
                _set_lock(descriptor, False)
            os.close(_descriptors.pop(key))


def write_lock(path: Path, seconds: float) -> AbstractContextManager[bool]:
    """The lock over a write and its checkpoint. Yields False if the wait runs out.

    It is on the log, since closing the database or the log's index would drop SQLite's own locks.
    """
    return _locked(f"{path}-wal", seconds)


def inode(path: Path, suffix: str = "") -> int | None:
    """The inode of the file or of one of its side files, or None if there is no such file."""
    try:
        return os.stat(f"{path}{suffix}").st_ino
    except OSError:
        return None


def has_log(path: Path) -> bool:
    """Whether the file that is now at this path has a log."""
    return inode(path, "-wal") is not None and not _are_stale(path)


@contextmanager
def claiming(path: Path, owner: int) -> Iterator[bool]:
    """Remove stale side files before the block, and record `owner` as their inode after it.

    The block is a connection's first read, in which SQLite opens them. It is given False if another
    file has taken the owner's place, and then it must not open them.
    """
    with _locked(path.parent, _FOLDER_WAIT_SECONDS):
        _remove_stale(path)
        is_there = inode(path) == owner
        yield is_there
        if is_there and inode(path, "-shm") is not None and _recorded(path) != _record(path, owner):
            with suppress(OSError):  # A full disk or a read-only folder must not stop a search.
                record = Path(f"{path}-owner")
                record.unlink(missing_ok=True)
                record.touch()
                record.write_bytes(b" ".join(_record(path, owner)))


def tidy(path: Path) -> None:
    """Remove the side files that belong to no open database. Call it when a connection closes."""
    with suppress(OSError), _locked(path.parent, 0) as is_free:
        if is_free:
            _remove_stale(path)
            if inode(path, "-shm") is None:
                os.unlink(f"{path}-owner")


def _record(path: Path, owner: int | None) -> list[bytes]:
    """What the -owner file should hold: the inodes of the database and its side files."""
    return [b"%a" % number for number in (owner, *(inode(path, suffix) for suffix in _SUFFIXES))]


def _recorded(path: Path) -> list[bytes]:
    """What the -owner file does hold."""
    try:
        return Path(f"{path}-owner").read_bytes().split()
    except OSError:
        return []


def _are_stale(path: Path) -> bool:
    """Whether the side files have outlived their database.

    Then only the database's inode has changed. In a copy of the whole folder, all four have.
    """
    if (owner := inode(path)) is None:
        return False
    recorded, found = _recorded(path), _record(path, owner)
    return recorded[1:] == found[1:] and recorded != found


def _remove_stale(path: Path) -> None:
    if _are_stale(path):
        for suffix in _SUFFIXES:
            Path(f"{path}{suffix}").unlink(missing_ok=True)
