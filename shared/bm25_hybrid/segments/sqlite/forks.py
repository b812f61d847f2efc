"""Keep SQLite connections from crossing a fork, where the child would believe it held their locks.

A fork waits for open transactions to end, and idle connections are closed. There is one gate for
all files, because a thread that copies a version is inside two of them at once.
"""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ...errors import IndexFileError

_WAIT_SECONDS = 30


class _Use(NamedTuple):
    path: Path
    is_write: bool


class _Gate:
    def __init__(self) -> None:
        # Re-entrant, since the garbage collector can drop a pool at any moment.
        self.lock = threading.Condition(threading.RLock())
        self.inherited: set[Path] = set()
        """Files that were in use when this process was forked."""
        self._pools: dict[int, list[sqlite3.Connection]] = {}
        self._uses: dict[int, list[_Use]] = {}
        self._stopping_writes = self._stopping_reads = 0

    def new_pool(self) -> list[sqlite3.Connection]:
        """A list for idle connections, to be changed only under `lock`."""
        pool: list[sqlite3.Connection] = []
        with self.lock:
            self._pools[id(pool)] = pool
        return pool

    def empty(self, pool: list[sqlite3.Connection]) -> None:
        with self.lock:
            while pool:
                pool.pop().close()

    def close_if_idle(self, db: sqlite3.Connection) -> bool:
        """Close a connection unless it is lent, and return whether it was closed."""
        with self.lock:
            for pool in list(self._pools.values()):
                if db in pool:
                    pool.remove(db)
                    db.close()
                    return True
        return False

    def drop(self, pool: list[sqlite3.Connection]) -> None:
        with self.lock:
            self.empty(pool)
            del self._pools[id(pool)]

    @contextmanager
    def using(self, path: Path, is_write: bool) -> Iterator[None]:
        thread, use = threading.get_ident(), _Use(path, is_write)
        with self.lock:
            if self.inherited and path in self.inherited:
                raise IndexFileError(
                    f"This process was forked during a write to {path}, so it cannot use the "
                    "file safely. Start workers before the write or after it."
                )
            if thread not in self._uses:
                while self._stopping_writes if is_write else self._stopping_reads:
                    self.lock.wait()
            elif is_write and use in self._uses[thread]:
                raise nested_write()
            self._uses.setdefault(thread, []).append(use)
        try:
            yield
        finally:
            with self.lock:
                self._uses[thread].pop()
                if not self._uses[thread]:
                    del self._uses[thread]
                if self._stopping_writes:
                    self.lock.notify_all()

    def before_fork(self) -> None:
        self.lock.acquire()
        # Writes first: they can be long, and searches should go on meanwhile.
        self._stopping_writes += 1
        self.lock.wait_for(lambda: not any(use.is_write for use in self._others()), _WAIT_SECONDS)
        self._stopping_reads += 1
        self.lock.wait_for(lambda: all(use.is_write for use in self._others()), _WAIT_SECONDS)
        for pool in list(self._pools.values()):
            self.empty(pool)

    def after_fork_in_parent(self) -> None:
        self._stopping_writes -= 1
        self._stopping_reads -= 1
        self.lock.notify_all()
        self.lock.release()

    def after_fork_in_child(self) -> None:
        self.lock = threading.Condition(threading.RLock())
        self._stopping_writes = self._stopping_reads = 0
        self.inherited |= {use.path for uses in self._uses.values() for use in uses}
        own = threading.get_ident()
        self._uses = {thread: uses for thread, uses in self._uses.items() if thread == own}

    def _others(self) -> list[_Use]:
        own = threading.get_ident()
        return [use for thread, uses in self._uses.items() if thread != own for use in uses]


def nested_write() -> RuntimeError:
    return RuntimeError(
        "This thread is already writing to the index, and would wait for itself. "
        "Collect the passages in a list first."
    )


GATE = _Gate()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=GATE.before_fork,
        after_in_parent=GATE.after_fork_in_parent,
        after_in_child=GATE.after_fork_in_child,
    )
