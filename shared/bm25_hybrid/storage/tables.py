"""The rows of the file: passages and blocks, each checked as it is read."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from zlib import crc32

from ..passage import Passage, digest
from . import codec
from .connections import Connections, damaged
from .schema import checked

# Few distinct statements, so that SQLite's cache of prepared ones holds them all.
_BATCHES = (1, 2, 5, 10, 16, 24, 50, 128, 512)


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

    def nums(self, ids: Sequence[str]) -> list[int | None]:
        keys = list(map(codec.to_bytes, ids))
        found = {}
        # Whole rows, because SQLite's index of the ids has no checksum of its own.
        for num, id, *rest, checksum in self.select("SELECT * FROM passages WHERE id IN", keys):
            self._check(checksum, num, id, *rest)
            found[id] = num
        return list(map(found.get, keys))

    def passages(self, nums: Sequence[int]) -> list[Passage]:
        found = {}
        for num, id, metadata, sha, checksum, text, origin, text_checksum in self.select(
            "SELECT num, id, metadata, digest, passages.checksum, text, origin, texts.checksum "
            "FROM passages JOIN texts USING (num) WHERE num IN",
            nums,
        ):
            self._check(checksum, num, id, metadata, sha)
            self._check(text_checksum, num, text, origin or b"")
            found[num] = Passage(
                codec.to_text(id),
                codec.to_text(text),
                codec.decode(metadata),
                origin=origin and codec.decode(origin),
            )
        try:
            return [found[num] for num in nums]
        except KeyError:
            raise damaged(self.path, "a passage is missing") from None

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
