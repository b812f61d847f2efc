"""A segment in the file. Its lengths are held in memory; its postings are read on demand."""

import copy
import json
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ...analysis.terms import Keys
from ...cache import cached_property
from ...passage import Passage
from .. import codec
from ..columns import Columns
from ..postings import AnyPostings, Found, Mask, Postings
from ..segment import Segment
from ..settings import Settings
from ..stored_settings import analysis_stamp
from .tables import Tables, checked, random_id, with_checksum

# Postings on disk, in small blocks of neighbouring terms, so that a query reads only its own.
#
# A block is a count n, n keys, n + 1 offsets, the rows, the frequencies and a checksum.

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
        return with_checksum(
            b"".join([_NUMBER.pack(last - first), *(each.tobytes() for each in arrays)])
        )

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


_BLANK = Passage("blank", "")


def hash_ids(ids: Iterable[str]) -> NDArray[np.uint32]:
    return np.fromiter(map(crc32, map(codec.to_bytes, ids)), np.uint32)


def file_items(nums: Iterable[int], passages: Iterable[Passage]) -> list[int]:
    """What a `Segment` on its way to the file holds for each passage: its number and id's hash."""
    return _packed(nums, hash_ids(passage.id for passage in passages))


def _packed(nums: Iterable[int], hashes: NDArray[np.uint32]) -> list[int]:
    return [num << 32 | hashed for num, hashed in zip(nums, hashes.tolist(), strict=True)]


class FileSegment:
    stored: "FileSegment | None" = None
    """The segment as the file has it, if this one's terms were made again in memory."""
    unread: Mask
    """Then, the rows that had left the file, and so have no terms."""

    def __init__(self, id: int, tables: Tables) -> None:
        self.id = id
        self._tables = tables
        rows = tables.execute("SELECT header FROM segments WHERE id = ?", id)
        data = checked(rows[0][0] if rows else None, tables.path)
        at = data.index(b"\n") + 1
        header = json.loads(data[:at])

        def array(dtype: str, count: int) -> Any:
            nonlocal at
            # A copy is aligned, and lets go of the header.
            values = np.frombuffer(data, dtype, count, at).copy()
            at += values.nbytes
            return values

        self.items = array("<i8", header["rows"])
        """The passages' numbers, which rise through a segment and from one to the next."""
        self.checksums = array("<u4", header["rows"])
        self.lengths = {}
        self._in_file = {}
        for name, first_block, count, freq_bytes in header["fields"]:
            self.lengths[name] = array("<u4", header["rows"])
            if count:
                self._in_file[name] = BlockPostings(
                    array("<u8", count), first_block, freq_bytes, tables.blocks
                )
        self.postings: Mapping[str | None, AnyPostings] = self._in_file
        self.analysis: str | None = header.get("analysis")
        """The stamp of its terms. Release 0.1.0 wrote neither that nor the hashes of the ids."""
        self._id_hashes = array("<u4", len(self)) if self.analysis else np.zeros(len(self), "<u4")
        self.columns = Columns(_Metadata(self.items, tables))

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def _by_hash(self) -> tuple[NDArray[np.uint32], NDArray[np.uint16]]:
        rows = self._id_hashes.argsort()
        return self._id_hashes[rows], rows.astype(np.uint16)

    def rows_with(self, hashes: NDArray[np.uint32]) -> list[int]:
        """The rows whose ids have one of these hashes."""
        ordered, rows = self._by_hash
        starts, stops = ordered.searchsorted(hashes), ordered.searchsorted(hashes, side="right")
        found = starts < stops
        spans = zip(starts[found].tolist(), stops[found].tolist(), strict=True)
        return [row for start, stop in spans for row in rows[start:stop].tolist()]

    def reanalysed(self, settings: Settings) -> "FileSegment":
        """The same rows with the running code's terms, which stay in memory."""
        nums, stored = self.items.tolist(), self.stored or self
        held = self._tables.held(nums)
        passages = [held.get(num, _BLANK) for num in nums]
        built = Segment.build(passages, settings)
        segment = copy.copy(stored)
        vars(segment).pop("_by_hash", None)
        segment.stored, segment.unread = stored, np.array([num not in held for num in nums])
        segment.postings, segment.lengths = built.postings, built.lengths
        segment.analysis = analysis_stamp(settings.analyzer)
        segment._id_hashes = hash_ids(passage.id for passage in passages)
        return segment

    @classmethod
    def write(cls, segment: Segment, analysis: str, tables: Tables) -> "FileSegment":
        nums = np.array([item >> 32 for item in segment.items], "<i8")
        arrays = [nums, segment.checksums.astype("<u4")]
        fields = []
        for name, lengths in segment.lengths.items():
            arrays.append(lengths.astype("<u4"))
            if (postings := segment.postings.get(name)) is None:
                fields.append([name, 0, 0, 0])
                continue
            firsts, data = split(postings)
            first_block = tables.execute("SELECT coalesce(max(id), 0) + 1 FROM blocks")[0][0]
            tables.insert("blocks", enumerate(data, first_block), 2)
            arrays.append(firsts.astype("<u8"))
            fields.append([name, first_block, len(firsts), postings.freq_bytes])
        arrays.append(np.array([item & 0xFFFFFFFF for item in segment.items], "<u4"))
        described = {"rows": len(segment), "fields": fields, "analysis": analysis}
        header = json.dumps(described).encode() + b"\n"
        # Random, so that an id names the same content in every process and every version.
        id = random_id()
        tables.insert(
            "segments",
            [(id, with_checksum(b"".join([header, *(each.tobytes() for each in arrays)])))],
            2,
        )
        return cls(id, tables)

    def load(self) -> Segment:
        postings = {name: each.load() for name, each in self.postings.items()}
        items = _packed(self.items.tolist(), self._id_hashes)
        return Segment(items, postings, dict(self.lengths), self.checksums)

    def verify(self) -> None:
        for postings in self._in_file.values():
            self._tables.blocks(postings.blocks)

    def delete(self) -> None:
        self._tables.execute("DELETE FROM segments WHERE id = ?", self.id)
        for postings in self._in_file.values():
            self._tables.execute(
                "DELETE FROM blocks WHERE id BETWEEN ? AND ?",
                postings.blocks[0],
                postings.blocks[-1],
            )


class _Metadata:
    """Each row's metadata; None for a row that has left the file."""

    def __init__(self, nums: Any, tables: Tables) -> None:
        self._nums = nums
        self._tables = tables

    def __iter__(self) -> Iterator[dict[str, Any] | None]:
        nums = self._nums.tolist()
        records = chain(
            self._tables.records(nums[0], nums[-1]), self._tables.records(-nums[-1], -nums[0])
        )
        stored = {abs(num): metadata for num, _, metadata, _ in records}
        return (codec.decode(stored[num]) if num in stored else None for num in nums)
