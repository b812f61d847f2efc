"""An index as a filter shows it: the admitted passages, with statistics of their own."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..cache import Cache
from ..filters import Filter
from ..query.model import Evidence, Term
from ..segments.postings import Mask
from .posting_list import Holders, Layout
from .reader import Reader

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

    def _decode(self, keys: list[int]) -> dict[int, Holders]:
        found = self._whole.find([Term(key, 0.0, Evidence.NONE) for key in keys])
        decoded, sparse = {}, {}
        for key, holders in zip(keys, found, strict=True):
            if holders.dense is not None:
                decoded[key] = Holders.by_row(holders.dense.take(self._rows), self.layout)
            elif holders.size:
                sparse[key] = holders
        return decoded | dict(zip(sparse, self._renumbered(list(sparse.values())), strict=True))

    def _renumbered(self, lists: list[Holders]) -> list[Holders]:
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
        return [Holders(rows[span], freqs[span], layout) for span in map(slice, ends, ends[1:])]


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
