"""Find known phrases in a sequence of units."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")

Signature = tuple[Hashable, ...]


class Phrases(Generic[T]):
    """Maps phrases to values.

    A unit has two marks: `firsts[i]` where it begins a phrase, and `follows[i]` where it goes on
    with one, which tells 退货 from 退，货.
    """

    def __init__(self) -> None:
        self.values: dict[Signature, T] = {}
        self._lengths: dict[Hashable, set[int]] = {}

    def __bool__(self) -> bool:
        return bool(self.values)

    def setdefault(self, signature: Signature, value: T) -> T:
        self._lengths.setdefault(signature[0], set()).add(len(signature))
        return self.values.setdefault(signature, value)

    def find(
        self, firsts: Sequence[Hashable], follows: Sequence[Hashable]
    ) -> Iterator[tuple[int, int, T]]:
        """Every occurrence as (start, stop, value): leftmost first, then longest first."""
        for start, first in enumerate(firsts):
            for length in sorted(self._lengths.get(first, ()), reverse=True):
                signature = (first, *follows[start + 1 : start + length])
                if len(signature) == length and signature in self.values:
                    yield start, start + length, self.values[signature]
