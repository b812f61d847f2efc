"""One state of the file: reading it, saving it, and editing it into the next.

The `state` table has one row. Its manifest lists the segments, with the live rows of each.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ...concurrency.locks import giving_way
from ...filters import Filter
from ...passage import Passage, hiding_mark
from .. import codec
from ..columns import Mask, MissingRowError
from ..segment import Segment
from ..settings import Settings, analysis_stamp
from ..snapshot import Part, Snapshot
from ..storage import Editor
from .connections import damaged
from .segment import FileSegment, file_items, hash_ids
from .tables import Tables, checked, random_id, with_checksum


class Switch(NamedTuple):
    """The last switch, as the write that made it recorded it."""

    to: str
    draft: str
    """The file that holds the state before it, until that file is renamed to "previous"."""
    displaced: str | None
    """The new name of the "previous" before that, if it is kept."""


class FileSnapshot(Snapshot):
    """A state of the file. It reads passages through the calling thread's open transaction."""

    tables: Tables
    token: int = 0
    """A random number that changes with every write."""
    origin: int = 0
    """The token of the write that made these passages and settings. A switch brings it along."""
    switch: Switch | None = None
    settings_token: int = 0
    """The token of the last write that changed the settings."""
    next_num: int = 1
    """The number that the next passage will get."""

    def rows(self, ids: Sequence[str]) -> list[int | None]:
        # SQLite's index of the ids is avoided: it has no checksum, so damage looks like absence.
        hashes = hash_ids(ids)
        rows = [
            base + row
            for part, base in zip(self.parts, self.bases, strict=True)
            for row in _segment(part).rows_with(hashes)
            if part.live[row]
        ]
        found = dict(zip(self.tables.ids(list(map(int, self.items(rows)))), rows, strict=True))
        return list(map(found.get, ids))

    def passages(self, rows: Sequence[int]) -> list[Passage]:
        return self.tables.passages(list(map(int, self.items(rows))))

    def digests(self) -> dict[str, bytes]:
        records = giving_way(self.tables.records(0, self.next_num))
        found = {codec.to_text(id): sha for _, id, _, sha in records}
        if len(found) != self.size:
            raise damaged(self.tables.path, "a passage is missing")
        for segment in map(_segment, self.parts):
            found |= {id: new for id, new in segment.digests.items() if found.get(id) == new[:32]}
        return found

    def mask(self, filter: Filter) -> Mask:
        try:
            return super().mask(filter)
        except MissingRowError:
            raise damaged(self.tables.path, "a passage is missing") from None

    def segments(self) -> dict[int, FileSegment]:
        """The live and pinned segments by id, preferring a form whose terms were made in memory."""
        segments = map(_segment, (*self.parts, *(self.pinned or ())))
        ordered = sorted(segments, key=lambda segment: bool(segment.stored))
        return {segment.id: segment for segment in ordered}

    @property
    def is_outdated(self) -> bool:
        """Whether other code made any of the terms in the file."""
        stamp = analysis_stamp(self.settings.analyzer)
        return self.settings.analysis is not None or any(
            (segment.stored or segment).analysis != stamp for segment in self.segments().values()
        )

    def reanalysed(self) -> "FileSnapshot":
        """This state with the running code's terms, made in memory where the file has others.

        So workers on different versions share a file without rewriting each other's segments.
        """
        if not self.is_outdated:
            return self
        stamp, segments = analysis_stamp(self.settings.analyzer), self.segments()

        def renewed(part: Part) -> list[Part]:
            segment = segments[_segment(part).id]
            # A switch can bring back rows that were gone when the terms were made.
            if segment.analysis != stamp or (
                segment.stored
                and self.tables.held(segment.items[part.live & segment.unread].tolist())
            ):
                segment = segments[segment.id] = segment.reanalysed(self.settings)
            if segment.stored is None:
                return [part]
            held, lost = _split(part, segment.unread, self.tables)
            pieces = held._replace(segment=segment), lost._replace(segment=segment.stored)
            return [piece for piece in pieces if piece.size]

        return self.replace(
            parts=[new for part in self.parts for new in renewed(part)],
            pinned=self.pinned and [new for part in self.pinned for new in renewed(part)],
        )


def _segment(part: Part) -> FileSegment:
    return cast(FileSegment, part.segment)


def _split(part: Part, absent: Mask, tables: Tables) -> tuple[Part, Part]:
    """The part's rows that the file holds, and the pinned ones that it has lost.

    Those cannot be analysed again, so they go on counting with the terms that they have.
    """
    lost = part.live & absent
    count = int(np.count_nonzero(lost))
    if count and not part.is_pinned:
        raise damaged(tables.path, "a passage is missing")
    held = part._replace(live=part.live & ~absent, size=part.size - count)
    return held, part._replace(live=lost, size=count)


def is_current(snapshot: FileSnapshot) -> bool:
    """Whether the open transaction sees this very state."""
    return snapshot.tables.execute("SELECT token FROM state") == [(snapshot.token,)]


def last_switch(tables: Tables) -> Switch | None:
    """The switch that the file's manifest records, if there is one."""
    return _switch(_document(tables, "SELECT manifest FROM state"))


def _switch(manifest: dict[str, Any]) -> Switch | None:
    return Switch(*manifest["switch"]) if manifest.get("switch") else None


def read_state(
    tables: Tables, known: FileSnapshot | None, read_settings: Callable[[Any], Settings]
) -> FileSnapshot:
    """The state that the open transaction sees. It reuses whatever `known` has that is current."""
    manifest = _document(tables, "SELECT manifest FROM state")
    segments = known.segments() if known else {}

    def parts(entries: list[tuple[int, str | None]]) -> list[Part]:
        found = []
        for id, marks in entries:
            segment = segments[id] = segments.get(id) or FileSegment(id, tables)
            if marks is None:
                found.append(Part.of(segment))
            else:
                bits = np.frombuffer(b64decode(marks), np.uint8)
                live = np.unpackbits(bits, count=len(segment)).view(bool)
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
    snapshot.tables, snapshot.token = tables, tables.execute("SELECT token FROM state")[0][0]
    snapshot.origin, snapshot.switch = manifest.get("origin", snapshot.token), _switch(manifest)
    snapshot.settings_token, snapshot.next_num = manifest["settings"], manifest["next"]
    return snapshot


def _document(tables: Tables, sql: str) -> Any:
    """The checked and decoded JSON in a table that has one row."""
    rows = tables.execute(sql)
    return codec.decode(checked(rows[0][0] if len(rows) == 1 else None, tables.path)[:-4])


def write_state(
    snapshot: FileSnapshot, settings: dict[str, Any] | None, origin: int | None = None
) -> None:
    """Save a snapshot as the file's state, under a new token.

    `settings` is its settings as JSON, or None if they have not changed. `origin` is given by a
    write that brings no new passages or settings.
    """
    tables = snapshot.tables
    snapshot.token = random_id()
    snapshot.origin = snapshot.token if origin is None else origin
    if settings is not None:
        snapshot.settings_token = snapshot.token
        tables.execute("DELETE FROM settings")
        tables.insert("settings", [(with_checksum(codec.encode(settings)),)], 1)
    manifest = {
        "parts": list(map(_entry, snapshot.parts)),
        "pinned": None if snapshot.pinned is None else list(map(_entry, snapshot.pinned)),
        "settings": snapshot.settings_token,
        "next": snapshot.next_num,
        "origin": snapshot.origin,
        "switch": snapshot.switch and list(snapshot.switch),
    }
    tables.execute("DELETE FROM state")
    tables.insert("state", [(snapshot.token, with_checksum(codec.encode(manifest)))], 2)


def _entry(part: Part) -> list[Any]:
    """A part as the manifest lists it: its segment's id, and a bitmap unless all rows are live."""
    marks = b64encode(np.packbits(part.live).tobytes()).decode()
    return [_segment(part).id, None if part.size == len(part.live) else marks]


class FileEditor(Editor):
    """An editor that writes passages and segments in the open transaction as it goes."""

    snapshot: FileSnapshot

    def __init__(self, snapshot: FileSnapshot) -> None:
        super().__init__(snapshot)
        self._tables = snapshot.tables
        self._stored = snapshot.segments()

    def drop_unused(self) -> None:
        """Delete the segments that are no longer live or pinned."""
        for id in self._stored.keys() - self.snapshot.segments().keys():
            self._stored.pop(id).delete()

    def pin(self, pinned: bool) -> None:
        self._tables.remove_retired()
        super().pin(pinned)

    def _set_parts(self, parts: list[Part]) -> None:
        super()._set_parts(parts)
        self.drop_unused()

    def _store_passages(self, passages: list[Passage]) -> list[Any]:
        first = self.snapshot.next_num
        self._tables.add_passages(first, passages)
        self.snapshot = self.snapshot.replace()
        self.snapshot.next_num += len(passages)
        return file_items(range(first, self.snapshot.next_num), passages)

    def _is_outdated(self, part: Part) -> bool:
        return _segment(part).analysis != analysis_stamp(self.snapshot.settings.analyzer)

    def _analysed(self, part: Part, advance: Callable[[int], None]) -> list[Segment]:
        nums = part.segment.items
        found = self._tables.held(nums[part.live].tolist())
        _, lost = _split(part, ~np.isin(nums, list(found)), self._tables)
        segments = [lost.compacted()] if lost.size else []
        if held := sorted(found):
            passages = [found[num] for num in held]
            self._tables.renew_digests({num: found[num] for num in held if hiding_mark(found[num])})
            segments.append(Segment.build(passages, self.snapshot.settings, advance))
            segments[-1].items = file_items(held, passages)
        return segments

    def _remove_passages(self, rows: list[int]) -> None:
        nums = list(map(int, self.snapshot.items(rows)))
        # Numbers only rise, so a live passage is pinned unless it came after all that are.
        last = max((part.segment.items[-1] for part in self.snapshot.pinned or ()), default=0)
        self._tables.retire_passages([num for num in nums if num <= last])
        self._tables.remove_passages([num for num in nums if num > last])

    def _store_part(self, part: Part) -> Part:
        if not isinstance(part.segment, Segment):
            return part
        segment = FileSegment.write(
            part.segment, analysis_stamp(self.snapshot.settings.analyzer), self._tables
        )
        self._stored[segment.id] = segment
        return part._replace(segment=segment)
