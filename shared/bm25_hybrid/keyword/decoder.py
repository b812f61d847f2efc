"""From the stored postings of each segment and field to one posting list for each term."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..segments.postings import AnyPostings, Mask
from ..segments.settings import Scoring
from ..segments.snapshot import Snapshot
from .posting_list import Freqs, Layout, PostingList, RowNumbers, combined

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
