"""Keep our searches and writes apart on a store that lives in this process.

FAISS can crash, and a store made of dicts can raise, when it is changed during a search.
"""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager


class Guard:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._searches = self._writes = 0

    @contextmanager
    def searching(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._writes)
            self._searches += 1
        try:
            yield
        finally:
            with self._changed:
                self._searches -= 1
                self._changed.notify_all()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._changed:
            self._writes += 1
            try:
                self._changed.wait_for(lambda: not self._searches)
                yield
            finally:
                self._writes -= 1
                self._changed.notify_all()


_GUARDS: dict[int, Guard] = {}


def guard_of(store: object) -> Guard:
    """The same one for every retriever over a store."""
    if id(store) not in _GUARDS:
        weakref.finalize(store, _GUARDS.pop, id(store), None)
    return _GUARDS.get(id(store)) or _GUARDS.setdefault(id(store), Guard())
