"""The live rows that hold a term, with its frequency in each."""

import copy
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..query.model import Forms
from ..segments.postings import AnyPostings, Mask
from ..segments.settings import Scoring
from ..segments.snapshot import Snapshot

RowNumbers = NDArray[Any]
Freqs = NDArray[Any]


class Layout(NamedTuple):
    """How one snapshot's holders are packed."""

    row_type: np.dtype[Any]
    freq_type: np.dtype[Any]
    width: int
    dense_above: int
    """A term with more holders is kept by row, since adding whole arrays is then faster."""

    @classmethod
    def of(cls, width: int, size: int, freq_type: np.dtype[Any], scoring: Scoring) -> "Layout":
        """The layout for `width` rows, of which `size` are live."""
        may_be_dense = scoring.idf == "lucene" and size > 1000
        return cls(
            np.dtype(np.uint16 if width <= 1 << 16 else np.uint32),
            freq_type,
            width,
            # By live rows, so that sums are made in the same order as in a fresh build.
            size // 7 if may_be_dense else width,
        )


class PostingList:
    """They are bytes, which are smaller than arrays and quicker to join."""

    __slots__ = (
        "_layout",
        "count",
        "dense",
        "idf",
        "nbytes",
        "packed_freqs",
        "packed_rows",
        "size",
    )

    idf: float

    def __init__(self, rows: RowNumbers, freqs: Freqs, layout: Layout) -> None:
        """`rows` rise, and both arrays have the layout's types."""
        self._layout = layout
        self.size = len(rows)
        self.count = self.size
        """How many passages hold the term by the statistics, which may be pinned."""
        self.dense: Freqs | None
        if self.size > layout.dense_above:
            self.dense = np.zeros(layout.width, layout.freq_type)
            self.dense[rows.astype(np.intp)] = freqs
            self.packed_rows = self.packed_freqs = b""
            self.nbytes = self.dense.nbytes
        else:
            self.dense = None
            self.packed_rows, self.packed_freqs = rows.tobytes(), freqs.tobytes()
            self.nbytes = rows.nbytes + freqs.nbytes

    @classmethod
    def none(cls, layout: Layout) -> "PostingList":
        return cls(np.zeros(0, layout.row_type), np.zeros(0, layout.freq_type), layout)

    @classmethod
    def by_row(cls, dense: Freqs, layout: Layout) -> "PostingList":
        """From every row's frequency."""
        if (size := int(np.count_nonzero(dense))) <= layout.dense_above:
            rows = np.flatnonzero(dense)
            return cls(rows.astype(layout.row_type), dense[rows], layout)
        holders = cls.none(layout)
        holders.dense, holders.nbytes = dense, dense.nbytes
        holders.size = holders.count = size
        return holders

    def counted_as(self, other: "PostingList") -> "PostingList":
        """The same rows, with another corpus's statistics."""
        own = copy.copy(self)
        own.count, own.idf = other.count, other.idf
        return own

    def rows(self) -> RowNumbers:
        if self.dense is None:
            return np.frombuffer(self.packed_rows, self._layout.row_type)
        return np.flatnonzero(self.dense != 0).astype(self._layout.row_type)

    def freqs(self) -> Freqs:
        if self.dense is None:
            return np.frombuffer(self.packed_freqs, self._layout.freq_type)
        return self.dense.take(self.rows())

    def at(self, rows: RowNumbers) -> Freqs:
        """The frequency in each of these rows, which is 0 where the term is not."""
        if self.dense is not None:
            return self.dense.take(rows)
        if not self.size:
            return np.zeros(len(rows), self._layout.freq_type)
        own = self.rows()
        places = own.searchsorted(rows)
        is_held: Mask = own.take(places, mode="clip") == rows
        return self.freqs().take(places, mode="clip") * is_held

    def is_in(self, visible: Mask | None) -> bool:
        if visible is None or not self.size:
            return bool(self.size)
        # The first few rows nearly always settle it.
        if self.dense is None:
            rows = self.rows()
            return any(np.count_nonzero(visible.take(rows[:stop])) for stop in (256, None))
        return any(np.logical_and(self.dense[:stop], visible[:stop]).any() for stop in (2048, None))


def any_of(forms: Forms, found: Mapping[int, PostingList], layout: Layout) -> PostingList | None:
    """A term that is not indexed. It occurs as often as the rarest key of its best form."""
    possible = [own for form in forms if (own := _rarest_first(form, found))[0].size]
    if not possible:
        return None
    if len(possible) == len(possible[0]) == 1:
        return possible[0][0]
    return PostingList(*reduce(_either, map(_all_of, possible)), layout)


def _rarest_first(keys: tuple[int, ...], found: Mapping[int, PostingList]) -> list[PostingList]:
    return sorted(map(found.__getitem__, keys), key=lambda each: each.size)


def _all_of(holders: list[PostingList]) -> tuple[RowNumbers, Freqs]:
    rows, freqs = holders[0].rows(), holders[0].freqs()
    for other in holders[1:]:
        freqs = np.minimum(freqs, other.at(rows))
        (kept,) = freqs.nonzero()
        rows, freqs = rows.take(kept), freqs.take(kept)
    return rows, freqs


def _either(
    left: tuple[RowNumbers, Freqs], right: tuple[RowNumbers, Freqs]
) -> tuple[RowNumbers, Freqs]:
    if not (len(left[0]) and len(right[0])):
        return left if len(left[0]) else right
    rows, freqs = map(np.concatenate, zip(left, right, strict=True))
    return folded(np.maximum, rows, freqs)


def folded(combine: np.ufunc, rows: RowNumbers, freqs: Freqs) -> tuple[RowNumbers, Freqs]:
    """The rows in order, each once, with its frequencies combined."""
    order = rows.argsort(kind="stable")
    rows = rows.take(order)
    is_first = np.ones(len(rows), bool)
    np.not_equal(rows[1:], rows[:-1], out=is_first[1:])
    (firsts,) = is_first.nonzero()
    return rows.take(firsts), combine.reduceat(freqs.take(order), firsts, dtype=freqs.dtype)


# From the postings of each segment and field to a term's holders, for many terms at once.

# A longer list is joined by itself, so that the arrays of one step stay in the processor's cache.
_LONG_LIST = 4096


class Source(NamedTuple):
    """The postings of one field of one segment."""

    postings: AnyPostings
    base: int
    """The segment's first row."""
    field: str | None
    weight: float


_Piece = tuple[RowNumbers, Freqs, Source]


class Decoder:
    def __init__(
        self, snapshot: Snapshot, weights: Mapping[str | None, float], scoring: Scoring
    ) -> None:
        """`weights` has the fields that count."""
        self.sources = [
            Source(part.segment.postings[name], base, name, weight)
            for name, weight in weights.items()
            for part, base in zip(snapshot.parts, snapshot.bases, strict=True)
            if name in part.segment.postings
        ]
        freq_type = _whole_type(self.sources) or np.dtype(scoring.score_type)
        self.layout = Layout.of(snapshot.width, snapshot.size, freq_type, scoring)
        self._live = snapshot.live() if snapshot.size < snapshot.width else None
        is_whole = len(snapshot.parts) == 1 and self._live is None
        self._is_as_stored = is_whole and [each.field for each in self.sources] == [None]

    def decode(self, keys: Sequence[int]) -> dict[int, PostingList]:
        """Keys that no segment has are left out."""
        wanted, layout = np.array(keys, dtype=np.uint64), self.layout
        if self._is_as_stored:
            found = self.sources[0].postings.find(wanted)
            return {keys[at]: PostingList(rows, freqs, layout) for at, rows, freqs in found}
        pieces: list[list[_Piece]] = [[] for _ in keys]
        sizes = [0] * len(keys)
        for source in self.sources:
            for at, rows, freqs in source.postings.find(wanted):
                pieces[at].append((rows, freqs, source))
                sizes[at] += len(rows)
        # Fractions take one route, or dead rows would sway the order and so the rounding of sums.
        is_whole = layout.freq_type.kind == "u"
        holders, short = {}, {}
        for key, own, size in zip(keys, pieces, sizes, strict=True):
            if size > layout.dense_above and is_whole:
                holders[key] = self._spread(own)
            elif size > _LONG_LIST:
                (holders[key],) = self._joined([own])
            elif size:
                short[key] = own
        if short:
            holders.update(zip(short, self._joined(list(short.values())), strict=True))
        return holders

    def _spread(self, pieces: list[_Piece]) -> PostingList:
        """A term that is likely to be kept by row."""
        dense = np.zeros(self.layout.width, self.layout.freq_type)
        for rows, freqs, (_, base, field, weight) in pieces:
            if field is None:  # The text's pieces come first.
                dense[base:][rows.astype(np.intp)] = freqs
            else:
                dense[base:][rows] += freqs.astype(dense.dtype) * dense.dtype.type(weight)
        if self._live is not None:
            dense *= self._live.view(np.uint8)
        return PostingList.by_row(dense, self.layout)

    def _joined(self, terms: list[list[_Piece]]) -> list[PostingList]:
        layout = self.layout
        row_lists, freq_lists, sources = zip(*(each for own in terms for each in own), strict=True)
        _, bases, fields, weights = zip(*sources, strict=True)
        sizes = list(map(len, row_lists))
        offsets = [0, *accumulate(sizes)]
        ends = [offsets[at] for at in accumulate(map(len, terms), initial=0)]
        rows = np.concatenate(row_lists, dtype=np.intp)
        freqs = np.concatenate(freq_lists, dtype=layout.freq_type, casting="unsafe")
        if any(bases):
            rows += np.array(bases).repeat(sizes)
        if fields.count(None) < len(fields):
            # A row may hold a term in its text and in its title.
            freqs *= np.array(weights, layout.freq_type).repeat(sizes)
            starts = np.arange(len(ends)) << 32
            marks, freqs = folded(np.add, rows + starts[:-1].repeat(np.diff(ends)), freqs)
            rows, ends = marks & 0xFFFFFFFF, marks.searchsorted(starts).tolist()
        if self._live is not None:
            is_live = self._live.take(rows)
            (dead,) = (~is_live).nonzero()
            if len(dead):
                rows, freqs = rows[is_live], freqs[is_live]
                ends = (ends - dead.searchsorted(ends)).tolist()
        narrow = rows.astype(layout.row_type)
        return [PostingList(narrow[own], freqs[own], layout) for own in map(slice, ends, ends[1:])]


def _whole_type(sources: Sequence[Source]) -> np.dtype[Any] | None:
    """The narrowest integer that holds any sum of weighted frequencies, if one does."""
    highest: dict[str | None, float] = {}
    for postings, _, field, weight in sources:
        highest[field] = max(highest.get(field, 0), weight * (256**postings.freq_bytes - 1))
    most = sum(highest.values())
    is_whole = most < 1 << 32 and all(each.weight % 1 == 0 for each in sources)
    return np.min_scalar_type(int(most)) if is_whole else None
