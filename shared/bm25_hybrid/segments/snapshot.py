"""One consistent state of an index. A write makes a new snapshot, and never changes an old one."""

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
from .postings import Mask
from .segment import MOST_SEGMENT_ROWS, MOST_SEGMENT_UNITS, AnySegment, Segment
from .settings import Settings


class Part(NamedTuple):
    segment: AnySegment
    live: Mask
    size: int
    """How many rows are live."""
    is_pinned: bool = False
    """Then a file may lack some of its passages: release 0.1.0 did not keep the removed ones."""

    @classmethod
    def of(cls, segment: AnySegment) -> "Part":
        return cls(segment, np.ones(len(segment), dtype=bool), len(segment))

    def compacted(self) -> Segment:
        return self.segment.load().keep(self.live)


class Snapshot(ABC):
    """Rows are numbered through all the segments; deleted rows keep their numbers."""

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
    def rows(self, ids: Sequence[str]) -> list[int | None]: ...

    @abstractmethod
    def passages(self, rows: Sequence[int]) -> list[Passage]:
        """They may be the index's own objects: copy one before it leaves the core."""

    @abstractmethod
    def digests(self) -> dict[str, bytes]: ...

    def replace(self, **changes: Any) -> Self:
        snapshot = copy.copy(self)
        own: dict[str, Any] = {
            "parts": self.parts,
            "settings": self.settings,
            "pinned": self.pinned,
        }
        Snapshot.__init__(snapshot, **own | changes)
        return snapshot

    def items(self, rows: Sequence[int]) -> list[Any]:
        if len(self.parts) == 1:
            return list(map(self.parts[0].segment.items.__getitem__, rows))
        places = ((bisect_right(self.bases, row) - 1, row) for row in rows)
        return [self.parts[at].segment.items[row - self.bases[at]] for at, row in places]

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
            # Whole numbers first, so that the sum does not depend on how rows are segmented.
            count = 0
            for part, base in zip(self.parts, self.bases, strict=True):
                if name in part.segment.postings:
                    own = part.segment.lengths[name]
                    lengths[base : base + len(own)] += weight * own
                    live = own if part.size == len(own) else own[part.live]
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
        live = self.live().copy()
        live[list(rows)] = False
        parts = []
        for part, base in zip(self.parts, self.bases, strict=True):
            own = live[base : base + len(part.live)]
            size = int(np.count_nonzero(own))
            parts.append(part if size == part.size else Part(part.segment, own.copy(), size))
        return parts


def _joined(arrays: list[NDArray[Any]], dtype: type) -> NDArray[Any]:
    return arrays[0] if len(arrays) == 1 else np.concatenate([np.zeros(0, dtype), *arrays])


# When segments merge.


def merged(parts: Sequence[Part]) -> list[Part]:
    """Merge neighbours until each is twice the next, and drop the dead rows of half-empty ones.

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
    before, after = (sum(part.size for part in each) for each in (left, right))
    if before >= 2 * after or before + after > MOST_SEGMENT_ROWS:
        return False
    units = sum(int(part.segment.lengths[None].sum(where=part.live)) for part in left + right)
    return units <= MOST_SEGMENT_UNITS
