"""A configured retriever without a framework. The adapters wrap one of these."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from .. import checks
from ..filters import Filter, FilterSpec, both, parse_filter, parse_scope
from ..keyword.index import INDEX_OPTIONS, Index
from ..passage import Passage, kept_apart
from ..results import SearchResult
from ..vector.attach import attach
from ..vector.deadline import Deadlines
from ..vector.source import VectorQuery, VectorSource
from ..vector.twins import Twins
from . import steps
from .options import SEARCH_OPTIONS, Options
from .steps import Lookup, Outcome, Steps

_KEYWORD_OPTIONS = ("k", "min_strength")


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class Pipeline:
    source: VectorSource | None
    """None for BM25 alone."""
    index: Index
    """Stays empty for a restricted source, and then only carries the settings."""
    options: Options = field(default_factory=Options)
    filter: Filter | None = None
    is_scoped: bool = False
    twins: Twins = field(default_factory=Twins)
    deadlines: Deadlines = field(default_factory=Deadlines)

    @classmethod
    def build(
        cls,
        source: VectorSource | None,
        passages: Iterable[Passage] | None = None,
        *,
        argument: str = "documents=",
        index: Index | None = None,
        **options: Any,
    ) -> "Pipeline":
        """Check the options, then index the source's passages, or the given ones."""
        if index is not None and not isinstance(index, Index):
            raise TypeError(f"index must be a bm25_hybrid.Index, not {type(index).__name__}.")
        settings = {name: options.pop(name) for name in INDEX_OPTIONS if name in options}
        if source is not None and source.restriction:
            if index is not None:
                raise ValueError(f"index= cannot be used here: {source.restriction}. Leave it out.")
            return cls(source, Index(**settings)).with_options(**options)
        if index is None:
            index = Index(**settings)
        elif settings:
            index = index.with_options(**settings)
        pipeline = cls(source, index).with_options(**options)
        if source is None:
            index.upsert(kept_apart(passages or ()))
            return pipeline
        stored, unresolved = attach(source, passages, argument, pipeline.options.allow_unconfirmed)
        index.upsert([*stored, *unresolved])
        return replace(pipeline, twins=Twins(unresolved))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Pipeline":
        # Copies of a retriever share its store and index.
        return self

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
            has_index = self.source is None or not self.source.restriction
            index = index.with_options(**settings) if has_index else index.emptied(**settings)
        return replace(self, index=index, options=self.options.updated(**options), filter=filter)

    def scoped(self, filter: FilterSpec) -> "Pipeline":
        return replace(self, filter=both(self.filter, parse_scope(filter)), is_scoped=True)

    def writable_index(self) -> Index:
        if self.is_scoped:
            raise AttributeError("A scoped retriever is read-only and does not show its index.")
        return self.index

    def passages(self) -> list[Passage]:
        """The indexed passages that the filter admits."""
        filter = self.filter
        return [each for each in self.index if filter is None or filter.admits(each.metadata)]

    def search(self, query: str, context: Any = None, has_vector: bool = False) -> SearchResult:
        """`context` goes to the source; `has_vector` says that it can answer a blank query."""
        return self._run(steps.search(self, checks.query(query), context, has_vector)).result

    async def asearch(self, query: str, context: Any = None, has_vector: bool = False) -> SearchResult:
        outcome = await self._arun(steps.search(self, checks.query(query), context, has_vector))
        return outcome.result

    def _run(self, search: Steps) -> Outcome:
        request = _advance(search, None)
        while not isinstance(request, Outcome):
            try:
                answer = self._answer(request)
            except Exception as error:
                answer = error
            request = _advance(search, answer)
        return request

    async def _arun(self, search: Steps) -> Outcome:
        # Analysis and scoring run in a thread, so that they never hold up the event loop.
        request = await asyncio.to_thread(_advance, search, None)
        while not isinstance(request, Outcome):
            try:
                answer = await self._aanswer(request)
            except Exception as error:
                answer = error
            request = await asyncio.to_thread(_advance, search, answer)
        return request

    def _answer(self, request: VectorQuery | Lookup) -> object:
        source = self.source
        assert source is not None
        if isinstance(request, VectorQuery):
            return source.search(request)
        return self.deadlines.run(lambda: list(source.lookup(request.ids)), self.options.vector_timeout)

    async def _aanswer(self, request: VectorQuery | Lookup) -> object:
        source, seconds = self.source, self.options.vector_timeout
        assert source is not None
        if isinstance(request, VectorQuery):
            return await source.asearch(request)
        if source.alookup:
            return await asyncio.wait_for(source.alookup(request.ids), seconds)
        return await self.deadlines.arun(lambda: list(source.lookup(request.ids)), seconds)


def _advance(search: Steps, answer: object) -> VectorQuery | Lookup | Outcome:
    try:
        return search.throw(answer) if isinstance(answer, Exception) else search.send(answer)
    except StopIteration as done:
        outcome: Outcome = done.value
        return outcome
