"""LangChain's own conformance suite."""

from langchain_tests.integration_tests import RetrieversIntegrationTests

from langchain_bm25_hybrid import BM25Retriever, HybridRetriever

from .. import internals
from ..backends import LangChainEmbeddings

TEXTS = [f"退货率 report {n}" for n in range(6)]


class TestHybridRetriever(RetrieversIntegrationTests):
    retriever_constructor = HybridRetriever
    retriever_query_example = "退货率"

    @property
    def retriever_constructor_params(self):
        return internals.constructor_arguments(
            HybridRetriever.from_texts(TEXTS, LangChainEmbeddings())
        )


class TestBM25Retriever(RetrieversIntegrationTests):
    retriever_constructor = BM25Retriever
    retriever_query_example = "退货率"

    @property
    def retriever_constructor_params(self):
        return internals.constructor_arguments(BM25Retriever.from_texts(TEXTS))
