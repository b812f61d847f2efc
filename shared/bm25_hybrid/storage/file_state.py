"""One state of the file: reading it, and editing it into the next."""

from base64 import b64decode, b64encode
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from ..filters import Filter
from ..keyword.columns import MissingRowError
from ..keyword.postings import Mask
from ..keyword.segment import Segment
from ..keyword.settings import Settings
from ..keyword.snapshot import Part, Snapshot
from ..passage import Passage
from . import codec
from .base import Editor
from .connections import damaged
from .file_segment import FileSegment
from .schema import checked, random_id, sealed
from .tables import Tables


class FileSnapshot(Snapshot):
    tables: Tables
    token: int = 0
    """Changes with every write."""
    settings_token: int = 0
    next_num: int = 1

    def rows(self, ids: Sequence[str]) -> list[int | None]:
        firsts = [part.segment.items[0] for part in self.parts]
        rows: list[int | None] = []
        for num in self.tables.nums(ids):
            if num is None:
                rows.append(None)
            else:
                at = bisect_right(firsts, num) - 1
                rows.append(self.bases[at] + int(self.parts[at].segment.items.searchsorted(num)))
        return rows

    def passages(self, rows: Sequence[int]) -> list[Passage]:
        return self.tables.passages(list(map(int, self.items(rows))))

    def digests(self) -> dict[str, bytes]:
        found = {codec.to_text(id): sha for _, id, _, sha in self.tables.records(0, self.next_num)}
        if len(found) != self.size:
            raise damaged(self.tables.path, "a passage is missing")
        return found

    def mask(self, filter: Filter) -> Mask:
        try:
            return super().mask(filter)
        except MissingRowError:
            raise damaged(self.tables.path, "a passage is missing") from None

    def segments(self) -> dict[int, FileSegment]:
        every = (cast(FileSegment, part.segment) for part in (*self.parts, *(self.pinned or ())))
        return {segment.id: segment for segment in every}


def read_state(
    tables: Tables, known: FileSnapshot | None, read_settings: Callable[[Any], Settings]
) -> FileSnapshot:
    """Whatever `known` has loaded and is still current is not read again."""
    rows = tables.execute("SELECT token FROM state")
    if known and rows == [(known.token,)]:
        return known
    manifest = _document(tables, "SELECT manifest FROM state")
    segments = known.segments() if known else {}

    def parts(entries: list[tuple[int, str | None]]) -> list[Part]:
        found = []
        for id, marks in entries:
            segment = segments[id] = segments.get(id) or FileSegment(id, tables)
            if marks is None:
                found.append(Part.of(segment))
            else:
                live = np.unpackbits(
                    np.frombuffer(b64decode(marks), np.uint8), count=len(segment)
                ).view(bool)
                found.append(Part(segment, live, int(np.count_nonzero(live))))
        return found

    if known and known.settings_token == manifest["settings"]:
        settings = known.settings
    else:
        settings = read_settings(_document(tables, "SELECT data FROM settings"))
    pinned = manifest["pinned"] and [
        part._replace(is_pinned=True) for part in parts(manifest["pinned"])
    ]
    snapshot = FileSnapshot(parts(manifest["parts"]), settings, pinned)
    snapshot.tables, snapshot.token = tables, rows[0][0]
    snapshot.settings_token, snapshot.next_num = manifest["settings"], manifest["next"]
    return snapshot


def _document(tables: Tables, sql: str) -> Any:
    rows = tables.execute(sql)
    return codec.decode(checked(rows[0][0] if len(rows) == 1 else None, tables.path)[:-4])


def write_state(snapshot: FileSnapshot, settings: dict[str, Any] | None) -> None:
    """`settings` is the snapshot's own as JSON, where they have changed."""
    tables = snapshot.tables
    snapshot.token = random_id()
    if settings is not None:
        snapshot.settings_token = snapshot.token
        tables.execute("DELETE FROM settings")
        tables.insert("settings", [(sealed(codec.encode(settings)),)], 1)
    manifest = {
        "parts": list(map(_entry, snapshot.parts)),
        "pinned": None if snapshot.pinned is None else list(map(_entry, snapshot.pinned)),
        "settings": snapshot.settings_token,
        "next": snapshot.next_num,
    }
    tables.execute("DELETE FROM state")
    tables.insert("state", [(snapshot.token, sealed(codec.encode(manifest)))], 2)


def _entry(part: Part) -> list[Any]:
    marks = (
        None
        if part.size == len(part.live)
        else b64encode(np.packbits(part.live).tobytes()).decode()
    )
    return [cast(FileSegment, part.segment).id, marks]


class FileEditor(Editor):
    snapshot: FileSnapshot

    def __init__(self, snapshot: FileSnapshot) -> None:
        super().__init__(snapshot)
        self._tables = snapshot.tables
        self._stored = snapshot.segments()

    def drop_unused(self) -> None:
        for id in self._stored.keys() - self.snapshot.segments().keys():
            self._stored.pop(id).delete()

    def pin(self, pinned: bool) -> None:
        self._tables.remove_retired()
        super().pin(pinned)

    def _set_parts(self, parts: list[Part]) -> None:
        super()._set_parts(parts)
        self.drop_unused()

    def _keep(self, passages: list[Passage]) -> list[Any]:
        first = self.snapshot.next_num
        self._tables.add_passages(first, passages)
        self.snapshot = self.snapshot.but()
        self.snapshot.next_num += len(passages)
        return list(range(first, self.snapshot.next_num))

    def _forget(self, rows: list[int]) -> None:
        nums = list(map(int, self.snapshot.items(rows)))
        # Numbers only rise, so a live passage is pinned unless it came after all that are.
        last = max((part.segment.items[-1] for part in self.snapshot.pinned or ()), default=0)
        self._tables.retire_passages([num for num in nums if num <= last])
        self._tables.remove_passages([num for num in nums if num > last])

    def _store(self, part: Part) -> Part:
        if not isinstance(part.segment, Segment):
            return part
        segment = FileSegment.write(part.segment, self._tables)
        self._stored[segment.id] = segment
        return part._replace(segment=segment)
