"""Real embedded stores behind both adapters, with one face for the tests that all must pass."""

import uuid
import warnings
import zlib

import chromadb
import faiss
import numpy as np
from langchain_chroma import Chroma
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_qdrant import QdrantVectorStore
from llama_index.core import StorageContext, VectorStoreIndex
from llama_index.core.base.embeddings.base import BaseEmbedding
from llama_index.core.retrievers import VectorIndexRetriever
from llama_index.core.schema import NodeRelationship, RelatedNodeInfo, TextNode
from llama_index.vector_stores.chroma import ChromaVectorStore
from llama_index.vector_stores.faiss import FaissMapVectorStore, FaissVectorStore
from llama_index.vector_stores.qdrant import QdrantVectorStore as LlamaQdrant
from qdrant_client import QdrantClient, models

import langchain_bm25_hybrid
import llamaindex_bm25_hybrid
from bm25_hybrid import Passage

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from langchain_community.docstore.in_memory import InMemoryDocstore
    from langchain_community.vectorstores import FAISS

SIZE = 8


def uid(name):
    """Qdrant accepts only UUIDs."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, str(name)))


def passage(name, text, /, **metadata):
    return Passage(uid(name), text, metadata)


def filler(count, **metadata):
    return [passage(f"filler{n}", f"routine note number {n}", **metadata) for n in range(count)]


def vector(text):
    """Meaningless but repeatable. Everything with "unrelated" in it lies far from every query."""
    values = np.random.default_rng(zlib.crc32(text.encode("utf-8", "replace"))).normal(size=SIZE)
    values[0] = -9 if "unrelated" in text else 3
    return (values / np.linalg.norm(values)).tolist()


class Calls:
    def __init__(self):
        self.passages = self.queries = 0
        self.error = None
        """Raised in place of each query's embedding."""
        self.refuses = None
        """A passage that holds this text cannot be embedded."""

    def passage(self, text):
        if self.refuses and self.refuses in text:
            raise ConnectionError("the embedding service is down")
        self.passages += 1
        return vector(text)

    def query(self, text):
        if self.error:
            raise self.error
        self.queries += 1
        text.encode()  # As real tokenizers do, refuse a lone surrogate.
        return vector(text)


class LangChainEmbeddings(Embeddings):
    def __init__(self):
        self.calls = Calls()

    def embed_documents(self, texts):
        return list(map(self.calls.passage, texts))

    def embed_query(self, text):
        return self.calls.query(text)


class LlamaEmbedding(BaseEmbedding):
    calls: Calls

    def __init__(self):
        super().__init__(calls=Calls(), embed_batch_size=2048)

    def _get_text_embedding(self, text):
        return self.calls.passage(text)

    def _get_query_embedding(self, query):
        return self.calls.query(query)

    async def _aget_query_embedding(self, query):
        return self._get_query_embedding(query)


def document(each):
    return Document(each.text, id=each.id, metadata=dict(each.metadata))


def node(each):
    keys = list(each.metadata)
    return TextNode(
        id_=each.id, text=each.text, metadata=dict(each.metadata), excluded_embed_metadata_keys=keys
    )


def chroma_client():
    return chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))


def qdrant_client(distance):
    client = QdrantClient(":memory:")
    client.create_collection("kb", models.VectorParams(size=SIZE, distance=distance))
    return client


def faiss_index(kind):
    return faiss.IndexFlatIP(SIZE) if kind == "faiss-ip" else faiss.IndexFlatL2(SIZE)


# Wide enough for Chroma's approximate search to be exact on a few hundred vectors.
EXACT = {"hnsw": {"ef_search": 1000, "ef_construction": 200, "max_neighbors": 48}}
DISTANCES = {"qdrant": "Cosine", "qdrant-dot": "Dot", "qdrant-euclid": "Euclid"}


class LangChain:
    adapter = langchain_bm25_hybrid
    native = staticmethod(document)

    source_key = "source"

    @staticmethod
    def chunk(text, source, id=None):
        return Document(text, id=id, metadata={"source": source})

    def __init__(self, kind, passages=(), embedding=None):
        self.embedding = embedding = embedding or LangChainEmbeddings()
        if kind == "memory":
            self.store = InMemoryVectorStore(embedding)
        elif kind == "chroma":
            self.store = Chroma(
                uuid.uuid4().hex, embedding, client=chroma_client(), collection_configuration=EXACT
            )
        elif kind.startswith("faiss"):
            self.store = FAISS(embedding, faiss_index(kind), InMemoryDocstore(), {})
        else:
            distance = models.Distance(DISTANCES[kind])
            self.store = QdrantVectorStore(
                qdrant_client(distance),
                "kb",
                embedding,
                distance=distance,
                validate_collection_config=False,
            )
        self.add(passages)

    def add(self, passages):
        for start in range(0, len(passages), 5000):
            batch = passages[start : start + 5000]
            self.store.add_documents(list(map(document, batch)), ids=[each.id for each in batch])

    def delete(self, ids):
        self.store.delete(ids)

    def held(self):
        """What the store's own search finds, repeats included."""
        found = self.store.similarity_search("all", k=2000)
        added = ("_id", "_collection_name")
        return [
            Passage(
                each.id or each.metadata["_id"],
                each.page_content,
                {key: value for key, value in each.metadata.items() if key not in added},
            )
            for each in found
        ]

    def hybrid(self, **options):
        return self.adapter.HybridRetriever.from_vectorstore(self.store, **options)

    def reranking(self, **options):
        return self.adapter.HybridRetriever.from_retriever(self.store.as_retriever(), **options)

    @staticmethod
    def retrieve(retriever, query):
        return [
            Passage(each.id, each.page_content, each.metadata) for each in retriever.invoke(query)
        ]


class LlamaIndex:
    adapter = llamaindex_bm25_hybrid
    native = staticmethod(node)

    source_key = "ref_doc_id"

    @staticmethod
    def chunk(text, source, id=None):
        links = {NodeRelationship.SOURCE: RelatedNodeInfo(node_id=source)}
        return TextNode(id_=id or str(uuid.uuid4()), text=text, relationships=links)

    def __init__(self, kind, passages=(), embedding=None):
        self.embedding = embedding or LlamaEmbedding()
        store = None
        if kind == "chroma":
            collection = chroma_client().create_collection(uuid.uuid4().hex, configuration=EXACT)
            store = ChromaVectorStore(chroma_collection=collection)
        elif kind == "faiss-map":
            store = FaissMapVectorStore(faiss.IndexIDMap2(faiss_index(kind)))
        elif kind.startswith("faiss"):
            store = FaissVectorStore(faiss_index(kind))
        elif kind.startswith("qdrant"):
            store = LlamaQdrant("kb", client=qdrant_client(DISTANCES[kind]))
        storage = StorageContext.from_defaults(vector_store=store)
        self.index = VectorStoreIndex([], storage_context=storage, embed_model=self.embedding)
        self.store = self.index.vector_store
        self.add(passages)

    def add(self, passages):
        self.index.insert_nodes(list(map(node, passages)))

    def delete(self, ids):
        self.index.delete_nodes(ids)

    def held(self):
        """What the store's own search finds."""
        return self.retrieve(VectorIndexRetriever(self.index, similarity_top_k=2000), "all")

    def hybrid(self, **options):
        return self.adapter.HybridRetriever.from_index(self.index, **options)

    def reranking(self, **options):
        return self.adapter.HybridRetriever.from_retriever(self.index.as_retriever(), **options)

    @staticmethod
    def retrieve(retriever, query):
        return [
            Passage(each.node_id, each.text, each.metadata) for each in retriever.retrieve(query)
        ]


FRAMEWORKS = {"langchain": LangChain, "llamaindex": LlamaIndex}
KINDS = ["memory", "chroma", "faiss-l2", "faiss-ip", "qdrant"]
EVERY = [f"{framework}/{kind}" for framework in FRAMEWORKS for kind in KINDS]
IN_MEMORY = [f"{framework}/memory" for framework in FRAMEWORKS]
# LlamaIndex's plain FAISS store cannot delete.
DELETING = [name for name in EVERY if not name.startswith("llamaindex/faiss")] + [
    "llamaindex/faiss-map"
]


def backend(name, passages=(), embedding=None):
    framework, kind = name.split("/")
    return FRAMEWORKS[framework](kind, list(passages), embedding)


def texts(passages):
    return sorted(each.text for each in passages)


def ids(results):
    return [each.id for each in results]
