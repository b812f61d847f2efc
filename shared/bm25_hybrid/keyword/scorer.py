"""One query's scores over one reader's rows."""

from collections.abc import Iterable

import numpy as np

from ..passage import Passage
from ..query.model import Evidence
from ..segments.postings import Mask
from .bm25 import Scores
from .posting_list import Holders, RowNumbers
from .reader import Reader
from .sums import Sums
from .weight import Plan

_STRONG = Evidence.STRONG


class Layer:
    """It remembers the ids and passages that it has read, which so outlast a file's transaction."""

    def __init__(self, reader: Reader, plan: Plan, holders: list[Holders]) -> None:
        """`holders` are those of the plan's terms among this reader's rows."""
        self.reader = reader
        self.holders = holders
        self.visible: Mask | None = None
        """The rows that have not been hidden; None until one is."""
        self.sums = Sums(reader, plan, holders)
        self._plan = plan
        self._rows: dict[str, int | None] = {}
        self._passages: dict[int, Passage] = {}

    def scores(self, rows: RowNumbers) -> Scores:
        """Of rows that are hits."""
        plain, boosts = self.sums.at(rows), self.reader.boosts
        return plain if boosts is None else plain * boosts.take(rows)

    def is_real(self) -> bool:
        """Whether a visible row holds a content word or pair, or a synonym."""
        plan, visible = self._plan, self.visible
        for term, each in zip(plan.terms[: plan.starts[-1]], self.holders, strict=False):
            if each.size and term.evidence is _STRONG and each.is_in(visible):
                return True
        return any(
            self.holders[each.start].is_in(visible)
            for group in plan.groups.values()
            for each in group[1:]
        )

    def rows(self, ids: Iterable[str]) -> dict[str, int]:
        """The rows of those ids that it has, visible or not."""
        ids = list(ids)
        if unknown := [id for id in ids if id not in self._rows]:
            self._rows.update(zip(unknown, self.reader.rows(unknown), strict=True))
        return {id: row for id in ids if (row := self._rows[id]) is not None}

    def shown(self, ids: Iterable[str]) -> dict[str, int]:
        """The rows of those ids that are visible here."""
        rows, visible = self.rows(ids), self.visible
        return rows if visible is None else {id: row for id, row in rows.items() if visible[row]}

    def passages(self, rows: list[int]) -> list[Passage]:
        if unknown := [row for row in rows if row not in self._passages]:
            for row, passage in zip(unknown, self.reader.passages(unknown), strict=True):
                self._passages[row], self._rows[passage.id] = passage, row
        return [self._passages[row] for row in rows]

    def hide(self, rows: list[int]) -> None:
        width = self.reader.layout.width
        visible = np.ones(width, bool) if self.visible is None else self.visible.copy()
        visible[rows] = False
        self.sums.hide(rows)
        self.visible = visible

    def best(self, count: int) -> tuple[list[int], list[float], list[int]]:
        """The best rows in order, with scores and checksums; more if some tie on both."""
        rows = self.sums.contenders(count)
        scores = self.scores(rows)
        if len(rows) > 4 * count + 100:
            (kept,) = (scores >= np.partition(scores, -count)[-count]).nonzero()
            rows, scores = rows.take(kept), scores.take(kept)
        checksums = self.reader.checksums.take(rows)
        order = np.lexsort((checksums, -scores))
        if len(order) > count:
            last, after = order.item(count - 1), order.item(count)
            if checksums.item(last) == checksums.item(after):
                rest = order[count:]
                is_tied = (checksums[rest] == checksums[last]) & (scores[rest] == scores[last])
                count += int(np.count_nonzero(is_tied))
            order = order[:count]
        return rows[order].tolist(), scores[order].tolist(), checksums[order].tolist()
