"""One query's scores over one reader's rows."""

from collections.abc import Iterable, Mapping

import numpy as np

from ..passage import Passage
from .bm25 import Scores
from .postings import Mask
from .reader import Decoded, Reader, RowNumbers
from .scoring import score
from .weighting import WeightedQuery


class Layer:
    """It remembers the ids and passages that it has read, which so outlast a file's transaction."""

    def __init__(
        self,
        reader: Reader,
        query: WeightedQuery,
        decoded: Mapping[int, Decoded],
        visible: Mask | None,
    ) -> None:
        self.reader = reader
        self.decoded = decoded
        self.visible = visible
        self.plain, self.matched, self.strong = score(query, decoded, reader.snapshot.width)
        self.scores: Scores = self.plain if reader.boosts is None else self.plain * reader.boosts
        if visible is not None:
            self.matched &= visible
        self._rows: dict[str, int | None] = {}
        self._passages: dict[int, Passage] = {}

    def rows(self, ids: Iterable[str]) -> dict[str, int]:
        """The rows of those ids that it has, visible or not."""
        ids = list(ids)
        if unknown := [id for id in ids if id not in self._rows]:
            self._rows.update(zip(unknown, self.reader.snapshot.rows(unknown), strict=True))
        return {id: row for id in ids if (row := self._rows[id]) is not None}

    def passages(self, rows: list[int]) -> list[Passage]:
        if unknown := [row for row in rows if row not in self._passages]:
            for row, passage in zip(unknown, self.reader.snapshot.passages(unknown), strict=True):
                self._passages[row], self._rows[passage.id] = passage, row
        return [self._passages[row] for row in rows]

    def shows_any(self, rows: RowNumbers) -> bool:
        return bool(len(rows) and (self.visible is None or self.visible[rows].any()))

    def hide(self, rows: list[int]) -> None:
        visible = np.ones(len(self.matched), bool) if self.visible is None else self.visible.copy()
        visible[rows] = self.matched[rows] = False
        self.visible = visible

    def top(self, count: int) -> list[tuple[float, int, Passage]]:
        """Sort keys of the best rows: the negated score, then what breaks ties."""
        rows = np.flatnonzero(self.matched)
        if not len(rows):
            return []
        scores = self.scores[rows]
        if len(rows) > count:
            rows = rows[scores >= np.partition(scores, -count)[-count]]
        checksums = self.reader.checksums[rows]
        if len(rows) > count:
            # Ties at the cut: drop those that lose on checksum without reading them.
            last = np.lexsort((checksums, -self.scores[rows]))[count - 1]
            kept = (self.scores[rows] > self.scores[rows[last]]) | (checksums <= checksums[last])
            rows, checksums = rows[kept], checksums[kept]
        passages = self.passages(rows.tolist())
        return list(zip((-self.scores[rows]).tolist(), checksums.tolist(), passages, strict=True))
