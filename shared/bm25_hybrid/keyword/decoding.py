"""From the postings of each segment and field to a term's holders, for many terms at once."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ..segments.postings import AnyPostings
from ..segments.settings import Scoring
from ..segments.snapshot import Snapshot
from .posting_list import Freqs, Holders, Layout, RowNumbers, folded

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

    def decode(self, keys: Sequence[int]) -> dict[int, Holders]:
        """Keys that no segment has are left out."""
        wanted, layout = np.array(keys, dtype=np.uint64), self.layout
        if self._is_as_stored:
            found = self.sources[0].postings.find(wanted)
            return {keys[at]: Holders(rows, freqs, layout) for at, rows, freqs in found}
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

    def _spread(self, pieces: list[_Piece]) -> Holders:
        """A term that is likely to be kept by row."""
        dense = np.zeros(self.layout.width, self.layout.freq_type)
        for rows, freqs, (_, base, field, weight) in pieces:
            if field is None:  # The text's pieces come first.
                dense[base:][rows.astype(np.intp)] = freqs
            else:
                dense[base:][rows] += freqs.astype(dense.dtype) * dense.dtype.type(weight)
        if self._live is not None:
            dense *= self._live.view(np.uint8)
        return Holders.by_row(dense, self.layout)

    def _joined(self, terms: list[list[_Piece]]) -> list[Holders]:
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
        return [Holders(narrow[own], freqs[own], layout) for own in map(slice, ends, ends[1:])]


def _whole_type(sources: Sequence[Source]) -> np.dtype[Any] | None:
    """The narrowest integer that holds any sum of weighted frequencies, if one does."""
    highest: dict[str | None, float] = {}
    for postings, _, field, weight in sources:
        highest[field] = max(highest.get(field, 0), weight * (256**postings.freq_bytes - 1))
    most = sum(highest.values())
    is_whole = most < 1 << 32 and all(each.weight % 1 == 0 for each in sources)
    return np.min_scalar_type(int(most)) if is_whole else None
