"""A snapshot read with one set of BM25 settings: statistics, and each term's holders."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..analysis.normalize import fold_all, to_text
from ..cache import Cache, cached_property
from ..filters import Filter
from ..passage import Passage
from ..query.model import Evidence, Term
from ..query.segmenter import Segmenter
from ..segments.postings import Mask
from ..segments.segment import field_texts
from ..segments.settings import Settings
from ..segments.snapshot import Snapshot
from . import bm25
from .bm25 import Scores
from .posting_list import Decoder, Layout, PostingList, any_of
from .term_scorer import TermScorer

# Pairs cannot tell 和服 from 产品和服务; only reading the passage can.

# A longer text is given the benefit of the doubt.
_LONGEST_READ = 10_000


def spelt_in(
    word: str, passages: Sequence[Passage], fields: Iterable[str | None], segmenter: Segmenter
) -> Mask:
    """Which passages say the word."""
    said = np.zeros(len(passages), bool)
    owners, texts = [], []
    for name in fields:
        for at, passage in enumerate(passages):
            for text in field_texts(passage, name):
                if len(text) > _LONGEST_READ:
                    said[at] = True
                else:
                    owners.append(at)
                    texts.append(text)
    if texts:
        codes, ends = fold_all(texts)
        folded, stops = to_text(codes), ends.tolist()
        for at, start, stop in zip(owners, [0, *stops], stops, strict=False):
            said[at] = said[at] or segmenter.reads(word, folded[start : stop - 1])
    return said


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
            pinned = Reader(snapshot.replace(parts=snapshot.pinned, pinned=None), settings)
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
        self._absent = PostingList.none(layout)
        for_holders = min(cache_bytes, max(_HOLDER_BYTES_A_PASSAGE * live_count, 8 << 20))
        self._holders: Cache[int, PostingList] = Cache(for_holders)
        norms = bm25.length_norms(lengths, self.average, self.scoring)
        self.scorer = TermScorer(norms, self.scoring.k1, layout, cache_bytes - for_holders)

    def rows(self, ids: Sequence[str]) -> list[int | None]:
        return self.snapshot.rows(ids)

    def passages(self, rows: Sequence[int]) -> list[Passage]:
        return self.snapshot.passages(self._in_snapshot(rows))

    def find(self, terms: Sequence[Term]) -> list[PostingList]:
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

    def _read(self, terms: list[Term]) -> dict[int, PostingList]:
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

    def _said(self, spelling: str, holders: PostingList) -> PostingList:
        rows = holders.rows()
        passages = self.passages(rows.tolist())
        kept = spelt_in(spelling, passages, self.weights, self.settings.analyzer.segmenter)
        said = PostingList(rows[kept], holders.freqs()[kept], self.layout)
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

    def _decode(self, keys: list[int]) -> dict[int, PostingList]:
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


# An index as a filter shows it: the admitted passages, with statistics of their own.

# Room for a few queries' terms, however small the filter's share of the index is.
_LEAST_CACHE_BYTES = 64 << 10
# About how many filters that admit nearly everything are kept. Narrow ones take less room.
_BROAD_FILTERS = 12
# A row's number, length norm, checksum and boost.
_ROW_BYTES = 24


class FilteredReader(Reader):
    """The rows that a filter admits, numbered from 0 as if the index held no others.

    So no other passage can sway an idf, the average length or whether an identifier is rare.
    Postings come from the whole index's reader, whose cache all filters share.
    """

    def __init__(self, whole: Reader, filter: Filter, cache_bytes: float) -> None:
        """`cache_bytes` is for all rows, and this reader takes its share."""
        self._whole = whole
        self._rows = np.flatnonzero(whole.snapshot.mask(filter) & whole.snapshot.live())
        self.snapshot, self.settings, self.weights = whole.snapshot, whole.settings, whole.weights
        self.scoring = whole.scoring
        size, lengths = len(self._rows), whole.lengths.take(self._rows)
        cache_bytes = max(cache_bytes * size / max(whole.live_count, 1), _LEAST_CACHE_BYTES)
        self.nbytes = int(cache_bytes) + _ROW_BYTES * size
        pinned = whole.pinned and FilteredReader(whole.pinned, filter, 0)
        self._prepare(
            Layout.of(size, size, whole.layout.freq_type, self.scoring),
            size,
            lengths,
            float(lengths.sum()) / max(size, 1),
            # A tenant that came after the pinning has no statistics to keep.
            pinned if pinned and pinned.live_count else None,
            cache_bytes,
        )

    def rows(self, ids: Sequence[str]) -> list[int | None]:
        wanted = np.array([-1 if row is None else row for row in self._whole.rows(ids)], np.intp)
        firsts = self._rows.searchsorted(wanted).tolist()
        stops = self._rows.searchsorted(wanted, side="right").tolist()
        return [row if row < stop else None for row, stop in zip(firsts, stops, strict=True)]

    def _in_snapshot(self, rows: Sequence[int]) -> Sequence[int]:
        return self._rows.take(np.array(rows, np.intp)).tolist()  # type: ignore[no-any-return]

    def _from_snapshot(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.take(self._rows)

    def _doc_freqs(self, counted: Mask | None = None) -> NDArray[np.intp]:
        admitted = np.zeros(self.snapshot.width, bool)
        admitted[self._rows] = True
        return self._whole._doc_freqs(admitted)

    def _decode(self, keys: list[int]) -> dict[int, PostingList]:
        found = self._whole.find([Term(key, 0.0, Evidence.NONE) for key in keys])
        decoded, sparse = {}, {}
        for key, holders in zip(keys, found, strict=True):
            if holders.dense is not None:
                decoded[key] = PostingList.by_row(holders.dense.take(self._rows), self.layout)
            elif holders.size:
                sparse[key] = holders
        return decoded | dict(zip(sparse, self._renumbered(list(sparse.values())), strict=True))

    def _renumbered(self, lists: list[PostingList]) -> list[PostingList]:
        """The admitted part of each sparse list, worked out for all of them in one pass."""
        whole, layout = self._whole.layout, self.layout
        rows = np.frombuffer(b"".join(holders.packed_rows for holders in lists), whole.row_type)
        freqs = np.frombuffer(b"".join(holders.packed_freqs for holders in lists), whole.freq_type)
        numbers = np.zeros(whole.width, np.uint32)  # From 1, so that 0 means not admitted.
        numbers[self._rows] = np.arange(1, len(self._rows) + 1, dtype=np.uint32)
        rows = numbers.take(rows)
        kept = np.flatnonzero(rows != 0)
        rows, freqs = (rows.take(kept) - 1).astype(layout.row_type), freqs.take(kept)
        ends = kept.searchsorted([0, *accumulate(holders.size for holders in lists)]).tolist()
        return [PostingList(rows[span], freqs[span], layout) for span in map(slice, ends, ends[1:])]


class Readers:
    """One snapshot's reader, and those of the filters that were used lately."""

    def __init__(self, whole: Reader, cache_bytes: float) -> None:
        self.whole = whole
        self._filtered: Cache[Filter, FilteredReader] = Cache(cache_bytes)

    def within(self, filter: Filter | None) -> Reader:
        if filter is None:
            return self.whole
        if (reader := self._filtered.get(filter)) is None:
            reader = FilteredReader(self.whole, filter, self._filtered.most_bytes / _BROAD_FILTERS)
            if reader.live_count == self.whole.live_count and not self.whole.pinned:
                return self.whole
            self._filtered.add({filter: reader}, reader.nbytes)
        return reader
