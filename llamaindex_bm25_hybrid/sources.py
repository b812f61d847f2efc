"""LlamaIndex's retrievers as the vector side."""

import asyncio
import copy
from dataclasses import replace

from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.retrievers import VectorIndexRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle

from bm25_hybrid.filters import Condition, Filter
from bm25_hybrid.vector.source import WRAPPED, Page, VectorQuery, VectorSource, overrides

from .convert import to_hits
from .stores import store_reader


def _bundle(query: VectorQuery) -> QueryBundle:
    bundle: QueryBundle = query.context
    return bundle if bundle.query_str == query.text else replace(bundle, query_str=query.text)


class RetrieverSource(VectorSource):
    """Any retriever, as it is."""

    depth = None
    restriction = WRAPPED

    def __init__(self, retriever: BaseRetriever) -> None:
        self._retriever = retriever

    def search(self, query: VectorQuery) -> Page:
        return Page(to_hits(self._retriever.retrieve(_bundle(query))), has_more=True)

    async def asearch(self, query: VectorQuery) -> Page:
        if not overrides(self._retriever, BaseRetriever, "_aretrieve"):
            # The default would run the sync search on the event loop.
            return await super().asearch(query)
        return Page(to_hits(await self._retriever.aretrieve(_bundle(query))), has_more=True)


class IndexSource(VectorSource):
    """A VectorIndexRetriever, widened on a copy for each search."""

    def __init__(self, retriever: VectorIndexRetriever, restriction: str | None) -> None:
        self._retriever = retriever
        self.store = store_reader(retriever._index)
        self.restriction = restriction
        self.depth = self.store.depth
        self.is_distance = self.store.is_distance

    def pushes(self, condition: Condition) -> Filter | None:
        # Ours would replace the user's own.
        has_own = self._retriever._filters is not None or self._retriever._kwargs
        return None if has_own else self.store.supported(condition)

    def search(self, query: VectorQuery) -> Page:
        if self.store.is_empty():
            return Page([], has_more=False)
        return self._page(self._widened(query).retrieve(_bundle(query)), query)

    async def asearch(self, query: VectorQuery) -> Page:
        bundle, retriever = _bundle(query), self._retriever
        if bundle.embedding is None and bundle.embedding_strs and retriever._needs_embedding():
            model = retriever._embed_model
            bundle.embedding = await model.aget_agg_embedding_from_queries(bundle.embedding_strs)
        if self.store.is_async:
            return self._page(await self._widened(query).aretrieve(bundle), query)
        return await asyncio.to_thread(self.search, query._replace(context=bundle))

    def _widened(self, query: VectorQuery) -> VectorIndexRetriever:
        retriever = copy.copy(self._retriever)
        retriever.similarity_top_k = query.k
        self.store.narrow(retriever, query.pushed)
        return retriever

    def _page(self, nodes: list[NodeWithScore], query: VectorQuery) -> Page:
        return Page(self.store.corrected(to_hits(nodes)), has_more=len(nodes) >= query.k)
