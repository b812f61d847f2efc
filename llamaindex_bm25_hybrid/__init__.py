"""Hybrid BM25 and vector retrieval for LlamaIndex."""

from importlib.util import find_spec

if find_spec("llama_index") is None:
    raise ImportError(
        "llamaindex_bm25_hybrid needs the llamaindex extra: pip install llama-index-core"
    )

from .bm25 import BM25Retriever
from .hybrid import HybridRetriever
from .reranker import BM25Reranker

__all__ = ["BM25Reranker", "BM25Retriever", "HybridRetriever"]
