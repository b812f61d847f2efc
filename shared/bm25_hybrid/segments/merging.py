"""When segments merge."""

from collections.abc import Sequence

from .segment import MOST_SEGMENT_ROWS, MOST_SEGMENT_UNITS, Segment
from .snapshot import Part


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
