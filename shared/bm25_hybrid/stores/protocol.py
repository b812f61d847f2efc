"""The interface that an adapter implements for the store behind an index."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from operator import is_
from typing import Any, NamedTuple

from ..concurrency.threads import Threads
from ..filters import Condition, Filter
from ..passage import Passage, digest

# The interface that an adapter implements for the vector side of a search.

WRAPPED = "a wrapped retriever may have restrictions of its own"


class VectorQuery(NamedTuple):
    text: str
    k: int
    context: Any
    """The framework's own state for this call, such as callbacks."""
    threads: Threads
    """For the blocking calls of an async search."""
    scope: Filter | None = None
    """What it rejects must stay out of traces, which reach users too."""
    pushed: Filter | None = None
    """For the store to apply; built only of what the source's `pushes` returned."""
    inline: bool = False
    """The store may be bound to the caller's thread, even in an async search."""


class VectorHit(NamedTuple):
    passage: Passage
    score: float | None


class Page(NamedTuple):
    hits: Sequence[VectorHit]
    """Best first."""
    has_more: bool | None
    """Whether a larger k might bring more. None: there is no telling."""


class VectorSource(ABC):
    depth: int | None = 1000
    """The largest k worth asking for when a filter rejects hits. None: k cannot be set."""
    own_k: int = 0
    """How many hits the user's retriever asks for. It is never narrowed by default."""
    is_distance: bool | None = None
    """Whether a lower score is better. None: read it from the order of the hits."""
    restriction: str | None = None
    """Why BM25 may not add candidates: the source has limits that the core cannot evaluate."""

    @abstractmethod
    def search(self, query: VectorQuery) -> Page: ...

    async def asearch(self, query: VectorQuery) -> Page:
        return await query.threads.run(lambda: self.search(query), query.inline)

    def pushes(self, condition: Condition) -> Filter | None:
        """A filter that the store can apply and that admits at least what `condition` does."""
        return None


class GivenHits(VectorSource):
    """The source behind a reranker: its hits arrive with the call, as the context."""

    depth = None
    restriction = "a reranker sees only what it is given"

    def search(self, query: VectorQuery) -> Page:
        return Page(query.context, has_more=False)


def restricted_by(arguments: Collection[str]) -> str | None:
    return f"BM25 cannot apply the store's own {', '.join(arguments)}" if arguments else None


PAGE = 500
"""How many passages are read from a store at a time."""


class StoreState(NamedTuple):
    """What a store can say cheaply about its content. Two differ if it changed in between."""

    size: int
    stamp: object = None
    """Anything that changes when one passage takes another's place."""
    sees_edits: bool = False
    """Whether every change shows, so that an equal state proves the store unchanged."""
    is_private: bool = False
    """Whether the store lives in this process, so that another worker has a copy of its own."""

    @classmethod
    def of_records(cls, records: Iterable[object], size: int | None = None) -> "StoreState":
        """The state of a store in this process, whose every write makes new record objects."""
        stamp = _SameObjects(records)
        return cls(len(stamp) if size is None else size, stamp, sees_edits=True, is_private=True)


class _SameObjects(list[object]):
    """A list that equals one of the very same objects. Holding them keeps their addresses taken."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list) and len(self) == len(other) and all(map(is_, self, other))


class PassageStore:
    """Where the passages really are: the truth that the index is checked against."""

    name: str = "the vector store"
    collection: str | None = None
    """Tells it from other collections, where the store has a name for it."""
    added_keys: tuple[str, ...] = ()
    """Metadata that the store puts into every passage."""
    can_look_up: bool = False
    alookup: Callable[[list[str]], Awaitable[Iterable[Passage]]] | None = None
    """A native async `lookup`. Without one, `lookup` runs in a thread."""

    def passages(self) -> Iterable[Passage]:
        """Everything in the store, without embedding anything.

        A store in this process is read a page at a time, and a write may come between pages.
        """
        raise NotImplementedError

    def state(self) -> StoreState | None:
        """The store's state, for far less than a listing costs; None if there is no way."""
        return None

    def find(self, filter: Filter) -> Iterable[Passage]:
        """At least the passages that `filter` admits."""
        return self.passages()

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        """Those of the ids that the store holds now, in any order."""
        raise NotImplementedError

    def canonical(self, id: str) -> str:
        """The id as the store would return it. Raises ValueError for one that it cannot have."""
        return id

    def is_unchanged(self, given: Passage, stored: Passage) -> bool:
        return digest(given, self.added_keys) == digest(stored, self.added_keys)

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        """Raise if the store could not take these. `replaces`: it has some of their ids already."""
        raise TypeError(f"{self.name} is read-only here. Write to it directly, then call sync().")

    def check_removal(self) -> None:
        """Raise if the store cannot delete."""
        self.check_write([], replaces=True)

    def write(self, passages: list[Passage], old: Mapping[str, Passage]) -> None:
        """Embed and store. `old` has the passages that these replace, by id or by source.

        Whichever step fails, the store keeps the old or the new version of every passage.
        """
        raise NotImplementedError

    def remove(self, ids: list[str]) -> None:
        """The store holds all of them, and there is at least one."""
        raise NotImplementedError

    def with_spares(self, ids: list[str]) -> set[str]:
        """Those of the ids that have a spare copy, which a failed replacement left behind."""
        return set()

    def remove_spares(self, ids: list[str]) -> None:
        """Delete the spare copies of these passages."""


def in_pages(store: PassageStore, ids: list[str]) -> Iterator[Passage]:
    """Those of the ids that the store holds, each page looked up only when it is reached."""
    for start in range(0, len(ids), PAGE):
        yield from store.lookup(ids[start : start + PAGE])


def look_up(store: PassageStore, ids: list[str]) -> dict[str, Passage]:
    return {passage.id: passage for passage in in_pages(store, ids)}


def check_each(
    store: str, passages: Iterable[Passage], validate: Callable[[str, Any], object]
) -> None:
    """Run a store's own check on each metadata entry, so that a refusal can name it."""
    for passage in passages:
        try:
            passage.text.encode()
        except UnicodeEncodeError:
            raise ValueError(
                f"Passage {passage.id!r} has a lone surrogate, which {store} cannot store. "
                "Remove it."
            ) from None
        for key, value in passage.metadata.items():
            try:
                validate(key, value)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"Passage {passage.id!r}: {store} cannot store metadata key {key!r} ({error}). "
                    "Nothing was written; convert the value or remove the key."
                ) from None
