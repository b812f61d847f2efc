"""A segment in the file. Its lengths are held in memory, and its postings are read on demand.

Postings are stored in small blocks of neighbouring terms, so that a query reads little besides its
own. A block is a count n, n keys, n + 1 offsets, the rows, the frequencies and a checksum.

A segment's header is a line of JSON and then arrays: the passages' numbers, their texts' checksums,
each field's lengths and the first key of each of its blocks, the hashes of the ids, and a Bloom
filter for each field that has postings. Release 0.1.0 wrote neither of the last two.
"""

import copy
import json
import struct
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, pairwise, starmap
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ...analysis.terms import Keys, bounds_of
from ...cache import cached_property
from ...passage import Passage, digest, hiding_mark
from .. import codec
from ..columns import Columns, Mask
from ..postings import AnyPostings, Found, Postings
from ..segment import Segment
from ..settings import Settings, analysis_stamp
from . import bloom
from .tables import Tables, checked, random_id, with_checksum

_BLOCK_BYTES = 1500
_FEW_BLOCKS = 128
_ROW = np.dtype("<u2")
_BLANK = Passage("blank", "")


def _to_blocks(postings: Postings) -> tuple[Keys, Iterator[bytes]]:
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
        return _with_arrays((last - first).to_bytes(8, "little"), arrays)

    return postings.keys[firsts], starmap(block, pairwise([*firsts.tolist(), len(keys)]))


def _from_block(data: bytes, freq_bytes: int) -> Postings:
    """The postings in a block, as views of its bytes."""
    count = int.from_bytes(data[:8], "little")
    offsets = np.frombuffer(data, "<u4", count + 1, 8 + 8 * count)
    size, rows_start = int(offsets[-1]), 12 + 12 * count
    rows = np.frombuffer(data, _ROW, size, rows_start)
    freqs = np.frombuffer(data, f"<u{freq_bytes}", size, rows_start + rows.nbytes)
    return Postings(np.frombuffer(data, "<u8", count, 8), offsets, rows, freqs)


def _find_in_block(
    data: bytes, key: int, freq_type: np.dtype[Any]
) -> tuple[int, NDArray[Any], NDArray[Any]] | None:
    """A key with its rows and frequencies, or None. Every term pays for this, in each segment."""
    count, wanted = int.from_bytes(data[:8], "little"), key.to_bytes(8, "little")
    found = data.find(wanted, 8, 8 + 8 * count)
    while found > 0 and found % 8:  # The bytes straddle two keys.
        found = data.find(wanted, found + 1, 8 + 8 * count)
    if found < 0:
        return None
    rows_start = 12 + 12 * count
    start, stop = struct.unpack_from("<II", data, 4 + 8 * count + found // 2)
    (size,) = struct.unpack_from("<I", data, rows_start - 4)
    freqs_start = rows_start + 2 * size + freq_type.itemsize * start
    rows = np.frombuffer(data, _ROW, stop - start, rows_start + 2 * start)
    return key, rows, np.frombuffer(data, freq_type, stop - start, freqs_start)


def _with_arrays(start: bytes, arrays: Iterable[NDArray[Any]]) -> bytes:
    """A block or a header: its first bytes, these arrays and a checksum."""
    return with_checksum(b"".join([start, *(array.tobytes() for array in arrays)]))


class BlockPostings:
    """One field's postings in the file. `firsts` has the first key of each of its blocks."""

    def __init__(self, firsts: Keys, first_block: int, freq_bytes: int, tables: Tables) -> None:
        self.blocks = range(first_block, first_block + len(firsts))
        self.freq_bytes = freq_bytes
        self.words: Keys | None = None
        """A Bloom filter of its words, which spares a typo a read for each near spelling."""
        self._firsts = firsts
        self._freq_type = np.dtype(f"<u{freq_bytes}")
        self._tables = tables
        self._loaded: Postings | None = None

    def find(self, keys: Keys) -> Found:
        """The posting list of each of these keys that is here."""
        # Each recent write leaves a tiny segment, which is quicker to keep than to ask.
        if len(self.blocks) <= _FEW_BLOCKS:
            self._loaded = self._loaded or self.load()
            return self._loaded.find(keys)
        if self.words is not None:
            keys = bloom.sifted(self.words, keys)
        ids = (self._firsts.searchsorted(keys, side="right") + (self.blocks.start - 1)).tolist()
        blocks = self._tables.blocks([id for id in set(ids) if id in self.blocks])
        return [
            found
            for id, key in zip(ids, keys.tolist(), strict=True)
            if id in blocks and (found := _find_in_block(blocks[id], key, self._freq_type))
        ]

    def load(self) -> Postings:
        """All the blocks, joined in memory."""
        stored = self._tables.blocks(self.blocks)
        blocks = [_from_block(stored[id], self.freq_bytes) for id in self.blocks]
        return Postings(
            np.concatenate([block.keys for block in blocks]),
            bounds_of(np.concatenate([np.diff(block.offsets) for block in blocks], dtype=np.intp)),
            np.concatenate([block.rows for block in blocks]),
            np.concatenate([block.freqs for block in blocks]),
        )


def hash_ids(ids: Iterable[str]) -> NDArray[np.uint32]:
    """The CRC-32 of each id, by which a segment finds the rows that may have it."""
    return np.fromiter(map(crc32, map(codec.to_bytes, ids)), np.uint32)


def file_items(nums: Iterable[int], passages: Iterable[Passage]) -> list[int]:
    """What a `Segment` on its way to the file holds for each passage: its number and id's hash."""
    return _packed(nums, hash_ids(passage.id for passage in passages))


def _packed(nums: Iterable[int], hashes: NDArray[np.uint32]) -> list[int]:
    return [num << 32 | hashed for num, hashed in zip(nums, hashes.tolist(), strict=True)]


class FileSegment:
    """A stored segment, made by reading its header."""

    stored: "FileSegment | None" = None
    """The segment as the file has it, if this one's terms were made again in memory."""
    unread: Mask
    """In that case, the rows that had left the file, and so have no terms."""

    def __init__(self, id: int, tables: Tables) -> None:
        self.id = id
        self._tables = tables
        rows = tables.execute("SELECT header FROM segments WHERE id = ?", id)
        data = checked(rows[0][0] if rows else None, tables.path)
        position = data.index(b"\n") + 1
        header = json.loads(data[:position])

        def array(dtype: str, count: int) -> Any:
            nonlocal position
            # A copy is aligned, and lets go of the header.
            values = np.frombuffer(data, dtype, count, position).copy()
            position += values.nbytes
            return values

        self.items = array("<i8", header["rows"])
        """The passages' numbers, which rise through a segment and from one to the next."""
        self.checksums = array("<u4", header["rows"])
        self.digests: dict[str, bytes] = {}
        """By id, the digests that release 0.1.0 stored without the mark of their hidden keys."""
        self.lengths = {}
        self._in_file = {}
        for name, first_block, count, freq_bytes in header["fields"]:
            self.lengths[name] = array("<u4", header["rows"])
            if count:
                firsts = array("<u8", count)
                self._in_file[name] = BlockPostings(firsts, first_block, freq_bytes, tables)
        self.postings: Mapping[str | None, AnyPostings] = self._in_file
        self.analysis: str | None = header.get("analysis")
        """The stamp of its terms. Release 0.1.0 wrote neither that nor the hashes of the ids."""
        self._id_hashes = array("<u4", len(self)) if self.analysis else np.zeros(len(self), "<u4")
        for postings, size in zip(self._in_file.values(), header.get("blooms", ()), strict=False):
            postings.words = array("<u8", size)
        self.columns = Columns(_MetadataReader(self.items, tables))

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def _by_hash(self) -> tuple[NDArray[np.uint32], NDArray[np.uint16]]:
        """The hashes of the ids in sorted order, and the row of each."""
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
        segment.digests = {passage.id: digest(passage) for passage in filter(hiding_mark, passages)}
        segment._id_hashes = hash_ids(passage.id for passage in passages)
        return segment

    @classmethod
    def write(cls, segment: Segment, analysis: str, tables: Tables) -> "FileSegment":
        """Store a segment of `file_items`, whose terms have the stamp `analysis`."""
        nums = np.array([item >> 32 for item in segment.items], "<i8")
        arrays = [nums, segment.checksums.astype("<u4")]
        fields, blooms = [], []
        for name, lengths in segment.lengths.items():
            arrays.append(lengths.astype("<u4"))
            if (postings := segment.postings.get(name)) is None:
                fields.append([name, 0, 0, 0])
                continue
            firsts, data = _to_blocks(postings)
            first_block = tables.execute("SELECT coalesce(max(id), 0) + 1 FROM blocks")[0][0]
            tables.insert("blocks", enumerate(data, first_block), 2)
            arrays.append(firsts.astype("<u8"))
            fields.append([name, first_block, len(firsts), postings.freq_bytes])
            blooms += [bloom.of(postings.keys)] if len(firsts) else []
        arrays.append(np.array([item & 0xFFFFFFFF for item in segment.items], "<u4"))
        arrays += blooms
        sizes = list(map(len, blooms))
        described = {"rows": len(segment), "fields": fields, "analysis": analysis, "blooms": sizes}
        header = json.dumps(described).encode() + b"\n"
        # The id is random, so that it names the same content in every process and every version.
        id = random_id()
        tables.insert("segments", [(id, _with_arrays(header, arrays))], 2)
        return cls(id, tables)

    def load(self) -> Segment:
        """The whole segment in memory, ready to merge."""
        postings = {name: field.load() for name, field in self.postings.items()}
        items = _packed(self.items.tolist(), self._id_hashes)
        return Segment(items, postings, dict(self.lengths), self.checksums)

    def verify(self) -> None:
        """Read every block, which checks it."""
        for postings in self._in_file.values():
            self._tables.blocks(postings.blocks)

    def delete(self) -> None:
        """Delete the header and the blocks. The passages are deleted separately."""
        self._tables.execute("DELETE FROM segments WHERE id = ?", self.id)
        for postings in self._in_file.values():
            first, last = postings.blocks[0], postings.blocks[-1]
            self._tables.execute("DELETE FROM blocks WHERE id BETWEEN ? AND ?", first, last)


class _MetadataReader:
    """Each row's metadata, read anew on every pass. It is None for a row that has left the file."""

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
