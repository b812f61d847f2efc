"""A snapshot read with one set of BM25 settings: statistics, and each term's holders."""

from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from ..query.model import Term
from . import bm25
from .bm25 import Scores
from .cache import Cache
from .decoding import Decoder
from .holders import Holders, any_of
from .scorer import Scorer
from .settings import Settings
from .snapshot import Snapshot
from .spelling import spelt_in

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
        self._pinned: Reader | None = None
        if snapshot.pinned:
            self._pinned = Reader(snapshot.but(parts=snapshot.pinned, pinned=None), settings)
            average = self._pinned.average
        self.size: int = (self._pinned or self).snapshot.size
        """How many passages the statistics count."""
        self.weights: dict[str | None, float] = {None: 1.0}
        """The fields that count."""
        self.weights |= {name: weight for name, weight in scoring.fields if weight}
        lengths, total = snapshot.lengths(self.weights)
        self.average: float = average or total / max(snapshot.size, 1)
        self._decoder = Decoder(snapshot, self.weights, scoring)
        self.layout = self._decoder.layout
        self._absent = Holders.none(self.layout)
        for_holders = min(cache_bytes, max(_HOLDER_BYTES_A_PASSAGE * snapshot.size, 8 << 20))
        self._holders: Cache[int, Holders] = Cache(for_holders)
        norms = bm25.length_norms(lengths, self.average, scoring)
        self.scorer = Scorer(norms, scoring.k1, self.layout, cache_bytes - for_holders)

    def find(self, terms: Sequence[Term]) -> list[Holders]:
        found = list(map(self._holders.get, map(_KEY, terms)))
        if all(found):
            return found  # type: ignore[return-value]
        new = self._read([term for term, each in zip(terms, found, strict=True) if not each])
        return [each or new[term.key] for term, each in zip(terms, found, strict=True)]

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
            new |= self._decoder.decode(list(new))
        known |= new
        for term in formed:
            holders = any_of(term.forms, known, self.layout) or self._absent
            new[term.key] = self._said(term.spelling, holders) if term.spelling else holders
        if self._pinned:
            counted = self._pinned.find([term._replace(spelling="") for term in terms])
            pairs = zip(map(_KEY, terms), counted, strict=True)
            new = {key: new[key].counted_as(each) for key, each in pairs}
        else:
            for each in new.values():
                each.idf = self._idf(each.count)
        self._holders.add(new, sum(map(_NBYTES, new.values())) + _ENTRY_BYTES * len(new))
        return new

    def _said(self, spelling: str, holders: Holders) -> Holders:
        rows = holders.rows()
        passages = self.snapshot.passages(rows.tolist())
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
        live, width = self.snapshot.live(), self.snapshot.width
        keys, rows = [], []
        for stored, base, _, _ in self._decoder.sources:
            postings = stored.load()
            own = postings.rows.astype(np.intp) + base
            keys.append(postings.keys.repeat(np.diff(postings.offsets))[live[own]])
            rows.append(own[live[own]])
        terms = np.unique(np.concatenate(keys), return_inverse=True)[1]
        # A term in both the title and the text of a passage counts once.
        held = np.unique(terms * width + np.concatenate(rows))
        return float(bm25.okapi_idf(np.bincount(held // width), self.size).mean())
