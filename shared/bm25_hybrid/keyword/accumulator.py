"""The hot loop: one query's scores over a reader's rows.

Common terms have the longest posting lists and move a score least. As in Turtle and Flood's
MaxScore, rare terms are added to every row, until the rest could lift only a few rows into the top.
The rest are non-essential, and are looked up in just those rows. Terms are added in one order
wherever that cut falls, so a row's score has the same bits whatever was asked for.
"""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate, compress, islice
from typing import cast

import numpy as np

from ..query.model import Term
from ..segments.columns import Mask
from .bm25 import Scores
from .posting_list import PostingList, RowNumbers, freq_matrix
from .reader import Reader
from .term_scorer import Weighted
from .weight import Variant, Weight

# With no more passages than this, adding a term to every row is as fast as looking it up in a few.
_FEW_PASSAGES = 50_000
# The same holds for a sparse list of this size, among any number of passages.
_SHORT_LIST = 2000
# Non-essential terms may be worth this share of the threshold. More leaves too many candidates.
_NON_ESSENTIAL_SHARE = 0.7
# So many postings take as long to add as a few rows take to score in full.
_POSTINGS_A_SAMPLE = 40_000
# This covers the rounding of single precision.
_MARGIN = 1.0001


class Accumulator:
    """Each row's score for one query, before metadata boosts. `add_terms` fills it.

    A row matches if it is visible and shares more than function words with the query.
    """

    def __init__(self, reader: Reader, weight: Weight) -> None:
        self._reader, self._weight = reader, weight
        # A reader's statistics are its posting lists, which the cache may be too small to keep.
        is_read = weight.corpus is reader
        self.postings = (
            cast("list[PostingList]", weight.statistics) if is_read else reader.find(weight.terms)
        )
        """The posting list of each of the weight's terms, among this reader's rows."""
        self._sums = np.zeros(reader.layout.width, reader.scoring.score_type)
        """The scores so far. One is above 0 only where the row matches."""
        self._content: list[Weighted] = []
        """The terms that make a match and have not been added, the next one last."""
        self._function: list[Weighted] = []
        """The same for those that make none, which come after all the others."""
        self._marked: list[RowNumbers] = []
        """Rows that match whatever they score."""
        self._hidden: list[int] = []

    def add_terms(self) -> None:
        """Add the terms that are not worth leaving out, and put the others in order."""
        reader, weight = self._reader, self._weight
        content: list[Weighted] = []
        function: list[Weighted] = []
        is_okapi = reader.scoring.idf == "okapi"  # Its scores may be 0 or less.
        for term, postings, term_weight in self._terms_without_synonyms():
            if postings.size and term_weight:
                (content if term.evidence else function).append((postings, term_weight))
            if is_okapi and term.evidence and term.weight:
                self._marked.append(postings.rows())
        if reader.live_count > _FEW_PASSAGES and not is_okapi:
            self._content = _least_telling_first(it for it in content if it[0].size > _SHORT_LIST)
            self._function, function = _least_telling_first(function), []
            content = [it for it in content if it[0].size <= _SHORT_LIST]
        self._add(content)
        self._add_bonuses()
        if weight.synonym_groups:
            self._add_synonyms()
        if function:
            self._add(function, self.matched())

    def scores(self, rows: RowNumbers) -> Scores:
        """The full scores of these rows, which must all match the query."""
        sums = self._sums.take(rows)
        for scores in self._reader.scorer.in_rows((self._function + self._content)[::-1], rows):
            sums += scores
        return sums

    def matches(self, rows: RowNumbers) -> Mask:
        """Which of these rows match. They must not be hidden."""
        is_match: Mask = self._matched_so_far().take(rows)
        if pending := [postings for postings, _ in self._content]:
            is_match |= freq_matrix(pending, rows, self._reader.layout).any(0)
        return is_match

    def matched(self) -> Mask:
        """Which of all the rows match."""
        while self._content:
            self._add_next()
        return self._matched_so_far()

    def holding(self, terms: Iterable[int], rows: RowNumbers) -> Mask:
        """For each of the terms with these numbers, which of the rows hold it."""
        lists = [self.postings[term] for term in terms]
        return freq_matrix(lists, rows, self._reader.layout).astype(bool)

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
            scorer.add(terms, sums)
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
        self._hidden += rows
        self._sums[rows] = 0

    def candidates(self, count: int) -> RowNumbers:
        """Matching rows, among which are the best `count` once boosted."""
        width, boosts = len(self._sums), self._reader.boosts
        lanes = max(8 * count, 256, width >> 8)
        if width < 2 * lanes:
            return self.matched().nonzero()[0]
        scale = (self._reader.scoring.k1 + 1) * (1 if boosts is None else float(boosts.max()))
        threshold, room = 0.0, width // 16
        while True:
            sums = self._sums if boosts is None else self._sums * boosts
            # The best of each lane takes one fast pass, and `count` of those bound the top.
            best = np.maximum.reduce(sums[: width // lanes * lanes].reshape(-1, lanes))
            best.partition(-count)
            threshold = max(threshold, best.item(-count) / _MARGIN)
            pending = self._function + self._content
            bounds = list(accumulate([scale * weight for _, weight in pending], initial=0.0))
            essential = pending[bisect_right(bounds, _NON_ESSENTIAL_SHARE * threshold) - 1 :]
            if sum([postings.size for postings, _ in essential]) > _POSTINGS_A_SAMPLE:
                threshold = max(threshold, self._sampled_threshold(sums, best, count))
                essential = pending[bisect_right(bounds, _NON_ESSENTIAL_SHARE * threshold) - 1 :]
            if not essential:
                (rows,) = (
                    sums >= threshold - bounds[-1] if threshold else self.matched()
                ).nonzero()
                # With more candidates than this, it is faster to go on with whole lists.
                if 8 * len(rows) < width or not pending:
                    return rows
            # The threshold rises as terms are added, so they go in rounds of growing size.
            room = left = 2 * room
            for _ in essential or pending:
                if (left := left - self._add_next().size) < 0:
                    break

    def _sampled_threshold(self, sums: Scores, best: Scores, count: int) -> float:
        """A score that `count` rows reach, from the full scores of those that lead so far."""
        least = np.partition(best, -4 * count).item(-4 * count)
        rows = (sums >= least if least > 0 else sums > 0).nonzero()[0][: 40 * count]
        scores, boosts = self.scores(rows), self._reader.boosts
        scores = scores if boosts is None else scores * boosts.take(rows)
        return np.partition(scores, -count).item(-count) / _MARGIN if len(rows) >= count else 0.0

    def _add(self, terms: list[Weighted], matched: Mask | None = None) -> None:
        """Add these terms to every row that is not hidden, or only to those that match."""
        sums = self._sums
        self._reader.scorer.add(terms, sums)
        if matched is not None:
            sums *= matched.view(np.uint8)
        if self._hidden:
            sums[self._hidden] = 0

    def _add_next(self) -> PostingList:
        """Add the next of the terms that were left out, and return its posting list."""
        matched = None if self._content else self._matched_so_far()
        term = (self._content or self._function).pop()
        self._add([term], matched)
        return term[0]

    def _matched_so_far(self) -> Mask:
        matched: Mask = self._sums > 0
        for rows in self._marked:
            matched[rows] = True
        if self._hidden:
            matched[self._hidden] = False
        return matched

    def _add_bonuses(self) -> None:
        """Add each bonus to its holders."""
        if held := [number for number in self._weight.bonuses if self.postings[number].size]:
            rows = np.concatenate([self.postings[number].rows() for number in held], dtype=np.intp)
            bonuses = np.array([self._weight.term_weights[it] for it in held], self._sums.dtype)
            np.add.at(self._sums, rows, bonuses.repeat([self.postings[it].size for it in held]))
            self._marked.append(rows)

    def _add_synonyms(self) -> None:
        """Give each matching row the score of its best variant of each word that has synonyms."""
        groups = self._weight.synonym_groups.values()
        for typed, *synonyms in groups:
            matching = [term for term in typed.terms if self._weight.terms[term].evidence]
            matching += (synonym.terms[0] for synonym in synonyms)
            self._marked += (self.postings[term].rows() for term in matching)
        matched = self.matched()
        for variants in groups:
            self._sums += matched * np.max(list(map(self.variant_scores, variants)), axis=0)

    def _terms_without_synonyms(self) -> Iterable[tuple[Term, PostingList, float]]:
        weight, groups = self._weight, self._weight.synonym_groups
        terms = zip(weight.terms, self.postings, weight.term_weights, strict=True)
        if not groups:
            return islice(terms, weight.starts[-1])
        words = enumerate(weight.query.terms)
        return compress(terms, (position not in groups for position, word in words for _ in word))


def _least_telling_first(terms: Iterable[Weighted]) -> list[Weighted]:
    """The terms by rising weight for each posting."""
    return sorted(terms, key=lambda term: term[1] / term[0].size)
