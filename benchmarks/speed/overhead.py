"""What the hybrid adds to a store's own calls, through each adapter."""

import warnings
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from ..tables import markdown_table
from . import workloads

_SIZE = 64


class _Clock:
    """Adds up the time spent in the methods that it watches."""

    seconds = 0.0

    def watch(self, owner: Any, *methods: str) -> None:
        for name in methods:
            # Not setattr, which a pydantic model refuses.
            vars(owner)[name] = self._timed(getattr(owner, name))

    def _timed(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **options: Any) -> Any:
            started = perf_counter()
            try:
                return method(*arguments, **options)
            finally:
                self.seconds += perf_counter() - started

        return timed


def run(folder: Path) -> str:
    rows = []
    for language in workloads.SETS:
        workload = workloads.load(folder, language, 12_000)
        for name, setup in (("LangChain", _langchain), ("LlamaIndex", _llamaindex)):
            clock = _Clock()
            for route, ask in setup(workload.texts, clock).items():
                ask(workload.texts[0][:10])
                added, own = np.array(
                    [_time(ask, each, clock) for each in workload.questions["real"]]
                ).T
                figures = np.median(added), np.percentile(added, 99), np.median(own)
                rows.append([f"{language}, {name}, {route}", *(f"{each:.2f}" for each in figures)])
    return markdown_table(["ms", "Added, median", "Added, P99", "The store's own, median"], rows)


def _time(ask: Callable[[str], object], question: str, clock: _Clock) -> tuple[float, float]:
    clock.seconds, started = 0.0, perf_counter()
    ask(question)
    return (perf_counter() - started - clock.seconds) * 1000, clock.seconds * 1000


def _langchain(texts: list[str], clock: _Clock) -> dict[str, Callable[[str], object]]:
    from langchain_core.embeddings import DeterministicFakeEmbedding

    from langchain_bm25_hybrid import HybridRetriever

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from langchain_community.vectorstores import FAISS

    store = FAISS.from_texts(texts, DeterministicFakeEmbedding(size=_SIZE))
    routes = _routes(
        HybridRetriever.from_vectorstore(store),
        HybridRetriever.from_retriever(store.as_retriever()),
    )
    clock.watch(store, "_embed_query", "similarity_search_with_score_by_vector")
    return {name: each.invoke for name, each in routes.items()}


def _llamaindex(texts: list[str], clock: _Clock) -> dict[str, Callable[[str], object]]:
    import faiss
    from llama_index.core import MockEmbedding, StorageContext, VectorStoreIndex
    from llama_index.core.schema import QueryBundle, TextNode
    from llama_index.vector_stores.faiss import FaissVectorStore

    from llamaindex_bm25_hybrid import HybridRetriever

    rng = np.random.default_rng(0)
    nodes = [TextNode(text=text, embedding=rng.normal(size=_SIZE).tolist()) for text in texts]
    storage = StorageContext.from_defaults(vector_store=FaissVectorStore(faiss.IndexFlatL2(_SIZE)))
    index = VectorStoreIndex(nodes, storage_context=storage, embed_model=MockEmbedding(_SIZE))
    routes = _routes(
        HybridRetriever.from_index(index), HybridRetriever.from_retriever(index.as_retriever())
    )
    # The docstore holds this store's texts, so reading it is a call of the store's.
    clock.watch(index.docstore, "get_document")
    clock.watch(index.vector_store, "query")

    def asker(retriever: Any) -> Callable[[str], object]:
        return lambda text: retriever.retrieve(
            QueryBundle(text, embedding=rng.normal(size=_SIZE).tolist())
        )

    return {name: asker(each) for name, each in routes.items()}


def _routes(union: Any, reranking: Any) -> dict[str, Any]:
    # With no deadline, nothing overlaps the store's calls, so no work of ours hides in their time.
    # Naming k1 makes a view with a cache of its own, so its questions are first-time ones too.
    return {
        "union": union,
        "union, no deadline": union.with_options(vector_timeout=None, k1=1.5),
        "re-ranking 50": reranking,
    }
