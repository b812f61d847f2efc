"""Add up a plan's terms over a reader's rows."""

from collections.abc import Iterable
from functools import reduce
from itertools import compress
from operator import itemgetter

import numpy as np

from ..query.model import Term
from ..segments.postings import Mask
from .bm25 import Scores
from .posting_list import Holders, RowNumbers
from .reader import Reader
from .term_scorer import Weighted
from .weight import Member, Plan

# Late terms may carry this share of a query's gains. With more, too many rows contend.
_LATE_SHARE = 0.06
# Covers the rounding of single precision.
_MARGIN = 1.0001

_GAIN = itemgetter(1)


class Sums:
    """Scores before metadata boosts.

    The commonest terms (的, "the") have the longest lists and move a score least. They are *late*:
    added only to the rows that can still reach the top, as in Turtle and Flood's MaxScore.
    """

    def __init__(self, reader: Reader, plan: Plan, holders: list[Holders]) -> None:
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

    def _match(self, terms: Iterable[Holders]) -> None:
        for each in terms:
            self.matched[each.rows()] = True


def _lightest(terms: list[Weighted], most: float) -> list[Weighted]:
    """Take out the terms of least gain, up to `most` in all."""
    terms.sort(key=_GAIN, reverse=True)
    taken = []
    while terms and (most := most - terms[-1][1]) >= 0:
        taken.append(terms.pop())
    return taken


def _ungrouped(plan: Plan, holders: list[Holders]) -> Iterable[tuple[Term, Holders, float]]:
    """The terms of the words that have no synonyms."""
    every = zip(plan.terms, holders, plan.gains, strict=True)
    if not plan.groups:
        return every
    words = enumerate(plan.query.terms)
    return compress(every, (at not in plan.groups for at, terms in words for _ in terms))
