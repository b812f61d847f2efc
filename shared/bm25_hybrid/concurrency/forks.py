"""How shared state stays safe across a fork.

A child has only the thread that forked it. A lock that another thread held would never be released
there, and a pool would wait for workers that are gone. So state of that kind lives in a
`PerProcess`, and state that the child must inherit whole uses `on_fork` to make the fork wait.
"""

import os
from collections.abc import Callable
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
