"""What terms add to the rows that hold them. Every route gives the same bits."""

from collections.abc import Iterable, Sequence
from operator import attrgetter

import numpy as np

from ..cache import Cache
from .bm25 import Scores, term_scores
from .posting_list import Freqs, Layout, PostingList, RowNumbers

Weighted = tuple[PostingList, float]
"""A term's holders, and its gain: its weight times its idf."""

_ROWS, _FREQS, _SIZE = map(attrgetter, ("packed_rows", "packed_freqs", "size"))


class TermScorer:
    def __init__(self, norms: Scores, k1: float, layout: Layout, cache_bytes: float) -> None:
        self._norms = norms
        self._top = k1 + 1.0
        self._layout = layout
        self._dense: Cache[Weighted, Scores] = Cache(cache_bytes)

    def of(self, freqs: Freqs, rows: RowNumbers, gain: float) -> Scores:
        return term_scores(freqs, self._norms.take(rows), gain * self._top)

    def sparse(self, terms: Sequence[Weighted]) -> tuple[RowNumbers, Scores]:
        """The rows of these terms, one after another, and what the term adds to each."""
        layout, norms = self._layout, self._norms
        holders, gains = zip(*terms, strict=True) if terms else ((), ())
        rows = np.frombuffer(b"".join(map(_ROWS, holders)), layout.row_type).astype(np.intp)
        freqs = np.frombuffer(b"".join(map(_FREQS, holders)), layout.freq_type)
        most = np.fromiter(map(self._top.__mul__, gains), norms.dtype, len(gains))
        sizes = np.fromiter(map(_SIZE, holders), np.intp, len(holders))
        return rows, term_scores(freqs, norms.take(rows, mode="wrap"), most.repeat(sizes))

    def dense(self, holders: PostingList, gain: float) -> Scores:
        """For every row, of a term that is kept by row. The array must not be changed."""
        if (scores := self._dense.get((holders, gain))) is None:
            assert holders.dense is not None
            scores = term_scores(holders.dense, self._norms, gain * self._top)
            if self._dense.most_bytes:
                self._dense.add({(holders, gain): scores}, scores.nbytes + holders.nbytes)
        return scores

    def dense_at(self, terms: Sequence[Weighted], rows: RowNumbers) -> Iterable[Scores]:
        """For these rows, of each term."""
        if not terms:
            return ()
        freqs = np.array([each.at(rows) for each, _ in terms])
        most = np.array([gain * self._top for _, gain in terms], self._norms.dtype)
        return term_scores(freqs, self._norms.take(rows), most[:, None])
