"""Any VectorStore, through the methods that they all have."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.documents import Document
from langchain_core.vectorstores import VectorStore

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition, Filter
from bm25_hybrid.vector.source import (
    Page,
    PassageStore,
    VectorHit,
    VectorQuery,
    VectorSource,
    overrides,
    restricted_by,
)

from ..convert import to_document, to_passage

Scored = Sequence[tuple[Document, float | None]]


class StoreSource(VectorSource, PassageStore):
    def __init__(self, store: VectorStore, search_kwargs: dict[str, Any]) -> None:
        if "k" in search_kwargs:
            raise ValueError(
                "Pass fetch_k= for the size of the vector search, not k in search_kwargs."
            )
        self.store: Any = store
        self.name = type(store).__name__
        self.can_look_up = overrides(store, VectorStore, "get_by_ids")
        self.run: dict[str, Any] = {"name": self.name}
        """How the search appears in traces."""
        self.own_kwargs = {
            name: value for name, value in search_kwargs.items() if value is not None
        }
        self.restriction = restricted_by(self.own_kwargs)
        if type(self) is StoreSource and overrides(store, VectorStore, "aget_by_ids"):
            self.alookup = self._alookup
        self.has_scores = _has_scores(store)

    def pushes(self, condition: Condition) -> Filter | None:
        # Ours would replace the user's own.
        return None if self.own_kwargs else self.supported(condition)

    def supported(self, condition: Condition) -> Filter | None:
        return None

    def native_filter(self, filter: Filter) -> Any:
        raise NotImplementedError

    def widened(self, kwargs: dict[str, Any], k: int) -> dict[str, Any]:
        return kwargs | {"k": k}

    def has_more(self, query: VectorQuery, count: int) -> bool:
        return count >= query.k

    def passage(self, document: Document) -> Passage:
        return to_passage(document)

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        return map(self.passage, self.store.get_by_ids(ids))

    async def _alookup(self, ids: list[str]) -> Iterable[Passage]:
        return map(self.passage, await self.store.aget_by_ids(ids))

    def search(self, query: VectorQuery) -> Page:
        run = self._is_traced(query) and self._child(query).on_retriever_start(
            None, query.text, name=self.run["name"]
        )
        try:
            page = self._page(self.scored(query.text, self._kwargs(query)), query)
        except Exception as error:
            if run:
                run.on_retriever_error(error)
            raise
        if run:
            run.on_retriever_end(_visible(page, query))
        return page

    async def asearch(self, query: VectorQuery) -> Page:
        run = self._is_traced(query) and await self._child(query).on_retriever_start(
            None, query.text, name=self.run["name"]
        )
        try:
            page = self._page(await self.ascored(query.text, self._kwargs(query)), query)
        except Exception as error:
            if run:
                await run.on_retriever_error(error)
            raise
        if run:
            await run.on_retriever_end(_visible(page, query))
        return page

    def scored(self, text: str, kwargs: dict[str, Any]) -> Scored:
        if self.has_scores:
            with suppress(NotImplementedError):
                return list(self.store.similarity_search_with_score(text, **kwargs))
        return [(document, None) for document in self.store.similarity_search(text, **kwargs)]

    async def ascored(self, text: str, kwargs: dict[str, Any]) -> Scored:
        if self.has_scores:
            with suppress(NotImplementedError):
                return list(await self.store.asimilarity_search_with_score(text, **kwargs))
        if overrides(self.store, VectorStore, "asimilarity_search") and type(self) is StoreSource:
            return [
                (document, None) for document in await self.store.asimilarity_search(text, **kwargs)
            ]
        return await asyncio.to_thread(self.scored, text, kwargs)

    def _kwargs(self, query: VectorQuery) -> dict[str, Any]:
        pushed = {} if query.pushed is None else {"filter": self.native_filter(query.pushed)}
        return self.widened(self.own_kwargs | pushed, query.k)

    def _page(self, scored: Scored, query: VectorQuery) -> Page:
        hits = [
            VectorHit(self.passage(document), None if score is None else float(score))
            for document, score in scored
        ]
        return Page(hits, self.has_more(query, len(hits)))

    def _is_traced(self, query: VectorQuery) -> bool:
        return query.context is not None and bool(query.context["callbacks"].handlers)

    def _child(self, query: VectorQuery) -> Any:
        callbacks = query.context["callbacks"]
        callbacks.add_tags(self.run.get("tags") or [], inherit=False)
        callbacks.add_metadata(self.run.get("metadata") or {}, inherit=False)
        return callbacks


def _has_scores(store: VectorStore) -> bool:
    """Not if a subclass changed the plain search alone, perhaps to restrict it."""
    for each in type(store).__mro__:
        if "similarity_search_with_score" in vars(each):
            return True
        if "similarity_search" in vars(each):
            return False
    return False


def _visible(page: Page, query: VectorQuery) -> list[Document]:
    """Traces reach users too, through `astream_events`."""
    return [
        to_document(hit.passage.copy())
        for hit in page.hits
        if query.filter is None or query.filter.admits(hit.passage.metadata)
    ]
