"""What terms add to the scores of the rows that hold them."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..cache import Cache
from .bm25 import Scores, term_scores
from .posting_list import Freqs, Layout, PostingList, RowNumbers, freq_matrix, joined

Weighted = tuple[PostingList, float]
"""A term's posting list and its term weight."""


class TermScorer:
    """BM25 for single terms over one reader's rows. Every method gives a row the same bits."""

    def __init__(self, norms: Scores, k1: float, layout: Layout, cache_bytes: float) -> None:
        self._norms = norms
        self._saturation = k1 + 1.0
        self._layout = layout
        self._cache: Cache[Weighted, Scores] = Cache(cache_bytes)

    def score(self, freqs: Freqs, rows: RowNumbers, weight: float) -> Scores:
        """The scores of rows that hold a term of this weight so many times."""
        return term_scores(freqs, self._norms.take(rows), weight * self._saturation)

    def add(self, terms: Sequence[Weighted], sums: Scores) -> None:
        """Add these terms' scores to every row's sum: the sparse ones first, in one pass."""
        if sparse := [term for term in terms if term[0].dense is None]:
            np.add.at(sums, *self._sparse(sparse))
        for postings, weight in terms:
            if postings.dense is not None:
                sums += self._dense(postings, weight)

    def _sparse(self, terms: Sequence[Weighted]) -> tuple[RowNumbers, Scores]:
        """The rows of these sparse terms, one term after another, and what it adds to each."""
        lists = [postings for postings, _ in terms]
        rows, freqs = joined(lists, self._layout)
        rows = rows.astype(np.intp)
        max_scores = self._max_scores(terms).repeat([postings.size for postings in lists])
        return rows, term_scores(freqs, self._norms.take(rows, mode="wrap"), max_scores)

    def _dense(self, postings: PostingList, weight: float) -> Scores:
        """Every row's score for a dense term. The array is cached, and must not be changed."""
        if (scores := self._cache.get((postings, weight))) is None:
            assert postings.dense is not None
            scores = term_scores(postings.dense, self._norms, weight * self._saturation)
            self._cache.add({(postings, weight): scores}, scores.nbytes + postings.nbytes)
        return scores

    def in_rows(self, terms: Sequence[Weighted], rows: RowNumbers) -> Iterable[Scores]:
        """Each term's scores in just these rows."""
        if not terms:
            return ()
        freqs = freq_matrix([postings for postings, _ in terms], rows, self._layout)
        return term_scores(freqs, self._norms.take(rows), self._max_scores(terms)[:, None])

    def _max_scores(self, terms: Sequence[Weighted]) -> Scores:
        return np.array([weight * self._saturation for _, weight in terms], self._norms.dtype)
