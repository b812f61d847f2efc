"""Any retriever as the vector side."""

from typing import Any

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.configurable import DynamicRunnable
from langchain_core.vectorstores import VectorStore, VectorStoreRetriever

from bm25_hybrid.filters import Condition, Filter
from bm25_hybrid.stores.probing import overrides
from bm25_hybrid.stores.protocol import WRAPPED, VectorHit, VectorQuery, VectorResult, VectorSource

from .convert import to_passage
from .stores import LangChainStore, store_source
from .stores.faiss import FaissStore
from .stores.in_memory import InMemoryStore
from .tracing import atraced, traced

Retriever = Runnable[str, list[Document]]
_ASYNC_SEARCHES = (
    "asimilarity_search",
    "asimilarity_search_with_score",
    "amax_marginal_relevance_search",
)


class RetrieverSource(VectorSource):
    """Reads the retriever afresh for each search, and never replaces a filter that it has."""

    restriction = WRAPPED

    def __init__(self, retriever: Retriever) -> None:
        if not isinstance(retriever, Runnable):
            raise TypeError(
                f"from_retriever takes a retriever, not {type(retriever).__name__}. "
                "For a vector store, use from_vectorstore."
            )
        self._retriever: Any = retriever
        self.own_k = _own_k(retriever)
        self._reader: LangChainStore | None = None
        if type(retriever) is VectorStoreRetriever:
            self._reader = store_source(retriever.vectorstore, {})
        if self._reader and retriever.search_type == "similarity":  # type: ignore[attr-defined]
            self.depth, self.is_distance = self._reader.depth, self._reader.is_distance
        elif not _widened(retriever, 1, {}):
            self.depth = None

    def pushes(self, condition: Condition) -> Filter | None:
        direct = self._direct()
        return direct.pushes(condition) if direct else None

    def search(self, query: VectorQuery) -> VectorResult:
        name = self._retriever.get_name()
        if direct := self._direct():
            return traced(lambda: direct.page(_for(direct, query)), query, name, self._retriever)
        if query.scope:
            return traced(lambda: self._invoke(query, callbacks=[]), query, name, self._retriever)
        return self._invoke(query)

    async def asearch(self, query: VectorQuery) -> VectorResult:
        name = self._retriever.get_name()
        if direct := self._direct():
            return await atraced(
                lambda: direct.apage(_for(direct, query)), query, name, self._retriever
            )
        if query.scope:
            return await atraced(
                lambda: self._ainvoke(query, callbacks=[]), query, name, self._retriever
            )
        return await self._ainvoke(query)

    def _direct(self) -> LangChainStore | None:
        """The same search as a plain vector retriever's, but with the scores that it would drop."""
        retriever = self._retriever
        if self._reader is None or retriever.search_type != "similarity":
            return None
        own = {name: value for name, value in retriever.search_kwargs.items() if name != "k"}
        if not own and retriever.vectorstore is self._reader.store:
            return self._reader
        return store_source(retriever.vectorstore, own)

    def _invoke(self, query: VectorQuery, **config: Any) -> VectorResult:
        retriever = _widened(self._retriever, query.k, query.context) or self._retriever
        return self._page(retriever.invoke(query.text, query.context | config))

    async def _ainvoke(self, query: VectorQuery, **config: Any) -> VectorResult:
        retriever = _widened(self._retriever, query.k, query.context) or self._retriever
        if _is_sync_only(retriever):
            return await query.threads.run(lambda: self._invoke(query, **config), query.inline)
        return self._page(await retriever.ainvoke(query.text, query.context | config))

    def _page(self, documents: list[Document]) -> VectorResult:
        # Some stores keep a document's id in its metadata.
        convert = self._reader.passage if self._reader else to_passage
        # A short page proves nothing: chunks may have been merged into their parents.
        return VectorResult(
            [VectorHit(convert(document), None) for document in documents], has_more=None
        )


def _own_k(retriever: Any) -> int:
    if isinstance(retriever, RunnableBindingBase):
        return retriever.kwargs.get("k") or _own_k(retriever.bound)
    return getattr(retriever, "search_kwargs", {}).get("k") or 0


def _is_sync_only(retriever: Any) -> bool:
    """Then `ainvoke` would use the loop's executor, where a hung call blocks exit."""
    if isinstance(retriever, RunnableBindingBase):
        return _is_sync_only(retriever.bound)
    if isinstance(retriever, RunnableLambda):
        return not hasattr(retriever, "afunc")
    if type(retriever) is VectorStoreRetriever:
        store = retriever.vectorstore
        if isinstance(store_source(store, {}), InMemoryStore | FaissStore):
            model = store.embeddings
            return model is None or not overrides(model, Embeddings, "aembed_query")
        return not any(overrides(store, VectorStore, each) for each in _ASYNC_SEARCHES)
    return isinstance(retriever, BaseRetriever) and not overrides(
        retriever, BaseRetriever, "_aget_relevant_documents"
    )


def _for(direct: LangChainStore, query: VectorQuery) -> VectorQuery:
    """The retriever may have gained a filter of its own since ours was chosen."""
    return query._replace(pushed=None) if direct.own_kwargs else query


def _widened(retriever: Any, k: int, config: RunnableConfig | None) -> Retriever | None:
    """A copy that returns `k` documents, if it is a vector retriever of a kind that we know."""
    if isinstance(retriever, RunnableBindingBase):
        bound = _widened(retriever.bound, k, merge_configs(retriever.config, config))
        kwargs = {name: value for name, value in retriever.kwargs.items() if name != "k"}
        return bound and retriever.model_copy(update={"bound": bound, "kwargs": kwargs})
    if isinstance(retriever, DynamicRunnable):
        return _widened(retriever.prepare(config)[0], k, config)
    store, own = getattr(retriever, "vectorstore", None), getattr(retriever, "search_kwargs", None)
    if not (
        isinstance(retriever, BaseRetriever)
        and isinstance(store, VectorStore)
        and isinstance(own, dict)
    ):
        return None
    reader = store_source(store, {})
    kwargs = reader.widened(own, k)
    if getattr(retriever, "search_type", None) == "mmr":
        # MMR picks its k from a pool of 20 by default.
        kwargs["fetch_k"] = max(kwargs.get("fetch_k", 0), 2 * k)
    return retriever.model_copy(update={"search_kwargs": kwargs, "vectorstore": reader.locked()})
