"""One consistent state of an index, and the policy by which its segments merge.

A write makes a new snapshot and never changes an old one.
"""

import copy
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..filters import Filter
from ..passage import Passage
from .columns import Mask
from .segment import MOST_SEGMENT_ROWS, MOST_SEGMENT_UNITS, AnySegment, Segment
from .settings import Settings


class Part(NamedTuple):
    """A segment as one snapshot sees it, with a mask of the rows that have not been deleted."""

    segment: AnySegment
    live: Mask
    size: int
    """How many rows are live."""
    is_pinned: bool = False
    """Whether it serves pinned statistics. A file from release 0.1.0 may lack its removed rows."""

    @classmethod
    def of(cls, segment: AnySegment) -> "Part":
        """A part in which every row is live."""
        return cls(segment, np.ones(len(segment), dtype=bool), len(segment))

    def compacted(self) -> Segment:
        """The live rows, as a segment in memory."""
        return self.segment.load().keep(self.live)


class Snapshot(ABC):
    """The segments and settings of an index at one moment.

    Rows are numbered through all the segments, and deleted rows keep their numbers. `bases` has the
    first row of each part, `width` counts all the rows, and `size` counts the live ones.
    """

    def __init__(
        self, parts: Sequence[Part], settings: Settings, pinned: Sequence[Part] | None = None
    ) -> None:
        self.parts = tuple(parts)
        self.settings = settings
        self.pinned = pinned
        """The parts that statistics come from, while they are pinned."""
        *self.bases, self.width = [0, *accumulate(len(part.segment) for part in parts)]
        self.size = sum(part.size for part in parts)

    @abstractmethod
    def rows(self, ids: Sequence[str]) -> list[int | None]:
        """The live row of each id, or None where there is none."""

    @abstractmethod
    def passages(self, rows: Sequence[int]) -> list[Passage]:
        """The passages in these rows. Copy one before it leaves the core, as it may be shared."""

    @abstractmethod
    def digests(self) -> dict[str, bytes]:
        """The digest of every live passage, by id."""

    def replace(self, **changes: Any) -> Self:
        """A copy with other `parts`, `settings` or `pinned` parts."""
        snapshot = copy.copy(self)
        unchanged = {name: getattr(self, name) for name in ("parts", "settings", "pinned")}
        Snapshot.__init__(snapshot, **unchanged | changes)
        return snapshot

    def items(self, rows: Sequence[int]) -> list[Any]:
        """What the segments hold for these rows: passages, or their numbers in a file."""
        bases, items = self.bases, [part.segment.items for part in self.parts]
        if len(items) == 1:
            return list(map(items[0].__getitem__, rows))
        places = [bisect_right(bases, row) - 1 for row in rows]
        return [items[place][row - bases[place]] for place, row in zip(places, rows, strict=True)]

    def live(self) -> Mask:
        return _joined([part.live for part in self.parts], bool)

    def live_rows(self) -> list[int]:
        return np.flatnonzero(self.live()).tolist()

    def checksums(self) -> NDArray[np.uint32]:
        return _joined([part.segment.checksums for part in self.parts], np.uint32)

    def lengths(self, weights: Mapping[str | None, float]) -> tuple[NDArray[np.float64], float]:
        """Each row's length over these fields, and the sum of the live ones."""
        lengths, total = np.zeros(self.width), 0.0
        for name, weight in weights.items():
            # Whole numbers are added first, so that the sum does not depend on the segments.
            count = 0
            for part, base in zip(self.parts, self.bases, strict=True):
                if name in part.segment.postings:
                    in_part = part.segment.lengths[name]
                    lengths[base : base + len(in_part)] += weight * in_part
                    live = in_part if part.size == len(in_part) else in_part[part.live]
                    count += int(live.sum(dtype=np.int64))
            total += weight * count
        return lengths, total

    def mask(self, filter: Filter) -> Mask:
        """Which rows the filter admits. What it says of a deleted row means nothing."""
        masks = [
            part.segment.columns.mask(filter, part.live, part.is_pinned) for part in self.parts
        ]
        return _joined(masks, bool)

    def without(self, rows: Sequence[int]) -> list[Part]:
        """The parts, with these rows marked as deleted."""
        live = self.live().copy()
        live[list(rows)] = False
        parts = []
        for part, base in zip(self.parts, self.bases, strict=True):
            remaining = live[base : base + len(part.live)]
            size = int(np.count_nonzero(remaining))
            parts.append(part if size == part.size else Part(part.segment, remaining.copy(), size))
        return parts


def _joined(arrays: list[NDArray[Any]], dtype: type) -> NDArray[Any]:
    """The arrays end to end. A single one is returned as it is, so it must not be changed."""
    return arrays[0] if len(arrays) == 1 else np.concatenate([np.zeros(0, dtype), *arrays])


def merged(parts: Sequence[Part]) -> list[Part]:
    """The parts, merged until each is twice the next, and compacted where half the rows are dead.

    So there are O(log n) segments below the largest size, and a passage is merged O(log n) times.
    That largest size bounds the time and memory of any one write.
    """
    groups: list[list[Part]] = []
    for part in parts:
        if part.size:
            group = [part]
            while groups and _belong_together(groups[-1], group):
                group = groups.pop() + group
            groups.append(group)
    return [
        group[0]
        if len(group) == 1 and 2 * group[0].size > len(group[0].live)
        else Part.of(Segment.merge([part.compacted() for part in group]))
        for group in groups
    ]


def _belong_together(left: list[Part], right: list[Part]) -> bool:
    """Whether the older group is under twice the newer, and both fit in one segment."""
    before, after = (sum(part.size for part in group) for group in (left, right))
    if before >= 2 * after or before + after > MOST_SEGMENT_ROWS:
        return False
    units = sum(int(part.segment.lengths[None].sum(where=part.live)) for part in left + right)
    return units <= MOST_SEGMENT_UNITS
