"""LlamaIndex's stores, each with its reader. A new one gets a line here."""

from llama_index.core import VectorStoreIndex

from bm25_hybrid import StoreReader
from bm25_hybrid.stores.probing import known_class
from bm25_hybrid.stores.reader import ReaderFactory, reader_for

from .base import LlamaIndexStore
from .docstore import Docstore

__all__ = ["Docstore", "LlamaIndexStore", "passage_store"]

_KNOWN = {
    ("llama_index.core", "SimpleVectorStore"): "simple.SimpleStore",
    ("llama_index.vector_stores.chroma", "ChromaVectorStore"): "chroma.ChromaStore",
    (
        "llama_index.vector_stores.elasticsearch",
        "ElasticsearchStore",
    ): "elasticsearch.ElasticsearchStore",
    ("llama_index.vector_stores.faiss", "FaissVectorStore"): "faiss.FaissStore",
    ("llama_index.vector_stores.lancedb", "LanceDBVectorStore"): "lancedb.LanceStore",
    ("llama_index.vector_stores.milvus", "MilvusVectorStore"): "milvus.MilvusStore",
    ("llama_index.vector_stores.pinecone", "PineconeVectorStore"): "pinecone.PineconeStore",
    ("llama_index.vector_stores.postgres", "PGVectorStore"): "postgres.PostgresStore",
    ("llama_index.vector_stores.qdrant", "QdrantVectorStore"): "qdrant.QdrantStore",
}
"""Our class for each store, by the package and name of the store's class."""


def passage_store(
    index: VectorStoreIndex, reader: StoreReader | ReaderFactory | None = None
) -> LlamaIndexStore:
    """The `PassageStore` for an index's vector store."""
    known = known_class(index.vector_store, _KNOWN, __name__)
    store: LlamaIndexStore = (known or LlamaIndexStore)(index)
    store.read_with(reader_for(index.vector_store, reader))
    return store
