"""The interface that an adapter implements for a vector store or a retriever."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from ..filters import Condition, Filter
from ..passage import Passage

WRAPPED = "a wrapped retriever may have restrictions of its own"


class VectorQuery(NamedTuple):
    text: str
    k: int
    filter: Filter | None
    """The core applies it to the hits. A source uses it only to keep the others out of traces."""
    context: Any
    """The framework's own state for this call, such as callbacks."""
    pushed: Filter | None = None
    """For the store to apply; built only of what the source's `pushes` returned."""


class VectorHit(NamedTuple):
    passage: Passage
    score: float | None


class Page(NamedTuple):
    hits: Sequence[VectorHit]
    """Best first."""
    has_more: bool
    """Whether a larger k might bring more."""


class PassageStore:
    """Where the passages really are: the truth that the index is checked against."""

    name: str = "the vector store"
    can_look_up: bool = False
    alookup: Callable[[list[str]], Awaitable[Iterable[Passage]]] | None = None
    """A native async `lookup`. Without one, `lookup` runs in a thread."""

    def passages(self) -> Iterable[Passage]:
        """Everything in the store, without embedding anything."""
        raise NotImplementedError

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        """Those of the ids that the store holds now, in any order."""
        raise NotImplementedError


class VectorSource(ABC):
    depth: int | None = 1000
    """The largest k worth asking for when a filter rejects hits. None: k cannot be set."""
    is_distance: bool | None = None
    """Whether a lower score is better. None: read it from the order of the hits."""
    restriction: str | None = None
    """Why BM25 may not add candidates: the source has limits that the core cannot evaluate."""

    @abstractmethod
    def search(self, query: VectorQuery) -> Page: ...

    async def asearch(self, query: VectorQuery) -> Page:
        return await asyncio.to_thread(self.search, query)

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


def overrides(value: object, base: type, method: str) -> bool:
    return getattr(type(value), method) is not getattr(base, method)


def is_a(value: object, package: str, name: str) -> bool:
    """`isinstance` for a store whose package need not be installed."""
    return any(
        each.__name__ == name and f"{each.__module__}.".startswith(f"{package}.")
        for each in type(value).__mro__
    )
