"""Flat posting arrays for one field of one segment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..analysis.terms import KEY_BITS, Keys

_ROW_BITS = np.uint64(64 - KEY_BITS)
MOST_ROWS = 1 << 64 - KEY_BITS
"""How many rows one call of `Postings.build` can number."""

Rows = NDArray[np.uint16]
Mask = NDArray[np.bool_]
Found = list[tuple[int, Rows, NDArray[np.unsignedinteger]]]
"""For each key that is there: its place among those asked for, its rows and its frequencies."""


class AnyPostings(Protocol):
    """`Postings`, or ones that stay in a file."""

    @property
    def freq_bytes(self) -> int: ...
    def find(self, keys: Keys) -> Found: ...
    def load(self) -> "Postings": ...


@dataclass(frozen=True, slots=True)
class Postings:
    """Term `keys[i]` is in `rows[offsets[i]:offsets[i + 1]]`, `freqs` times each. All sorted."""

    keys: Keys
    offsets: NDArray[np.intp]
    rows: Rows
    freqs: NDArray[np.unsignedinteger]

    @property
    def freq_bytes(self) -> int:
        return self.freqs.itemsize

    @classmethod
    def build(cls, keys: Keys, rows: NDArray[np.intp]) -> "Postings":
        # One sort of packed integers is several times faster than sorting by two keys.
        packed = keys << _ROW_BITS | rows.astype(np.uint64)
        packed.sort()
        firsts = _run_starts(packed)
        freqs = np.diff(firsts)
        packed = packed[firsts[:-1]]
        keys = packed >> _ROW_BITS
        offsets = _run_starts(keys)
        return cls(
            keys[offsets[:-1]],
            offsets,
            (packed & np.uint64(MOST_ROWS - 1)).astype(np.uint16),
            freqs.astype(np.min_scalar_type(freqs.max(initial=0))),
        )

    @classmethod
    def merge(cls, parts: Sequence[tuple["Postings", int]]) -> "Postings":
        """Join postings, each with the number that its rows start from, in rising order."""
        keys = np.sort(np.concatenate([part.keys for part, _ in parts]), kind="stable")
        keys = keys[_run_starts(keys)[:-1]]
        slots = [keys.searchsorted(part.keys) for part, _ in parts]
        counts = np.zeros(len(keys), dtype=np.intp)
        for (part, _), slot in zip(parts, slots, strict=True):
            counts[slot] += np.diff(part.offsets)
        offsets = np.concatenate([[0], counts.cumsum()])

        rows = np.empty(offsets[-1], dtype=np.uint16)
        freqs = np.empty(offsets[-1], np.result_type(*(part.freqs for part, _ in parts)))
        filled = offsets[:-1].copy()
        for (part, base), slot in zip(parts, slots, strict=True):
            sizes = np.diff(part.offsets)
            places = (filled[slot] - part.offsets[:-1]).repeat(sizes) + np.arange(len(part.rows))
            rows[places] = part.rows + np.uint16(base)
            freqs[places] = part.freqs
            filled[slot] += sizes
        return cls(keys, offsets, rows, freqs)

    def keep(self, live: Mask) -> "Postings":
        """Only the live rows, numbered afresh."""
        kept = live[self.rows]
        ends = np.concatenate([[0], kept.cumsum()])[self.offsets]
        used = np.diff(ends) > 0
        renumbered = (live.cumsum() - 1).astype(np.uint16)
        offsets = np.concatenate([[0], ends[1:][used]])
        return Postings(self.keys[used], offsets, renumbered[self.rows[kept]], self.freqs[kept])

    def find(self, keys: Keys) -> Found:
        starts = self.offsets[self.keys.searchsorted(keys)].tolist()
        stops = self.offsets[self.keys.searchsorted(keys, side="right")].tolist()
        return [
            (at, self.rows[start:stop], self.freqs[start:stop])
            for at, (start, stop) in enumerate(zip(starts, stops, strict=True))
            if start < stop
        ]

    def load(self) -> "Postings":
        return self


def _run_starts(ordered: Keys) -> NDArray[np.intp]:
    """Where each run of equal values starts, and then where the last one ends."""
    is_start = np.ones(len(ordered) + 1, dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_start[1:-1])
    return np.flatnonzero(is_start)
