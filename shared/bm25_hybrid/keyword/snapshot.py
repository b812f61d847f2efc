"""One consistent state of an index. A write makes a new snapshot, so searches need no lock."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, compress
from typing import NamedTuple

import numpy as np

from ..filters import Filter
from ..passage import Passage
from .postings import Mask
from .segment import Segment


class Part(NamedTuple):
    segment: Segment
    live: Mask
    size: int
    """How many rows are live."""

    @classmethod
    def of(cls, segment: Segment) -> "Part":
        return cls(segment, np.ones(len(segment), dtype=bool), len(segment))

    def compacted(self) -> Segment:
        return self.segment.keep(self.live)


class Snapshot:
    """Rows are numbered through all the segments; deleted rows keep their numbers."""

    def __init__(self, parts: Sequence[Part] = ()) -> None:
        self.parts = tuple(parts)
        *self.bases, self.width = [0, *accumulate(len(part.segment) for part in parts)]
        self.size = sum(part.size for part in parts)

    def __iter__(self) -> Iterator[Passage]:
        for part in self.parts:
            yield from compress(part.segment.passages, part.live)

    def row(self, id: str) -> int | None:
        for part, base in zip(self.parts, self.bases, strict=True):
            if (row := part.segment.rows.get(id)) is not None and part.live[row]:
                return base + row
        return None

    def passage(self, row: int) -> Passage:
        at = bisect_right(self.bases, row) - 1
        return self.parts[at].segment.passages[row - self.bases[at]]

    def mask(self, filter: Filter) -> Mask:
        masks = [part.segment.columns.mask(filter) for part in self.parts]
        return np.concatenate(masks) if masks else np.zeros(0, dtype=bool)

    def edited(self, removed: Collection[str], added: Segment | None = None) -> "Snapshot":
        parts = [part for part in (_without(part, removed) for part in self.parts) if part.size]
        if added:
            parts.append(Part.of(added))
            # Sizes at least double towards the front, so there are O(log n) segments and each
            # passage is merged O(log n) times.
            first, size = len(parts) - 1, len(added)
            while first and parts[first - 1].size < 2 * size:
                first -= 1
                size += parts[first].size
            parts[first:] = [Part.of(Segment.merge([part.compacted() for part in parts[first:]]))]
        return Snapshot(parts)


def _without(part: Part, ids: Collection[str]) -> Part:
    rows = [row for id in ids if (row := part.segment.rows.get(id)) is not None]
    if not rows:
        return part
    live = part.live.copy()
    live[rows] = False
    part = Part(part.segment, live, int(np.count_nonzero(live)))
    return Part.of(part.compacted()) if 2 * part.size < len(live) else part
