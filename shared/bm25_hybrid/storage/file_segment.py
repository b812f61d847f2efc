"""A segment in the file. Its lengths are held in memory; its postings are read on demand."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from ..keyword.columns import Columns
from ..keyword.segment import Segment
from . import blocks, codec
from .schema import checked, random_id, sealed
from .tables import Tables


class FileSegment:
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
        self.lengths, self.postings = {}, {}
        for name, first_block, count, freq_bytes in header["fields"]:
            self.lengths[name] = array("<u4", header["rows"])
            if count:
                self.postings[name] = blocks.BlockPostings(
                    array("<u8", count), first_block, freq_bytes, tables.blocks
                )
        self.columns = Columns(_Metadata(self.items, tables))

    def __len__(self) -> int:
        return len(self.items)

    @classmethod
    def write(cls, segment: Segment, tables: Tables) -> "FileSegment":
        arrays = [np.array(segment.items, "<i8"), segment.checksums.astype("<u4")]
        fields = []
        for name, lengths in segment.lengths.items():
            arrays.append(lengths.astype("<u4"))
            if (postings := segment.postings.get(name)) is None:
                fields.append([name, 0, 0, 0])
                continue
            firsts, data = blocks.split(postings)
            first_block = tables.execute("SELECT coalesce(max(id), 0) + 1 FROM blocks")[0][0]
            tables.insert("blocks", enumerate(data, first_block), 2)
            arrays.append(firsts.astype("<u8"))
            fields.append([name, first_block, len(firsts), postings.freq_bytes])
        header = json.dumps({"rows": len(segment), "fields": fields}).encode() + b"\n"
        # Random, so that an id names the same content in every process and every version.
        id = random_id()
        tables.insert(
            "segments", [(id, sealed(b"".join([header, *(each.tobytes() for each in arrays)])))], 2
        )
        return cls(id, tables)

    def load(self) -> Segment:
        postings = {name: each.load() for name, each in self.postings.items()}
        return Segment(self.items.tolist(), postings, dict(self.lengths), self.checksums)

    def delete(self) -> None:
        self._tables.execute("DELETE FROM segments WHERE id = ?", self.id)
        for postings in self.postings.values():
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
