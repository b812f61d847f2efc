"""What an index asks of its storage, and the editing that all storages share."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ..keyword.merging import merged
from ..keyword.segment import Segment
from ..keyword.settings import Settings
from ..keyword.snapshot import Part, Snapshot
from ..passage import Passage
from ..progress import progress

PREVIOUS = "previous"
"""The version that holds what an index was before its last switch."""


class Editor:
    """One write. Nothing shows until it ends, and nothing at all if it fails."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    def remove(self, ids: Collection[str]) -> int:
        rows = [row for row in self.snapshot.rows(list(ids)) if row is not None]
        if rows:
            self._forget(rows)
            self._set_parts(self.snapshot.without(rows))
        return len(rows)

    def add(self, passages: list[Passage], segment: Segment) -> None:
        """`segment` is made of `passages`, whose ids differ from one another."""
        self.remove([passage.id for passage in passages])
        segment.items = self._keep(passages)
        self._set_parts([*self.snapshot.parts, Part.of(segment)])

    def configure(self, settings: Settings) -> None:
        self.snapshot = self.snapshot.but(settings=settings)

    def pin(self, pinned: bool) -> None:
        parts = [part._replace(is_pinned=True) for part in self.snapshot.parts]
        self.snapshot = self.snapshot.but(pinned=parts if pinned else None)

    def reindex(self, settings: Settings) -> None:
        old, settings, parts = self.snapshot, settings.for_new_terms(), []
        with progress("Re-indexing", old.size) as advance:
            for part, base in zip(old.parts, old.bases, strict=True):
                rows = (np.flatnonzero(part.live) + base).tolist()
                segment = Segment.build(old.passages(rows), settings, advance)
                segment.items = old.items(rows)
                parts.append(self._store(Part.of(segment)))
        # Pinned statistics count the old terms, so they are pinned again from here.
        self.snapshot = old.but(parts=parts, settings=settings)
        self.pin(old.pinned is not None)

    def _set_parts(self, parts: list[Part]) -> None:
        self.snapshot = self.snapshot.but(parts=list(map(self._store, merged(parts))))

    def _keep(self, passages: list[Passage]) -> list[Any]:
        """Store passages, and return what a segment refers to them by."""
        return passages

    def _forget(self, rows: list[int]) -> None:
        pass

    def _store(self, part: Part) -> Part:
        return part


class Storage(ABC):
    read_only: bool

    def usual_cache_bytes(self, size: int) -> int:
        """How much a reader of so many passages keeps, unless it is told."""
        return 4096 * size

    @abstractmethod
    def reading(self) -> AbstractContextManager[Snapshot]:
        """The latest state, readable until the block ends. Keep the block short."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[Editor]: ...

    def check(self, passages: list[Passage]) -> None:  # noqa: B027
        """Raise what writing these would raise, if it can be known now."""

    def close(self) -> None:  # noqa: B027
        pass

    def verify(self) -> None:  # noqa: B027
        pass

    @abstractmethod
    def versions(self) -> list[str]: ...

    @abstractmethod
    def backup(self, name: str) -> None: ...

    @abstractmethod
    def version(self, name: str) -> "Storage":
        """A saved version, read-only."""

    @abstractmethod
    def switch(self, name: str) -> None: ...

    @abstractmethod
    def delete_version(self, name: str) -> None: ...
