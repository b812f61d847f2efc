"""The file's tables: their schema and format version, and rows that are checked as they are read.

A passage that is removed while pinned statistics count it is retired: its number is negated and its
id is given a prefix, so that only a reader of the pinned rows finds it. Its text stays put.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar
from zlib import crc32

from ...errors import IndexFileError
from ...passage import Passage, digest
from .. import codec
from .connections import ConnectionPool, PooledConnection, damaged, explaining_errors, foreign

T = TypeVar("T")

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


_KEYS_PER_STATEMENT = 512
# No id starts with this byte, which UTF-8 never uses. The passage's number follows it.
_RETIRED = b"\xff"
_RETIRED_PREFIX_BYTES = 9


def is_blank(db: PooledConnection) -> bool:
    """Whether the file is new. A damaged index or another program's file may lack tables too."""
    sql = (
        "SELECT page_count <= 1 AND application_id = 0 AND user_version = 0 "
        "FROM pragma_page_count, pragma_application_id, pragma_user_version, "
        "(SELECT count(*) FROM sqlite_master)"
    )
    return bool(db.query(sql)[0][0])


def prepare(db: PooledConnection) -> None:
    """Apply the settings that must come before the first table, and outside a transaction."""
    for setting in ("page_size=8192", "auto_vacuum=FULL", "journal_mode=WAL"):
        db.query(f"PRAGMA {setting}")


def create(db: PooledConnection) -> None:
    """Mark a blank file as an index, and create its tables."""
    db.query(f"PRAGMA application_id={_APPLICATION_ID}")
    db.query(f"PRAGMA user_version={FORMAT_VERSION}")
    for name, columns in TABLES.items():
        db.query(f"CREATE TABLE {name} ({columns})")


def check_format(db: PooledConnection) -> None:
    """Raise unless the file is an index in a format that this release reads."""
    if db.query("PRAGMA application_id")[0][0] != _APPLICATION_ID:
        raise foreign(db.path)
    if (version := db.query("PRAGMA user_version")[0][0]) > FORMAT_VERSION:
        raise IndexFileError(
            f"{db.path} has format {version}, from a newer bm25-hybrid; this one reads up to "
            f"format {FORMAT_VERSION}. Upgrade bm25-hybrid."
        )


def check_file(db: PooledConnection) -> None:
    """Raise if the file has the wrong format or is truncated."""
    check_format(db)
    # SQLite notices missing pages, but reads a cut last page as if it ended in zeros.
    # After a full disk, the log still holds that page.
    log, page_size = Path(f"{db.path}-wal"), db.query("PRAGMA page_size")[0][0]
    if db.path.stat().st_size % page_size and not (log.exists() and log.stat().st_size):
        raise damaged(db.path, "its last page is cut short")


def random_id() -> int:
    """A random number that fits SQLite's signed integers."""
    return int.from_bytes(os.urandom(8)) >> 2


def with_checksum(data: bytes) -> bytes:
    """The data and then its CRC-32. SQLite checks its own structure, but not what rows hold."""
    return data + crc32(data).to_bytes(4, "little")


def checked(data: object, path: Path) -> bytes:
    """The output of `with_checksum`, unchanged, or an error if it no longer matches."""
    # The CRC-32 of anything followed by its own CRC-32 is this constant.
    if not isinstance(data, bytes) or crc32(data) != 0x2144DF1C:
        raise damaged(path, "a checksum does not match")
    return data


def encoded(passage: Passage) -> tuple[bytes, bytes | None]:
    """A passage's metadata as bytes, and what an adapter needs to rebuild its own object."""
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
    """Reads and writes rows in the calling thread's open transaction."""

    def __init__(self, pool: ConnectionPool) -> None:
        self._pool = pool
        self.path = pool.path

    def execute(self, sql: str, *values: Any) -> list[Any]:
        return self._pool.current.query(sql, values)

    def execute_in(self, sql: str, keys: Sequence[Any]) -> list[Any]:
        """The rows of a statement that ends in IN, for any number of keys."""
        rows = []
        for start in range(0, len(keys), _KEYS_PER_STATEMENT):
            batch = list(keys[start : start + _KEYS_PER_STATEMENT])
            # Padding to a power of two keeps the cache of prepared statements small.
            size = 1 << (len(batch) - 1).bit_length()
            batch += batch[:1] * (size - len(batch))
            rows += self.execute(f"{sql} ({'?,' * (size - 1)}?)", *batch)
        return rows

    def insert(self, table: str, rows: Iterable[Sequence[Any]], width: int) -> None:
        sql = f"INSERT INTO {table} VALUES ({','.join('?' * width)})"
        with explaining_errors(self.path):
            self._pool.current.executemany(sql, rows)

    def blocks(self, ids: Sequence[int]) -> dict[int, bytes]:
        """These blocks of postings, by id."""
        rows = self.execute_in("SELECT id, data FROM blocks WHERE id IN", ids)
        if len(rows) != len(ids):
            raise damaged(self.path, "a block is missing")
        return {id: checked(data, self.path) for id, data in rows}

    def add_passages(self, first: int, passages: Sequence[Passage]) -> None:
        """Store passages under consecutive numbers, starting at `first`."""
        records, texts = [], []
        for num, passage in enumerate(passages, first):
            metadata, origin = encoded(passage)
            record = codec.to_bytes(passage.id), metadata, digest(passage)
            text = codec.to_bytes(passage.text)
            records.append((num, *record, _checksum(num, *record)))
            texts.append((num, text, origin, _checksum(num, text, origin or b"")))
        self.insert("passages", records, 5)
        self.insert("texts", texts, 4)

    def renew_digests(self, passages: dict[int, Passage]) -> None:
        """Store the digests of these passages again, by number. Retired ones are left alone."""
        rows = self.execute_in("SELECT * FROM passages WHERE num IN", list(passages))
        for num, id, metadata, _ in self._checked_records(rows):
            sha = digest(passages[num])
            sql = "UPDATE passages SET digest = ?, checksum = ? WHERE num = ?"
            self.execute(sql, sha, _checksum(num, id, metadata, sha), num)

    def remove_passages(self, nums: Sequence[int]) -> None:
        for table in ("passages", "texts"):
            self.execute_in(f"DELETE FROM {table} WHERE num IN", nums)

    def ids(self, nums: Sequence[int]) -> list[str]:
        """The ids of these live passages, in the same order."""
        rows = self.execute_in("SELECT * FROM passages WHERE num IN", nums)
        found = {num: codec.to_text(id) for num, id, _, _ in self._checked_records(rows)}
        return self._in_order(found, nums)

    def retire_passages(self, nums: Sequence[int]) -> None:
        """Remove passages from the live index, but keep them for the pinned statistics."""
        retired = []
        rows = self.execute_in("SELECT * FROM passages WHERE num IN", nums)
        for num, id, metadata, sha in self._checked_records(rows):
            record = -num, _RETIRED + num.to_bytes(8, "little") + id, metadata, sha
            retired.append((*record, _checksum(*record)))
        self.execute_in("DELETE FROM passages WHERE num IN", nums)
        self.insert("passages", retired, 5)

    def remove_retired(self) -> None:
        self.execute("DELETE FROM texts WHERE num IN (SELECT -num FROM passages WHERE num < 0)")
        self.execute("DELETE FROM passages WHERE num < 0")

    def passages(self, nums: Sequence[int]) -> list[Passage]:
        """These passages in the same order. A missing one means that the file is damaged."""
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
        for num, id, metadata, sha, checksum, text, origin, text_checksum in self.execute_in(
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
        rows = self.execute("SELECT * FROM passages WHERE num BETWEEN ? AND ?", first, last)
        return self._checked_records(rows)

    def _checked_records(self, rows: list[Any]) -> Iterator[tuple[int, bytes, bytes, bytes]]:
        for *record, checksum in rows:
            self._check(checksum, *record)
            yield tuple(record)

    def _check(self, checksum: int, num: int, *parts: bytes) -> None:
        try:
            is_intact = checksum == _checksum(num, *parts)
        except TypeError:  # Damage can change the type of a value.
            is_intact = False
        if not is_intact:
            raise damaged(self.path, "a passage's checksum does not match")
