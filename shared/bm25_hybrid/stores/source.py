"""The interface that an adapter implements for the vector side of a search."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from ..concurrency.threads import Threads
from ..filters import Condition, Filter
from ..passage import Passage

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
