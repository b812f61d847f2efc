"""Hybrid BM25 and vector retrieval for LangChain."""

from importlib.util import find_spec

if find_spec("langchain_core") is None:
    raise ImportError("langchain_bm25_hybrid needs the langchain extra: pip install langchain-core")

from .bm25 import BM25Retriever
from .hybrid import HybridRetriever
from .reranker import BM25Reranker
from .stores import check_reader

__all__ = ["BM25Reranker", "BM25Retriever", "HybridRetriever", "check_reader"]
