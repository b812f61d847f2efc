"""One query's scores over one reader's rows."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..passage import Passage
from ..query.model import Evidence
from .bm25 import Scores
from .decoding import RowNumbers
from .postings import Mask
from .reader import Reader, Weighted
from .weighting import Member, Plan

_STRONG = Evidence.STRONG


class Layer:
    """It remembers the ids and passages that it has read, which so outlast a file's transaction."""

    def __init__(
        self, reader: Reader, plan: Plan, weighted: list[Weighted], visible: Mask | None
    ) -> None:
        self.reader = reader
        self.weighted = weighted
        self.visible = visible
        self._plan = plan
        self._rows: dict[str, int | None] = {}
        self._passages: dict[int, Passage] = {}

        terms, own = plan.terms, weighted
        if plan.groups:
            places = [
                at
                for word, start in enumerate(plan.starts[:-1])
                if word not in plan.groups
                for at in range(start, plan.starts[word + 1])
            ]
            terms, own = [terms[at] for at in places], [own[at] for at in places]
        content = [
            each for term, each in zip(terms, own, strict=True) if each.size and term.evidence
        ]
        function = [
            each for term, each in zip(terms, own, strict=True) if each.size and not term.evidence
        ]
        scores = self._sum(content)
        self.matched: Mask = scores > 0
        """The visible rows that share more than function words with the query."""
        if reader.scoring.idf == "okapi":
            for term, each in zip(terms, own, strict=True):
                if term.evidence and term.weight:
                    self.matched[each.holders()] = True
        _add(scores, function)
        for typed, *synonyms in plan.groups.values():
            scores += np.max([self.member_scores(each) for each in (typed, *synonyms)], axis=0)
            own_evidence = (at for at in range(typed.start, typed.stop) if plan.terms[at].evidence)
            for at in (*own_evidence, *(each.start for each in synonyms)):
                self.matched[weighted[at].holders()] = True
        if visible is not None:
            self.matched &= visible
        if function or plan.groups or visible is not None:
            scores *= self.matched
        self.plain = scores
        """Before metadata boosts."""
        self.scores: Scores = scores if reader.boosts is None else scores * reader.boosts

    def _sum(self, terms: Sequence[Weighted]) -> Scores:
        scores = np.zeros(self.reader.snapshot.width, self.reader.decoder.dtype)
        _add(scores, terms)
        return scores

    def member_scores(self, member: Member) -> Scores:
        """For a word that has synonyms, or for one of those."""
        own = self.weighted[member.start : member.stop]
        # The typed word may match in part. A synonym may not, or AI would find 工人 in 人工智能.
        scores = self._sum([] if member.synonym else [each for each in own if each.size])
        rows = own[0].holders()
        # Characters count only as often as the word does, or 退款率 would add to 退货率.
        most = own[0].impacts(rows)
        scores[rows] = sum(each.gain * np.minimum(each.impacts(rows), most) for each in own)
        return scores * member.level

    def is_real(self) -> bool:
        """Whether a visible row holds a content word or pair, or a synonym."""
        plan, visible = self._plan, self.visible
        for term, each in zip(plan.terms[: plan.starts[-1]], self.weighted, strict=False):
            if each.size and term.evidence is _STRONG and each.is_in(visible):
                return True
        return any(
            self.weighted[each.start].is_in(visible)
            for group in plan.groups.values()
            for each in group[1:]
        )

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

    def hide(self, rows: list[int]) -> None:
        visible = np.ones(len(self.matched), bool) if self.visible is None else self.visible.copy()
        visible[rows] = self.matched[rows] = False
        self.scores[rows] = 0
        self.visible = visible

    def best(self, count: int) -> tuple[list[int], list[float], list[int]]:
        """The best rows in order, with scores and checksums; more if some tie on both."""
        rows = self._contenders(count)
        scores, checksums = self.scores.take(rows), self.reader.checksums.take(rows)
        order = np.lexsort((checksums, -scores))
        if len(order) > count:
            last, after = order[count - 1 : count + 1]
            if checksums[last] == checksums[after]:
                count += int(
                    np.count_nonzero(
                        (checksums[order[count:]] == checksums[last])
                        & (scores[order[count:]] == scores[last])
                    )
                )
            order = order[:count]
        return (
            rows.take(order).tolist(),
            scores.take(order).tolist(),
            checksums.take(order).tolist(),
        )

    def _contenders(self, count: int) -> RowNumbers:
        scores, lanes = self.scores, max(8 * count, 256)
        if len(scores) >= 2 * lanes:
            # The best of each lane takes one fast pass, and `count` of those bound the top.
            best = scores[: len(scores) // lanes * lanes].reshape(-1, lanes).max(axis=0)
            best.partition(-count)
            if (least := best[-count]) > 0:
                return np.flatnonzero(scores >= least)
        return self.matched.nonzero()[0]


def _add(scores: Scores, terms: Sequence[Weighted]) -> None:
    sparse = []
    for each in terms:
        if each.dense is not None:
            scores += each.dense
        elif each.gain:
            sparse.append(each)
    if sparse:
        rows = np.concatenate([each.rows for each in sparse], dtype=np.intp)
        np.add.at(scores, rows, np.concatenate([each.values for each in sparse]))
