"""Bounded caches that are read at the speed of a dict."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_LONGEST = 100


class _Bounded(dict[str, T]):
    def trim(self, most: int) -> None:
        if len(self) > most:
            self.clear()


class Memo(_Bounded[T]):
    def __init__(self, compute: Callable[[str], T], size: int = 500_000) -> None:
        self._compute = compute
        self._size = size

    def __missing__(self, text: str) -> T:
        value = self._compute(text)
        if len(self) >= self._size:
            self.clear()
        if len(text) <= _LONGEST:
            self[text] = value
        return value


class BatchMemo(_Bounded[T]):
    """For values that are cheaper to work out many at a time."""

    def __init__(self, compute: Callable[[list[str]], list[T]], size: int = 500_000) -> None:
        self._compute = compute
        self._size = size

    def get_all(self, texts: list[str]) -> list[T]:
        values: list[Any] = list(map(self.get, texts))
        if missing := [at for at, value in enumerate(values) if value is None]:
            fresh = [texts[at] for at in missing]
            for at, text, value in zip(missing, fresh, self._compute(fresh), strict=True):
                values[at] = value
                if len(text) <= _LONGEST:
                    self[text] = value
            self.trim(self._size)
        return values
