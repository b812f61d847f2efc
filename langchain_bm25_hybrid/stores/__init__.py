"""LangChain's vector stores, each with its reader. A new one gets a line here."""

from langchain_core.vectorstores import VectorStore

from bm25_hybrid import StoreReader
from bm25_hybrid.stores import conformance
from bm25_hybrid.stores.probing import is_a, known_class
from bm25_hybrid.stores.reader import ReaderFactory, reader_for

from .base import LangChainStore

__all__ = ["LangChainStore", "check_reader", "passage_store"]

_KNOWN = {
    ("langchain_chroma", "Chroma"): "chroma.ChromaStore",
    ("langchain_community", "Chroma"): "chroma.ChromaStore",
    ("langchain_community", "FAISS"): "faiss.FaissStore",
    ("langchain_community", "LanceDB"): "lancedb.LanceStore",
    ("langchain_community", "Milvus"): "milvus.OlderMilvusStore",
    ("langchain_community", "PGVector"): "postgres_collection.OlderCollectionStore",
    ("langchain_community", "Qdrant"): "qdrant.QdrantStore",
    ("langchain_core", "InMemoryVectorStore"): "in_memory.InMemoryStore",
    ("langchain_elasticsearch", "AsyncElasticsearchStore"): "elasticsearch.ElasticsearchStore",
    ("langchain_elasticsearch", "ElasticsearchStore"): "elasticsearch.ElasticsearchStore",
    ("langchain_milvus", "Milvus"): "milvus.MilvusStore",
    ("langchain_pinecone", "PineconeVectorStore"): "pinecone.PineconeStore",
    ("langchain_postgres", "PGVector"): "postgres_collection.CollectionStore",
    ("langchain_postgres", "PGVectorStore"): "postgres_table.TableStore",
    ("langchain_qdrant", "Qdrant"): "qdrant.QdrantStore",
    ("langchain_qdrant", "QdrantVectorStore"): "qdrant.QdrantStore",
}
"""Our class for each store, by the package and name of the store's class."""


def passage_store(
    store: VectorStore, reader: StoreReader | ReaderFactory | None = None
) -> LangChainStore:
    """The `PassageStore` for a vector store."""
    if not isinstance(store, VectorStore):
        raise TypeError(
            f"from_vectorstore takes a VectorStore, not {type(store).__name__}. "
            "For a retriever, use from_retriever."
        )
    # One connection may hold a role or a search path that its engine's others lack.
    is_bound = is_a(getattr(store, "_bind", None), "sqlalchemy", "Connection")
    known = None if is_bound else known_class(store, _KNOWN, __name__)
    source: LangChainStore = (known or LangChainStore)(store)
    source.read_with(reader_for(store, reader))
    source.search_with({})
    return source


def check_reader(
    vectorstore: VectorStore,
    reader: StoreReader | ReaderFactory | None = None,
    *,
    write: bool = False,
    patience: float = 5.0,
) -> list[str]:
    """Check a reader against a store that holds passages, and return the checks' names.

    It raises an AssertionError that describes each check that fails.

    Args:
        reader: the reader to check; by default the one that this store would be read with.
        write: whether also to add, edit and delete one new passage. Nothing else is written.
        patience: how many seconds the store may take to show a write.
    """
    store = passage_store(vectorstore, reader)
    return conformance.check(store, store, lambda text: {}, write, patience)
