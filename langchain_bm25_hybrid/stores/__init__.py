"""LangChain's vector stores behind the store protocol. A new one is registered here."""

from typing import Any

from langchain_core.vectorstores import VectorStore

from bm25_hybrid.stores.probing import is_a

from .base import LangChainStore
from .chroma import ChromaStore
from .faiss import FaissStore
from .in_memory import InMemoryStore
from .qdrant import QdrantStore

__all__ = ["LangChainStore", "passage_store"]

_KNOWN: dict[tuple[str, str], type[LangChainStore]] = {
    ("langchain_core", "InMemoryVectorStore"): InMemoryStore,
    ("langchain_chroma", "Chroma"): ChromaStore,
    ("langchain_community", "FAISS"): FaissStore,
    ("langchain_qdrant", "QdrantVectorStore"): QdrantStore,
}
"""Our class for each store, by the package and name of the store's class."""


def passage_store(store: VectorStore, search_kwargs: dict[str, Any]) -> LangChainStore:
    """The `PassageStore` for a vector store, which is searched with these arguments."""
    if not isinstance(store, VectorStore):
        raise TypeError(
            f"from_vectorstore takes a VectorStore, not {type(store).__name__}. "
            "For a retriever, use from_retriever."
        )
    for (package, name), known in _KNOWN.items():
        if is_a(store, package, name):
            return known(store, search_kwargs)
    # These two are imported late, as they need SQLAlchemy.
    if is_a(store, "langchain_postgres", "PGVector"):
        from .postgres_collection import PostgresCollectionStore

        return PostgresCollectionStore(store, search_kwargs)
    if is_a(store, "langchain_postgres", "PGVectorStore"):
        from .postgres_table import PostgresTableStore

        return PostgresTableStore(store, search_kwargs)
    return LangChainStore(store, search_kwargs)
