"""One set in both frameworks' own types, and in an exact FAISS store of each."""

from dataclasses import replace
from functools import cached_property

import faiss
from langchain_community.vectorstores import FAISS
from langchain_community.vectorstores.utils import DistanceStrategy
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from llama_index.core import StorageContext, VectorStoreIndex
from llama_index.core.base.embeddings.base import BaseEmbedding
from llama_index.core.schema import BaseNode, TextNode
from llama_index.vector_stores.faiss import FaissVectorStore

from .beir import LabelledSet
from .vectors import Vectors, load_vectors

_QUERIES_ONLY = "Passages enter the stores with their vectors, so no system should embed one."


class Stores:
    """Each part is built on first use, so a run without vector systems embeds nothing."""

    def __init__(self, data: LabelledSet, model: str | None = None) -> None:
        self.data = data
        self._model = model

    def within(self, sample: LabelledSet) -> "Stores":
        """The stores of some of the passages, with the vectors that they have here."""
        stores, is_kept = Stores(sample), [id in sample.passages for id in self.data.passages]
        stores.vectors = replace(self.vectors, passages=self.vectors.passages[is_kept])
        return stores

    def documents(self) -> list[Document]:
        return [Document(text, id=id) for id, text in self.data.passages.items()]

    def nodes(self) -> list[BaseNode]:
        return [TextNode(id_=id, text=text) for id, text in self.data.passages.items()]

    @cached_property
    def vectors(self) -> Vectors:
        return load_vectors(self.data, self._model)

    @cached_property
    def langchain(self) -> FAISS:
        return FAISS.from_embeddings(
            zip(self.data.passages.values(), self.vectors.passages.tolist(), strict=True),
            _LangChainQueries(self.vectors.queries),
            ids=list(self.data.passages),
            distance_strategy=DistanceStrategy.MAX_INNER_PRODUCT,
        )

    @cached_property
    def llamaindex(self) -> VectorStoreIndex:
        nodes = self.nodes()
        for node, vector in zip(nodes, self.vectors.passages, strict=True):
            node.embedding = vector.tolist()
        store = FaissVectorStore(faiss.IndexFlatIP(self.vectors.passages.shape[1]))
        return VectorStoreIndex(
            nodes,
            storage_context=StorageContext.from_defaults(vector_store=store),
            embed_model=_LlamaIndexQueries(self.vectors.queries),
        )


class _LangChainQueries(Embeddings):
    def __init__(self, queries: dict[str, list[float]]) -> None:
        self._queries = queries

    def embed_query(self, text: str) -> list[float]:
        return self._queries[text]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        raise NotImplementedError(_QUERIES_ONLY)


class _LlamaIndexQueries(BaseEmbedding):
    def __init__(self, queries: dict[str, list[float]]) -> None:
        super().__init__()
        # Not a field: LlamaIndex serialises those for an event at every query.
        self._queries = queries

    def _get_query_embedding(self, query: str) -> list[float]:
        return self._queries[query]

    async def _aget_query_embedding(self, query: str) -> list[float]:
        return self._queries[query]

    def _get_text_embedding(self, text: str) -> list[float]:
        raise NotImplementedError(_QUERIES_ONLY)
