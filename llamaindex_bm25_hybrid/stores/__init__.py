"""LlamaIndex's stores behind the store protocol. A new one is registered here."""

from llama_index.core import VectorStoreIndex

from bm25_hybrid.stores.probing import is_a

from .base import LlamaIndexStore
from .chroma import ChromaStore
from .docstore import Docstore
from .faiss import FaissStore
from .qdrant import QdrantStore
from .simple import SimpleStore

__all__ = ["Docstore", "LlamaIndexStore", "passage_store"]

_KNOWN: dict[tuple[str, str], type[LlamaIndexStore]] = {
    ("llama_index.core", "SimpleVectorStore"): SimpleStore,
    ("llama_index.vector_stores", "ChromaVectorStore"): ChromaStore,
    ("llama_index.vector_stores", "FaissVectorStore"): FaissStore,
    ("llama_index.vector_stores", "QdrantVectorStore"): QdrantStore,
}
"""Our class for each store, by the package and name of the store's class."""


def passage_store(index: VectorStoreIndex) -> LlamaIndexStore:
    """The `PassageStore` for an index's vector store."""
    store = index.vector_store
    for (package, name), known in _KNOWN.items():
        if is_a(store, package, name):
            return known(index)
    if is_a(store, "llama_index.vector_stores.postgres", "PGVectorStore"):
        # Imported late, as it needs the store's own package.
        from .postgres import PostgresStore

        return PostgresStore(index)
    return LlamaIndexStore(index)
