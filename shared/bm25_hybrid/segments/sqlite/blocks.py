"""Postings on disk, in small blocks of neighbouring terms, so that a query reads only its own.

A block is a count n, n keys, n + 1 offsets, the rows, the frequencies and a checksum.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from ...analysis.terms import Keys
from ..postings import Found, Postings
from .schema import sealed

_BLOCK_BYTES = 1500
_FEW_BLOCKS = 128
_ROW = np.dtype("<u2")
_NUMBER = struct.Struct("<Q")
_STRETCH = struct.Struct("<II")


def split(postings: Postings) -> tuple[Keys, Iterator[bytes]]:
    """The first key of each block, and the blocks."""
    sizes = 12 + np.diff(postings.offsets) * (_ROW.itemsize + postings.freqs.itemsize)
    place = (sizes.cumsum() - sizes) // _BLOCK_BYTES
    # A long list starts a block, or reading its small neighbours would mean reading it too.
    firsts = np.flatnonzero((np.diff(place, prepend=-1) > 0) | (sizes > _BLOCK_BYTES))
    keys, rows = postings.keys.astype("<u8"), postings.rows.astype(_ROW)
    freqs = postings.freqs.astype(postings.freqs.dtype.newbyteorder("<"), copy=False)

    def block(first: int, last: int) -> bytes:
        offsets = postings.offsets[first : last + 1]
        start, stop = offsets[0], offsets[-1]
        arrays = (
            keys[first:last],
            (offsets - start).astype("<u4"),
            rows[start:stop],
            freqs[start:stop],
        )
        return sealed(b"".join([_NUMBER.pack(last - first), *(each.tobytes() for each in arrays)]))

    return postings.keys[firsts], (block(*each) for each in pairwise([*firsts.tolist(), len(keys)]))


class BlockPostings:
    def __init__(
        self,
        firsts: Keys,
        first_block: int,
        freq_bytes: int,
        read: Callable[[Sequence[int]], dict[int, bytes]],
    ) -> None:
        self.blocks = range(first_block, first_block + len(firsts))
        self._firsts = firsts
        self.freq_bytes = freq_bytes
        self._freq = np.dtype(f"<u{freq_bytes}")
        self._read = read
        self._loaded: Postings | None = None

    def find(self, keys: Keys) -> Found:
        # Each recent write leaves a tiny segment, which is quicker to keep than to ask.
        if len(self.blocks) <= _FEW_BLOCKS:
            self._loaded = self._loaded or self.load()
            return self._loaded.find(keys)
        numbers = (self._firsts.searchsorted(keys, side="right") + (self.blocks.start - 1)).tolist()
        blocks = self._read([number for number in set(numbers) if number >= self.blocks.start])
        found = []
        for at, (key, number) in enumerate(zip(keys.tolist(), numbers, strict=True)):
            if (data := blocks.get(number)) is None:
                continue
            (count,) = _NUMBER.unpack_from(data)
            wanted, end = _NUMBER.pack(key), 8 + 8 * count
            place = data.find(wanted, 8, end)
            while place > 0 and place % 8:  # It lay across two keys.
                place = data.find(wanted, place + 1, end)
            if place > 0:
                start, stop = _STRETCH.unpack_from(data, end + (place - 8) // 2)
                found.append((at, *self._stretch(data, count, start, stop)))
        return found

    def load(self) -> Postings:
        keys, sizes, stretches = [np.zeros(0, np.uint64)], [np.zeros(1, np.intp)], []
        blocks = self._read(self.blocks)
        for data in map(blocks.__getitem__, self.blocks):
            (count,) = _NUMBER.unpack_from(data)
            offsets = np.frombuffer(data, "<u4", count + 1, 8 + 8 * count)
            keys.append(np.frombuffer(data, "<u8", count, 8))
            sizes.append(offsets[1:] - offsets[:-1])
            stretches.append(self._stretch(data, count, 0, int(offsets[-1])))
        return Postings(
            np.concatenate(keys),
            np.concatenate(sizes).cumsum(),
            np.concatenate([np.zeros(0, _ROW), *(rows for rows, _ in stretches)]),
            np.concatenate([np.zeros(0, self._freq), *(freqs for _, freqs in stretches)]),
        )

    def _stretch(
        self, data: bytes, count: int, start: int, stop: int
    ) -> tuple[np.ndarray, np.ndarray]:
        rows_at, width = 12 + 12 * count, self._freq.itemsize
        freqs_at = rows_at + (len(data) - 4 - rows_at) // (2 + width) * 2
        return (
            np.frombuffer(data, _ROW, stop - start, rows_at + 2 * start),
            np.frombuffer(data, self._freq, stop - start, freqs_at + width * start),
        )
