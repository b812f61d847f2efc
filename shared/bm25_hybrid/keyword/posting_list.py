"""Posting lists, the live rows that hold a term with its frequency in each, and their decoding."""

import copy
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..query.model import Forms
from ..segments.columns import Mask
from ..segments.postings import AnyPostings
from ..segments.settings import Scoring
from ..segments.snapshot import Snapshot
from .bm25 import TermStatistics

RowNumbers = NDArray[Any]
Freqs = NDArray[Any]
_Postings = tuple[RowNumbers, Freqs]


class Layout(NamedTuple):
    """How one reader's posting lists are packed."""

    row_type: np.dtype[Any]
    freq_type: np.dtype[Any]
    width: int
    """How many rows there are, dead ones included."""
    dense_above: int
    """A term in more rows than this is dense, since adding whole arrays is then faster."""

    @classmethod
    def of(cls, width: int, live: int, freq_type: np.dtype[Any], scoring: Scoring) -> "Layout":
        """The layout for `width` rows, of which `live` are not deleted."""
        row_type = np.dtype(np.uint16 if width <= 1 << 16 else np.uint32)
        may_be_dense = scoring.idf == "lucene" and live > 1000
        # Going by live rows makes sums in the same order as a fresh build does.
        return cls(row_type, freq_type, width, live // 7 if may_be_dense else width)


class PostingList(TermStatistics):
    """A term's rows and frequencies, with the statistics that the reader gives it.

    A dense list has a frequency for every row. A sparse one packs its rows and frequencies as
    bytes, which are smaller than arrays and quicker to join.
    """

    __slots__ = ("_layout", "dense", "nbytes", "packed_freqs", "packed_rows")

    def __init__(self, rows: RowNumbers, freqs: Freqs, layout: Layout) -> None:
        """`rows` must rise, and both arrays must have the layout's types."""
        super().__init__(len(rows), 0.0, len(rows))
        self._layout = layout
        self.dense: Freqs | None = None
        if self.size > layout.dense_above:
            self.dense = np.zeros(layout.width, layout.freq_type)
            self.dense[rows.astype(np.intp)] = freqs
            self.packed_rows = self.packed_freqs = b""
            self.nbytes = self.dense.nbytes
        else:
            self.packed_rows, self.packed_freqs = rows.tobytes(), freqs.tobytes()
            self.nbytes = rows.nbytes + freqs.nbytes

    @classmethod
    def empty(cls, layout: Layout) -> "PostingList":
        """The list of a term that no row holds."""
        return cls(np.zeros(0, layout.row_type), np.zeros(0, layout.freq_type), layout)

    @classmethod
    def from_dense(cls, freqs: Freqs, layout: Layout) -> "PostingList":
        """The list of a term that has these frequencies, one for every row."""
        if (size := int(np.count_nonzero(freqs))) <= layout.dense_above:
            rows = np.flatnonzero(freqs)
            return cls(rows.astype(layout.row_type), freqs[rows], layout)
        postings = cls.empty(layout)
        postings.dense, postings.nbytes = freqs, freqs.nbytes
        postings.size = postings.doc_freq = size
        return postings

    def counted_as(self, statistics: TermStatistics) -> "PostingList":
        """The same rows, with another corpus's document frequency and idf."""
        postings = copy.copy(self)
        postings.doc_freq, postings.idf = statistics.doc_freq, statistics.idf
        return postings

    def rows(self) -> RowNumbers:
        """The rows that hold the term, in order."""
        if self.dense is None:
            return np.frombuffer(self.packed_rows, self._layout.row_type)
        return np.flatnonzero(self.dense != 0).astype(self._layout.row_type)

    def freqs(self) -> Freqs:
        """The term's frequency in each of `rows()`."""
        if self.dense is None:
            return np.frombuffer(self.packed_freqs, self._layout.freq_type)
        return self.dense.take(self.rows())

    def freqs_in(self, rows: RowNumbers) -> Freqs:
        """The term's frequency in each of these rows, which is 0 where it is absent."""
        if self.dense is not None:
            return self.dense.take(rows)
        if not self.size:
            return np.zeros(len(rows), self._layout.freq_type)
        held = self.rows()
        places = held.searchsorted(rows)
        is_held: Mask = held.take(places, mode="clip") == rows
        return self.freqs().take(places, mode="clip") * is_held

    def holds(self, rows: RowNumbers) -> Mask:
        """Which of these rows hold the term. They must have the layout's type."""
        if self.dense is not None or not self.size:
            return self.freqs_in(rows).astype(bool)
        held = self.rows()
        is_held: Mask = held.take(held.searchsorted(rows), mode="clip") == rows
        return is_held

    def intersects(self, visible: Mask | None) -> bool:
        """Whether a visible row holds the term. None means that all rows are visible."""
        if visible is None or not self.size:
            return bool(self.size)
        # The first few rows nearly always settle it.
        if self.dense is None:
            return any(visible.take(self.rows()[:stop]).any() for stop in (256, None))
        return any(np.logical_and(self.dense[:stop], visible[:stop]).any() for stop in (2048, None))


def any_of(forms: Forms, parts: Mapping[int, PostingList], layout: Layout) -> PostingList | None:
    """The list of a term that is not indexed itself, or None if no form of it can occur.

    The term occurs in a row as often as the rarest key of its best form does.
    """
    rarest_first = (sorted((parts[key] for key in form), key=_size) for form in forms)
    possible = [lists for lists in rarest_first if lists[0].size]
    if not possible:
        return None
    if len(possible) == len(possible[0]) == 1:
        return possible[0][0]
    return PostingList(*reduce(_union, map(_intersection, possible)), layout)


def combined(combine: np.ufunc, rows: RowNumbers, freqs: Freqs) -> _Postings:
    """The rows in order and each once, with the frequencies of a repeated row combined."""
    order = rows.argsort(kind="stable")
    rows = rows.take(order)
    is_first = np.ones(len(rows), bool)
    np.not_equal(rows[1:], rows[:-1], out=is_first[1:])
    (firsts,) = is_first.nonzero()
    return rows.take(firsts), combine.reduceat(freqs.take(order), firsts, dtype=freqs.dtype)


def _size(postings: PostingList) -> int:
    return postings.size


def _intersection(lists: list[PostingList]) -> _Postings:
    rows, freqs = lists[0].rows(), lists[0].freqs()
    for other in lists[1:]:
        freqs = np.minimum(freqs, other.freqs_in(rows))
        (kept,) = freqs.nonzero()
        rows, freqs = rows.take(kept), freqs.take(kept)
    return rows, freqs


def _union(left: _Postings, right: _Postings) -> _Postings:
    if not (len(left[0]) and len(right[0])):
        return left if len(left[0]) else right
    rows, freqs = map(np.concatenate, zip(left, right, strict=True))
    return combined(np.maximum, rows, freqs)


# A longer list is joined by itself, so that the arrays of one step stay in the processor's cache.
_LONG_LIST = 4096


class _Source(NamedTuple):
    """The postings of one field of one segment."""

    postings: AnyPostings
    base: int
    """The segment's first row."""
    field: str | None
    weight: float


_Piece = tuple[RowNumbers, Freqs, _Source]


class Decoder:
    """Reads a snapshot's postings, many terms at once, with fields weighed and dead rows gone."""

    def __init__(
        self, snapshot: Snapshot, field_weights: Mapping[str | None, float], scoring: Scoring
    ) -> None:
        self._sources = [
            _Source(part.segment.postings[name], base, name, weight)
            for name, weight in field_weights.items()
            for part, base in zip(snapshot.parts, snapshot.bases, strict=True)
            if name in part.segment.postings
        ]
        freq_type = _integer_type(self._sources) or np.dtype(scoring.score_type)
        self.layout = Layout.of(snapshot.width, snapshot.size, freq_type, scoring)
        self._live = snapshot.live() if snapshot.size < snapshot.width else None
        is_text_only = [source.field for source in self._sources] == [None]
        self._is_as_stored = is_text_only and len(snapshot.parts) == 1 and self._live is None

    def decode(self, keys: Sequence[int]) -> dict[int, PostingList]:
        """The posting lists of these keys. Keys that no segment has are left out."""
        wanted, layout = np.array(keys, dtype=np.uint64), self.layout
        if self._is_as_stored:
            found = self._sources[0].postings.find(wanted)
            return {keys[number]: PostingList(rows, freqs, layout) for number, rows, freqs in found}
        pieces_by_key: dict[int, list[_Piece]] = {}
        for source in self._sources:
            for number, rows, freqs in source.postings.find(wanted):
                pieces_by_key.setdefault(keys[number], []).append((rows, freqs, source))
        # Fractions take one route, or dead rows would sway the order and so the rounding of sums.
        is_integer = layout.freq_type.kind == "u"
        decoded, short = {}, {}
        for key, pieces in pieces_by_key.items():
            size = sum(len(rows) for rows, _, _ in pieces)
            if size > layout.dense_above and is_integer:
                decoded[key] = self._scattered(pieces)
            elif size > _LONG_LIST:
                (decoded[key],) = self._joined([pieces])
            elif size:
                short[key] = pieces
        if short:
            decoded.update(zip(short, self._joined(list(short.values())), strict=True))
        return decoded

    def doc_freqs(self, counted: Mask) -> NDArray[np.intp]:
        """The document frequency of every term that the `counted` rows hold."""
        keys, rows, width = [], [], self.layout.width
        for source in self._sources:
            postings = source.postings.load()
            holding = postings.rows.astype(np.intp) + source.base
            keys.append(postings.keys.repeat(np.diff(postings.offsets))[counted[holding]])
            rows.append(holding[counted[holding]])
        terms = np.unique(np.concatenate(keys), return_inverse=True)[1]
        # A term in both the title and the text of a passage counts once.
        return np.bincount(np.unique(terms * width + np.concatenate(rows)) // width)

    def _scattered(self, pieces: list[_Piece]) -> PostingList:
        """The list of a term that is likely to be dense."""
        dense = np.zeros(self.layout.width, self.layout.freq_type)
        for rows, freqs, (_, base, field, weight) in pieces:
            if field is None:  # The text's pieces come first.
                dense[base:][rows.astype(np.intp)] = freqs
            else:
                dense[base:][rows] += freqs.astype(dense.dtype) * dense.dtype.type(weight)
        if self._live is not None:
            dense *= self._live.view(np.uint8)
        return PostingList.from_dense(dense, self.layout)

    def _joined(self, terms: list[list[_Piece]]) -> list[PostingList]:
        """The list of each term, from one pass over the pieces of them all."""
        layout = self.layout
        row_lists, freq_lists, sources = zip(*chain.from_iterable(terms), strict=True)
        _, bases, fields, weights = zip(*sources, strict=True)
        sizes = list(map(len, row_lists))
        offsets = [0, *accumulate(sizes)]
        ends = [offsets[piece] for piece in accumulate(map(len, terms), initial=0)]
        rows = np.concatenate(row_lists, dtype=np.intp)
        freqs = np.concatenate(freq_lists, dtype=layout.freq_type, casting="unsafe")
        if any(bases):
            rows += np.array(bases).repeat(sizes)
        if fields.count(None) < len(fields):
            # A row may hold a term in its text and its title. The high bits keep terms apart.
            freqs *= np.array(weights, layout.freq_type).repeat(sizes)
            starts = np.arange(len(ends)) << 32
            tagged, freqs = combined(np.add, rows + starts[:-1].repeat(np.diff(ends)), freqs)
            rows, ends = tagged & 0xFFFFFFFF, tagged.searchsorted(starts).tolist()
        if self._live is not None:
            is_live = self._live.take(rows)
            (dead,) = (~is_live).nonzero()
            if len(dead):
                rows, freqs = rows[is_live], freqs[is_live]
                ends = (ends - dead.searchsorted(ends)).tolist()
        rows = rows.astype(layout.row_type)
        return [PostingList(rows[span], freqs[span], layout) for span in map(slice, ends, ends[1:])]


def _integer_type(sources: Sequence[_Source]) -> np.dtype[Any] | None:
    """The narrowest integer that holds any sum of weighted frequencies, if one does."""
    highest: dict[str | None, float] = {}
    for postings, _, field, weight in sources:
        highest[field] = max(highest.get(field, 0), weight * (256**postings.freq_bytes - 1))
    most = sum(highest.values())
    fits = most < 1 << 32 and all(source.weight % 1 == 0 for source in sources)
    return np.min_scalar_type(int(most)) if fits else None
