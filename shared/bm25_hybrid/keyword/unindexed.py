"""Passages that no index holds, read for one search."""

from ..passage import Passage
from ..segments.segment import Segment
from ..segments.settings import Settings
from ..segments.snapshot import Part
from ..segments.storage import MemorySnapshot
from .reader import Reader, SnapshotReader


def reader_of(
    passages: list[Passage], settings: Settings, average_length: float | None = None
) -> Reader:
    """A reader of a few passages, which are indexed for one search."""
    parts = [Part.of(Segment.build(passages, settings, recur=True))] if passages else []
    return SnapshotReader(MemorySnapshot(parts, settings), settings, average_length)
