"""Decode posting lists from a snapshot's segments, with fields weighed and dead rows gone.

Segments never change, and a write leaves the leading ones where they were. So a list that was
decoded before a write stands in for those, and only the segments after them are read.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ..analysis.terms import Keys
from ..segments.columns import Mask
from ..segments.postings import AnyPostings
from ..segments.settings import Scoring
from ..segments.snapshot import Part, Snapshot
from .posting_list import Freqs, Layout, PostingList, combined

# A longer list is joined by itself, so that the arrays of one step stay in the processor's cache.
_LONG_LIST = 4096


class _Source(NamedTuple):
    """The postings of one field of one segment."""

    postings: AnyPostings
    base: int
    """The segment's first row."""
    field: str | None
    weight: float


_EARLIER = _Source(cast(AnyPostings, None), 0, None, 1.0)
"""The source of a list that was decoded before, and so has its fields weighed already."""

_Piece = tuple[Any, Freqs, _Source]
"""A term's rows in one source, or a slice for those of a dense list, and its frequencies."""


class Decoder:
    """Reads a snapshot's postings, many terms at once. `last` is the decoder of an earlier one."""

    def __init__(
        self,
        snapshot: Snapshot,
        field_weights: Mapping[str | None, float],
        scoring: Scoring,
        last: "Decoder | None" = None,
    ) -> None:
        self._sources = [
            _Source(part.segment.postings[name], base, name, weight)
            for name, weight in field_weights.items()
            for part, base in zip(snapshot.parts, snapshot.bases, strict=True)
            if name in part.segment.postings
        ]
        freq_type = _integer_type(self._sources) or np.dtype(scoring.score_type)
        generation: int = last.layout.generation + 1 if last else 0
        layout = Layout.of(snapshot.width, snapshot.size, freq_type, scoring)
        self.layout: Layout = layout._replace(generation=generation)
        self._parts, self._bounds = snapshot.parts, [*snapshot.bases, snapshot.width]
        kept = last._since[: _count_unchanged(last._parts, self._parts)] if last else []
        self._since: list[int] = kept + [generation] * (len(self._parts) - len(kept))
        """For each part, the first generation that had it and all before it in their places."""
        self._live = snapshot.live() if snapshot.size < snapshot.width else None
        # Fractions are never scattered, or dead rows would sway the order and rounding of sums.
        self._is_integer = freq_type.kind == "u"
        first = self._sources[0] if self._sources and self._live is None else None
        self._plain = first if first and first[1:] == (0, None, 1.0) else None
        """The source whose postings need no change, if there is one."""

    def decode(self, keys: Keys, earlier: Mapping[int, PostingList]) -> dict[int, PostingList]:
        """The posting lists of these distinct keys, for some of which there are `earlier` ones.

        A key that no row holds may be left out.
        """
        layout, decoded, short = self.layout, {}, {}
        for key, pieces in self._pieces(keys, earlier).items():
            rows, freqs, source = pieces[0]
            size = sum([len(freqs) for _, freqs, _ in pieces])
            if size == len(freqs) and source is self._plain:
                decoded[key] = layout.packed(rows, freqs)
            elif isinstance(rows, slice) or (size > layout.dense_above and self._is_integer):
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

    def _pieces(self, keys: Keys, earlier: Mapping[int, PostingList]) -> dict[int, list[_Piece]]:
        """What each key's earlier list still stands for, and then its postings in other sources."""
        pieces: dict[int, list[_Piece]] = defaultdict(list)
        settled: dict[int, int] = {}
        for key, postings in earlier.items():
            stop = self._bounds[bisect_right(self._since, postings.layout.generation)]
            if postings.dense is None:
                rows = postings.rows()
                size = bisect_left(rows.data, stop)
                pieces[key].append((rows[:size], postings.freqs()[:size], _EARLIER))
                settled[key] = stop
            elif self._is_integer:
                pieces[key].append((slice(stop), postings.dense[:stop], _EARLIER))
                settled[key] = stop
        stops = np.array([settled.get(key, 0) for key in keys.tolist()]) if settled else None
        for source in self._sources:
            asked = keys if stops is None else keys[stops <= source.base]
            for key, rows, freqs in source.postings.find(asked) if len(asked) else ():
                pieces[key].append((rows, freqs, source))
        return pieces

    def _scattered(self, pieces: list[_Piece]) -> PostingList:
        """The list of a term that is likely to be dense."""
        dense = np.zeros(self.layout.width, self.layout.freq_type)
        for rows, freqs, (_, base, field, weight) in pieces:
            places = rows if isinstance(rows, slice) else rows.astype(np.intp)
            if field is None:  # The text's pieces come first.
                dense[base:][places] = freqs
            else:
                dense[base:][places] += freqs.astype(dense.dtype) * dense.dtype.type(weight)
        if self._live is not None:
            dense *= self._live.view(np.uint8)
        return self.layout.spread(dense)

    def _joined(self, terms: list[list[_Piece]]) -> list[PostingList]:
        """The list of each term, from one pass over the pieces of them all."""
        layout = self.layout
        row_lists, freq_lists, sources = zip(*chain.from_iterable(terms), strict=True)
        _, bases, fields, weights = zip(*sources, strict=True)
        sizes = list(map(len, row_lists))
        offsets = [0, *accumulate(sizes)]
        ends = [offsets[piece] for piece in accumulate(map(len, terms), initial=0)]
        rows = np.concatenate(row_lists, dtype=layout.row_type, casting="unsafe")
        freqs = np.concatenate(freq_lists, dtype=layout.freq_type, casting="unsafe")
        if any(bases):
            rows += np.array(bases, layout.row_type).repeat(sizes)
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
        return layout.packed_all(rows, freqs, ends)


def _integer_type(sources: Sequence[_Source]) -> np.dtype[Any] | None:
    """The narrowest integer that holds any sum of weighted frequencies, if one does."""
    highest: dict[str | None, float] = {}
    for postings, _, field, weight in sources:
        highest[field] = max(highest.get(field, 0), weight * (256**postings.freq_bytes - 1))
    most = sum(highest.values())
    fits = most < 1 << 32 and all(source.weight % 1 == 0 for source in sources)
    return np.min_scalar_type(int(most)) if fits else None


def _count_unchanged(before: Sequence[Part], after: Sequence[Part]) -> int:
    """How many leading parts have the same segments, and have only lost rows."""
    for number, (old, new) in enumerate(zip(before, after, strict=False)):
        if old.segment is not new.segment or (
            old.live is not new.live and (new.live > old.live).any()
        ):
            return number
    return min(len(before), len(after))
