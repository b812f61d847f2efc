"""The live rows that hold a term, with its frequency in each."""

import copy
from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..query.model import Forms
from ..segments.postings import Mask
from ..segments.settings import Scoring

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


class Holders:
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
    def none(cls, layout: Layout) -> "Holders":
        return cls(np.zeros(0, layout.row_type), np.zeros(0, layout.freq_type), layout)

    @classmethod
    def by_row(cls, dense: Freqs, layout: Layout) -> "Holders":
        """From every row's frequency."""
        if (size := int(np.count_nonzero(dense))) <= layout.dense_above:
            rows = np.flatnonzero(dense)
            return cls(rows.astype(layout.row_type), dense[rows], layout)
        holders = cls.none(layout)
        holders.dense, holders.nbytes = dense, dense.nbytes
        holders.size = holders.count = size
        return holders

    def counted_as(self, other: "Holders") -> "Holders":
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


def any_of(forms: Forms, found: Mapping[int, Holders], layout: Layout) -> Holders | None:
    """A term that is not indexed. It occurs as often as the rarest key of its best form."""
    possible = [own for form in forms if (own := _rarest_first(form, found))[0].size]
    if not possible:
        return None
    if len(possible) == len(possible[0]) == 1:
        return possible[0][0]
    return Holders(*reduce(_either, map(_all_of, possible)), layout)


def _rarest_first(keys: tuple[int, ...], found: Mapping[int, Holders]) -> list[Holders]:
    return sorted(map(found.__getitem__, keys), key=lambda each: each.size)


def _all_of(holders: list[Holders]) -> tuple[RowNumbers, Freqs]:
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
