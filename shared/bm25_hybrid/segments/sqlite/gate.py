"""The gate that keeps SQLite connections from crossing a fork.

A child would believe that it held their locks. So a fork waits for open transactions to end, and
idle connections are closed. There is one gate for all files, because a thread that copies a version
is inside two of them at once.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ...concurrency.locks import on_fork
from ...errors import IndexFileError
from ..storage import nested_write

_WAIT_SECONDS = 30


class _Transaction(NamedTuple):
    """A thread's read of a file, or its write."""

    path: Path
    is_write: bool


class _Gate:
    """Knows every open transaction and idle connection in this process."""

    def __init__(self) -> None:
        # It is re-entrant, since the garbage collector can drop a pool at any moment.
        self.lock = threading.Condition(threading.RLock())
        self.inherited: set[Path] = set()
        """Files that were in use when this process was forked."""
        self._pools: dict[int, list[sqlite3.Connection]] = {}
        self._open: dict[int, list[_Transaction]] = {}
        self._stopping_writes = self._stopping_reads = 0

    def new_pool(self) -> list[sqlite3.Connection]:
        """A list for idle connections, to be changed only under `lock`."""
        pool: list[sqlite3.Connection] = []
        with self.lock:
            self._pools[id(pool)] = pool
        return pool

    def empty(self, pool: list[sqlite3.Connection]) -> None:
        """Close a pool's connections."""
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
        """Close a pool's connections and forget the pool."""
        with self.lock:
            self.empty(pool)
            del self._pools[id(pool)]

    @contextmanager
    def admitting(self, path: Path, is_write: bool) -> Iterator[None]:
        """Record a transaction. A thread's outermost one first waits for any pending fork."""
        thread, transaction = threading.get_ident(), _Transaction(path, is_write)
        with self.lock:
            if path in self.inherited:
                raise IndexFileError(
                    f"This process was forked during a write to {path}, so it cannot use the "
                    "file safely. Start workers before the write or after it."
                )
            if thread not in self._open:
                while self._stopping_writes if is_write else self._stopping_reads:
                    self.lock.wait()
            elif is_write and transaction in self._open[thread]:
                raise nested_write()
            self._open.setdefault(thread, []).append(transaction)
        try:
            yield
        finally:
            with self.lock:
                self._open[thread].pop()
                if not self._open[thread]:
                    del self._open[thread]
                if self._stopping_writes:
                    self.lock.notify_all()

    def before_fork(self) -> None:
        """Wait for other threads' transactions, close what is idle, and keep the lock."""
        self.lock.acquire()
        # Writes stop first: they can be long, and searches should go on meanwhile.
        self._stopping_writes += 1
        self.lock.wait_for(lambda: not self._others_have(is_write=True), _WAIT_SECONDS)
        self._stopping_reads += 1
        self.lock.wait_for(lambda: not self._others_have(is_write=False), _WAIT_SECONDS)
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
        self.inherited |= {path for stack in self._open.values() for path, _ in stack}
        thread = threading.get_ident()
        self._open = {thread: self._open[thread]} if thread in self._open else {}

    def _others_have(self, is_write: bool) -> bool:
        """Whether another thread is inside a transaction of this kind."""
        return any(
            transaction.is_write == is_write
            for thread, stack in self._open.items()
            if thread != threading.get_ident()
            for transaction in stack
        )


GATE = _Gate()
on_fork(
    before=GATE.before_fork, in_parent=GATE.after_fork_in_parent, in_child=GATE.after_fork_in_child
)
