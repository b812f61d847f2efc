"""What an index asks of its storage, the editing that all storages share, and storage in memory.

Snapshots are immutable, so in memory a search needs no lock and a version no copy.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from itertools import chain, compress, count
from typing import Any, cast

from ..concurrency.locks import PerProcess, ProcessLock, giving_way
from ..display import progress
from ..passage import Passage, digest
from .segment import Segment
from .settings import Settings, analysis_versions
from .snapshot import Part, Snapshot, merged

PREVIOUS = "previous"
"""The version that holds what an index was before its last switch."""


def displaced_name(
    name: str, switched_to: Collection[str | None], names: Collection[str]
) -> str | None:
    """The name under which a switch to `name` keeps the old "previous", or None if it drops it.

    `switched_to` names the version that the live state came from. Going there again may be a retry
    or a second worker's turn, which must not destroy the state from before the first switch.
    """
    if name == PREVIOUS or name not in switched_to or PREVIOUS not in names:
        return None
    numbered = (f"{PREVIOUS}-{number}" for number in count(1))
    return next(free for free in numbered if free not in names)


def nested_write() -> RuntimeError:
    """The error for a write that starts inside another, as from the generator that feeds it."""
    return RuntimeError(
        "This thread is already writing to the index, and would wait for itself. "
        "Collect the passages in a list first."
    )


class Editor:
    """One write, which builds the next snapshot. Nothing shows until it ends, or if it fails.

    As it stands, it edits an index in memory. A file overrides the private steps to write its rows.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    def remove(self, ids: Collection[str]) -> int:
        """Delete the passages with these ids, and return how many there were."""
        rows = [row for row in self.snapshot.rows(list(ids)) if row is not None]
        if rows:
            self._remove_passages(rows)
            self._set_parts(self.snapshot.without(rows))
        return len(rows)

    def add(self, passages: list[Passage], segment: Segment) -> None:
        """Add passages with distinct ids, given their segment, and replace any with those ids."""
        self.remove([passage.id for passage in passages])
        segment.items = self._store_passages(passages)
        self._set_parts([*self.snapshot.parts, Part.of(segment)])

    def configure(self, settings: Settings) -> None:
        self.snapshot = self.snapshot.replace(settings=settings)

    def pin(self, pinned: bool) -> None:
        """Take statistics from today's parts from now on, or stop doing so."""
        parts = [part._replace(is_pinned=True) for part in self.snapshot.parts]
        self.snapshot = self.snapshot.replace(pinned=parts if pinned else None)

    def reindex(self, settings: Settings) -> None:
        """Analyse every passage again with these settings, the pinned ones too."""
        self._analyse(settings.for_new_terms(), lambda part: True)

    def refresh(self) -> None:
        """Analyse again the passages whose terms other code made."""
        self._analyse(replace(self.snapshot.settings, analysis=None), self._is_outdated)

    def _analyse(self, settings: Settings, is_wanted: Callable[[Part], bool]) -> None:
        """Apply the settings, and make the terms of the wanted parts again."""

        def key(part: Part) -> tuple[int, bytes]:
            return id(part.segment), part.live.tobytes()

        def renewed(parts: Sequence[Part]) -> list[Part]:
            return [
                new._replace(is_pinned=part.is_pinned)
                for part in parts
                for new in made.get(key(part), [part])
            ]

        self.configure(settings)
        live, pinned = self.snapshot.parts, self.snapshot.pinned
        # A part that is both live and pinned is analysed once.
        wanted = {key(part): part for part in (*(pinned or ()), *live) if is_wanted(part)}
        made = {}
        with progress("Re-indexing", sum(part.size for part in wanted.values())) as advance:
            for part in wanted.values():
                segments = self._analysed(part, advance)
                made[key(part)] = [self._store_part(Part.of(segment)) for segment in segments]
        self.snapshot = self.snapshot.replace(
            parts=renewed(live), pinned=pinned and renewed(pinned)
        )

    def _is_outdated(self, part: Part) -> bool:
        """Whether other code may have made the part's terms."""
        return True

    def _analysed(self, part: Part, advance: Callable[[int], None]) -> list[Segment]:
        """The part's live rows, with the terms that the snapshot's settings give."""
        passages = list(compress(part.segment.items, part.live))
        return [Segment.build(passages, self.snapshot.settings, advance)]

    def _set_parts(self, parts: list[Part]) -> None:
        """Make these the snapshot's parts, after any merges that are due."""
        self.snapshot = self.snapshot.replace(parts=list(map(self._store_part, merged(parts))))

    def _store_passages(self, passages: list[Passage]) -> list[Any]:
        """Store passages, and return what a segment refers to them by."""
        return passages

    def _remove_passages(self, rows: list[int]) -> None:
        """Let go of the passages in these rows."""

    def _store_part(self, part: Part) -> Part:
        """Store a part's segment if it is new, and return the part as it is stored."""
        return part


class Storage(ABC):
    """Where an index keeps its live state and its saved versions."""

    read_only: bool

    def usual_cache_bytes(self, size: int) -> int:
        """The size of a reader's cache for this many passages, unless the user sets one."""
        return 4096 * size

    @abstractmethod
    def reading(self) -> AbstractContextManager[Snapshot]:
        """The latest state, readable until the block ends. Keep the block short."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[Editor]:
        """An editor of the latest state, one writer at a time. It commits if the block succeeds."""

    def check(self, passages: list[Passage]) -> None:  # noqa: B027
        """Raise what writing these passages would raise, if that can be known now."""

    def close(self) -> None:  # noqa: B027
        """Let go of whatever is open. A later call opens it again."""

    def verify(self) -> None:  # noqa: B027
        """Raise if anything that is stored is damaged."""

    @abstractmethod
    def versions(self) -> list[str]:
        """The names of the saved versions, sorted."""

    @abstractmethod
    def backup(self, name: str) -> None:
        """Save the live state under this name, in place of any version that has it."""

    @abstractmethod
    def version(self, name: str) -> "Storage":
        """A saved version, read-only."""

    @abstractmethod
    def switch(self, name: str) -> None:
        """Make a saved version the live state, and save the one that it replaces as `PREVIOUS`."""

    @abstractmethod
    def delete_version(self, name: str) -> None: ...


class MemorySnapshot(Snapshot):
    """A snapshot whose segments hold the passages themselves."""

    def rows(self, ids: Sequence[str]) -> list[int | None]:
        found: dict[str, int] = {}
        for part, base in zip(self.parts, self.bases, strict=True):
            rows = cast(Segment, part.segment).rows_by_id
            live = part.live.data
            found |= {id: base + row for id in ids if (row := rows.get(id, -1)) >= 0 and live[row]}
        return list(map(found.get, ids))

    def passages(self, rows: Sequence[int]) -> list[Passage]:
        return self.items(rows)

    def digests(self) -> dict[str, bytes]:
        passages = chain.from_iterable(
            compress(part.segment.items, part.live) for part in self.parts
        )
        return {passage.id: digest(passage) for passage in giving_way(passages)}


class MemoryStorage(Storage):
    """The live snapshot and the saved ones. A write ends by replacing the live one."""

    _switched_to: str | None = None

    def __init__(self, snapshot: Snapshot, read_only: bool = False) -> None:
        self._snapshot = snapshot
        self.read_only = read_only
        self._versions: dict[str, Snapshot] = {}
        self._locks = ProcessLock()
        self._writers: PerProcess[set[int]] = PerProcess(set)
        """The threads that are writing, or waiting to."""

    @classmethod
    def empty(cls, settings: Settings) -> "MemoryStorage":
        return cls(MemorySnapshot((), settings))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"made_by": self._made_by()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickle, and analyse the passages again if other code made their terms."""
        vars(self).update(state)
        if vars(self).pop("made_by") == self._made_by():
            return
        editors = {old: Editor(old) for old in (self._snapshot, *self._versions.values())}
        for editor in editors.values():
            editor.refresh()
        self._snapshot = editors[self._snapshot].snapshot
        self._versions = {name: editors[old].snapshot for name, old in self._versions.items()}

    def _made_by(self) -> set[str]:
        """The versions of the analysis that this process would use for these snapshots."""
        snapshots = self._snapshot, *self._versions.values()
        return {analysis_versions(snapshot.settings.analyzer) for snapshot in snapshots}

    def reading(self) -> AbstractContextManager[Snapshot]:
        return nullcontext(self._snapshot)

    @contextmanager
    def writing(self) -> Iterator[Editor]:
        self.check([])
        thread, writers = threading.get_ident(), self._writers.own()
        if thread in writers:
            raise nested_write()
        try:
            writers.add(thread)
            with self._locks.own():
                editor = Editor(self._snapshot)
                yield editor
                self._snapshot = editor.snapshot
        finally:
            writers.discard(thread)

    def check(self, passages: list[Passage]) -> None:
        if self.read_only:
            raise PermissionError("A saved version is read-only. Write to the live index.")

    def versions(self) -> list[str]:
        return sorted(self._versions)

    def backup(self, name: str) -> None:
        self.check([])
        snapshot = self._snapshot
        self._versions[name] = snapshot.replace(settings=replace(snapshot.settings, version=name))

    def version(self, name: str) -> Storage:
        return MemoryStorage(self._versions[name], read_only=True)

    def switch(self, name: str) -> None:
        with self.writing() as editor:
            live, saved = editor.snapshot, self._versions[name]
            if saved is live:
                return
            switched_to = self._switched_to, live.settings.version
            if displaced := displaced_name(name, switched_to, self._versions):
                self._versions[displaced] = self._versions[PREVIOUS]
            editor.snapshot, self._versions[PREVIOUS], self._switched_to = saved, live, name

    def delete_version(self, name: str) -> None:
        del self._versions[name]
