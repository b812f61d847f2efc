"""One small reader for each known vector store."""

from llama_index.core import VectorStoreIndex
from llama_index.core.vector_stores import SimpleVectorStore

from bm25_hybrid.stores.probing import is_a

from .base import StoreReader
from .chroma import ChromaReader
from .docstore import Docstore
from .faiss import FaissReader
from .qdrant import QdrantReader
from .simple import SimpleReader

__all__ = ["Docstore", "StoreReader", "store_reader"]


def store_reader(index: VectorStoreIndex) -> StoreReader:
    store = index.vector_store
    if isinstance(store, SimpleVectorStore):
        return SimpleReader(index)
    for name, reader in (
        ("ChromaVectorStore", ChromaReader),
        ("FaissVectorStore", FaissReader),
        ("QdrantVectorStore", QdrantReader),
    ):
        if is_a(store, "llama_index.vector_stores", name):
            return reader(index)
    if is_a(store, "llama_index.vector_stores.postgres", "PGVectorStore"):
        # Imported late, as it needs the store's own package.
        from .postgres import PostgresReader

        return PostgresReader(index)
    return StoreReader(index)
