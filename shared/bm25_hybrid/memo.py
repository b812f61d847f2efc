"""A bounded cache that `map` reads at the speed of a dict."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

LONGEST_KEPT = 100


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
