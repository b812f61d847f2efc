"""What a type checker accepts and refuses. `mypy` checks this file, and nothing runs it.

Strict mypy reports an `ignore` that is not needed, so each one here proves an error.
"""

from typing import assert_type

from langchain_core.vectorstores import VectorStore
from llama_index.core import VectorStoreIndex
from llama_index.core.vector_stores import MetadataFilters

import langchain_bm25_hybrid as langchain
import llamaindex_bm25_hybrid as llamaindex
from bm25_hybrid import ByIdentifier, SearchResult


def with_langchain(store: VectorStore) -> None:
    make = langchain.HybridRetriever.from_vectorstore
    retriever = make(store, k=3, vector_weight=ByIdentifier(), fusion="rrf", tags=["kb"])
    assert_type(retriever.search("E42", filter={"tenant": "acme"}, k1=1.2), SearchResult)
    assert_type(retriever.fetch_k, int)
    retriever.on_index_error = "raise"
    langchain.BM25Reranker(top_n=3, rrf_k=10)

    make(store, vector_wieght=0.5)  # type: ignore[call-arg]
    make(store, fusion="sum")  # type: ignore[arg-type]
    retriever.invoke("E42", top_k=3)  # type: ignore[call-arg]
    retriever.as_tools(prefx="hr_")  # type: ignore[call-arg]
    retriever.upsert([], replace_source=True)  # type: ignore[call-arg]
    retriever.vector_wieght = 0.5  # type: ignore[attr-defined]
    langchain.BM25Retriever.from_texts(["E42"], fetch_k=9)  # type: ignore[call-arg]
    langchain.BM25Reranker(top_k=3)  # type: ignore[call-arg]


def with_llamaindex(index: VectorStoreIndex, filters: MetadataFilters) -> None:
    make = llamaindex.HybridRetriever.from_index
    retriever = make(index, similarity_top_k=3, filters=filters, index="kb.db")
    assert_type(retriever.search("E42", filter=filters, k1=1.2), SearchResult)
    assert_type(retriever.similarity_top_k, int)
    retriever.on_index_error = "raise"
    llamaindex.BM25Reranker(top_n=3, rrf_k=10)

    make(index, vector_wieght=0.5)  # type: ignore[call-arg]
    make(index, fusion="sum")  # type: ignore[arg-type]
    retriever.explain("E42", top_k=3)  # type: ignore[call-arg]
    retriever.vector_wieght = 0.5  # type: ignore[attr-defined]
    llamaindex.BM25Retriever.from_defaults(index, fetch_k=9)  # type: ignore[call-arg]
    llamaindex.BM25Reranker(top_k=3)  # type: ignore[call-arg]
