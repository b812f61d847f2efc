"""Write the sample file of the current format: `python -m tests.storage.data.make_format`.

Once a format is released, its file stays as it is.
"""

import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import UUID

from bm25_hybrid import Analyzer, Index, Passage

PASSAGES = [
    Passage(
        "a", "华东区退货率上升，见第二十三条。", {"title": "销售报告", "day": date(2024, 3, 12)}
    ),
    Passage("b", "The running job failed with ERR409 in getUserById.", {"key": UUID(int=7)}),
    Passage("c", "人工智能發票審核", {"tags": ("财务", "invoice"), "group": 1}),
    Passage("d", "Refunds take five days. 退货", {"group": 2}),
]


def fill(path: Path | None) -> Index:
    """With two segments, a deleted row and pinned statistics."""
    analyzer = Analyzer(synonyms=[["AI", "人工智能"]], words=["退货率"])
    index = Index(path, analyzer=analyzer, k1=1.2, metadata_boosts=[({"group": 2}, 1.5)])
    index.upsert([*PASSAGES[:3], Passage("gone", "退货 refunds")])
    index.pin_statistics()
    index.edit(PASSAGES[3:], ["gone"])
    return index


def current_format() -> int:
    """The format that a new file is written in."""
    with TemporaryDirectory() as folder:
        Index(path := Path(folder, "new.db")).close()
        with closing(sqlite3.connect(path)) as db:
            return db.execute("PRAGMA user_version").fetchone()[0]


if __name__ == "__main__":
    target = Path(__file__).with_name(f"format-{current_format()}.db")
    target.unlink(missing_ok=True)
    fill(target).close()
