"""What a search costs when it takes several rounds, and filters that a store cannot read."""

import json

import pytest
from langchain_classic.retrievers import ParentDocumentRetriever, SelfQueryRetriever
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda
from langchain_core.stores import InMemoryStore
from langchain_core.structured_query import StructuredQuery, Visitor
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_text_splitters import CharacterTextSplitter
from llama_index.core.llms import MockLLM
from llama_index.core.retrievers import QueryFusionRetriever

import llamaindex_bm25_hybrid
from bm25_hybrid import Passage, StoreReader
from langchain_bm25_hybrid import HybridRetriever, check_reader

from ..backends import LangChainEmbeddings, backend, filler, ids, passage

CODE = passage("code", "unrelated ECONNRESET", tenant="acme", source="b")
MIXED = [*filler(40, tenant="big", source="a"), CODE]
ACME = {"tenant": "acme"}
LOCAL = ["langchain/memory", "langchain/chroma", "langchain/faiss-l2", "langchain/qdrant"]


@pytest.mark.parametrize("name", LOCAL)
async def test_fetching_more_for_other_sources_embeds_once(name):
    store = backend(name, MIXED)
    for retriever in (store.hybrid(), store.reranking()):
        retriever, before = retriever.with_options(k=2, fetch_k=2), store.embedding.calls.queries
        assert len(retriever.search("routine", max_per_source=1)) == 2
        assert len(await retriever.asearch("routine", max_per_source=1)) == 2
        assert store.embedding.calls.queries == before + 2


async def test_fetching_more_for_other_parents_embeds_once():
    model = LangChainEmbeddings()
    parents = ParentDocumentRetriever(
        vectorstore=InMemoryVectorStore(model),
        docstore=InMemoryStore(),
        child_splitter=CharacterTextSplitter(separator=",", chunk_size=9, chunk_overlap=0),
    )
    parents.add_documents([Document(f"{word}," * 9) for word in ("zebra", "horse", "camel")])
    retriever = HybridRetriever.from_retriever(parents, k=3, fetch_k=3)
    assert len(retriever.invoke("zebra")) == len(await retriever.ainvoke("zebra")) == 3
    assert model.calls.queries == 2


@pytest.mark.parametrize("name", ["langchain/memory", "llamaindex/memory"])
def test_a_deep_page_of_the_search_tool_embeds_once(name):
    store = backend(name, MIXED)
    search, arguments = store.hybrid(k=2, fetch_k=2).as_tools()[0], {"query": "note", "offset": 20}
    reply = search.invoke(arguments) if "langchain" in name else search(**arguments).content
    assert len(json.loads(reply)["passages"]) == 2
    assert store.embedding.calls.queries == 1


async def test_an_async_llamaindex_composite_embeds_once():
    store = backend("llamaindex/memory", MIXED)
    fusion = QueryFusionRetriever([store.index.as_retriever()], llm=MockLLM(), num_queries=1)
    retriever = llamaindex_bm25_hybrid.HybridRetriever.from_retriever(fusion, k=1, fetch_k=1)
    assert ids(await retriever.asearch("routine", filter=ACME)) == [CODE.id]
    assert store.embedding.calls.queries == 1


def test_a_filter_does_not_ask_mmr_for_hundreds(monkeypatch):
    store, asked = backend("langchain/memory", [*filler(250), CODE]).store, []

    def first(query, vectors, k, lambda_mult):  # It stands in for MMR, which is the slow part.
        asked.append(k)
        return range(min(k, len(vectors)))

    monkeypatch.setattr("langchain_core.vectorstores.in_memory.maximal_marginal_relevance", first)
    retriever = HybridRetriever.from_retriever(store.as_retriever(search_type="mmr"))
    assert ids(retriever.search("routine", filter=ACME)) == [CODE.id]
    assert asked == [200]


def test_a_self_query_retriever_asks_its_model_once():
    class Translator(Visitor):
        visit_operation = visit_comparison = None

        def visit_structured_query(self, query):
            asked.append(query)
            return query.query, {}

    asked = []
    inner = SelfQueryRetriever(
        vectorstore=backend("langchain/memory", MIXED).store,
        query_constructor=RunnableLambda(lambda _: StructuredQuery(query="routine", filter=None)),
        structured_query_translator=Translator(),
    )
    HybridRetriever.from_retriever(inner, k=1, fetch_k=1).search("routine", filter=ACME)
    assert len(asked) == 1


def test_a_retriever_and_its_fallbacks_are_widened():
    inner = backend("langchain/memory", MIXED).store.as_retriever()
    for first in (inner, RunnableLambda(lambda query: 1 / 0)):
        retriever = HybridRetriever.from_retriever(first.with_fallbacks([inner]), k=30)
        assert len(retriever.invoke("routine")) == 30
    assert inner.search_kwargs == {}


@pytest.mark.parametrize("name", LOCAL)
def test_search_kwargs_takes_a_plain_filter_on_any_store(name):
    retriever = backend(name, MIXED).hybrid(search_kwargs={"k": 3, "filter": ACME})
    assert ids(retriever.search("routine")) == [CODE.id]


def test_check_reader_finds_a_listing_that_lacks_only_distant_passages():
    class Short(StoreReader):
        def __init__(self, store):
            self.rows = store.store

        def passages(self):
            return self.lookup([id for id in self.rows if id != CODE.id])

        def lookup(self, ids):
            rows = filter(None, map(self.rows.get, ids))
            return [Passage(row["id"], row["text"], row["metadata"]) for row in rows]

    with pytest.raises(AssertionError, match="leaves out"):
        check_reader(backend("langchain/memory", [*filler(250), CODE]).store, Short)
