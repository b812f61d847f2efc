"""A snapshot as BM25 reads it, whole or through a filter: statistics and cached posting lists."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..analysis.normalize import fold_all, to_text
from ..analysis.terms import Keys
from ..cache import Cache, cached_property
from ..filters import Filter
from ..passage import Passage
from ..query.model import Evidence, Term
from ..segments.columns import Mask
from ..segments.segment import metadata_texts
from ..segments.settings import Settings
from ..segments.snapshot import Snapshot
from . import bm25
from .bm25 import Scores
from .decoder import Decoder
from .posting_cache import PostingCache
from .posting_list import Layout, PostingList, any_of, renumbered
from .term_scorer import TermScorer

# A longer text is not read to check a word's spelling, and gets the benefit of the doubt.
_LONGEST_CHECKED = 10_000
# This holds most posting lists. A cache that has more keeps the scores of dense terms too.
_POSTING_BYTES_A_PASSAGE = 2048
# A filter has room for a few queries' terms, however small its share of the index is.
_LEAST_FILTER_BYTES = 64 << 10
# About how many filters that admit nearly everything are kept. Narrow ones take less room.
_BROAD_FILTERS = 12
# A filtered row's number, length norm, checksum and boost.
_ROW_BYTES = 24


class Reader(ABC):
    """Some passages of a snapshot as numbered rows, with their statistics and posting lists."""

    def __init__(
        self,
        snapshot: Snapshot,
        settings: Settings,
        layout: Layout,
        lengths: Scores,
        live_count: int,
        average_length: float,
        pinned: "Reader | None",
        cache_bytes: float,
        cache: PostingCache | None = None,
    ) -> None:
        self.snapshot, self.settings, self.scoring = snapshot, settings, settings.scoring
        self.layout = layout
        self.live_count = live_count
        """How many passages a search can find."""
        self.pinned = pinned
        """The reader that the statistics come from, while they are pinned."""
        self.doc_count: int = pinned.doc_count if pinned else live_count
        self.average_length: float = (pinned and pinned.average_length) or average_length
        self._absent = PostingList(0, 0.0, 0, layout)
        posting_bytes = min(cache_bytes, max(_POSTING_BYTES_A_PASSAGE * live_count, 8 << 20))
        self._cache = cache or PostingCache()
        self._cache.most_bytes = posting_bytes
        self.discoveries: Cache[Any, list[str]] = Cache(min(bm25.DISCOVERY_BYTES, cache_bytes / 16))
        norms = bm25.length_norms(lengths, self.average_length, self.scoring)
        self.scorer = TermScorer(norms, self.scoring.k1, layout, cache_bytes - posting_bytes)

    @abstractmethod
    def rows(self, ids: Sequence[str]) -> list[int | None]:
        """The row of each id, or None where this reader lacks it."""

    @abstractmethod
    def passages(self, rows: Sequence[int]) -> list[Passage]:
        """The passages in these rows."""

    @abstractmethod
    def _select(self, values: NDArray[Any]) -> NDArray[Any]:
        """This reader's part of an array that has a value for each row of the snapshot."""

    @abstractmethod
    def _decode(self, keys: list[int]) -> dict[int, PostingList]:
        """The posting lists of these keys. One that no row holds may be left out."""

    @abstractmethod
    def sizes(self, keys: Keys) -> dict[int, int]:
        """How many rows hold each of these keys that any does. Absent keys are not cached."""

    @abstractmethod
    def _doc_freqs(self) -> NDArray[np.intp]:
        """The document frequency of every term."""

    def find(self, terms: Sequence[Term]) -> list[PostingList]:
        """The posting list of each term, with its statistics."""
        cached = self._cache.current([term.key for term in terms], self.layout)
        if all(cached):
            return cached  # type: ignore[return-value]
        new = self._read([term for term, hit in zip(terms, cached, strict=True) if not hit])
        return [hit or new[term.key] for term, hit in zip(terms, cached, strict=True)]

    def sample(self, term: Term, count: int) -> list[Passage]:
        """The passages of lowest checksum among those that hold a term."""
        rows = self.find([term])[0].rows()
        return self.passages(
            rows[self.checksums.take(rows).argsort(kind="stable")[:count]].tolist()
        )

    @cached_property
    def checksums(self) -> NDArray[np.uint32]:
        """The checksum of each row's text."""
        return self._select(self.snapshot.checksums())

    @cached_property
    def boosts(self) -> Scores | None:
        """Each row's factor from `metadata_boosts`, or None if there are none."""
        if not self.scoring.metadata_boosts:
            return None
        factors = np.ones(self.snapshot.width)
        for filter, factor in self.scoring.metadata_boosts:
            factors[self.snapshot.mask(filter)] *= factor
        return self._select(factors)

    def _read(self, terms: list[Term]) -> dict[int, PostingList]:
        """Decode and cache these terms. One that has forms is put together from their keys."""
        compound = [term for term in terms if term.forms]
        new = {term.key: self._absent for term in terms if not term.forms}
        parts, keys = {}, [key for term in compound for form in term.forms for key in form]
        for key, cached in zip(keys, self._cache.current(keys, self.layout), strict=True):
            if cached:
                parts[key] = cached
            else:
                new[key] = self._absent
        if new:
            new |= self._decode(list(new))
        parts |= new
        for term in compound:
            postings = any_of(term.forms, parts, self.layout) or self._absent
            new[term.key] = self._spelling(term.spelling, postings) if term.spelling else postings
        if self.pinned:
            counted = self.pinned.find([term._replace(spelling="") for term in terms])
            new = {
                term.key: new[term.key].counted_as(statistics)
                for term, statistics in zip(terms, counted, strict=True)
            }
        else:
            for postings in new.values():
                postings.idf = self._idf(postings.doc_freq)
        self._cache.add(new)
        return new

    def _spelling(self, word: str, postings: PostingList) -> PostingList:
        """The postings of those passages that really say the word.

        Pairs cannot tell 和服 from 产品和服务; only reading the passage can.
        """
        rows = postings.rows()
        passages = self.passages(rows.tolist())
        says = np.zeros(len(rows), bool)
        owners, texts, names = [], [], self.settings.field_weights
        for number, passage in enumerate(passages):
            for text in (passage.text, *metadata_texts(passage, names)):
                if len(text) > _LONGEST_CHECKED:
                    says[number] = True
                else:
                    owners.append(number)
                    texts.append(text)
        if texts:
            codes, ends = fold_all(texts)
            folded, stops = to_text(codes), ends.tolist()
            segmenter = self.settings.analyzer.segmenter
            for number, start, stop in zip(owners, [0, *stops], stops, strict=False):
                says[number] = says[number] or segmenter.reads(word, folded[start : stop - 1])
        checked = self.layout.packed(rows[says], postings.freqs()[says])
        checked.doc_freq = postings.doc_freq
        return checked

    def _idf(self, doc_freq: int) -> float:
        if self.scoring.idf == "lucene":
            return bm25.lucene_idf(doc_freq, self.doc_count)
        idf = float(bm25.okapi_idf(doc_freq, self.doc_count))
        return idf if idf >= 0 else self.scoring.epsilon * self._average_okapi_idf

    @cached_property
    def _average_okapi_idf(self) -> float:
        return float(bm25.okapi_idf(self._doc_freqs(), self.doc_count).mean())


class SnapshotReader(Reader):
    """All of a snapshot's rows."""

    def __init__(
        self,
        snapshot: Snapshot,
        settings: Settings,
        average_length: float | None = None,
        cache_bytes: float = 1 << 20,
        last: "SnapshotReader | None" = None,
    ) -> None:
        """Make a reader, which takes over the cache of `last`, an earlier one with these settings.

        `average_length` is another corpus's, to score passages as if it held them.
        """
        # Only one reader may follow another, or two states would share a generation's number.
        if last and next(last._followers):
            last = None
        self._followers: Iterator[int] = count()
        weights = field_weights(settings)
        self.decoder: Decoder = Decoder(
            snapshot, weights, settings.scoring, last.decoder if last else None
        )
        lengths, total = snapshot.lengths(weights)
        pinned = None
        if snapshot.pinned:
            pinned = SnapshotReader(snapshot.replace(parts=snapshot.pinned, pinned=None), settings)
        average = average_length or total / max(snapshot.size, 1)
        layout, size, cache = self.decoder.layout, snapshot.size, last._cache if last else None
        super().__init__(
            snapshot, settings, layout, lengths, size, average, pinned, cache_bytes, cache
        )

    def rows(self, ids: Sequence[str]) -> list[int | None]:
        """The snapshot's row of each id, or None."""
        return self.snapshot.rows(ids)

    def passages(self, rows: Sequence[int]) -> list[Passage]:
        """The passages in these rows of the snapshot."""
        return self.snapshot.passages(rows)

    @cached_property
    def lengths(self) -> NDArray[np.float64]:
        """Each row's length, which is kept only once a filter needs it."""
        return self.snapshot.lengths(field_weights(self.settings))[0]

    def _select(self, values: NDArray[Any]) -> NDArray[Any]:
        return values

    def _decode(self, keys: list[int]) -> dict[int, PostingList]:
        earlier = self._cache.earlier(keys, self.layout)
        return self.decoder.decode(np.array(keys, np.uint64), earlier)

    def sizes(self, keys: Keys) -> dict[int, int]:
        """How many rows hold each of these keys that any does."""
        return {
            key: found.size for key, found in self.decoder.decode(keys, {}).items() if found.size
        }

    def _doc_freqs(self) -> NDArray[np.intp]:
        return self.decoder.doc_freqs(self.snapshot.live())


class FilteredReader(Reader):
    """The rows that a filter admits, numbered from 0 as if the index held no others.

    So no other passage can sway an idf, the average length or whether an identifier is rare.
    Postings come from the whole index's reader, whose cache all filters share.
    """

    def __init__(self, whole: SnapshotReader, filter: Filter, cache_bytes: float) -> None:
        """`cache_bytes` is for all rows, and this reader takes its share."""
        self._whole, snapshot = whole, whole.snapshot
        self._rows = np.flatnonzero(snapshot.mask(filter) & snapshot.live())
        count, lengths = len(self._rows), whole.lengths.take(self._rows)
        share = max(cache_bytes * count / max(whole.live_count, 1), _LEAST_FILTER_BYTES)
        self.nbytes = int(share) + _ROW_BYTES * count
        pinned = None
        if isinstance(whole.pinned, SnapshotReader):
            pinned = FilteredReader(whole.pinned, filter, 0)
            if not pinned.live_count:  # A tenant that came later has no statistics to keep.
                pinned = None
        layout = Layout.of(count, count, whole.layout.freq_type, whole.scoring)
        average = float(lengths.sum()) / max(count, 1)
        super().__init__(snapshot, whole.settings, layout, lengths, count, average, pinned, share)

    def rows(self, ids: Sequence[str]) -> list[int | None]:
        """The row of each id among the admitted rows, or None."""
        wanted = np.array([-1 if row is None else row for row in self._whole.rows(ids)], np.intp)
        firsts = self._rows.searchsorted(wanted).tolist()
        stops = self._rows.searchsorted(wanted, side="right").tolist()
        return [row if row < stop else None for row, stop in zip(firsts, stops, strict=True)]

    def passages(self, rows: Sequence[int]) -> list[Passage]:
        """The passages in these admitted rows."""
        return self.snapshot.passages(self._rows.take(np.array(rows, np.intp)).tolist())

    def sizes(self, keys: Keys) -> dict[int, int]:
        """How many admitted rows hold each of these keys that any does."""
        held = self._decode(list(self._whole.sizes(keys)))
        return {key: found.size for key, found in held.items() if found.size}

    def _select(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.take(self._rows)

    def _doc_freqs(self) -> NDArray[np.intp]:
        admitted: Mask = np.zeros(self.snapshot.width, bool)
        admitted[self._rows] = True
        return self._whole.decoder.doc_freqs(admitted)

    def _decode(self, keys: list[int]) -> dict[int, PostingList]:
        found = self._whole.find([Term(key, 0.0, Evidence.NONE) for key in keys])
        lists = renumbered(found, self._rows, self._whole.layout, self.layout)
        return dict(zip(keys, lists, strict=True))


class Readers:
    """One snapshot's reader, and those of the filters that were used lately."""

    def __init__(
        self,
        snapshot: Snapshot,
        settings: Settings,
        cache_bytes: float,
        last: SnapshotReader | None,
    ) -> None:
        self.whole = SnapshotReader(snapshot, settings, None, cache_bytes, last)
        self._filtered: Cache[Filter, FilteredReader] = Cache(cache_bytes)

    def within(self, filter: Filter | None) -> Reader:
        """The reader that an index of only the admitted passages would have."""
        if filter is None:
            return self.whole
        if (reader := self._filtered.get(filter)) is None:
            reader = FilteredReader(self.whole, filter, self._filtered.most_bytes / _BROAD_FILTERS)
            if reader.live_count == self.whole.live_count and not self.whole.pinned:
                return self.whole
            self._filtered.add({filter: reader}, reader.nbytes)
        return reader


def field_weights(settings: Settings) -> dict[str | None, float]:
    """The weight of each field that counts. None stands for the text."""
    return dict([(None, 1.0), *settings.field_weights.items()])
