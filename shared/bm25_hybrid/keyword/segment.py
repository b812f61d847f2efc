"""An immutable batch of passages with their postings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, compress
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ..analyzer import Analyzer
from ..passage import Passage
from .columns import Columns
from .postings import MOST_ROWS, Mask, Postings

# Analysis holds about 60 bytes for each character of a batch.
_BATCH_CHARACTERS = 1_000_000


def field_texts(passage: Passage, name: str | None) -> list[str]:
    """The searchable text of a metadata field, or of the passage itself for None."""
    if name is None:
        return [passage.text]
    value: Any = passage.metadata.get(name)
    values = value if isinstance(value, list | tuple | set | frozenset | np.ndarray) else [value]
    # NaN is how a table's empty cell arrives.
    return [
        str(each)
        for each in values
        if isinstance(each, str | int | float) and not isinstance(each, bool) and each == each
    ]


@dataclass(slots=True)
class Segment:
    passages: list[Passage]
    postings: dict[str | None, Postings]
    """By field; the passage's own text is None."""
    lengths: dict[str | None, NDArray[np.intp]]
    checksums: NDArray[np.uint32]
    """Ties break on these, so that order depends neither on history nor on ids a store invents."""
    rows: dict[str, int] = field(init=False)
    columns: Columns = field(init=False)

    def __post_init__(self) -> None:
        self.rows = {passage.id: row for row, passage in enumerate(self.passages)}
        self.columns = Columns(self.passages)

    def __len__(self) -> int:
        return len(self.passages)

    @classmethod
    def build(cls, passages: list[Passage], analyzer: Analyzer, fields: Sequence[str]) -> "Segment":
        return cls.merge([cls._build(batch, analyzer, fields) for batch in _batches(passages)])

    @classmethod
    def _build(
        cls, passages: list[Passage], analyzer: Analyzer, fields: Sequence[str]
    ) -> "Segment":
        postings, lengths = {}, {}
        for name in (None, *fields):
            texts = [
                (row, text) for row, each in enumerate(passages) for text in field_texts(each, name)
            ]
            lengths[name] = np.zeros(len(passages), dtype=np.intp)
            if texts:
                rows = np.array([row for row, _ in texts])
                found = analyzer.occurrences([text for _, text in texts])
                postings[name] = Postings.build(found.keys, rows[found.texts])
                np.add.at(lengths[name], rows, found.lengths)
        checksums = [crc32(each.text.encode("utf-8", "surrogatepass")) for each in passages]
        return cls(passages, postings, lengths, np.array(checksums, dtype=np.uint32))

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
        passages = [passage for each in segments for passage in each.passages]
        return cls(
            passages, postings, lengths, np.concatenate([each.checksums for each in segments])
        )

    def keep(self, live: Mask) -> "Segment":
        if live.all():
            return self
        return Segment(
            list(compress(self.passages, live)),
            {name: postings.keep(live) for name, postings in self.postings.items()},
            {name: lengths[live] for name, lengths in self.lengths.items()},
            self.checksums[live],
        )


def _batches(passages: list[Passage]) -> Iterator[list[Passage]]:
    start = size = 0
    for at, passage in enumerate(passages):
        if at - start == MOST_ROWS or size > _BATCH_CHARACTERS:
            yield passages[start:at]
            start, size = at, 0
        size += len(passage.text)
    yield passages[start:]
