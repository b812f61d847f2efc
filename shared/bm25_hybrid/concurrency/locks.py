"""Sharing a process with other threads: a lock that a fork cannot leave held, and the GIL."""

import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from time import perf_counter, sleep
from typing import TypeVar

T = TypeVar("T")

_TURN_SECONDS = 0.0005


class ProcessLocks(dict[int, threading.Lock]):
    """One for each process: a forked child must not wait for a thread that only its parent has."""

    def own(self) -> threading.Lock:
        return self.setdefault(os.getpid(), threading.Lock())


def giving_way(items: Iterable[T]) -> Iterator[T]:
    """The same items, for a long loop that should let other threads have the GIL often.

    A search lets go of the GIL dozens of times, and would wait 5 ms for a busy thread at each.
    """
    turn_ends = perf_counter() + _TURN_SECONDS
    for item in items:
        yield item
        if perf_counter() > turn_ends:
            sleep(0)
            turn_ends = perf_counter() + _TURN_SECONDS


# Keep our searches and writes apart on a store that lives in this process.
#
# FAISS can crash, and a store made of dicts can raise, when it is changed during a search. A fork
# waits for writes to end, so that the child's copy of each store is whole.

_FORK_WAIT_SECONDS = 30

_changed = threading.Condition()
"""Protects the state of every guard. It is never held while a store is in use."""
_forking: set[int] = set()
"""The threads that are about to fork. No write starts until they have."""


class ReadWriteLock:
    """A read-write lock that favours writers. A thread may search inside its search or write."""

    def __init__(self) -> None:
        # Each list has a thread's id once for every time that it entered.
        self._searchers: list[int] = []
        self._writers: list[int] = []
        self._waiting_writers = 0
        self._is_torn = False

    @contextmanager
    def searching(self) -> Iterator[None]:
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
        self._is_torn |= self.is_written_by_another_thread()
        self._waiting_writers = 0
        for threads in (self._searchers, self._writers):
            threads[:] = [thread for thread in threads if thread == threading.get_ident()]


_GUARDS: dict[int, ReadWriteLock] = {}


def lock_of(store: object) -> ReadWriteLock:
    """The same one for every retriever over a store."""
    if id(store) not in _GUARDS:
        weakref.finalize(store, _GUARDS.pop, id(store), None)
    return _GUARDS.get(id(store)) or _GUARDS.setdefault(id(store), ReadWriteLock())


def _before_fork() -> None:
    with _changed:
        _forking.add(threading.get_ident())
        _changed.wait_for(
            lambda: (
                not any(map(ReadWriteLock.is_written_by_another_thread, _GUARDS.copy().values()))
            ),
            _FORK_WAIT_SECONDS,
        )


def _after_fork_in_parent() -> None:
    with _changed:
        _forking.discard(threading.get_ident())
        _changed.notify_all()


def _after_fork_in_child() -> None:
    global _changed
    _changed = threading.Condition()
    _forking.clear()
    for guard in _GUARDS.copy().values():
        guard.forget_other_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
