"""An index in memory. Snapshots are immutable, so a search needs no lock and a version no copy."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from itertools import chain, compress
from typing import Any, cast

from ..concurrency.forks import PerProcess
from ..concurrency.locks import ProcessLock, giving_way
from ..passage import Passage, digest
from .segment import Segment
from .settings import Settings
from .snapshot import Snapshot
from .storage import PREVIOUS, Editor, Storage, displaced_name, nested_write
from .stored_settings import analysis_versions


class MemorySnapshot(Snapshot):
    """A snapshot whose segments hold the passages themselves."""

    def rows(self, ids: Sequence[str]) -> list[int | None]:
        found: dict[str, int] = {}
        for part, base in zip(self.parts, self.bases, strict=True):
            rows = cast(Segment, part.segment).rows_by_id
            found |= {id: base + rows[id] for id in ids if id in rows and part.live[rows[id]]}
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
