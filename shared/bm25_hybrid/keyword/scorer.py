"""One query's scores over one reader's rows."""

from collections.abc import Iterable
from functools import reduce
from itertools import compress
from operator import itemgetter

import numpy as np

from ..passage import Passage
from ..query.model import Evidence, Term
from ..segments.postings import Mask
from .bm25 import Scores
from .posting_list import PostingList, RowNumbers
from .reader import Reader
from .term_scorer import Weighted
from .weight import Member, Weight

# Add up a plan's terms over a reader's rows.

# Late terms may carry this share of a query's gains. With more, too many rows contend.
_LATE_SHARE = 0.06
# Covers the rounding of single precision.
_MARGIN = 1.0001

_GAIN = itemgetter(1)


class Accumulator:
    """Scores before metadata boosts.

    The commonest terms (的, "the") have the longest lists and move a score least. They are *late*:
    added only to the rows that can still reach the top, as in Turtle and Flood's MaxScore.
    """

    def __init__(self, reader: Reader, plan: Weight, holders: list[PostingList]) -> None:
        self._reader, self._plan, self._holders = reader, plan, holders
        terms, scorer = plan.terms, reader.scorer
        content: list[Weighted] = []
        function: list[Weighted] = []
        common: list[Weighted] = []
        self._late: list[Weighted] = []
        total = 0.0
        for term, each, gain in _ungrouped(plan, holders):
            if each.size and gain:
                total += gain
                if each.dense is None:
                    (content if term.evidence else function).append((each, gain))
                else:
                    (common if term.evidence else self._late).append((each, gain))
        light = _lightest(common, _LATE_SHARE * total)
        self._late += light

        self._sums = sums = np.zeros(reader.layout.width, reader.scoring.score_type)
        for each, gain in common:
            sums += scorer.dense(each, gain)
        rows, scores = scorer.sparse(content + function)
        split = len(rows) - sum([each.size for each, _ in function])
        np.add.at(sums, rows[:split], scores[:split])
        self.matched: Mask = sums > 0
        """The visible rows that share more than function words with the query."""
        if by_row := [each.dense for each, _ in light if each.dense is not None]:
            self.matched |= reduce(np.maximum, by_row) > 0
        if function:
            np.add.at(sums, rows[split:], scores[split:])
        if reader.scoring.idf == "okapi":  # Its scores may be 0 or less.
            ungrouped = _ungrouped(plan, holders)
            self._match(each for term, each, _ in ungrouped if term.evidence and term.weight)
        for typed, *synonyms in plan.groups.values():
            sums += np.max([self.of_member(each) for each in (typed, *synonyms)], axis=0)
            self._match(holders[at] for at in range(typed.start, typed.stop) if terms[at].evidence)
            self._match(holders[each.start] for each in synonyms)
        if function or plan.groups:
            sums *= self.matched.view(np.uint8)

    def at(self, rows: RowNumbers) -> Scores:
        """Of rows that are hits."""
        sums = self._sums.take(rows)
        for scores in self._reader.scorer.dense_at(self._late, rows):
            sums += scores
        return sums

    def of_term(self, at: int, rows: RowNumbers) -> Scores:
        return self._reader.scorer.of(self._holders[at].at(rows), rows, self._plan.gains[at])

    def of_member(self, member: Member) -> Scores:
        """Every row's score for a word that has synonyms, or for one of those."""
        scorer, gains, holders = self._reader.scorer, self._plan.gains, self._holders
        sums, own = np.zeros_like(self._sums), range(member.start, member.stop)
        # The typed word may match in part. A synonym may not, or AI would find 工人 in 人工智能.
        if not member.synonym:
            weighted = [(holders[at], gains[at]) for at in own]
            for each, gain in weighted:
                if each.dense is not None:
                    sums += scorer.dense(each, gain)
            np.add.at(sums, *scorer.sparse([each for each in weighted if each[0].dense is None]))
        rows, freqs = holders[member.start].rows(), holders[member.start].freqs()
        # Characters count only as often as the word does, or 退款率 would add to 退货率.
        sums[rows] = sum(
            scorer.of(np.minimum(holders[at].at(rows), freqs), rows, gains[at]) for at in own
        )
        return sums * member.level

    def hide(self, rows: list[int]) -> None:
        self.matched[rows] = False
        self._sums[rows] = 0

    def contenders(self, count: int) -> RowNumbers:
        """Hits, among them the best `count` once boosted."""
        rows = self._contenders(count)
        if self._late and 6 * len(rows) > len(self._sums):  # Whole arrays are then faster.
            for each, gain in self._late:
                self._sums += self._reader.scorer.dense(each, gain)
            self._sums *= self.matched.view(np.uint8)
            self._late = []
            return self._contenders(count)
        return rows

    def _contenders(self, count: int) -> RowNumbers:
        sums, boosts, lanes = self._sums, self._reader.boosts, max(8 * count, 256)
        if len(sums) >= 2 * lanes:
            slack = (self._reader.scoring.k1 + 1) * sum(map(_GAIN, self._late))
            if boosts is not None:
                sums, slack = sums * boosts, slack * boosts.max()
            # The best of each lane takes one fast pass, and `count` of those bound the top.
            best = np.maximum.reduce(sums[: len(sums) // lanes * lanes].reshape(-1, lanes))
            best.partition(-count)
            if (least := best.item(-count) / _MARGIN - slack) > 0:
                is_high: Mask = sums >= least
                return is_high.nonzero()[0]
        return self.matched.nonzero()[0]

    def _match(self, terms: Iterable[PostingList]) -> None:
        for each in terms:
            self.matched[each.rows()] = True


def _lightest(terms: list[Weighted], most: float) -> list[Weighted]:
    """Take out the terms of least gain, up to `most` in all."""
    terms.sort(key=_GAIN, reverse=True)
    taken = []
    while terms and (most := most - terms[-1][1]) >= 0:
        taken.append(terms.pop())
    return taken


def _ungrouped(
    plan: Weight, holders: list[PostingList]
) -> Iterable[tuple[Term, PostingList, float]]:
    """The terms of the words that have no synonyms."""
    every = zip(plan.terms, holders, plan.gains, strict=True)
    if not plan.groups:
        return every
    words = enumerate(plan.query.terms)
    return compress(every, (at not in plan.groups for at, terms in words for _ in terms))


_STRONG = Evidence.STRONG


class Scorer:
    """It remembers the ids and passages that it has read, which so outlast a file's transaction."""

    def __init__(self, reader: Reader, plan: Weight, holders: list[PostingList]) -> None:
        """`holders` are those of the plan's terms among this reader's rows."""
        self.reader = reader
        self.holders = holders
        self.visible: Mask | None = None
        """The rows that have not been hidden; None until one is."""
        self.sums = Accumulator(reader, plan, holders)
        self._plan = plan
        self._rows: dict[str, int | None] = {}
        self._passages: dict[int, Passage] = {}

    def scores(self, rows: RowNumbers) -> Scores:
        """Of rows that are hits."""
        plain, boosts = self.sums.at(rows), self.reader.boosts
        return plain if boosts is None else plain * boosts.take(rows)

    def has_content_match(self) -> bool:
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
