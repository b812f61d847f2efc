"""One query's scores: the hot loop over a reader's rows, and the top k of one reader or several."""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from itertools import compress, islice
from typing import cast

import numpy as np

from ..passage import Passage
from ..query.model import Evidence, Term
from ..segments.columns import Mask
from .bm25 import Scores
from .posting_list import PostingList, RowNumbers
from .reader import Reader
from .term_scorer import Weighted
from .weight import Variant, Weight

# Non-essential terms may carry this share of a query's weight. More leaves too many candidates.
_NON_ESSENTIAL_SHARE = 0.06
# This covers the rounding of single precision.
_MARGIN = 1.0001


class Accumulator:
    """Each row's score for one query, before metadata boosts. `add_terms` fills it.

    The commonest terms (的, "the") have the longest lists and move a score least. As in Turtle and
    Flood's MaxScore they are non-essential: added only to the rows that can still reach the top.
    """

    matched: Mask
    """The visible rows that share more than function words with the query."""

    def __init__(self, reader: Reader, weight: Weight) -> None:
        self._reader, self._weight = reader, weight
        # A reader's statistics are its posting lists, which the cache may be too small to keep.
        is_read = weight.corpus is reader
        self.postings = (
            cast("list[PostingList]", weight.statistics) if is_read else reader.find(weight.terms)
        )
        """The posting list of each of the weight's terms, among this reader's rows."""
        self._sums = np.zeros(reader.layout.width, reader.scoring.score_type)
        self._non_essential: list[Weighted] = []

    def add_terms(self) -> None:
        """Add up the essential terms and the synonym groups, and mark the rows that match."""
        scorer, sums = self._reader.scorer, self._sums
        sparse: list[Weighted] = []
        dense: list[Weighted] = []
        sparse_function: list[Weighted] = []
        total = 0.0
        for term, postings, weight in self._terms_without_synonyms():
            if postings.size and weight:
                total += weight
                if postings.dense is None:
                    (sparse if term.evidence else sparse_function).append((postings, weight))
                else:
                    (dense if term.evidence else self._non_essential).append((postings, weight))
        lightest = _pop_lightest(dense, _NON_ESSENTIAL_SHARE * total)
        self._non_essential += lightest

        for postings, weight in dense:
            sums += scorer.dense(postings, weight)
        rows, scores = scorer.sparse(sparse + sparse_function)
        split = len(rows) - sum(postings.size for postings, _ in sparse_function)
        np.add.at(sums, rows[:split], scores[:split])
        # Function words are added after this, as they make no match.
        self.matched = sums > 0
        if freqs := [postings.dense for postings, _ in lightest if postings.dense is not None]:
            self.matched |= reduce(np.maximum, freqs) > 0
        if sparse_function:
            np.add.at(sums, rows[split:], scores[split:])
        if self._reader.scoring.idf == "okapi":  # Its scores may be 0 or less.
            for term, postings, _ in self._terms_without_synonyms():
                if term.evidence and term.weight:
                    self.matched[postings.rows()] = True
        for variants in self._weight.synonym_groups.values():
            self._add_best_of(variants)
        for number in self._weight.bonuses:
            rows = self.postings[number].rows()
            sums[rows] += self._weight.term_weights[number]
            self.matched[rows] = True
        if sparse_function or self._weight.synonym_groups:
            sums *= self.matched.view(np.uint8)

    def scores(self, rows: RowNumbers) -> Scores:
        """The full scores of these rows, which must all match the query."""
        sums = self._sums.take(rows)
        for scores in self._reader.scorer.in_rows(self._non_essential, rows):
            sums += scores
        return sums

    def holding(self, terms: Iterable[int], rows: RowNumbers) -> Mask:
        """For each of the terms with these numbers, which of the rows hold it."""
        narrow = rows.astype(self._reader.layout.row_type)
        return np.array([self.postings[term].holds(narrow) for term in terms])

    def coverage(self, rows: RowNumbers) -> Scores:
        """The share of the query's weight that each row holds, however often or long it is."""
        if not (weights := self._weight.coverage_weights):
            return np.ones(len(rows))
        is_held = self.holding(range(len(self.postings)), rows)
        held = is_held * np.array(weights)[:, None]
        for variants in self._weight.synonym_groups.values():
            best = np.zeros(len(rows))
            for _, synonym, terms, scale in variants:
                is_counted = is_held[terms[0]] if synonym else True
                best = np.maximum(best, scale * held[terms].sum(0) * is_counted)
                held[terms] = 0
            held[terms[0]] = best
        # Unlike `sum`, this adds in one order however many rows there are.
        total: Scores = held.cumsum(0)[-1]
        return total.clip(0, 1)

    def term_scores(self, term: int, rows: RowNumbers) -> Scores:
        """What the term with this number adds to these rows."""
        freqs = self.postings[term].freqs_in(rows)
        return self._reader.scorer.score(freqs, rows, self._weight.term_weights[term])

    def variant_scores(self, variant: Variant) -> Scores:
        """Every row's score for a word that has synonyms, or for one of those synonyms."""
        scorer, sums = self._reader.scorer, np.zeros_like(self._sums)
        terms = [(self.postings[term], self._weight.term_weights[term]) for term in variant.terms]
        # The typed word may match in part. A synonym may not, or AI would find 工人 in 人工智能.
        if not variant.synonym:
            sparse = []
            for postings, weight in terms:
                if postings.dense is None:
                    sparse.append((postings, weight))
                else:
                    sums += scorer.dense(postings, weight)
            np.add.at(sums, *scorer.sparse(sparse))
        whole = terms[0][0]
        rows, freqs = whole.rows(), whole.freqs()
        # Characters count only as often as the word does, or 退款率 would add to 退货率.
        sums[rows] = sum(
            scorer.score(np.minimum(postings.freqs_in(rows), freqs), rows, weight)
            for postings, weight in terms
        )
        return sums * variant.scale

    def hide(self, rows: list[int]) -> None:
        """Make these rows match nothing."""
        self.matched[rows] = False
        self._sums[rows] = 0

    def candidates(self, count: int) -> RowNumbers:
        """Matching rows, among which are the best `count` once boosted."""
        rows = self._above_threshold(count)
        # With so many candidates, it is faster to add whole arrays after all.
        if self._non_essential and 6 * len(rows) > len(self._sums):
            for postings, weight in self._non_essential:
                self._sums += self._reader.scorer.dense(postings, weight)
            self._sums *= self.matched.view(np.uint8)
            self._non_essential = []
            return self._above_threshold(count)
        return rows

    def _above_threshold(self, count: int) -> RowNumbers:
        """The rows that the non-essential terms could still lift into the best `count`."""
        sums, boosts, lanes = self._sums, self._reader.boosts, max(8 * count, 256)
        if len(sums) >= 2 * lanes:
            pending = sum(weight for _, weight in self._non_essential)
            slack = (self._reader.scoring.k1 + 1) * pending
            if boosts is not None:
                sums, slack = sums * boosts, slack * boosts.max()
            # The best of each lane takes one fast pass, and `count` of those bound the top.
            best = np.maximum.reduce(sums[: len(sums) // lanes * lanes].reshape(-1, lanes))
            best.partition(-count)
            if (threshold := best.item(-count) / _MARGIN - slack) > 0:
                is_high: Mask = sums >= threshold
                return is_high.nonzero()[0]
        return self.matched.nonzero()[0]

    def _add_best_of(self, variants: list[Variant]) -> None:
        """Give each row the score of its best variant of one word."""
        self._sums += np.max([self.variant_scores(variant) for variant in variants], axis=0)
        typed, *synonyms = variants
        matching = [term for term in typed.terms if self._weight.terms[term].evidence]
        for term in matching + [synonym.terms[0] for synonym in synonyms]:
            self.matched[self.postings[term].rows()] = True

    def _terms_without_synonyms(self) -> Iterable[tuple[Term, PostingList, float]]:
        weight, groups = self._weight, self._weight.synonym_groups
        terms = zip(weight.terms, self.postings, weight.term_weights, strict=True)
        if not groups:
            return islice(terms, weight.starts[-1])
        words = enumerate(weight.query.terms)
        return compress(terms, (position not in groups for position, word in words for _ in word))


def _pop_lightest(terms: list[Weighted], budget: float) -> list[Weighted]:
    """Remove and return the terms of least weight, up to `budget` in all."""
    terms.sort(key=lambda term: term[1], reverse=True)
    taken = []
    while terms and (budget := budget - terms[-1][1]) >= 0:
        taken.append(terms.pop())
    return taken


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
        if unknown := [row for row in rows if row not in self._passages]:
            for row, passage in zip(unknown, self.reader.passages(unknown), strict=True):
                self._passages[row], self._rows[passage.id] = passage, row
        return [self._passages[row] for row in rows]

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
        if len(rows) > 4 * count + 100:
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

    def scores(self, ids: Collection[str]) -> dict[str, float]:
        """The scores of those ids that are hits, in the order given."""
        found: dict[str, float] = {}
        for scorer in self._scorers if self.has_content_match() else ():
            rows_by_id = scorer.rows(ids)
            rows = np.fromiter(rows_by_id.values(), np.intp, len(rows_by_id))
            scored = zip(rows_by_id, scorer.scores(rows).tolist(), strict=True)
            found.update(compress(scored, scorer.accumulator.matched.take(rows).tolist()))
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

    def coverage(self, ids: Collection[str]) -> dict[str, float]:
        """The coverage of those ids that are visible."""
        found: dict[str, float] = {}
        for scorer in self._scorers:
            if rows := scorer.rows(ids):
                shares = scorer.accumulator.coverage(np.array(list(rows.values())))
                found.update(zip(rows, shares.tolist(), strict=True))
        return found

    def rank(self, score: float) -> int:
        """The rank that a hit with this score has, from 1."""
        above = 0
        for scorer in self._scorers:
            (rows,) = scorer.accumulator.matched.nonzero()
            above += int(np.count_nonzero(scorer.scores(rows) > score))
        return 1 + above
