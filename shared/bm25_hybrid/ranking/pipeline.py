"""A configured retriever without a framework. The adapters wrap one of these."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from .. import checks
from ..explain.report import Explanation
from ..filters import Filter, FilterSpec, both, parse_filter, parse_scope
from ..keyword.index import INDEX_OPTIONS, Index
from ..passage import Passage, has_store_id, kept_apart
from ..results import SearchResult
from ..vector.attach import attach
from ..vector.deadline import Deadlines
from ..vector.source import PassageStore, VectorHit, VectorQuery, VectorSource
from ..vector.twins import Twins
from . import steps
from .options import SEARCH_OPTIONS, Options
from .steps import Lookup, Steps, T

_KEYWORD_OPTIONS = ("k", "min_strength", "allow_unconfirmed", "vector_timeout")


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class Pipeline:
    source: VectorSource | None
    """None for BM25 alone."""
    store: PassageStore | None
    index: Index
    """Stays empty for a restricted source, and then only carries the settings."""
    options: Options = field(default_factory=Options)
    filter: Filter | None = None
    scope: Filter | None = None
    """The part of `filter` beyond which nothing may be shown, not even that it exists."""
    twins: Twins = field(default_factory=Twins)
    deadlines: Deadlines = field(default_factory=Deadlines)

    @classmethod
    def build(
        cls,
        source: VectorSource | None,
        store: PassageStore | None = None,
        passages: Iterable[Passage] | None = None,
        /,
        index: Index | None = None,
        **options: Any,
    ) -> "Pipeline":
        """Check the options, then index the store's passages, or the given ones."""
        if index is not None and not isinstance(index, Index):
            raise TypeError(f"index must be a bm25_hybrid.Index, not {type(index).__name__}.")
        settings = {name: options.pop(name) for name in INDEX_OPTIONS if name in options}
        if source is not None and source.restriction:
            if index is not None:
                raise ValueError(f"index= cannot be used here: {source.restriction}. Leave it out.")
            return cls(source, None, Index(**settings)).with_options(**options)
        if index is None:
            index = Index(**settings)
        elif settings:
            index = index.with_options(**settings)
        pipeline = cls(source, store, index).with_options(**options)
        if store is None:
            index.upsert(kept_apart(passages or ()))
            return pipeline
        stored, unresolved = attach(store, passages, pipeline.options.allow_unconfirmed)
        index.upsert([*stored, *unresolved])
        return replace(pipeline, twins=Twins(unresolved))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Pipeline":
        # Copies of a retriever share its store and index.
        return self

    @property
    def has_index(self) -> bool:
        return self.source is None or not self.source.restriction

    def with_options(self, **options: Any) -> "Pipeline":
        """A filter is ANDed with the one in force, so no copy ever sees more than its original."""
        if not options:
            return self
        own = _KEYWORD_OPTIONS if self.source is None else SEARCH_OPTIONS
        checks.known(options, ("filter", *own, *INDEX_OPTIONS))
        filter = both(self.filter, parse_filter(options.pop("filter", None)))
        settings = {name: options.pop(name) for name in INDEX_OPTIONS if name in options}
        index = self.index
        if settings:
            index = index.with_options(**settings) if self.has_index else index.emptied(**settings)
        return replace(self, index=index, options=self.options.updated(**options), filter=filter)

    def scoped(self, filter: FilterSpec) -> "Pipeline":
        narrowed = both(self.filter, parse_scope(filter))
        return replace(self, filter=narrowed, scope=narrowed)

    def writable_index(self) -> Index:
        if self.scope:
            raise AttributeError("A scoped retriever is read-only and does not show its index.")
        return self.index

    def passages(self) -> list[Passage]:
        """The indexed passages that the filter admits."""
        filter = self.filter
        return [each for each in self.index if filter is None or filter.admits(each.metadata)]

    def can_confirm(self, passage: Passage) -> bool:
        return self.store is not None and has_store_id(passage) and passage.id not in self.twins.ids

    def search(self, query: str, context: Any = None, has_vector: bool = False) -> SearchResult:
        """`context` goes to the source; `has_vector` says that it can answer a blank query."""
        return self._run(steps.search(self, checks.query(query), context, has_vector)).result

    async def asearch(
        self, query: str, context: Any = None, has_vector: bool = False
    ) -> SearchResult:
        return (
            await self._arun(steps.search(self, checks.query(query), context, has_vector))
        ).result

    def rerank(self, query: str, hits: Sequence[VectorHit]) -> SearchResult:
        """For a source of `GivenHits`. All of them count, however many they are."""
        return self.with_options(fetch_k=max(len(hits), 1)).search(query, hits, has_vector=True)

    def explain(
        self, query: str, expected: str | None, context: Any = None, has_vector: bool = False
    ) -> Explanation:
        return self._run(steps.explain(self, checks.query(query), expected, context, has_vector))

    async def aexplain(
        self, query: str, expected: str | None, context: Any = None, has_vector: bool = False
    ) -> Explanation:
        return await self._arun(
            steps.explain(self, checks.query(query), expected, context, has_vector)
        )

    def _run(self, work: Steps[T]) -> T:
        request = _advance(work, None)
        while not isinstance(request, StopIteration):
            try:
                answer = self._answer(request)
            except Exception as error:
                answer = error
            request = _advance(work, answer)
        return cast(T, request.value)

    async def _arun(self, work: Steps[T]) -> T:
        # Analysis and scoring run in a thread, so that they never hold up the event loop.
        request = await asyncio.to_thread(_advance, work, None)
        while not isinstance(request, StopIteration):
            try:
                answer = await self._aanswer(request)
            except Exception as error:
                answer = error
            request = await asyncio.to_thread(_advance, work, answer)
        return cast(T, request.value)

    def _answer(self, request: VectorQuery | Lookup) -> object:
        if isinstance(request, VectorQuery):
            assert self.source is not None
            return self.source.search(request)
        return self.deadlines.run(request.run, self.options.vector_timeout)

    async def _aanswer(self, request: VectorQuery | Lookup) -> object:
        if isinstance(request, VectorQuery):
            assert self.source is not None
            return await self.source.asearch(request)
        if request.store.alookup:
            return await asyncio.wait_for(
                request.store.alookup(request.ids), self.options.vector_timeout
            )
        return await self.deadlines.arun(request.run, self.options.vector_timeout)


def _advance(work: Steps[T], answer: object) -> VectorQuery | Lookup | StopIteration:
    try:
        return work.throw(answer) if isinstance(answer, Exception) else work.send(answer)
    except StopIteration as done:
        # Returned, because a future cannot raise it.
        return done.with_traceback(None)
