"""A cache of a bounded size in bytes, whose hits cost no more than a dict's."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Cache(dict[K, V]):
    """First in, first out. It takes no lock, which a fork could leave held."""

    def __init__(self, most_bytes: float) -> None:
        self.most_bytes = most_bytes
        self._room = most_bytes
        self._batches: deque[tuple[tuple[K, ...], int]] = deque()

    def add(self, entries: Mapping[K, V], size: int) -> None:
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


# A bounded cache that `map` reads at the speed of a dict.

T = TypeVar("T")

LONGEST_KEPT = 100


class cached_property(Generic[T]):
    """A property computed on first use, as in `functools`, but without a lock.

    Before Python 3.12 that one locks per class, so a child forked meanwhile would hang on it.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


class Memo(dict[str, T]):
    def __init__(self, compute: Callable[[str], T], size: int = 500_000) -> None:
        self._compute = compute
        self._size = size

    def __missing__(self, text: str) -> T:
        value = self._compute(text)
        if len(self) >= self._size:
            self.clear()
        if len(text) <= LONGEST_KEPT:
            self[text] = value
        return value

    def trim(self, most: int) -> None:
        if len(self) > most:
            self.clear()
