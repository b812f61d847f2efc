"""What an adapter hands to the core: a source to search, and a store to read and write.

Every read of a store goes through its `StoreReader`, whether that is ours or a user's.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from ..concurrency.threads import Threads
from ..filters import Condition, Filter
from ..filters.pushdown import at_most, portable, weaken
from ..index.base import KeywordIndex
from ..passage import Passage, digest
from .reader import StoreReader

T = TypeVar("T")
PAGE = 500
"""How many passages are read from a store at a time."""
WRAPPED = "a wrapped retriever may have restrictions of its own"
"""The `restriction` of every wrapped retriever."""
NO_TEXT = "\0no text"
"""The text given to a hit that has none, so that it counts towards k and is then dropped."""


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
    """The filter for the store to apply, built only of what its reader `pushes`."""
    inline: bool = False
    """Whether the store must be called on the caller's thread, even in an async search."""
    memo: dict[Any, Any] | None = None
    """Where the rounds of one fetch keep the query's embedding, if there may be several."""


class VectorHit(NamedTuple):
    """A passage and the store's own score for it, if the store gives one."""

    passage: Passage
    score: float | None


class VectorResult(NamedTuple):
    """The hits for one `VectorQuery`, best first."""

    hits: Sequence[VectorHit]
    has_more: bool | None
    """Whether a larger k might bring more, or None if there is no telling."""
    is_near: Callable[[float], bool] | None = None
    """Whether a score passes the user's `score_threshold`, if there is one."""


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

    @property
    def reader(self) -> StoreReader:
        """The reader of the store behind it, which knows that store's filters and limits."""
        return StoreReader()

    @property
    def needs_callers_thread(self) -> bool:
        """Whether no other thread may call it, so that by default a search has no deadline."""
        return self.reader.is_bound_to_loop

    def may_push(self, key: str) -> bool:
        """Whether a condition on this key may be sent to the store. It must displace no other."""
        return False


class GivenHits(VectorSource):
    """The source behind a reranker, whose hits arrive with the call as its context."""

    depth = None
    restriction = "a reranker sees only what it is given"

    def search(self, query: VectorQuery) -> VectorResult:
        return VectorResult(query.context, has_more=False)


class PassageStore(StoreReader):
    """The truth that an index is checked against: a reader that may also write.

    It is read-only until it has `check_write`, `write` and `remove`.
    """

    skips_records = True
    has_own_search = False
    """Whether a subclass has changed the search, which may hide what a listing would show."""
    is_extended = False
    """Whether the store is sent the extended filters: the portable ones, booleans and $contains."""
    needs_ids = True
    """Whether `documents=` must have ids if it cannot be listed. If not, they go unconfirmed."""
    keyword_index: KeywordIndex | None = None
    """The index that mirrors it, once it is attached."""
    _reader: StoreReader | None = None

    @property
    def reader(self) -> StoreReader:
        """What the store is read with: itself, unless the user has a reader for it."""
        return self if self._reader is None else self._reader

    def read_with(self, reader: StoreReader | None) -> None:
        """Let the user's reader, if there is one, take the place of this one."""
        if reader is not None:
            self._reader, self.can_look_up, self.depth = reader, True, reader.depth
            reader.is_bound_to_loop |= self.is_bound_to_loop
            self.added_keys += reader.added_keys
            self.replaces_by_id |= reader.replaces_by_id
            if reader.is_distance is not None:
                self.is_distance = reader.is_distance

    def pushes(self, condition: Condition) -> Filter | None:
        is_sent = self.is_extended and not self.has_own_search
        return portable(condition, ("bool", "$contains")) if is_sent else None

    def converted(self, records: Iterable[Any]) -> Iterable[Passage]:
        """The passages for a backend's records, as the framework would return them."""
        raise NotImplementedError

    def expect(self, passages: Iterable[Passage]) -> None:
        """Hear of passages that will be looked up, for a store where an id is too little."""

    @property
    def renames_hits(self) -> bool:
        """Whether `identified` may change a hit."""
        return type(self.reader).hit_id is not StoreReader.hit_id

    def identified(self, hit: Passage) -> Passage:
        """A search's hit, under the id that the reader knows it by."""
        return hit if (id := self.reader.hit_id(hit)) == hit.id else hit.copy(id)

    def keeps(self, key: str) -> bool:
        """Whether the store holds this metadata key as passages show it, so it can filter on it."""
        return key not in self.added_keys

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


def batches(reader: StoreReader, items: list[T], size: int = PAGE) -> Iterator[list[T]]:
    """The items, in lists of at most `size` that the store can take in one request."""
    size = min(size, reader.max_batch or size)
    return (items[start : start + size] for start in range(0, len(items), size))


def in_pages(reader: StoreReader, ids: list[str]) -> Iterator[Passage]:
    """The passages that the store holds under these ids, looked up a page at a time."""
    for page in batches(reader, ids):
        yield from reader.lookup(page)


def pushable(
    reader: StoreReader, filter: Filter | None, may_push: Callable[[str], bool]
) -> Filter | None:
    """As much of a filter as the store can be sent."""
    pushed = filter and weaken(
        filter, lambda condition: reader.pushes(condition) if may_push(condition.key) else None
    )
    return at_most(pushed, reader.max_conditions) if pushed and reader.max_conditions else pushed


def retried(
    reader: StoreReader, call: Callable[[], T], plan: Callable[[], object] = lambda: None
) -> T:
    """The call's result. It is made again whenever a refusal changes `max_k` or its `plan`."""
    while True:
        tried = reader.max_k, plan()
        try:
            return call()
        except Exception as error:
            reader.note_refusal(error)
            if (reader.max_k, plan()) == tried:
                raise


def restricted_by(arguments: Collection[str]) -> str | None:
    """The `restriction` of a store that is searched with these arguments of the user's.

    A threshold is none: it says how near a vector must be, not what may be shown.
    """
    names = ", ".join(name for name in arguments if name != "score_threshold")
    return f"BM25 cannot apply the store's own {names}" if names else None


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
