"""Posting lists: the live rows that hold a term, with its frequency in each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..analysis.terms import Places, sizes_between
from ..query.model import Forms
from ..segments.columns import Mask
from ..segments.settings import Scoring
from .bm25 import TermStatistics

RowNumbers = NDArray[Any]
Freqs = NDArray[Any]
_Postings = tuple[RowNumbers, Freqs]

# No list of so few rows is dense.
_FEW_ROWS = 1000
# Searching a list takes as long as scanning this many postings, and this many more for each row.
_SEARCH_COST, _ROW_COST = 1300, 8


class Layout(NamedTuple):
    """How one reader's posting lists are packed."""

    row_type: np.dtype[Any]
    freq_type: np.dtype[Any]
    width: int
    """How many rows there are, dead ones included."""
    dense_above: int
    """A term in more rows than this is dense, since adding whole arrays is then faster."""
    generation: int = 0
    """How many earlier states of the index have shared the reader's cache."""

    @classmethod
    def of(cls, width: int, live: int, freq_type: np.dtype[Any], scoring: Scoring) -> "Layout":
        """The layout for `width` rows, of which `live` are not deleted."""
        row_type = np.dtype(np.uint16 if width <= 1 << 16 else np.uint32)
        may_be_dense = scoring.idf == "lucene" and live > _FEW_ROWS
        # Going by live rows makes sums in the same order as a fresh build does.
        return cls(row_type, freq_type, width, live // 7 if may_be_dense else width)

    def packed(self, rows: RowNumbers, freqs: Freqs) -> "PostingList":
        """The list of a term in these rows, which must rise."""
        if (size := len(rows)) > self.dense_above:
            dense = np.zeros(self.width, freqs.dtype)
            dense[rows.astype(np.intp)] = freqs
            return PostingList(size, 0.0, size, self, dense=dense)
        rows, freqs = np.asarray(rows, self.row_type), np.asarray(freqs, self.freq_type)
        return PostingList(size, 0.0, size, self, rows.tobytes(), freqs.tobytes())

    def packed_all(self, rows: RowNumbers, freqs: Freqs, ends: list[int]) -> list["PostingList"]:
        """The lists of terms whose rows and frequencies lie end to end, from `ends[0]`."""
        rows, freqs = np.asarray(rows, self.row_type), np.asarray(freqs, self.freq_type)
        return [self.packed(rows[span], freqs[span]) for span in map(slice, ends, ends[1:])]

    def spread(self, freqs: Freqs) -> "PostingList":
        """The list of a term that has these frequencies, one for every row."""
        is_held = freqs.astype(bool)
        if (size := int(np.count_nonzero(is_held))) <= self.dense_above:
            (rows,) = is_held.nonzero()
            return self.packed(rows, freqs.take(rows))
        if freqs.dtype.kind == "u" and freqs.itemsize > 1:
            freqs = freqs.astype(np.min_scalar_type(freqs.max()), copy=False)
        return PostingList(size, 0.0, size, self, dense=freqs)


@dataclass(slots=True, eq=False)
class PostingList(TermStatistics):
    """A term's rows and frequencies, with the statistics that the reader gives it.

    A dense list has a frequency for every row. A sparse one packs its rows and frequencies as
    bytes, which are smaller than arrays and quicker to join.
    """

    layout: Layout
    packed_rows: bytes = b""
    packed_freqs: bytes = b""
    dense: Freqs | None = None

    @property
    def nbytes(self) -> int:
        """The memory that its postings take."""
        if self.dense is None:
            return len(self.packed_rows) + len(self.packed_freqs)
        return self.dense.nbytes

    def counted_as(self, statistics: TermStatistics) -> "PostingList":
        """The same rows, with another corpus's document frequency and idf."""
        return replace(self, doc_freq=statistics.doc_freq, idf=statistics.idf)

    def rows(self) -> RowNumbers:
        """The rows that hold the term, in order."""
        if self.dense is None:
            return np.frombuffer(self.packed_rows, self.layout.row_type)
        return self.dense.astype(bool).nonzero()[0].astype(self.layout.row_type)

    def freqs(self) -> Freqs:
        """The term's frequency in each of `rows()`."""
        if self.dense is None:
            return np.frombuffer(self.packed_freqs, self.layout.freq_type)
        return self.dense.take(self.rows())

    def freqs_in(self, rows: RowNumbers) -> Freqs:
        """The term's frequency in each of these rows, which is 0 where it is absent."""
        if self.dense is not None:
            return self.dense.take(rows)
        if not self.size:
            return np.zeros(len(rows), self.layout.freq_type)
        held = self.rows()
        rows = np.asarray(rows, held.dtype)  # Otherwise the whole list is converted.
        places = held.searchsorted(rows)
        is_held: Mask = held.take(places, mode="clip") == rows
        return self.freqs().take(places, mode="clip") * is_held

    def intersects(self, visible: Mask | None) -> bool:
        """Whether a visible row holds the term. None means that all rows are visible."""
        if visible is None or not self.size:
            return bool(self.size)
        # The first few rows nearly always settle it.
        if self.dense is None:
            return any(visible.take(self.rows()[:stop]).any() for stop in (256, None))
        return any(np.logical_and(self.dense[:stop], visible[:stop]).any() for stop in (2048, None))


def joined(lists: Sequence[PostingList], layout: Layout) -> _Postings:
    """The rows and the frequencies of these sparse lists, end to end."""
    rows = b"".join([postings.packed_rows for postings in lists])
    freqs = b"".join([postings.packed_freqs for postings in lists])
    return np.frombuffer(rows, layout.row_type), np.frombuffer(freqs, layout.freq_type)


def freq_matrix(lists: Sequence[PostingList], rows: RowNumbers, layout: Layout) -> Freqs:
    """For each list, its term's frequency in each of these distinct rows.

    Long lists are searched for the rows. Short ones are scanned, all in one pass.
    """
    matrix = np.zeros((len(lists), len(rows)), layout.freq_type)
    search_cost, short = _SEARCH_COST + _ROW_COST * len(rows), {}
    for number, postings in enumerate(lists):
        if postings.dense is not None or postings.size > search_cost:
            matrix[number] = postings.freqs_in(rows)
        elif postings.size:
            short[number] = postings
    # The pass has a cost of its own.
    if len(short) * search_cost < 4 * _SEARCH_COST + layout.width // 10:
        for number, postings in short.items():
            matrix[number] = postings.freqs_in(rows)
        return matrix
    numbers, columns, freqs = _scanned(list(short.values()), rows, layout)
    matrix[np.array(list(short), np.intp).take(numbers), columns] = freqs
    return matrix


def renumbered(
    lists: Sequence[PostingList], rows: RowNumbers, old: Layout, new: Layout
) -> list[PostingList]:
    """The lists that an index of only these rows would have. The rows must rise."""
    if len(rows) <= _FEW_ROWS:
        matrix = freq_matrix(lists, rows, old)
        numbers, columns = matrix.nonzero()
        freqs, dense = matrix[numbers, columns], {}
    else:
        dense = {it: new.spread(it.dense.take(rows)) for it in lists if it.dense is not None}
        numbers, columns, freqs = _scanned(lists, rows, old)
    ends = numbers.searchsorted(np.arange(len(lists) + 1)).tolist()
    return list(map(dense.get, lists, new.packed_all(columns, freqs, ends)))


def _scanned(
    lists: Sequence[PostingList], rows: RowNumbers, layout: Layout
) -> tuple[Places, RowNumbers, Freqs]:
    """Each sparse posting in these rows: its list's number, its row's place and its frequency."""
    held, freqs = joined(lists, layout)
    places = np.zeros(layout.width, np.min_scalar_type(len(rows)))
    places[rows] = np.arange(1, len(rows) + 1, dtype=places.dtype)  # 0 stands for the other rows.
    places = places.take(held)
    (found,) = places.astype(bool).nonzero()
    ends = found.searchsorted([0, *accumulate([it.size * (it.dense is None) for it in lists])])
    return (
        np.arange(len(lists)).repeat(sizes_between(ends)),
        places.take(found) - 1,
        freqs.take(found),
    )


def any_of(forms: Forms, parts: Mapping[int, PostingList], layout: Layout) -> PostingList | None:
    """The list of a term that is not indexed itself, or None if no form of it can occur.

    The term occurs in a row as often as the rarest key of its best form does.
    """
    rarest_first = [sorted([parts[key] for key in form], key=attrgetter("size")) for form in forms]
    possible = [lists for lists in rarest_first if lists[0].size]
    if not possible:
        return None
    if len(possible) == 1:
        if len(possible[0]) == 1:
            return possible[0][0]
        if possible[0][0].dense is not None:  # Then all of them are.
            dense = [postings.dense for postings in possible[0] if postings.dense is not None]
            return layout.spread(reduce(np.minimum, dense))
    return layout.packed(*reduce(_union, map(_intersection, possible)))


def combined(combine: np.ufunc, rows: RowNumbers, freqs: Freqs) -> _Postings:
    """The rows in order and each once, with the frequencies of a repeated row combined."""
    order = rows.argsort(kind="stable")
    rows = rows.take(order)
    is_first = np.ones(len(rows), bool)
    np.not_equal(rows[1:], rows[:-1], out=is_first[1:])
    (firsts,) = is_first.nonzero()
    return rows.take(firsts), combine.reduceat(freqs.take(order), firsts, dtype=freqs.dtype)


def _intersection(lists: list[PostingList]) -> _Postings:
    rows, freqs = lists[0].rows(), lists[0].freqs()
    for other in lists[1:]:
        if not len(rows):
            break
        freqs = np.minimum(freqs, other.freqs_in(rows))
        (kept,) = freqs.nonzero()
        rows, freqs = rows.take(kept), freqs.take(kept)
    return rows, freqs


def _union(left: _Postings, right: _Postings) -> _Postings:
    if not (len(left[0]) and len(right[0])):
        return left if len(left[0]) else right
    rows, freqs = map(np.concatenate, zip(left, right, strict=True))
    return combined(np.maximum, rows, freqs)
