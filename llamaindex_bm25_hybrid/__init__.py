"""Hybrid BM25 and vector retrieval for LlamaIndex."""

from importlib.util import find_spec

if find_spec("llama_index") is None:
    raise ImportError(
        "llamaindex_bm25_hybrid needs the llamaindex extra: pip install llama-index-core"
    )

from .bm25 import BM25Retriever
from .convert import to_passage
from .hybrid import HybridRetriever
from .reranker import BM25Reranker
from .sources import check_reader

__all__ = ["BM25Reranker", "BM25Retriever", "HybridRetriever", "check_reader", "to_passage"]
