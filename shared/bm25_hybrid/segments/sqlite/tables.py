"""The rows of the file: passages and blocks, each checked as it is read.

A passage that is removed while pinned statistics count it is retired: its number is negated and
its id is given a prefix, so that only a reader of the pinned rows finds it. Its text stays put.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from zlib import crc32

from ...errors import IndexFileError
from ...passage import Passage, digest
from .. import codec
from .connections import Connections, damaged, foreign, retry_busy

# The file's tables and format version, and the checks made before a file is trusted.

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"BM25")

# Ids and texts are blobs, because SQLite's text cannot hold NUL or a lone surrogate. Texts have
# their own table so that a filter can scan the metadata without reading them.
TABLES = {
    "state": "token INTEGER NOT NULL, manifest BLOB NOT NULL",
    "settings": "data BLOB NOT NULL",
    "passages": "num INTEGER PRIMARY KEY, id BLOB NOT NULL UNIQUE, metadata BLOB NOT NULL, "
    "digest BLOB NOT NULL, checksum INTEGER NOT NULL",
    "texts": "num INTEGER PRIMARY KEY, text BLOB NOT NULL, origin BLOB, checksum INTEGER NOT NULL",
    "segments": "id INTEGER PRIMARY KEY, header BLOB NOT NULL",
    "blocks": "id INTEGER PRIMARY KEY, data BLOB NOT NULL",
}


def is_blank(db: sqlite3.Connection) -> bool:
    """Not merely without tables, which a damaged index or another program's file can be too."""
    sql = (
        "SELECT page_count <= 1 AND application_id = 0 AND user_version = 0 "
        "FROM pragma_page_count, pragma_application_id, pragma_user_version, "
        "(SELECT count(*) FROM sqlite_master)"
    )
    return bool(retry_busy(lambda: db.execute(sql).fetchone()[0]))


def prepare(db: sqlite3.Connection) -> None:
    """The settings that must come before the first table, and outside a transaction."""
    for setting in ("page_size=8192", "auto_vacuum=FULL", "journal_mode=WAL"):
        retry_busy(partial(db.execute, f"PRAGMA {setting}"))


def create(db: sqlite3.Connection) -> None:
    db.execute(f"PRAGMA application_id={_APPLICATION_ID}")
    db.execute(f"PRAGMA user_version={FORMAT_VERSION}")
    for name, columns in TABLES.items():
        db.execute(f"CREATE TABLE {name} ({columns})")


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(retry_busy(partial(db.execute, f"PRAGMA {name}")).fetchone()[0])


def check_format(db: sqlite3.Connection, path: Path) -> None:
    application, version = _pragma(db, "application_id"), _pragma(db, "user_version")
    if application != _APPLICATION_ID:
        raise foreign(path)
    if version > FORMAT_VERSION:
        raise IndexFileError(
            f"{path} has format {version}, from a newer bm25-hybrid; this one reads up to format "
            f"{FORMAT_VERSION}. Upgrade bm25-hybrid."
        )


def check(db: sqlite3.Connection, path: Path) -> None:
    check_format(db, path)
    # SQLite notices missing pages, but reads a cut last page as if it ended in zeros.
    # After a full disk, the log still holds that page.
    log, page_size = Path(f"{path}-wal"), _pragma(db, "page_size")
    if path.stat().st_size % page_size and not (log.exists() and log.stat().st_size):
        raise damaged(path, "its last page is cut short")


def random_id() -> int:
    return int.from_bytes(os.urandom(8)) >> 2


def with_checksum(data: bytes) -> bytes:
    """With a checksum: SQLite checks its own structure, but not what the rows hold."""
    return data + crc32(data).to_bytes(4, "little")


def checked(data: object, path: Path) -> bytes:
    """What `with_checksum` made, with its checksum still at the end."""
    # The CRC-32 of anything followed by its own CRC-32 is this constant.
    if not isinstance(data, bytes) or crc32(data) != 0x2144DF1C:
        raise damaged(path, "a checksum does not match")
    return data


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
