"""From stored postings to each row's saturated frequency, for many terms in few array steps."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..query.model import Forms
from . import bm25
from .bm25 import Scores, Scoring
from .postings import Mask
from .snapshot import Snapshot

# A longer list is decoded by itself, so that the arrays of one step stay in the processor's cache.
_LONG_LIST = 4096

RowNumbers = NDArray[Any]
# The key's place, its rows and frequencies, the segment's first row, and the field's weight.
_Piece = tuple[int, RowNumbers, NDArray[Any], int, float]


class Impacts(NamedTuple):
    """The live rows that hold a term, in order, with the saturated frequency in each."""

    rows: RowNumbers
    values: Scores

    def at(self, rows: RowNumbers) -> Scores:
        if not len(self.rows):
            return np.zeros(len(rows), self.values.dtype)
        places = self.rows.searchsorted(rows)
        is_held: Mask = self.rows.take(places, mode="clip") == rows
        return self.values.take(places, mode="clip") * is_held


class Decoder:
    def __init__(self, snapshot: Snapshot, scoring: Scoring, average: float | None) -> None:
        # Single precision halves the memory that a search reads. rank-bm25's scores need double.
        self.dtype: type[np.floating[Any]] = np.float64 if scoring.idf == "okapi" else np.float32
        self.row_type = np.uint16 if snapshot.width <= 1 << 16 else np.uint32
        self.absent = Impacts(np.zeros(0, self.row_type), np.zeros(0, self.dtype))
        self.weights: dict[str | None, float] = {None: 1.0}
        self.weights |= {name: weight for name, weight in scoring.fields if weight}
        self._k1 = scoring.k1
        self._width = snapshot.width
        self._live = snapshot.live() if snapshot.size < snapshot.width else None
        self.sources = []

        lengths = np.zeros(snapshot.width)
        total = 0.0
        for name, weight in self.weights.items():
            # Whole numbers first, so that the average does not depend on how rows are segmented.
            count = 0
            for part, base in zip(snapshot.parts, snapshot.bases, strict=True):
                if name in part.segment.postings:
                    self.sources.append(
                        (part.segment.postings[name], base, weight, name is not None)
                    )
                    own = part.segment.lengths[name]
                    lengths[base : base + len(own)] += weight * own
                    count += int(
                        (own if part.size == len(own) else own[part.live]).sum(dtype=np.int64)
                    )
            total += weight * count
        self.average: float = average or total / max(snapshot.size, 1)
        self._norms: Scores = bm25.length_norms(
            lengths, self.average, scoring.k1, scoring.b
        ).astype(self.dtype)

    def decode(self, keys: Sequence[int]) -> dict[int, Impacts]:
        wanted = np.array(keys, dtype=np.uint64)
        pieces: list[list[_Piece]] = [[] for _ in keys]
        sizes = [0] * len(keys)
        in_fields = set()
        for postings, base, weight, is_field in self.sources:
            for at, rows, freqs in postings.find(wanted):
                pieces[at].append((at, rows, freqs, base, weight))
                sizes[at] += len(rows)
                if is_field:
                    in_fields.add(at)
        found = dict.fromkeys(keys, self.absent)
        batches = [[at] for at, size in enumerate(sizes) if size > _LONG_LIST]
        batches.append([at for at, size in enumerate(sizes) if 0 < size <= _LONG_LIST])
        for batch in filter(None, batches):
            own = [piece for at in batch for piece in pieces[at]]
            decoded = self._batch(own, [sizes[at] for at in batch], not in_fields.isdisjoint(batch))
            found.update(zip([keys[at] for at in batch], decoded, strict=True))
        return found

    def _batch(self, pieces: list[_Piece], sizes: list[int], has_fields: bool) -> list[Impacts]:
        _, row_lists, freq_lists, bases, weights = zip(*pieces, strict=True)
        rows = np.concatenate(row_lists, dtype=np.intp)
        freqs = np.concatenate(freq_lists, dtype=self.dtype, casting="unsafe")
        ends = [0, *accumulate(sizes)]
        if any(bases):
            rows += np.array(bases).repeat(list(map(len, row_lists)))
        if has_fields:
            # A row may hold a term in its text and in its title.
            freqs *= np.array(weights, self.dtype).repeat(list(map(len, row_lists)))
            marks = rows + (np.arange(len(sizes)) * self._width).repeat(sizes)
            order = marks.argsort(kind="stable")
            firsts = np.flatnonzero(np.diff(marks[order], prepend=-1))
            rows, freqs = rows[order[firsts]], np.add.reduceat(freqs[order], firsts)
            ends = firsts.searchsorted(ends).tolist()
        if self._live is not None:
            kept = np.flatnonzero(self._live.take(rows))
            rows, freqs, ends = rows.take(kept), freqs.take(kept), kept.searchsorted(ends).tolist()
        values = bm25.saturation(freqs, self._norms.take(rows), self._k1)
        narrow = rows.astype(self.row_type)
        return [Impacts(narrow[start:stop], values[start:stop]) for start, stop in pairwise(ends)]


def any_of(forms: Forms, decoded: Mapping[int, Impacts]) -> Impacts:
    """A term that is not indexed. It occurs as often as the rarest key of its best form."""
    held = [each for form in forms if len((each := _all_of(form, decoded)).rows)]
    return reduce(_either, held) if held else _all_of(forms[0], decoded)


def _all_of(keys: tuple[int, ...], decoded: Mapping[int, Impacts]) -> Impacts:
    (rows, values), *others = sorted(
        (decoded[key] for key in keys), key=lambda each: len(each.rows)
    )
    for other in others:
        if len(rows):
            values = np.minimum(values, other.at(rows))
            kept = values > 0
            rows, values = rows[kept], values[kept]
    return Impacts(rows, values)


def _either(left: Impacts, right: Impacts) -> Impacts:
    rows = np.concatenate([left.rows, right.rows[left.at(right.rows) == 0]])
    rows.sort()
    return Impacts(rows, np.maximum(left.at(rows), right.at(rows)))
