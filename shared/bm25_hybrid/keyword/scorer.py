"""One query's scores by passage, and its top k, over one reader or several."""

from collections.abc import Collection, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..passage import Passage
from ..query.model import Evidence
from ..segments.columns import Mask
from .accumulator import Accumulator
from .bm25 import Scores
from .posting_list import RowNumbers
from .reader import Reader
from .weight import Weight


class Matches(NamedTuple):
    """For each of some passages: whether it is a hit, and if so its score and coverage."""

    is_hit: Mask
    scores: NDArray[np.float64]
    coverage: NDArray[np.float64]


class Scorer:
    """A filled accumulator with the ids, passages and metadata boosts of its rows.

    It remembers the ids and passages that it has read, so they outlast a file's transaction.
    """

    def __init__(self, reader: Reader, accumulator: Accumulator) -> None:
        self.reader = reader
        self.accumulator = accumulator
        self.visible: Mask | None = None
        """The rows that have not been hidden, or None while that is all of them."""
        self._rows: dict[str, int | None] = {}
        self._passages: dict[int, Passage] = {}

    def scores(self, rows: RowNumbers) -> Scores:
        """The boosted BM25 scores of these rows, which must all match the query."""
        plain, boosts = self.accumulator.scores(rows), self.reader.boosts
        return plain if boosts is None else plain * boosts.take(rows)

    def rows(self, ids: Collection[str]) -> dict[str, int]:
        """The rows of those ids that are visible here."""
        if unknown := [id for id in ids if id not in self._rows]:
            self._rows.update(zip(unknown, self.reader.rows(unknown), strict=True))
        rows = {id: row for id in ids if (row := self._rows[id]) is not None}
        visible = self.visible
        return rows if visible is None else {id: row for id, row in rows.items() if visible[row]}

    def passages(self, rows: list[int]) -> list[Passage]:
        """The passages in these rows."""
        known = self._passages
        unknown = [row for row in rows if row not in known] if known else rows
        read = self.reader.passages(unknown) if unknown else []
        known.update(zip(unknown, read, strict=True))
        self._rows.update(zip([passage.id for passage in read], unknown, strict=True))
        return read if unknown is rows else [known[row] for row in rows]

    def hide(self, ids: Collection[str]) -> None:
        """Leave these passages out from now on."""
        if rows := list(self.rows(ids).values()):
            if self.visible is None:
                self.visible = np.ones(self.reader.layout.width, bool)
            self.visible[rows] = False
            self.accumulator.hide(rows)

    def top_k(self, count: int) -> tuple[list[Passage], list[float], list[int]]:
        """The best passages in order, their scores and their checksums; more if some tie."""
        rows = self.accumulator.candidates(count)
        scores = self.scores(rows)
        if len(rows) > count + 40:
            (kept,) = (scores >= np.partition(scores, -count)[-count]).nonzero()
            rows, scores = rows.take(kept), scores.take(kept)
        checksums = self.reader.checksums.take(rows)
        order = np.lexsort((checksums, -scores))
        if len(order) > count:
            last, rest = order.item(count - 1), order[count:]
            if checksums.item(last) == checksums.item(rest.item(0)):
                is_tied = (checksums[rest] == checksums[last]) & (scores[rest] == scores[last])
                count += int(np.count_nonzero(is_tied))
            order = order[:count]
        passages = self.passages(rows[order].tolist())
        return passages, scores[order].tolist(), checksums[order].tolist()


class MultiScorer:
    """One query's scores over several readers, among which an id is visible at most once."""

    def __init__(self, weight: Weight) -> None:
        self._weight = weight
        self._scorers: list[Scorer] = []

    def add(self, reader: Reader) -> None:
        """Score a reader's passages, which take part from now on."""
        accumulator = Accumulator(reader, self._weight)
        accumulator.add_terms()
        self._scorers.append(Scorer(reader, accumulator))

    def hide(self, ids: Collection[str]) -> None:
        """Leave out these passages, as far as they have been added."""
        for scorer in self._scorers:
            scorer.hide(ids)

    def locate(self, ids: Collection[str]) -> dict[str, tuple[Scorer, int]]:
        """The scorer and row of those ids that are visible."""
        return {
            id: (scorer, row) for scorer in self._scorers for id, row in scorer.rows(ids).items()
        }

    def passages(self, ids: Collection[str]) -> dict[str, Passage]:
        """The visible passages with these ids."""
        found: dict[str, Passage] = {}
        for scorer in self._scorers:
            rows = scorer.rows(ids)
            found.update(zip(rows, scorer.passages(list(rows.values())), strict=True))
        return found

    def holds(self, term: int) -> bool:
        """Whether a visible passage holds the term with this number."""
        for scorer in self._scorers:
            if scorer.accumulator.postings[term].intersects(scorer.visible):
                return True
        return False

    def has_content_match(self) -> bool:
        """Whether a visible passage holds a content word or pair, or a synonym.

        Without one there are no hits, as nearly any two Chinese texts share a character.
        """
        weight = self._weight
        for number, term in enumerate(weight.terms[: weight.starts[-1]]):
            if term.evidence is Evidence.STRONG and self.holds(number):
                return True
        groups = weight.synonym_groups.values()
        return any(self.holds(synonym.terms[0]) for group in groups for synonym in group[1:])

    def top_k(self, count: int) -> tuple[list[Passage], list[float]]:
        """The best passages and their scores. Ties break on the text's checksum, then the id."""
        tops = [scorer.top_k(count) for scorer in self._scorers] if self.has_content_match() else []
        if len(tops) == 1:
            passages, scores, checksums = tops[0]
            if len(set(checksums)) == len(checksums):  # No tie is left for the ids to break.
                return passages, scores
        hits = [hit for top in tops for hit in zip(*top, strict=True)]
        best = sorted(hits, key=lambda hit: (-hit[1], hit[2], hit[0].id))[:count]
        return [passage for passage, _, _ in best], [score for _, score, _ in best]

    def matching(self, ids: Collection[str]) -> Iterator[tuple[Scorer, list[str], RowNumbers]]:
        """Each scorer, with the ids and rows of those of these passages that match in it."""
        for scorer in self._scorers:
            if by_id := scorer.rows(ids):
                rows = np.fromiter(by_id.values(), np.intp, len(by_id))
                is_match = scorer.accumulator.matches(rows)
                yield scorer, list(compress(by_id, is_match.tolist())), rows[is_match]

    def scores(self, ids: Collection[str]) -> dict[str, float]:
        """The scores of those ids that are hits, in the order given."""
        found: dict[str, float] = {}
        for scorer, hits, rows in self.matching(ids) if self.has_content_match() else ():
            found.update(zip(hits, scorer.scores(rows).tolist(), strict=True))
        return {id: found[id] for id in ids if id in found}

    def holding(self, ids: Collection[str], terms: Sequence[int]) -> dict[str, frozenset[int]]:
        """For each of those ids that is visible, the numbers of the given terms that it holds."""
        found: dict[str, frozenset[int]] = {}
        for scorer in self._scorers if terms else ():
            by_id = scorer.rows(ids)
            rows = np.fromiter(by_id.values(), np.intp, len(by_id))
            held = scorer.accumulator.holding(terms, rows).T.tolist()
            found.update(zip(by_id, (frozenset(compress(terms, row)) for row in held), strict=True))
        return found

    def matches(self, ids: Collection[str]) -> Matches:
        """How well each of these distinct ids matches, in the order given."""
        found = Matches(np.zeros(len(ids), bool), np.zeros(len(ids)), np.zeros(len(ids)))
        place_of = {id: place for place, id in enumerate(ids)}
        for scorer, hits, rows in self.matching(ids) if self.has_content_match() else ():
            places = np.array([place_of[id] for id in hits], np.intp)
            found.is_hit[places], found.scores[places] = True, scorer.scores(rows)
            found.coverage[places] = scorer.accumulator.coverage(rows)
        return found

    def rank(self, score: float) -> int:
        """The rank that a hit with this score has, from 1."""
        above = 0
        for scorer in self._scorers:
            (rows,) = scorer.accumulator.matched().nonzero()
            above += int(np.count_nonzero(scorer.scores(rows) > score))
        return 1 + above
