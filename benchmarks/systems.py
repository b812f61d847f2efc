"""The retrievers under comparison, each built as its users would build it."""

from collections.abc import Callable
from dataclasses import dataclass

from langchain_classic.retrievers import EnsembleRetriever
from langchain_community.retrievers import BM25Retriever as CommunityBM25Retriever
from langchain_core.retrievers import BaseRetriever as LangChainRetriever
from llama_index.core.llms import MockLLM
from llama_index.core.retrievers import BaseRetriever as LlamaIndexRetriever
from llama_index.core.retrievers import QueryFusionRetriever
from llama_index.core.retrievers.fusion_retriever import FUSION_MODES
from llama_index.retrievers.bm25 import BM25Retriever as OfficialBM25Retriever

import langchain_bm25_hybrid
import llamaindex_bm25_hybrid
from bm25_hybrid import Analyzer

from .stores import Stores

K = 10
# The peers get our defaults. Ours are never passed, so that a change to them shows in the figures.
PEER_FETCH_K = 50
PEER_WEIGHTS = [0.3, 0.7]  # Vectors, BM25.

Search = Callable[[str], list[str]]
"""From a query to passage ids, best first."""


@dataclass(frozen=True)
class System:
    title: str
    build: Callable[[Stores, Analyzer], Search]
    needs_vectors: bool = True


def _langchain_ids(retriever: LangChainRetriever) -> Search:
    # EnsembleRetriever has no k, and returns all that either side found.
    return lambda query: [str(document.id) for document in retriever.invoke(query)[:K]]


def _llamaindex_ids(retriever: LlamaIndexRetriever) -> Search:
    return lambda query: [hit.node_id for hit in retriever.retrieve(query)]


def _vectors(stores: Stores, analyzer: Analyzer) -> Search:
    return _langchain_ids(stores.langchain.as_retriever(search_kwargs={"k": K}))


def _bm25(stores: Stores, analyzer: Analyzer) -> Search:
    build = langchain_bm25_hybrid.BM25Retriever.from_documents
    return _langchain_ids(build(stores.documents(), k=K, analyzer=analyzer))


def _rerank(stores: Stores, analyzer: Analyzer) -> Search:
    build = langchain_bm25_hybrid.HybridRetriever.from_retriever
    return _langchain_ids(build(stores.langchain.as_retriever(), k=K, analyzer=analyzer))


def _default_langchain(stores: Stores, analyzer: Analyzer) -> Search:
    build = langchain_bm25_hybrid.HybridRetriever.from_vectorstore
    return _langchain_ids(build(stores.langchain, k=K, analyzer=analyzer))


def _default_llamaindex(stores: Stores, analyzer: Analyzer) -> Search:
    build = llamaindex_bm25_hybrid.HybridRetriever.from_index
    return _llamaindex_ids(build(stores.llamaindex, similarity_top_k=K, analyzer=analyzer))


def _peer_langchain(stores: Stores, analyzer: Analyzer) -> Search:
    vectors = stores.langchain.as_retriever(search_kwargs={"k": PEER_FETCH_K})
    keywords = CommunityBM25Retriever.from_documents(stores.documents(), k=PEER_FETCH_K)
    return _langchain_ids(EnsembleRetriever(retrievers=[vectors, keywords], weights=PEER_WEIGHTS))


def _peer_llamaindex(stores: Stores, analyzer: Analyzer) -> Search:
    nodes = stores.nodes()
    # bm25s refuses a k above the corpus's size.
    fetch_k = min(PEER_FETCH_K, len(nodes))
    fused = QueryFusionRetriever(
        [
            stores.llamaindex.as_retriever(similarity_top_k=fetch_k),
            OfficialBM25Retriever.from_defaults(nodes=nodes, similarity_top_k=fetch_k),
        ],
        retriever_weights=PEER_WEIGHTS,
        mode=FUSION_MODES.RELATIVE_SCORE,
        similarity_top_k=K,
        num_queries=1,
        llm=MockLLM(),  # Required, though with one query it is never called.
        use_async=False,
    )
    return _llamaindex_ids(fused)


SYSTEMS = {
    "vectors": System("Vectors", _vectors),
    "bm25": System("BM25", _bm25, needs_vectors=False),
    "rerank": System("Re-rank only", _rerank),
    "default-langchain": System("Default (LangChain)", _default_langchain),
    "default-llamaindex": System("Default (LlamaIndex)", _default_llamaindex),
    "peer-langchain": System("EnsembleRetriever", _peer_langchain),
    "peer-llamaindex": System("QueryFusionRetriever", _peer_llamaindex),
}
