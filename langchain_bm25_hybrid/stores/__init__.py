"""One small reader for each known vector store."""

from typing import Any

from langchain_core.vectorstores import InMemoryVectorStore, VectorStore

from bm25_hybrid.stores.probing import is_a

from .base import StoreSource
from .chroma import ChromaSource
from .faiss import FaissSource
from .in_memory import InMemorySource
from .qdrant import QdrantSource

__all__ = ["StoreSource", "store_source"]


def store_source(store: VectorStore, search_kwargs: dict[str, Any]) -> StoreSource:
    if not isinstance(store, VectorStore):
        raise TypeError(
            f"from_vectorstore takes a VectorStore, not {type(store).__name__}. "
            "For a retriever, use from_retriever."
        )
    reader = StoreSource
    if isinstance(store, InMemoryVectorStore):
        reader = InMemorySource
    elif is_a(store, "langchain_chroma", "Chroma"):
        reader = ChromaSource
    elif is_a(store, "langchain_community", "FAISS"):
        reader = FaissSource
    elif is_a(store, "langchain_qdrant", "QdrantVectorStore"):
        reader = QdrantSource
    # These two are imported late, as they need the store's own dependencies.
    elif is_a(store, "langchain_postgres", "PGVector"):
        from .postgres_collection import CollectionSource

        reader = CollectionSource
    elif is_a(store, "langchain_postgres", "PGVectorStore"):
        from .postgres_table import TableSource

        reader = TableSource
    return reader(store, search_kwargs)
