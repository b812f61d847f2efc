"""Any retriever as the vector side."""

from typing import Any

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.configurable import DynamicRunnable
from langchain_core.vectorstores import VectorStore, VectorStoreRetriever

from bm25_hybrid.vector.source import WRAPPED, Page, VectorHit, VectorQuery, VectorSource

from .convert import to_passage
from .stores import store_source

Retriever = Runnable[str, list[Document]]


def retriever_source(retriever: Retriever) -> VectorSource:
    if not isinstance(retriever, Runnable):
        raise TypeError(
            f"from_retriever takes a retriever, not {type(retriever).__name__}. "
            "For a vector store, use from_vectorstore."
        )
    if type(retriever) is VectorStoreRetriever and retriever.search_type == "similarity":
        # The same search as the retriever's own, but with the scores that it would drop.
        own = {name: value for name, value in retriever.search_kwargs.items() if name != "k"}
        source = store_source(retriever.vectorstore, own)
        source.restriction = WRAPPED
        source.run = {
            "name": retriever.get_name(),
            "tags": retriever.tags,
            "metadata": retriever.metadata,
        }
        return source
    return RetrieverSource(retriever)


class RetrieverSource(VectorSource):
    """Never passes a filter on: that would replace the one the retriever has."""

    restriction = WRAPPED

    def __init__(self, retriever: Retriever) -> None:
        self._retriever = retriever
        # Some stores keep a document's id in its metadata.
        self._reader = (
            store_source(retriever.vectorstore, {})
            if type(retriever) is VectorStoreRetriever
            else None
        )
        self.depth = VectorSource.depth if _widened(retriever, 1, {}) else None

    def search(self, query: VectorQuery) -> Page:
        retriever = _widened(self._retriever, query.k, query.context) or self._retriever
        return self._page(retriever.invoke(query.text, query.context), query)

    async def asearch(self, query: VectorQuery) -> Page:
        retriever = _widened(self._retriever, query.k, query.context) or self._retriever
        return self._page(await retriever.ainvoke(query.text, query.context), query)

    def _page(self, documents: list[Document], query: VectorQuery) -> Page:
        convert = self._reader.passage if self._reader else to_passage
        hits = [VectorHit(convert(document), None) for document in documents]
        return Page(hits, self.depth is None or len(hits) >= query.k)


def _widened(retriever: Any, k: int, config: RunnableConfig | None) -> Retriever | None:
    """A copy that returns `k` documents, if it is a vector retriever of a kind that we know."""
    if isinstance(retriever, RunnableBinding):
        bound = _widened(retriever.bound, k, merge_configs(retriever.config, config))
        return bound and retriever.model_copy(update={"bound": bound})
    if isinstance(retriever, DynamicRunnable):
        return _widened(retriever.prepare(config)[0], k, config)
    store, own = getattr(retriever, "vectorstore", None), getattr(retriever, "search_kwargs", None)
    if not (
        isinstance(retriever, BaseRetriever)
        and isinstance(store, VectorStore)
        and isinstance(own, dict)
    ):
        return None
    kwargs = store_source(store, {}).widened(own, k)
    if getattr(retriever, "search_type", None) == "mmr":
        # MMR picks its k from a pool of 20 by default.
        kwargs["fetch_k"] = max(kwargs.get("fetch_k", 0), 2 * k)
    return retriever.model_copy(update={"search_kwargs": kwargs})
