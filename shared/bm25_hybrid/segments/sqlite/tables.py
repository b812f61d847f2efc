"""The rows of the file: passages and blocks, each checked as it is read.

A passage that is removed while pinned statistics count it is retired: its number is negated and
its id is given a prefix, so that only a reader of the pinned rows finds it. Its text stays put.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar
from zlib import crc32

from ...passage import Passage, digest
from .. import codec
from .connections import Connections, damaged
from .schema import checked

T = TypeVar("T")

# Few distinct statements, so that SQLite's cache of prepared ones holds them all.
_BATCHES = (1, 2, 5, 10, 16, 24, 50, 128, 512)
# No id starts with this byte, which UTF-8 never uses. The passage's number follows it.
_RETIRED = b"\xff"
_RETIRED_PREFIX_BYTES = 9


def encoded(passage: Passage) -> tuple[bytes, bytes | None]:
    """Its metadata, and what an adapter needs to rebuild its own object."""
    metadata = codec.encode_metadata(passage.id, passage.metadata)
    stored = getattr(passage.origin, "stored", lambda: passage.origin)()
    origin = codec.encode_metadata(passage.id, stored) if isinstance(stored, dict) else None
    return metadata, origin


def _checksum(num: int, *parts: bytes) -> int:
    checksum = num & 0xFFFFFFFF
    for part in parts:
        checksum = crc32(part, checksum)
    return checksum


class Tables:
    """Works in the calling thread's open transaction."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self.path = connections.path

    def execute(self, sql: str, *values: Any) -> list[Any]:
        return self._connections.current.execute(sql, values).fetchall()

    def select(self, sql: str, keys: Sequence[Any]) -> list[Any]:
        """`sql` ends in IN, and the keys follow."""
        db = self._connections.current
        rows: list[Any] = []
        for start in range(0, len(keys), _BATCHES[-1]):
            batch = list(keys[start : start + _BATCHES[-1]])
            size = next(each for each in _BATCHES if each >= len(batch))
            rows += db.execute(
                f"{sql} ({'?,' * (size - 1)}?)", batch + batch[:1] * (size - len(batch))
            )
        return rows

    def insert(self, table: str, rows: Iterable[Sequence[Any]], width: int) -> None:
        self._connections.current.executemany(
            f"INSERT INTO {table} VALUES ({','.join('?' * width)})", rows
        )

    def blocks(self, ids: Sequence[int]) -> dict[int, bytes]:
        rows = self.select("SELECT id, data FROM blocks WHERE id IN", ids)
        if len(rows) != len(ids):
            raise damaged(self.path, "a block is missing")
        return {id: checked(data, self.path) for id, data in rows}

    def add_passages(self, first: int, passages: Sequence[Passage]) -> None:
        records, texts = [], []
        for num, passage in enumerate(passages, first):
            metadata, origin = encoded(passage)
            record = codec.to_bytes(passage.id), metadata, digest(passage)
            text = codec.to_bytes(passage.text)
            records.append((num, *record, _checksum(num, *record)))
            texts.append((num, text, origin, _checksum(num, text, origin or b"")))
        self.insert("passages", records, 5)
        self.insert("texts", texts, 4)

    def remove_passages(self, nums: Sequence[int]) -> None:
        for table in ("passages", "texts"):
            self.select(f"DELETE FROM {table} WHERE num IN", nums)

    def ids(self, nums: Sequence[int]) -> list[str]:
        found = {}
        for num, id, *rest, checksum in self.select("SELECT * FROM passages WHERE num IN", nums):
            self._check(checksum, num, id, *rest)
            found[num] = codec.to_text(id)
        return self._in_order(found, nums)

    def retire_passages(self, nums: Sequence[int]) -> None:
        retired = []
        for num, id, *rest, checksum in self.select("SELECT * FROM passages WHERE num IN", nums):
            self._check(checksum, num, id, *rest)
            record = -num, _RETIRED + num.to_bytes(8, "little") + id, *rest
            retired.append((*record, _checksum(*record)))
        self.select("DELETE FROM passages WHERE num IN", nums)
        self.insert("passages", retired, 5)

    def remove_retired(self) -> None:
        self.execute("DELETE FROM texts WHERE num IN (SELECT -num FROM passages WHERE num < 0)")
        self.execute("DELETE FROM passages WHERE num < 0")

    def passages(self, nums: Sequence[int]) -> list[Passage]:
        return self._in_order(self.held(nums), nums)

    def _in_order(self, found: dict[int, T], nums: Sequence[int]) -> list[T]:
        try:
            return [found[num] for num in nums]
        except KeyError:
            raise damaged(self.path, "a passage is missing") from None

    def held(self, nums: Sequence[int]) -> dict[int, Passage]:
        """Those of these passages that the file still holds, live or retired, by number."""
        found = self._read(nums)
        if len(found) < len(nums):
            found |= self._read([-num for num in nums if num not in found])
        return found

    def _read(self, nums: Sequence[int]) -> dict[int, Passage]:
        found = {}
        for num, id, metadata, sha, checksum, text, origin, text_checksum in self.select(
            "SELECT p.num, id, metadata, digest, p.checksum, text, origin, t.checksum "
            "FROM passages p LEFT JOIN texts t ON t.num = abs(p.num) WHERE p.num IN",
            nums,
        ):
            self._check(checksum, num, id, metadata, sha)
            self._check(text_checksum, abs(num), text, origin or b"")
            found[abs(num)] = Passage(
                codec.to_text(id if num > 0 else id[_RETIRED_PREFIX_BYTES:]),
                codec.to_text(text),
                codec.decode(metadata),
                origin=origin and codec.decode(origin),
            )
        return found

    def records(self, first: int, last: int) -> Iterator[tuple[int, bytes, bytes, bytes]]:
        """The number, id, metadata and digest of each passage in a range, undecoded."""
        for *record, checksum in self.execute(
            "SELECT * FROM passages WHERE num BETWEEN ? AND ?", first, last
        ):
            self._check(checksum, *record)
            yield tuple(record)

    def _check(self, checksum: int, num: int, *parts: bytes) -> None:
        try:
            if checksum == _checksum(num, *parts):
                return
        except TypeError:
            pass
        raise damaged(self.path, "a passage's checksum does not match")
