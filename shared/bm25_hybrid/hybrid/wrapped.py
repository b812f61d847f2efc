"""A user's retriever as the vector side: how far it can be widened, and what to say if it cannot.

Each adapter walks its framework's composites, and copies every part with a larger k.
"""

import logging
from dataclasses import dataclass, field

from ..filters import Filter
from ..stores.fetch import Fetched, afetch, fetch
from ..stores.probing import holds_bound_store, overrides
from ..stores.protocol import WRAPPED, GivenHits, VectorQuery, VectorResult, VectorSource
from ..stores.reader import StoreReader

_logger = logging.getLogger("bm25_hybrid")

_WITH_LLM = 4
"""How many times `fetch_k` a filtered search asks for, in its one round, if that calls an LLM."""


@dataclass
class Parts:
    """What a walk has learnt about the parts of a retriever."""

    k: int = 0
    """The largest k that the user gave a part that can be widened."""
    is_widened: bool = False
    """Whether any part can be."""
    capped: dict[str, int] = field(default_factory=dict)
    """The class of each part that cannot, with its own k, or 1 if that is unknown."""
    is_merged: bool = False
    """Whether several rankings are joined, so that cutting the result might lose one of them."""
    calls_llm: bool = False
    is_costly: bool = False
    """Whether each hit costs a model's time or a search, so that a filter must not fetch more."""
    is_bound: bool = False
    """Whether a part's client belongs to one event loop."""
    reader: StoreReader = field(default_factory=StoreReader)
    """The reader of a store that limits k, if there is one."""

    def widen(self, own_k: object, reader: StoreReader | None = None) -> None:
        """Note a part that can be widened, with the reader of its store."""
        self.is_widened, self.k = True, max(self.k, own_k if isinstance(own_k, int) else 0)
        self.is_bound |= bool(reader and reader.is_bound_to_loop)
        if reader and (reader.max_k or overrides(reader, StoreReader, "note_refusal")):
            self.reader = reader

    def cap(self, part: object) -> None:
        """Note a part that has to be called as it is."""
        self.is_bound |= holds_bound_store(part)
        limits = (getattr(part, name, None) for name in ("k", "top_k", "similarity_top_k"))
        self.capped[type(part).__name__] = next((k for k in limits if isinstance(k, int)), 1)


class WrappedSource(VectorSource):
    """A wrapped retriever, which is never changed and whose own restrictions always hold."""

    restriction = WRAPPED

    def __init__(self, parts: Parts) -> None:
        self.parts, self.retriever_k = parts, parts.k
        if parts.is_costly or parts.is_merged or parts.calls_llm or not parts.is_widened:
            self.depth = None
        self._has_warned = False

    @property
    def reader(self) -> StoreReader:
        return self.parts.reader

    @property
    def needs_callers_thread(self) -> bool:
        return self.parts.is_bound

    def fetch(self, query: VectorQuery, filter: Filter | None) -> Fetched:
        """The best `query.k` hits that pass the filter, from each ranking that it joins."""
        rounds = _Rounds(self, query.k)
        return self._settled(fetch(rounds, query, filter), rounds.last, query, filter)

    async def afetch(self, query: VectorQuery, filter: Filter | None) -> Fetched:
        """`fetch` through the retriever's async search."""
        rounds = _Rounds(self, query.k)
        return self._settled(await afetch(rounds, query, filter), rounds.last, query, filter)

    def _settled(
        self, fetched: Fetched, last: VectorResult, query: VectorQuery, filter: Filter | None
    ) -> Fetched:
        """The answer with all of a merged result, and with the shortfall that a cap has caused."""
        count, capped = len(last.hits), self.parts.capped
        if self.parts.is_merged and count > query.k:
            whole = fetch(GivenHits(), query._replace(k=count, context=last.hits), filter)
            return fetched._replace(hits=whole.hits)
        # One that gives less than its own k has no more to give.
        if not (capped and min(capped.values()) <= count < query.k):
            return fetched
        if not self._has_warned:
            self._has_warned = True
            _logger.warning(
                "%s cannot be widened, so BM25 re-ranks only %d hits and not fetch_k=%d. Make it "
                "return more, lower fetch_k, or attach to the store itself.",
                " and ".join(capped),
                count,
                query.k,
            )
        return fetched._replace(shortfall=query.k - len(fetched.hits))


class _Rounds(VectorSource):
    """A wrapped retriever during one fetch. It remembers the last round's result."""

    restriction = WRAPPED

    def __init__(self, source: WrappedSource, wanted: int) -> None:
        self._source, self.last = source, VectorResult([], None)
        if source.parts.is_costly or not source.parts.is_widened:
            self.depth = None
        elif source.parts.calls_llm:
            self.depth = _WITH_LLM * wanted
        elif source.depth:
            self.depth = source.depth

    @property
    def reader(self) -> StoreReader:
        return self._source.reader

    def may_push(self, key: str) -> bool:
        return self._source.may_push(key)

    def search(self, query: VectorQuery) -> VectorResult:
        self.last = self._source.search(query)
        return self.last

    async def asearch(self, query: VectorQuery) -> VectorResult:
        self.last = await self._source.asearch(query)
        return self.last
