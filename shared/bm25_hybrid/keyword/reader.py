"""A snapshot read with one set of BM25 settings: statistics, and weighted postings."""

from collections import deque
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..query.model import Term
from . import bm25
from .bm25 import Scores
from .decoding import Decoder, Impacts, RowNumbers, any_of
from .postings import Mask
from .segment import field_texts
from .settings import Settings
from .snapshot import Snapshot

_ENTRY_BYTES = 600
_BYTES_A_PASSAGE = 4096
_LONGEST_READ = 10_000


class Weighted:
    """What one query term adds to each row's score."""

    __slots__ = ("count", "dense", "gain", "ideal", "idf", "rows", "size", "values")

    def __init__(
        self, term: Term, impacts: Impacts, count: int, idf: float, dense_width: int
    ) -> None:
        """`count` and `idf` are the statistics'. A `dense_width` keeps the values by row."""
        self.count = count
        self.size = len(impacts.rows)
        self.idf = idf if term.idf_floor is None else max(idf, term.idf_floor)
        self.gain = term.weight * self.idf
        self.ideal = self.gain if count or not term.optional else 0.0
        self.rows, self.values = impacts
        self.dense: Scores | None = None
        if self.size and self.gain:
            self.values = self.values * self.gain
            if dense_width:
                self.dense = np.zeros(dense_width, self.values.dtype)
                self.dense[self.rows.astype(np.intp)] = self.values
                self.rows, self.values = self.rows[:0].copy(), self.values[:0].copy()

    def holders(self) -> RowNumbers:
        return self.rows if self.dense is None else np.flatnonzero(self.dense)

    def is_in(self, visible: Mask | None) -> bool:
        if not self.size or visible is None:
            return bool(self.size)
        # The first few rows nearly always settle it.
        if self.dense is None:
            return bool(visible.take(self.rows[:512]).any() or visible.take(self.rows).any())
        return any(np.logical_and(self.dense[:stop], visible[:stop]).any() for stop in (2048, None))

    def impacts(self, rows: RowNumbers) -> Scores:
        """Before weight and idf."""
        values = (
            Impacts(self.rows, self.values).at(rows) if self.dense is None else self.dense[rows]
        )
        return values / (self.gain or 1)


class Reader:
    def __init__(
        self,
        snapshot: Snapshot,
        settings: Settings,
        average: float | None = None,
        cache_mb: float | None = None,
    ) -> None:
        """`average` is another corpus's length, to score passages as if it held them."""
        self.snapshot = snapshot
        self.settings = settings
        self.scoring = settings.scoring
        self._pinned: Reader | None = None
        if snapshot.pinned:
            self._pinned = Reader(snapshot.but(parts=snapshot.pinned, pinned=None), settings)
            average = self._pinned.decoder.average
        self.decoder: Decoder = Decoder(snapshot, self.scoring, average)
        self.size: int = (self._pinned or self).snapshot.size
        """How many passages the statistics count."""
        # For a term so common that adding whole arrays is faster. By live rows, so that sums are
        # made in the same order as in a fresh build.
        is_dense = snapshot.size > 1000 and self.scoring.idf == "lucene"
        self._dense_from = snapshot.size // 7 if is_dense else snapshot.width
        self._cache: dict[Term, Weighted] = {}
        self._cached: deque[tuple[Term, int]] = deque()
        default = min(max(_BYTES_A_PASSAGE * snapshot.size, 8 << 20), 384 << 20)
        self._room = default if cache_mb is None else cache_mb * 2**20

    def weigh(
        self, terms: Sequence[Term], like: Sequence[Weighted] | None = None
    ) -> list[Weighted]:
        """`like` gives another corpus's statistics for these terms."""
        found = list(map(self._cache.get, terms))
        if None in found:
            places = [at for at, each in enumerate(found) if each is None]
            missing = [terms[at] for at in places]
            impacts = self._impacts(missing)
            counted = impacts if like or not self._pinned else self._pinned._impacts(missing)
            idf = (self._pinned or self)._idf
            for at, term, own, (rows, _) in zip(places, missing, impacts, counted, strict=True):
                statistics = (like[at].count, like[at].idf) if like else (len(rows), idf(len(rows)))
                own = self._said(term.spelling, own) if term.spelling else own
                width = self.snapshot.width if len(own.rows) > self._dense_from else 0
                found[at] = self._remember(term, Weighted(term, own, *statistics, width))
        return found  # type: ignore[return-value]

    @cached_property
    def checksums(self) -> NDArray[np.uint32]:
        return self.snapshot.checksums()

    @cached_property
    def boosts(self) -> Scores | None:
        """Each row's factor from `metadata_boosts`."""
        if not self.scoring.metadata_boosts:
            return None
        factors = np.ones(self.snapshot.width)
        for filter, factor in self.scoring.metadata_boosts:
            factors[self.snapshot.mask(filter)] *= factor
        return factors

    def _impacts(self, terms: list[Term]) -> list[Impacts]:
        keys = {term.key for term in terms if not term.forms}
        keys.update(key for term in terms for form in term.forms for key in form)
        decoded = self.decoder.decode(list(keys))
        return [any_of(term.forms, decoded) if term.forms else decoded[term.key] for term in terms]

    def _said(self, spelling: str, impacts: Impacts) -> Impacts:
        """Pairs cannot tell 和服 from 产品和服务; only reading the passage can."""
        reads = self.settings.analyzer.segmenter.reads
        said = [
            any(
                len(text) > _LONGEST_READ or reads(spelling, text)
                for name in self.decoder.weights
                for text in field_texts(passage, name)
            )
            for passage in self.snapshot.passages(impacts.rows.tolist())
        ]
        kept = np.array(said, dtype=bool)
        return Impacts(impacts.rows[kept], impacts.values[kept])

    def _idf(self, doc_freq: int) -> float:
        if self.scoring.idf == "lucene":
            return bm25.lucene_idf(doc_freq, self.size)
        idf = float(bm25.okapi_idf(doc_freq, self.size))
        return idf if idf >= 0 else self.scoring.epsilon * self._average_okapi_idf

    @cached_property
    def _average_okapi_idf(self) -> float:
        live, width = self.snapshot.live(), self.snapshot.width
        keys, rows = [], []
        for stored, base, _, _ in self.decoder.sources:
            postings = stored.load()
            own = postings.rows.astype(np.intp) + base
            keys.append(postings.keys.repeat(np.diff(postings.offsets))[live[own]])
            rows.append(own[live[own]])
        terms = np.unique(np.concatenate(keys), return_inverse=True)[1]
        # A term in both the title and the text of a passage counts once.
        held = np.unique(terms * width + np.concatenate(rows))
        return float(bm25.okapi_idf(np.bincount(held // width), self.size).mean())

    def _remember(self, term: Term, weighted: Weighted) -> Weighted:
        size = _ENTRY_BYTES + (
            weighted.size * 8 if weighted.dense is None else weighted.dense.nbytes
        )
        self._cache[term] = weighted
        self._cached.append((term, size))
        self._room -= size
        while self._room < 0 and len(self._cached) > 1:
            oldest, size = self._cached.popleft()
            self._cache.pop(oldest, None)
            self._room += size
        return weighted
