"""The retrievers under comparison, each built as its users would build it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

from langchain_classic.retrievers import EnsembleRetriever
from langchain_community.retrievers import BM25Retriever as CommunityBM25Retriever
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever as LangChainRetriever
from langchain_core.runnables import Runnable
from llama_index.core.llms import MockLLM
from llama_index.core.retrievers import BaseRetriever as LlamaIndexRetriever
from llama_index.core.retrievers import QueryFusionRetriever
from llama_index.core.retrievers.fusion_retriever import FUSION_MODES
from llama_index.retrievers.bm25 import BM25Retriever as OfficialBM25Retriever

import langchain_bm25_hybrid
import llamaindex_bm25_hybrid
from bm25_hybrid import Analyzer

from .stores import Stores
from .tuned_peer import TunedBM25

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


def _ensemble(stores: Stores, keywords: Runnable[str, list[Document]]) -> Search:
    vectors = stores.langchain.as_retriever(search_kwargs={"k": PEER_FETCH_K})
    return _langchain_ids(EnsembleRetriever(retrievers=[vectors, keywords], weights=PEER_WEIGHTS))


def _query_fusion(stores: Stores, keywords: LlamaIndexRetriever, mode: FUSION_MODES) -> Search:
    fused = QueryFusionRetriever(
        [stores.llamaindex.as_retriever(similarity_top_k=_fetch_k(stores)), keywords],
        retriever_weights=PEER_WEIGHTS,
        mode=mode,
        similarity_top_k=K,
        num_queries=1,
        llm=MockLLM(),  # Required, though with one query it is never called.
        use_async=False,
    )
    return _llamaindex_ids(fused)


def _fetch_k(stores: Stores) -> int:
    """The peers' candidates a side, but no more than the corpus holds, which bm25s refuses."""
    return min(PEER_FETCH_K, len(stores.data.passages))


@lru_cache(maxsize=1)
def _tuned_bm25(stores: Stores) -> TunedBM25:
    """The set's one tuned index, which every fuser shares."""
    return TunedBM25(stores.data.passages, PEER_FETCH_K)


def _tuned_langchain(stores: Stores, analyzer: Analyzer) -> Search:
    return _ensemble(stores, _tuned_bm25(stores).for_langchain())


def _tuned_llamaindex(mode: FUSION_MODES, stores: Stores, analyzer: Analyzer) -> Search:
    return _query_fusion(stores, _tuned_bm25(stores).for_llamaindex(), mode)


def _peer_langchain(stores: Stores, analyzer: Analyzer) -> Search:
    keywords = CommunityBM25Retriever.from_documents(stores.documents(), k=PEER_FETCH_K)
    return _ensemble(stores, keywords)


def _peer_llamaindex(stores: Stores, analyzer: Analyzer) -> Search:
    keywords = OfficialBM25Retriever.from_defaults(
        nodes=stores.nodes(), similarity_top_k=_fetch_k(stores)
    )
    return _query_fusion(stores, keywords, FUSION_MODES.RELATIVE_SCORE)


# LlamaIndex's other two modes ignore the weights.
TUNED_PEERS = {
    "tuned-rrf": System("Tuned, RRF", _tuned_langchain),
    "tuned-relative": System(
        "Tuned, relative score", partial(_tuned_llamaindex, FUSION_MODES.RELATIVE_SCORE)
    ),
    "tuned-distribution": System(
        "Tuned, distribution", partial(_tuned_llamaindex, FUSION_MODES.DIST_BASED_SCORE)
    ),
}
SYSTEMS = {
    "vectors": System("Vectors", _vectors),
    "bm25": System("BM25", _bm25, needs_vectors=False),
    "rerank": System("Re-rank only", _rerank),
    "default-langchain": System("Default (LangChain)", _default_langchain),
    "default-llamaindex": System("Default (LlamaIndex)", _default_llamaindex),
    **TUNED_PEERS,
    "peer-langchain": System("Untuned LangChain", _peer_langchain),
    "peer-llamaindex": System("Untuned LlamaIndex", _peer_llamaindex),
}
