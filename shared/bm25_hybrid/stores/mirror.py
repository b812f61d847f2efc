"""An index, the store that it follows, and the main safety rule between them.

A passage is shown only as its store holds it now, and within the filter. The index may lag behind
the store, so whatever only the index found goes through `confirm` first.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from ..concurrency.locks import PerProcess
from ..filters import Filter
from ..filters.dialect import to_spec
from ..index.base import KeywordIndex
from ..passage import Passage, describes, has_store_id
from .protocol import PassageStore, batches, in_pages
from .reader import StoreReader


@dataclass(frozen=True, slots=True)
class Changes:
    """How many passages a write or a sync added, changed, removed and left alone."""

    added: int = 0
    changed: int = 0
    removed: int = 0
    unchanged: int = 0
    """How many passages were neither embedded nor analysed again."""
    ids: list[str] = field(default_factory=list, repr=False)
    """After an upsert, each passage's id in the order given. After a delete, the ids removed."""
    removed_ids: list[str] = field(default_factory=list, repr=False, compare=False)
    """The ids that a write removed, by `delete` or by `replace_sources`."""


@dataclass(slots=True)
class Mirror:
    """A keyword index, the store that it follows, and which of the store's passages it holds."""

    index: KeywordIndex
    writer: PassageStore | None = None
    """The store, or None where the index is all there is."""
    subset: Filter | None = None
    """The filter that a passage must pass to be indexed."""
    is_chosen: bool = False
    """Whether the caller said which passages to index, so a sync adds no others."""
    joins_by_content: bool = False
    """Whether hits must be matched by content, as some indexed passages lack the store's id."""
    writes: int = 0
    """How many of this process's writes have reached the store, which they do before the index."""
    listing_seconds: float = 0.0
    """How long the store last took to list."""
    _locks: PerProcess[threading.RLock] = field(
        default_factory=lambda: PerProcess(threading.RLock), init=False
    )

    def __reduce__(self) -> tuple[Any, ...]:
        return Mirror, (self.index, self.writer, self.subset, self.is_chosen, self.joins_by_content)

    @property
    def store(self) -> StoreReader | None:
        """The store's reader."""
        return self.writer and self.writer.reader

    @property
    def lock(self) -> threading.RLock:
        """The lock under which one process's writes reach both sides in the same order.

        A forked child has its own, as it would wait for ever for a thread that only its parent has.
        """
        return self._locks.own()

    @property
    def identity(self) -> dict[str, Any]:
        """What the index records of the passages that it follows."""
        subset = {"subset": None if self.subset is None else to_spec(self.subset)}
        if self.store is None:
            return subset
        return {"collection": self.store.collection, **subset, "chosen": self.is_chosen}

    def check_identity(self, recorded: dict[str, Any]) -> None:
        """Raise if the index follows another collection or filter, whose passages would go."""
        identity = self.identity
        if recorded.get("collection") is None:  # Its store may have gained a reader, and a name.
            identity.pop("collection", None)
        for key, describe in (("collection", _collection), ("subset", _subset)):
            if key in recorded and key in identity and recorded[key] != identity[key]:
                raise other_mirror(describe(recorded[key]), describe(identity[key]))

    def claim(self, **notes: Any) -> None:
        """Record the identity, unless the index has another. Only one of two that race succeeds."""
        wanted = self.identity | notes

        def updated(recorded: dict[str, Any]) -> dict[str, Any]:
            self.check_identity(recorded)
            return recorded | wanted

        if updated(recorded := self.index._settings.mirror or {}) != recorded:
            self.index._update_mirror(updated)

    def admits(self, passage: Passage) -> bool:
        """Whether the passage belongs in the index."""
        return self.subset is None or self.subset.admits(passage.metadata)

    def canonical(self, ids: list[str]) -> list[str]:
        """The ids as the store would return them, without those that it cannot have."""
        valid = []
        for id in ids:
            with suppress(ValueError):
                valid.append(self.store.canonical(id) if self.store else id)
        return valid

    def match_by_content(self, hits: Sequence[Passage], index: KeywordIndex) -> list[str]:
        """The ids under which `index` holds these hits, where it does not know the store's ids."""
        taken = {hit.id for hit in hits}
        by_text = defaultdict(list)
        # The fullest description of a hit is the likeliest to be it.
        indexed = index._with_texts(hit.text for hit in hits)
        for passage in sorted(indexed, key=lambda passage: -len(passage.metadata)):
            by_text[passage.text].append(passage)
        matched = []
        for hit in hits:
            if any(passage.id == hit.id for passage in by_text[hit.text]):
                continue
            for passage in by_text[hit.text]:
                is_free = passage.id not in taken and not self.can_confirm(passage)
                if is_free and describes(passage, hit):
                    taken.add(passage.id)
                    matched.append(passage.id)
                    break
        return matched

    def can_confirm(self, passage: Passage) -> bool:
        """Whether the store can be asked for this passage by its id."""
        return self.store is not None and self.store.can_look_up and has_store_id(passage)


def other_mirror(theirs: str, ours: str) -> ValueError:
    """The error for an index that follows other passages than those asked for."""
    return ValueError(
        f"This index mirrors {theirs}, not {ours}. Give each collection and filter an index of its "
        "own, or narrow one retriever with scoped()."
    )


def _collection(name: str | None) -> str:
    return name or "a store without a name"


def _subset(spec: dict[str, Any] | None) -> str:
    return f"the subset {spec}" if spec else "every passage"


def confirm(store: StoreReader, ids: list[str], filter: Filter | None) -> dict[str, Passage]:
    """The passages with these ids that the store holds and the filter admits, by id."""
    return admitted(in_pages(store, ids), filter)


async def aconfirm(store: StoreReader, ids: list[str], filter: Filter | None) -> dict[str, Passage]:
    """`confirm` through the store's own async look-up."""
    assert store.alookup is not None
    pages = [await store.alookup(page) for page in batches(store, ids)]
    return admitted(chain.from_iterable(pages), filter)


def admitted(passages: Iterable[Passage], filter: Filter | None) -> dict[str, Passage]:
    """The passages that the filter admits, by id."""
    return {
        passage.id: passage
        for passage in passages
        if filter is None or filter.admits(passage.metadata)
    }
