"""Any LangChain retriever as the vector side."""

from functools import partial
from typing import Any, cast

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.vectorstores import VectorStore, VectorStoreRetriever

from bm25_hybrid import StoreReader
from bm25_hybrid.hybrid.wrapped import WrappedSource
from bm25_hybrid.stores.probing import overrides
from bm25_hybrid.stores.protocol import VectorHit, VectorQuery, VectorResult

from .convert import to_passage
from .stores import LangChainStore, passage_store
from .stores.faiss import FaissStore
from .stores.in_memory import InMemoryStore
from .tracing import atraced, traced
from .widening import Widener

Retriever = Runnable[str, list[Document]]
_BY_RELEVANCE = "similarity_search_with_relevance_scores"
_ASYNC_SEARCHES = (
    "asimilarity_search",
    "asimilarity_search_with_score",
    "amax_marginal_relevance_search",
)


class RetrieverSource(WrappedSource):
    """A wrapped retriever. It is read afresh for each search, and its own filter always holds."""

    def __init__(self, retriever: Retriever) -> None:
        if not isinstance(retriever, Runnable):
            raise TypeError(
                f"from_retriever takes a retriever, not {type(retriever).__name__}. "
                "For a vector store, use from_vectorstore."
            )
        survey = Widener(1)
        survey.widened(retriever)
        super().__init__(survey.parts)
        self._retriever: Any = retriever
        self._store: LangChainStore | None = None
        if type(retriever) is VectorStoreRetriever:
            self._store = passage_store(retriever.vectorstore)
        if direct := self._direct():
            self.depth = direct.depth

    @property
    def is_distance(self) -> bool | None:  # type: ignore[override]
        return self._store.is_distance if self._store and self._direct() else None

    @property
    def reader(self) -> StoreReader:
        return self._store.reader if self._store else super().reader

    def may_push(self, key: str) -> bool:
        direct = self._direct()
        return direct is not None and direct.may_push(key)

    def search(self, query: VectorQuery) -> VectorResult:
        if not ((direct := self._direct()) or query.scope):
            return self._invoke(query)
        search = direct.search_untraced if direct else partial(self._invoke, callbacks=[])
        return traced(lambda: search(query), query, self._retriever.get_name(), self._retriever)

    async def asearch(self, query: VectorQuery) -> VectorResult:
        if not ((direct := self._direct()) or query.scope):
            return await self._ainvoke(query)
        search = direct.asearch_untraced if direct else partial(self._ainvoke, callbacks=[])
        name = self._retriever.get_name()
        return await atraced(lambda: search(query), query, name, self._retriever)

    def _direct(self) -> LangChainStore | None:
        """The store behind a plain vector retriever, which gives the scores that it would drop."""
        retriever = self._retriever
        if self._store is None:
            return None
        if retriever.vectorstore is not self._store.store:
            self._store = passage_store(retriever.vectorstore)
        by_relevance = retriever.search_type == "similarity_score_threshold"
        if not (
            _has_plain_relevance(self._store)
            if by_relevance
            else retriever.search_type == "similarity"
        ):
            return None
        kwargs = {name: value for name, value in retriever.search_kwargs.items() if name != "k"}
        return self._store.searching_with(kwargs, by_relevance)

    def _for(self, query: VectorQuery) -> Retriever:
        """The retriever, widened if it can be."""
        widener = Widener(query.k, query, self.reader.max_k)
        return cast(Retriever, widener.widened(self._retriever, query.context))

    def _invoke(self, query: VectorQuery, **config: Any) -> VectorResult:
        return self._result(self._for(query).invoke(query.text, query.context | config))

    async def _ainvoke(self, query: VectorQuery, **config: Any) -> VectorResult:
        if _is_sync_only(Widener(query.k).widened(self._retriever, query.context)):
            return await query.threads.run(lambda: self._invoke(query, **config), query.inline)
        return self._result(await self._for(query).ainvoke(query.text, query.context | config))

    def _result(self, documents: list[Document]) -> VectorResult:
        # Some stores keep a document's id in its metadata.
        convert = self._store.hit if self._store else to_passage
        # A short list proves nothing: chunks may have been merged into their parents.
        return VectorResult(
            [VectorHit(convert(document), None) for document in documents], has_more=None
        )


def _is_sync_only(retriever: Any) -> bool:
    """Whether `ainvoke` would use the loop's executor, where a hung call blocks exit."""
    if isinstance(retriever, RunnableBindingBase):
        return _is_sync_only(retriever.bound)
    if isinstance(retriever, RunnableLambda):
        return not hasattr(retriever, "afunc")
    if type(retriever) is VectorStoreRetriever:
        store = retriever.vectorstore
        if isinstance(passage_store(store), InMemoryStore | FaissStore):
            model = store.embeddings
            return model is None or not overrides(model, Embeddings, "aembed_query")
        return not any(overrides(store, VectorStore, name) for name in _ASYNC_SEARCHES)
    return isinstance(retriever, BaseRetriever) and not overrides(
        retriever, BaseRetriever, "_aget_relevant_documents"
    )


def _has_plain_relevance(store: LangChainStore) -> bool:
    """Whether the store's search by relevance is only its scored search on another scale."""
    if not store.has_scores or overrides(store.store, VectorStore, _BY_RELEVANCE):
        return False
    is_stock = store.has_raw_threshold and not store.changed_search
    return is_stock or not overrides(store.store, VectorStore, f"_{_BY_RELEVANCE}")
