"""Bounded caches. They drop their oldest entries, and take no lock that a fork could leave held."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")

LONGEST_KEPT = 100
"""A longer text seldom recurs, so its analysis is not cached."""


class Cache(dict[K, V]):
    """A dict whose entries add up to at most `most_bytes`."""

    def __init__(self, most_bytes: float) -> None:
        self.most_bytes = most_bytes
        self._room = most_bytes
        self._batches: deque[tuple[tuple[K, ...], int]] = deque()

    def add(self, entries: Mapping[K, V], size: int) -> None:
        """Keep entries that take `size` bytes together, unless they alone would overfill it."""
        if size > self.most_bytes:
            return
        self.update(entries)
        self._batches.append((tuple(entries), size))
        self._room -= size
        while self._room < 0 and self._batches:
            keys, size = self._batches.popleft()
            self._room += size
            for key in keys:
                self.pop(key, None)


class Memo(dict[str, V]):
    """The latest `size` results of a function of text: `memo[text]` is `compute(text)`.

    Unlike `functools.lru_cache`, it keeps no long text, so its size bounds its memory too.
    """

    def __init__(self, compute: Callable[[str], V], size: int) -> None:
        self._compute = compute
        self._size = size
        self._order: deque[str] = deque()

    def __missing__(self, text: str) -> V:
        value = self._compute(text)
        if len(text) <= LONGEST_KEPT:
            self[text] = value
            self._order.append(text)
            if len(self._order) > self._size:
                self.pop(self._order.popleft(), None)
        return value


class cached_property(Generic[V]):
    """A property computed on first use, as in `functools`, but without a lock.

    Before Python 3.12 that one locks per class, so a child forked meanwhile would hang on it.
    """

    def __init__(self, compute: Callable[[Any], V]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> V:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
