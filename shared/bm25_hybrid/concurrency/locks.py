"""Sharing a process with other threads: a lock that a fork cannot leave held, and the GIL."""

import os
import threading
from collections.abc import Iterable, Iterator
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
