"""Locks and other shared state, safe across threads and across a fork.

A child has only the thread that forked it. A lock that another thread held would never be released
there, and a pool would wait for workers that are gone. So state of that kind lives in a
`PerProcess`, and state that the child must inherit whole uses `on_fork` to make the fork wait.
"""

import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from time import perf_counter, sleep
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_generation = 0
"""How many forks lie between this process and the one that imported this module."""


def on_fork(
    *,
    before: Callable[[], object] = lambda: None,
    in_parent: Callable[[], object] = lambda: None,
    in_child: Callable[[], object],
) -> None:
    """Run these on the forking thread: one before every fork, and one after it on each side."""
    if hasattr(os, "register_at_fork"):  # Windows cannot fork.
        os.register_at_fork(before=before, after_in_parent=in_parent, after_in_child=in_child)


def current_process() -> tuple[int, int]:
    """A name for this process that none of its ancestors had.

    A process id alone can be reused, and a count alone misses a fork made from C without hooks.
    """
    return os.getpid(), _generation


class PerProcess(Generic[T]):
    """A value that each process makes for itself on first use. A pickle or a copy starts afresh."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._by_process: dict[tuple[int, int], T] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, (self._make,)

    def own(self) -> T:
        """This process's value. Threads that race to make it all get the same one."""
        if (process := current_process()) not in self._by_process:
            self._by_process.setdefault(process, self._make())
        return self._by_process[process]


def _count_fork() -> None:
    global _generation
    _generation += 1


on_fork(in_child=_count_fork)


_TURN_SECONDS = 0.0005
_FORK_WAIT_SECONDS = 30

_store_locks: dict[int, "ReadWriteLock"] = {}
"""The lock of each vector store, by the store's `id()`."""
_changed = threading.Condition()
"""Protects the state of every read-write lock. It is never held while a store is in use."""
_forking: set[int] = set()
"""The threads that are about to fork. No write starts until they have."""


class ProcessLock(PerProcess[threading.Lock]):
    """A lock for each process, so that a forked child never waits for its parent's threads."""

    def __init__(self) -> None:
        super().__init__(threading.Lock)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ProcessLock, ()


def giving_way(items: Iterable[T]) -> Iterator[T]:
    """Yield the items, and let other threads have the GIL often along the way.

    A search releases the GIL dozens of times, and would wait 5 ms for a busy loop each time.
    """
    turn_ends = perf_counter() + _TURN_SECONDS
    for item in items:
        yield item
        if perf_counter() > turn_ends:
            sleep(0)
            turn_ends = perf_counter() + _TURN_SECONDS


class ReadWriteLock:
    """Keeps searches and writes apart on a vector store that lives in this process.

    FAISS can crash, and a store made of dicts can raise, when it is changed during a search.
    Writers go first. A thread may search inside its own search or write.
    """

    def __init__(self) -> None:
        # Each list has a thread's id once for every time that it entered.
        self._searchers: list[int] = []
        self._writers: list[int] = []
        self._waiting_writers = 0
        self._is_torn = False

    @contextmanager
    def searching(self) -> Iterator[None]:
        """Hold the lock together with other searches."""
        thread = threading.get_ident()
        with _changed:
            if thread not in self._searchers and thread not in self._writers:
                _changed.wait_for(lambda: not (self._writers or self._waiting_writers))
            self._enter(self._searchers)
        try:
            yield
        finally:
            self._leave(self._searchers)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the lock alone."""
        with _changed:
            if threading.get_ident() not in self._writers:
                self._waiting_writers += 1
                try:
                    _changed.wait_for(lambda: not (self._searchers or self._writers or _forking))
                finally:
                    self._waiting_writers -= 1
                    _changed.notify_all()
            self._enter(self._writers)
        try:
            yield
        finally:
            self._leave(self._writers)

    def _enter(self, threads: list[int]) -> None:
        if self._is_torn:
            raise RuntimeError(
                "This process was forked during a long write to the vector store, so its copy may "
                "be half written. Start workers before the write or after it."
            )
        threads.append(threading.get_ident())

    def _leave(self, threads: list[int]) -> None:
        with _changed:
            threads.remove(threading.get_ident())
            _changed.notify_all()

    def is_written_by_another_thread(self) -> bool:
        return bool(self._writers) and threading.get_ident() not in self._writers

    def forget_other_threads(self) -> None:
        """Drop the holders that a fork left behind. If one was writing, refuse all later use."""
        self._is_torn |= self.is_written_by_another_thread()
        self._waiting_writers = 0
        for threads in (self._searchers, self._writers):
            threads[:] = [thread for thread in threads if thread == threading.get_ident()]


def lock_of(store: object) -> ReadWriteLock:
    """The store's lock, which every retriever over that store shares."""
    if id(store) not in _store_locks:
        weakref.finalize(store, _store_locks.pop, id(store), None)
    return _store_locks.get(id(store)) or _store_locks.setdefault(id(store), ReadWriteLock())


def _before_fork() -> None:
    """Wait for other threads' writes to end, so that the child's copy of each store is whole."""

    def are_whole() -> bool:
        return not any(lock.is_written_by_another_thread() for lock in _store_locks.copy().values())

    with _changed:
        _forking.add(threading.get_ident())
        _changed.wait_for(are_whole, _FORK_WAIT_SECONDS)


def _after_fork_in_parent() -> None:
    with _changed:
        _forking.discard(threading.get_ident())
        _changed.notify_all()


def _after_fork_in_child() -> None:
    global _changed
    _changed = threading.Condition()
    _forking.clear()
    for lock in _store_locks.copy().values():
        lock.forget_other_threads()


on_fork(before=_before_fork, in_parent=_after_fork_in_parent, in_child=_after_fork_in_child)
