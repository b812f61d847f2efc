"""An immutable batch of passages with their postings."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress
from typing import Any, Protocol
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ..analysis.terms import Occurrences
from ..cache import cached_property
from ..passage import Passage
from .columns import Columns
from .postings import MOST_ROWS, AnyPostings, Mask, Postings
from .settings import Settings

MOST_SEGMENT_ROWS = 1 << 16
"""So that a row takes two bytes."""
MOST_SEGMENT_UNITS = 24_000_000
# Analysis holds about 60 bytes for each character of a batch.
_BATCH_CHARACTERS = 400_000


def field_texts(passage: Passage, name: str | None) -> list[str]:
    """The searchable text of a metadata field, or of the passage itself for None."""
    if name is None:
        return [passage.text]
    if (value := passage.metadata.get(name)) is None:
        return []
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    values = value if isinstance(value, list | tuple | set | frozenset) else [value]
    # NaN is how a table's empty cell arrives.
    return [
        each if isinstance(each, str) else str(each)
        for each in values
        if isinstance(each, str | int | float) and not isinstance(each, bool) and each == each
    ]


def field_occurrences(
    passages: list[Passage], name: str | None, settings: Settings
) -> Occurrences | None:
    """Numbered by passage, however many texts each has in the field. None if none has any."""
    texts = [
        (row, text)
        for row, each in enumerate(passages)
        if name is None or name in each.metadata
        for text in field_texts(each, name)
    ]
    if not texts:
        return None
    rows = np.array([row for row, _ in texts])
    found = settings.analyzer.occurrences([text for _, text in texts])
    lengths = np.bincount(rows, found.lengths, len(passages)).astype(np.intp)
    return Occurrences(found.keys, rows[found.texts], lengths)


def checksum(text: str) -> int:
    return crc32(text.encode("utf-8", "surrogatepass"))


class AnySegment(Protocol):
    """A `Segment`, or one that stays in a file."""

    @property
    def items(self) -> Any: ...
    @property
    def postings(self) -> Mapping[str | None, AnyPostings]: ...
    @property
    def lengths(self) -> Mapping[str | None, NDArray[np.uint32]]: ...
    @property
    def checksums(self) -> NDArray[np.uint32]: ...
    @property
    def columns(self) -> Columns: ...
    def __len__(self) -> int: ...
    def load(self) -> "Segment": ...


@dataclass
class Segment:
    items: list[Any]
    """For each row, the passage, or what a file refers to it by."""
    postings: dict[str | None, Postings]
    """By field; the passage's own text is None."""
    lengths: dict[str | None, NDArray[np.uint32]]
    checksums: NDArray[np.uint32]
    """Ties break on these, so that order depends neither on history nor on ids a store invents."""

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def rows_by_id(self) -> dict[str, int]:
        return {passage.id: row for row, passage in enumerate(self.items)}

    @cached_property
    def columns(self) -> Columns:
        return Columns([passage.metadata for passage in self.items])

    def load(self) -> "Segment":
        return self

    @classmethod
    def build(
        cls,
        passages: list[Passage],
        settings: Settings,
        advance: Callable[[int], None] | None = None,
    ) -> "Segment":
        segments = []
        for batch in batches(passages, MOST_ROWS, _BATCH_CHARACTERS):
            segments.append(cls._build(batch, settings))
            if advance:
                advance(len(batch))
        # A few passages at a time, as in re-ranking, gain from what earlier ones left.
        settings.analyzer.trim(0 if len(passages) > 1000 else 100_000)
        return cls.merge(segments)

    @classmethod
    def _build(cls, passages: list[Passage], settings: Settings) -> "Segment":
        own = [each.text for each in passages]
        found = settings.analyzer.occurrences(own)
        postings: dict[str | None, Postings] = {None: Postings.build(found.keys, found.texts)}
        lengths: dict[str | None, NDArray[np.uint32]] = {None: found.lengths.astype(np.uint32)}
        for name in settings.indexed:
            lengths[name] = np.zeros(len(passages), dtype=np.uint32)
            if held := field_occurrences(passages, name, settings):
                postings[name] = Postings.build(held.keys, held.texts)
                lengths[name][:] = held.lengths
        checksums = np.fromiter(map(checksum, own), np.uint32, len(own))
        return cls(passages, postings, lengths, checksums)

    @classmethod
    def merge(cls, segments: Sequence["Segment"]) -> "Segment":
        if len(segments) == 1:
            return segments[0]
        bases = [0, *accumulate(map(len, segments[:-1]))]
        postings, lengths = {}, {}
        for name in segments[0].lengths:
            lengths[name] = np.concatenate([each.lengths[name] for each in segments])
            placed = zip(segments, bases, strict=True)
            if parts := [
                (each.postings[name], base) for each, base in placed if name in each.postings
            ]:
                postings[name] = Postings.merge(parts)
        items = [item for each in segments for item in each.items]
        return cls(items, postings, lengths, np.concatenate([each.checksums for each in segments]))

    def keep(self, live: Mask) -> "Segment":
        if live.all():
            return self
        return Segment(
            list(compress(self.items, live)),
            {name: postings.keep(live) for name, postings in self.postings.items()},
            {name: lengths[live] for name, lengths in self.lengths.items()},
            self.checksums[live],
        )


def batches(passages: Iterable[Passage], rows: int, characters: int) -> Iterator[list[Passage]]:
    batch: list[Passage] = []
    size = 0
    for passage in passages:
        if len(batch) == rows or size > characters:
            yield batch
            batch, size = [], 0
        batch.append(passage)
        size += len(passage.text)
    if batch:
        yield batch
