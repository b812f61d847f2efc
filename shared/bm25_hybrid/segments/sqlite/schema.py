"""The file's tables and format version, and the checks made before a file is trusted."""

import os
import sqlite3
from functools import partial
from pathlib import Path
from zlib import crc32

from ...errors import IndexFileError
from .connections import damaged, foreign, patiently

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
    return bool(patiently(lambda: db.execute(sql).fetchone()[0]))


def prepare(db: sqlite3.Connection) -> None:
    """The settings that must come before the first table, and outside a transaction."""
    for setting in ("page_size=8192", "auto_vacuum=FULL", "journal_mode=WAL"):
        patiently(partial(db.execute, f"PRAGMA {setting}"))


def create(db: sqlite3.Connection) -> None:
    db.execute(f"PRAGMA application_id={_APPLICATION_ID}")
    db.execute(f"PRAGMA user_version={FORMAT_VERSION}")
    for name, columns in TABLES.items():
        db.execute(f"CREATE TABLE {name} ({columns})")


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(patiently(partial(db.execute, f"PRAGMA {name}")).fetchone()[0])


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


def sealed(data: bytes) -> bytes:
    """With a checksum: SQLite checks its own structure, but not what the rows hold."""
    return data + crc32(data).to_bytes(4, "little")


def checked(data: object, path: Path) -> bytes:
    """What `sealed` made, with its checksum still at the end."""
    # The CRC-32 of anything followed by its own CRC-32 is this constant.
    if not isinstance(data, bytes) or crc32(data) != 0x2144DF1C:
        raise damaged(path, "a checksum does not match")
    return data
