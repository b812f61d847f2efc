"""One field's inverted index, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..analysis.terms import KEY_BITS, Keys, bounds_of, ranges, sizes_between
from .columns import Mask

_ROW_BITS = np.uint64(64 - KEY_BITS)
MOST_ROWS = 1 << 64 - KEY_BITS
"""How many rows one call of `Postings.build` can number."""

Rows = NDArray[np.uint16]
Found = list[tuple[int, Rows, NDArray[np.unsignedinteger]]]
"""For each key that is there: the key, its rows and its frequencies."""


class AnyPostings(Protocol):
    """What a search needs of postings, whether they are in memory or stay in a file."""

    @property
    def freq_bytes(self) -> int: ...
    def find(self, keys: Keys) -> Found: ...
    def load(self) -> "Postings": ...


@dataclass(frozen=True, slots=True)
class Postings:
    """For each term, the rows that hold it and how often, as a compressed sparse row matrix.

    The term `keys[i]` is in `rows[offsets[i]:offsets[i + 1]]`, and the same slice of `freqs` has
    its term frequencies. The keys are sorted, and so are each term's rows.
    """

    keys: Keys
    offsets: NDArray[np.intp]
    rows: Rows
    freqs: NDArray[np.unsignedinteger]

    @property
    def freq_bytes(self) -> int:
        return self.freqs.itemsize

    @classmethod
    def build(cls, keys: Keys, rows: NDArray[np.intp]) -> "Postings":
        """Invert a list of occurrences, in which `keys[i]` occurs once in `rows[i]`."""
        # One sort of packed integers is several times faster than sorting by two keys.
        packed = keys << _ROW_BITS
        packed |= rows.astype(np.uint64)
        packed.sort()
        firsts = _group_bounds(packed)
        freqs = sizes_between(firsts)
        packed = packed.take(firsts[:-1])
        posting_rows = packed.astype(np.uint16) & np.uint16(MOST_ROWS - 1)
        packed >>= _ROW_BITS
        offsets = _group_bounds(packed)
        narrowest = np.min_scalar_type(freqs.max(initial=0))
        return cls(packed.take(offsets[:-1]), offsets, posting_rows, freqs.astype(narrowest))

    @classmethod
    def merge(cls, parts: Sequence[tuple["Postings", int]]) -> "Postings":
        """Join postings, each with the number that its rows start from, in rising order."""
        keys = np.concatenate([part.keys for part, _ in parts])
        order = keys.argsort(kind="stable")
        keys = keys.take(order)
        firsts = _group_bounds(keys)
        keys = keys.take(firsts[:-1])
        # Each key of each part has a posting list, and the lists follow one another in that order.
        bounds = bounds_of(np.concatenate([np.diff(part.offsets) for part, _ in parts]).take(order))
        starts = np.empty_like(order)
        starts[order] = bounds[:-1]

        rows = np.empty(bounds[-1], dtype=np.uint16)
        freqs = np.empty(bounds[-1], np.result_type(*(part.freqs for part, _ in parts)))
        for part, base in parts:
            targets, starts = starts[: len(part.keys)], starts[len(part.keys) :]
            places = ranges(targets, np.diff(part.offsets))
            rows[places] = part.rows + np.uint16(base)
            freqs[places] = part.freqs
        return cls(keys, bounds.take(firsts), rows, freqs)

    def keep(self, live: Mask) -> "Postings":
        """The postings of the live rows, which are numbered afresh."""
        kept = live[self.rows]
        ends = np.concatenate([[0], kept.cumsum()])[self.offsets]
        used = np.diff(ends) > 0
        renumbered = (live.cumsum() - 1).astype(np.uint16)
        offsets = np.concatenate([[0], ends[1:][used]])
        return Postings(self.keys[used], offsets, renumbered[self.rows[kept]], self.freqs[kept])

    def find(self, keys: Keys) -> Found:
        """The posting list of each of these keys that is here."""
        if not len(self.keys):
            return []
        places = self.keys.searchsorted(keys)
        (held,) = (self.keys.take(places, mode="clip") == keys).nonzero()
        places = places.take(held)
        spans = map(
            slice, self.offsets.take(places).tolist(), self.offsets[1:].take(places).tolist()
        )
        return [
            (key, self.rows[span], self.freqs[span])
            for key, span in zip(keys.take(held).tolist(), spans, strict=True)
        ]

    def load(self) -> "Postings":
        return self


def _group_bounds(ordered: Keys) -> NDArray[np.intp]:
    """Where each group of equal values starts, and then where the last one ends."""
    is_start = np.ones(len(ordered) + 1, dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_start[1:-1])
    return is_start.nonzero()[0]
