"""A snapshot read with one set of BM25 settings: statistics, and each term's holders."""

from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..cache import Cache
from ..passage import Passage
from ..query.model import Term
from ..segments.postings import Mask
from ..segments.settings import Settings
from ..segments.snapshot import Snapshot
from . import bm25
from .bm25 import Scores
from .decoding import Decoder
from .posting_list import Holders, Layout, any_of
from .spelling import spelt_in
from .term_scorer import Scorer

# What Python spends on an entry, beyond its arrays.
_ENTRY_BYTES = 300
# Enough for the holders of most terms. A cache that has more keeps common terms' scores too.
_HOLDER_BYTES_A_PASSAGE = 2048

_KEY, _NBYTES = attrgetter("key"), attrgetter("nbytes")


class Reader:
    def __init__(
        self,
        snapshot: Snapshot,
        settings: Settings,
        average: float | None = None,
        cache_bytes: float = 1 << 20,
    ) -> None:
        """`average` is another corpus's length, to score passages as if it held them."""
        self.snapshot = snapshot
        self.settings = settings
        self.scoring = scoring = settings.scoring
        self.weights: dict[str | None, float] = {None: 1.0}
        """The fields that count."""
        self.weights |= {name: weight for name, weight in scoring.fields if weight}
        self._decoder = Decoder(snapshot, self.weights, scoring)
        lengths, total = snapshot.lengths(self.weights)
        pinned = None
        if snapshot.pinned:
            pinned = Reader(snapshot.but(parts=snapshot.pinned, pinned=None), settings)
        average = average or total / max(snapshot.size, 1)
        self._prepare(self._decoder.layout, snapshot.size, lengths, average, pinned, cache_bytes)

    def _prepare(
        self,
        layout: Layout,
        live_count: int,
        lengths: Scores,
        average: float,
        pinned: "Reader | None",
        cache_bytes: float,
    ) -> None:
        self.layout = layout
        self.live_count = live_count
        """How many passages a search can find."""
        self.pinned = pinned
        """The reader that statistics come from, while they are pinned."""
        self.size: int = pinned.size if pinned else live_count
        """How many passages the statistics count."""
        self.average: float = (pinned and pinned.average) or average
        self._absent = Holders.none(layout)
        for_holders = min(cache_bytes, max(_HOLDER_BYTES_A_PASSAGE * live_count, 8 << 20))
        self._holders: Cache[int, Holders] = Cache(for_holders)
        norms = bm25.length_norms(lengths, self.average, self.scoring)
        self.scorer = Scorer(norms, self.scoring.k1, layout, cache_bytes - for_holders)

    def rows(self, ids: Sequence[str]) -> list[int | None]:
        return self.snapshot.rows(ids)

    def passages(self, rows: Sequence[int]) -> list[Passage]:
        return self.snapshot.passages(self._in_snapshot(rows))

    def find(self, terms: Sequence[Term]) -> list[Holders]:
        found = list(map(self._holders.get, map(_KEY, terms)))
        if all(found):
            return found  # type: ignore[return-value]
        new = self._read([term for term, each in zip(terms, found, strict=True) if not each])
        return [each or new[term.key] for term, each in zip(terms, found, strict=True)]

    @cached_property
    def checksums(self) -> NDArray[np.uint32]:
        return self._from_snapshot(self.snapshot.checksums())

    @cached_property
    def lengths(self) -> NDArray[np.float64]:
        """Each row's length, which is kept only once a filter needs it."""
        return self.snapshot.lengths(self.weights)[0]

    @cached_property
    def boosts(self) -> Scores | None:
        """Each row's factor from `metadata_boosts`."""
        if not self.scoring.metadata_boosts:
            return None
        factors = np.ones(self.snapshot.width)
        for filter, factor in self.scoring.metadata_boosts:
            factors[self.snapshot.mask(filter)] *= factor
        return self._from_snapshot(factors)

    def _read(self, terms: list[Term]) -> dict[int, Holders]:
        formed = [term for term in terms if term.forms]
        new = {term.key: self._absent for term in terms if not term.forms}
        known = {}
        for key in (key for term in formed for form in term.forms for key in form):
            if each := self._holders.get(key):
                known[key] = each
            else:
                new[key] = self._absent
        if new:
            new |= self._decode(list(new))
        known |= new
        for term in formed:
            holders = any_of(term.forms, known, self.layout) or self._absent
            new[term.key] = self._said(term.spelling, holders) if term.spelling else holders
        if self.pinned:
            counted = self.pinned.find([term._replace(spelling="") for term in terms])
            pairs = zip(map(_KEY, terms), counted, strict=True)
            new = {key: new[key].counted_as(each) for key, each in pairs}
        else:
            for each in new.values():
                each.idf = self._idf(each.count)
        self._holders.add(new, sum(map(_NBYTES, new.values())) + _ENTRY_BYTES * len(new))
        return new

    def _said(self, spelling: str, holders: Holders) -> Holders:
        rows = holders.rows()
        passages = self.passages(rows.tolist())
        kept = spelt_in(spelling, passages, self.weights, self.settings.analyzer.segmenter)
        said = Holders(rows[kept], holders.freqs()[kept], self.layout)
        said.count = holders.count
        return said

    def _idf(self, doc_freq: int) -> float:
        if self.scoring.idf == "lucene":
            return bm25.lucene_idf(doc_freq, self.size)
        idf = float(bm25.okapi_idf(doc_freq, self.size))
        return idf if idf >= 0 else self.scoring.epsilon * self._average_okapi_idf

    @cached_property
    def _average_okapi_idf(self) -> float:
        return float(bm25.okapi_idf(self._doc_freqs(), self.size).mean())

    # A filtered reader replaces the methods below.

    def _in_snapshot(self, rows: Sequence[int]) -> Sequence[int]:
        """The snapshot's numbers for these rows."""
        return rows

    def _from_snapshot(self, values: NDArray[Any]) -> NDArray[Any]:
        """This reader's part of an array that has a value for each row of the snapshot."""
        return values

    def _decode(self, keys: list[int]) -> dict[int, Holders]:
        return self._decoder.decode(keys)

    def _doc_freqs(self, counted: Mask | None = None) -> NDArray[np.intp]:
        """The document frequency of every term, among the `counted` rows or all live ones."""
        live, width = self.snapshot.live() if counted is None else counted, self.snapshot.width
        keys, rows = [], []
        for stored, base, _, _ in self._decoder.sources:
            postings = stored.load()
            own = postings.rows.astype(np.intp) + base
            keys.append(postings.keys.repeat(np.diff(postings.offsets))[live[own]])
            rows.append(own[live[own]])
        terms = np.unique(np.concatenate(keys), return_inverse=True)[1]
        # A term in both the title and the text of a passage counts once.
        held = np.unique(terms * width + np.concatenate(rows))
        return np.bincount(held // width)
