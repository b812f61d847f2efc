"""What an index asks of its storage, and the editing that all storages share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import compress, count
from typing import Any

from ..passage import Passage
from ..progress import progress
from .segment import Segment
from .settings import Settings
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
        self.snapshot = self.snapshot.replace(settings=settings)

    def pin(self, pinned: bool) -> None:
        parts = [part._replace(is_pinned=True) for part in self.snapshot.parts]
        self.snapshot = self.snapshot.replace(pinned=parts if pinned else None)

    def reindex(self, settings: Settings) -> None:
        """Analyse every passage again with these settings, the pinned ones too."""
        self._analyse(settings.for_new_terms(), lambda part: True)

    def refresh(self) -> None:
        """Analyse again the passages whose terms other code made."""
        self._analyse(replace(self.snapshot.settings, analysis=None), self._is_outdated)

    def _analyse(self, settings: Settings, is_wanted: Callable[[Part], bool]) -> None:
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
                made[key(part)] = [self._store(Part.of(segment)) for segment in segments]
        self.snapshot = self.snapshot.replace(
            parts=renewed(live), pinned=pinned and renewed(pinned)
        )

    def _is_outdated(self, part: Part) -> bool:
        return True

    def _analysed(self, part: Part, advance: Callable[[int], None]) -> list[Segment]:
        """The part's live rows, with the terms that the snapshot's settings give."""
        passages = list(compress(part.segment.items, part.live))
        return [Segment.build(passages, self.snapshot.settings, advance)]

    def _set_parts(self, parts: list[Part]) -> None:
        self.snapshot = self.snapshot.replace(parts=list(map(self._store, merged(parts))))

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
