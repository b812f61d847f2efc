"""The store protocol: what the core asks of whatever holds the vectors and the passages.

A `VectorSource` can only be searched, like a wrapped retriever. A `PassageStore` extends it with
reading and writing, so that a keyword index can mirror it.

To add a store:

1. In an adapter's `stores/` folder, subclass `LangChainStore` or `LlamaIndexStore`. Each is a whole
   `PassageStore` over the methods that its framework's stores share, so no method is required.
   A LangChain store that lacks `similarity_search_with_score` only re-ranks.
2. Override what your store does better or differently. Each of these is optional:
   - `passages` lists the store, so that users need not pass `documents=`.
   - `state` lets a refresh skip a store that has not changed.
   - `lookup`, with `can_look_up`, confirms BM25's hits, so that no deleted passage is returned.
   - `pushes` and `find` let the store apply filters, in place of fetching more. In LangChain,
     set `supported` and write `native_filter` rather than `pushes`.
   - `depth`, `is_distance`, `collection` and `canonical` describe its limit, scores, name and ids.
   - `replaces_by_id` says that adding an id again replaces its passage in one step. Without it, a
     replacement is staged through a spare copy (see `staging`).
   - `check_write`, `write` and `remove` take over where the framework's own calls will not do.
3. Register the class in that folder's `__init__.py`, by the package and name of the store's class.
4. Put calls to the store's own client in `backends`, where both adapters can use them.

Outside those two base classes, a `VectorSource` requires `search`. A `PassageStore` requires
`passages` or `lookup`, and is read-only until it has `check_write`, `write` and `remove`.
"""

from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from operator import is_
from typing import Any, NamedTuple

from ..concurrency.threads import Threads
from ..filters import Condition, Filter
from ..passage import Passage, digest

PAGE = 500
"""How many passages are read from a store at a time."""
WRAPPED = "a wrapped retriever may have restrictions of its own"
"""The `restriction` of every wrapped retriever."""


class VectorQuery(NamedTuple):
    """One request for the `k` passages nearest to a text."""

    text: str
    k: int
    context: Any
    """The framework's own state for this call, such as callbacks."""
    threads: Threads
    """Where an async search runs its blocking calls."""
    scope: Filter | None = None
    """A filter whose rejected hits must stay out of traces, which reach users too."""
    pushed: Filter | None = None
    """The filter for the store to apply, built only of what the source's `pushes` returned."""
    inline: bool = False
    """Whether the store must be called on the caller's thread, even in an async search."""


class VectorHit(NamedTuple):
    """A passage and the store's own score for it, if the store gives one."""

    passage: Passage
    score: float | None


class VectorResult(NamedTuple):
    """The hits for one `VectorQuery`, best first."""

    hits: Sequence[VectorHit]
    has_more: bool | None
    """Whether a larger k might bring more, or None if there is no telling."""


class StoreState(NamedTuple):
    """What a store can say cheaply about its content. Different states prove a change."""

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


class VectorSource:
    """The vector side of a search."""

    depth: int | None = 1000
    """The largest k worth asking for when a filter rejects hits, or None if k cannot be set."""
    retriever_k: int = 0
    """How many hits the user's retriever asks for. The default `fetch_k` is never smaller."""
    is_distance: bool | None = None
    """Whether a lower score is better, or None to read that from the order of the hits."""
    restriction: str | None = None
    """Why BM25 may not add candidates, if the source has limits that the core cannot evaluate."""

    def search(self, query: VectorQuery) -> VectorResult:
        """The `query.k` nearest passages among those that `query.pushed` admits."""
        raise NotImplementedError

    async def asearch(self, query: VectorQuery) -> VectorResult:
        """The same as `search`, which by default runs in a thread."""
        return await query.threads.run(lambda: self.search(query), query.inline)

    def pushes(self, condition: Condition) -> Filter | None:
        """A filter that the store can apply and that admits at least what `condition` does.

        None leaves the condition to the core, which applies the whole filter to every hit anyway.
        """
        return None


class GivenHits(VectorSource):
    """The source behind a reranker, whose hits arrive with the call as its context."""

    depth = None
    restriction = "a reranker sees only what it is given"

    def search(self, query: VectorQuery) -> VectorResult:
        return VectorResult(query.context, has_more=False)


class PassageStore(VectorSource):
    """A source that also holds the passages: the truth that the index is checked against.

    It needs no `search` where it is only mirrored, as a docstore is, or where another source
    searches it, as LlamaIndex's retriever does.
    """

    name: str = "the vector store"
    collection: str | None = None
    """The name that tells it from other collections, if it has one. An index records it."""
    added_keys: tuple[str, ...] = ()
    """The metadata keys that the store puts into every passage."""
    can_look_up: bool = False
    """Whether `lookup` is implemented."""
    alookup: Callable[[list[str]], Awaitable[Iterable[Passage]]] | None = None
    """A native async `lookup`. Without one, `lookup` runs in a thread."""

    def passages(self) -> Iterable[Passage]:
        """Every passage in the store, without embedding anything.

        It raises NotImplementedError if the store cannot be listed. A store in this process is read
        a page at a time, and a write may come between pages.
        """
        raise NotImplementedError

    def state(self) -> StoreState | None:
        """The store's state, if it can be had for far less than a listing costs."""
        return None

    def find(self, filter: Filter) -> Iterable[Passage]:
        """At least the passages that `filter` admits."""
        return self.passages()

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        """The passages that the store holds now under these ids, in any order."""
        raise NotImplementedError

    def canonical(self, id: str) -> str:
        """The id as the store would return it. Raises ValueError for one that it cannot have."""
        return id

    def is_unchanged(self, given: Passage, stored: Passage) -> bool:
        """Whether writing `given` over `stored` can be skipped."""
        return digest(given, self.added_keys) == digest(stored, self.added_keys)

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        """Raise if the store could not take these passages, of which it `replaces` some."""
        raise TypeError(f"{self.name} is read-only here. Write to it directly, then call sync().")

    def check_removal(self) -> None:
        """Raise if the store cannot delete."""
        self.check_write([], replaces=True)

    def write(self, passages: list[Passage], old: Mapping[str, Passage]) -> None:
        """Embed and store the passages. `old` has those that they replace, by id or by source.

        Whichever step fails, the store must keep the old or the new version of every passage.
        """
        raise NotImplementedError

    def remove(self, ids: list[str]) -> None:
        """Delete these passages. There is at least one, and the store holds them all."""
        raise NotImplementedError

    def with_spares(self, ids: list[str]) -> set[str]:
        """Those of the ids that have a spare copy, which a failed replacement left behind."""
        return set()

    def remove_spares(self, ids: list[str]) -> None:
        """Delete the spare copies of these passages."""


def in_pages(store: PassageStore, ids: list[str]) -> Iterator[Passage]:
    """The passages that the store holds under these ids, looked up a page at a time."""
    for start in range(0, len(ids), PAGE):
        yield from store.lookup(ids[start : start + PAGE])


def restricted_by(arguments: Collection[str]) -> str | None:
    """The `restriction` of a store that is searched with these arguments of the user's."""
    return f"BM25 cannot apply the store's own {', '.join(arguments)}" if arguments else None


def check_dimensions(vectors: Iterable[Sequence[float]], dimensions: int) -> None:
    """Raise for a vector of another size, which some stores take and then fail on every search."""
    if any(len(vector) != dimensions for vector in vectors):
        raise ValueError(f"The embeddings do not have the store's {dimensions} dimensions")


def check_passages(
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
