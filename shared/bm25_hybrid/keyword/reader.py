"""A snapshot read with one set of BM25 settings: statistics, and decoded postings."""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import bm25
from .bm25 import Scores
from .settings import Settings
from .snapshot import Snapshot

_CACHE_BYTES = 32 << 20
_ENTRY_BYTES = 400

RowNumbers = NDArray[np.intp]


class Decoded(NamedTuple):
    """The live rows that hold a term, with the saturated frequency in each."""

    rows: RowNumbers
    impacts: Scores
    dense: Scores | None
    """The impacts by row, for a term so common that adding whole arrays is faster."""


_ABSENT = Decoded(np.zeros(0, dtype=np.intp), np.zeros(0), None)


class Reader:
    def __init__(
        self, snapshot: Snapshot, settings: Settings, average: float | None = None
    ) -> None:
        """`average` is another corpus's length, to score passages as if it held them."""
        self.snapshot = snapshot
        self.settings = settings
        self.scoring = scoring = settings.scoring
        self.pinned: Reader | None = None
        """The reader that idf and average length come from, while they are pinned."""
        if snapshot.pinned:
            self.pinned = Reader(snapshot.but(parts=snapshot.pinned, pinned=None), settings)
            average = self.pinned.average
        self.weights: dict[str | None, float] = {None: 1.0}
        self.weights |= {name: weight for name, weight in scoring.fields if weight}
        self._cache: dict[Hashable, Decoded] = {}
        self._cached_bytes = 0

        lengths = np.zeros(snapshot.width)
        total = 0.0
        for name, weight in self.weights.items():
            # Whole numbers first, so that the average does not depend on how rows are segmented.
            count = 0
            for part, base in zip(snapshot.parts, snapshot.bases, strict=True):
                lengths[base : base + len(part.segment)] += weight * part.segment.lengths[name]
                count += int(part.segment.lengths[name].sum(where=part.live))
            total += weight * count
        self.average: float = average or total / max(snapshot.size, 1)
        self._norms = bm25.length_norms(lengths, self.average, scoring.k1, scoring.b)

    def read(self, keys: Iterable[int]) -> dict[int, Decoded]:
        found = {key: self._cache.get(key) for key in keys}
        missing = [key for key, decoded in found.items() if decoded is None]
        for key, (rows, freqs) in zip(missing, self.frequencies(missing), strict=True):
            found[key] = self._remember(key, self._decode(rows, freqs))
        return found  # type: ignore[return-value]

    def cached(self, key: Hashable, decode: Callable[[], Decoded]) -> Decoded:
        return self._cache.get(key) or self._remember(key, decode())

    def frequencies(self, keys: list[int]) -> list[tuple[RowNumbers, Scores]]:
        """For each term, the live rows that hold it and its field-weighted frequency in each."""
        if not keys:
            return []
        wanted = np.array(keys, dtype=np.uint64)
        pieces: list[list[tuple[RowNumbers, Scores]]] = [[] for _ in keys]
        in_fields = set()
        for name, weight in self.weights.items():
            for part, base in zip(self.snapshot.parts, self.snapshot.bases, strict=True):
                if (postings := part.segment.postings.get(name)) is None:
                    continue
                for at, narrow_rows, counts in postings.find(wanted):
                    rows, freqs = narrow_rows.astype(np.intp), counts.astype(np.float64)
                    if weight != 1:
                        freqs *= weight
                    if part.size < len(part.live):
                        kept = part.live[rows]
                        rows, freqs = rows[kept], freqs[kept]
                    pieces[at].append((rows + base if base else rows, freqs))
                    if name is not None:
                        in_fields.add(at)
        return [_joined(each, at in in_fields) for at, each in enumerate(pieces)]

    def idf(self, doc_freq: int) -> float:
        size = self.snapshot.size
        if self.scoring.idf == "lucene":
            return bm25.lucene_idf(doc_freq, size)
        idf = float(bm25.okapi_idf(doc_freq, size))
        return idf if idf >= 0 else self.scoring.epsilon * self._average_okapi_idf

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

    @cached_property
    def _average_okapi_idf(self) -> float:
        keys, rows = [], []
        for part, base in zip(self.snapshot.parts, self.snapshot.bases, strict=True):
            for name, stored in part.segment.postings.items():
                if name in self.weights:
                    postings = stored.load()
                    live = part.live[postings.rows]
                    keys.append(postings.keys.repeat(np.diff(postings.offsets))[live])
                    rows.append(postings.rows[live].astype(np.intp) + base)
        terms = np.unique(np.concatenate(keys), return_inverse=True)[1]
        # A term in both the title and the text of a passage counts once.
        held = np.unique(terms * self.snapshot.width + np.concatenate(rows))
        return float(
            bm25.okapi_idf(np.bincount(held // self.snapshot.width), self.snapshot.size).mean()
        )

    def _decode(self, rows: RowNumbers, freqs: Scores) -> Decoded:
        if not len(rows):
            return _ABSENT
        impacts = bm25.saturation(freqs, self._norms[rows], self.scoring.k1)
        dense = None
        if 4 * len(rows) > self.snapshot.width > 1000:
            dense = np.zeros(self.snapshot.width)
            dense[rows] = impacts
        return Decoded(rows, impacts, dense)

    def _remember(self, key: Hashable, decoded: Decoded) -> Decoded:
        size = _ENTRY_BYTES + sum(array.nbytes for array in decoded if array is not None)
        if self._cached_bytes + size > _CACHE_BYTES:
            self._cache, self._cached_bytes = {}, 0
        self._cache[key] = decoded
        self._cached_bytes += size
        return decoded


def _joined(pieces: list[tuple[RowNumbers, Scores]], overlap: bool) -> tuple[RowNumbers, Scores]:
    if len(pieces) < 2:
        return pieces[0] if pieces else (_ABSENT.rows, _ABSENT.impacts)
    rows = np.concatenate([rows for rows, _ in pieces])
    freqs = np.concatenate([freqs for _, freqs in pieces])
    if overlap:
        rows, slots = np.unique(rows, return_inverse=True)
        freqs = np.bincount(slots, freqs).astype(np.float64, copy=False)
    return rows, freqs
