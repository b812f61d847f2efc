"""Restrictions and results survive the ways in which LangChain wraps and copies a retriever."""

import pytest
from langchain_classic.retrievers import EnsembleRetriever, ParentDocumentRetriever
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.runnables import ConfigurableField
from langchain_core.stores import InMemoryStore
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_text_splitters import CharacterTextSplitter

from langchain_bm25_hybrid import BM25Reranker, HybridRetriever

from ..backends import LangChainEmbeddings, backend, filler, ids, passage, uid

PASSAGES = [*filler(60, tenant="acme"), passage("secret", "unrelated zebra", tenant="rival")]
ACME = {"tenant": "acme"}


@pytest.fixture(scope="module")
def chroma():
    return backend("langchain/chroma", PASSAGES).store


def tenants(documents):
    return {each.metadata["tenant"] for each in documents}


def test_a_subclass_with_its_own_plain_search_gets_no_union():
    class Restricted(InMemoryVectorStore):
        def similarity_search(self, query, k=4, **options):
            return super().similarity_search(query, k, filter=lambda each: each.metadata == ACME)

    store = Restricted(LangChainEmbeddings())
    store.store = backend("langchain/memory", PASSAGES).store.store
    retriever = HybridRetriever.from_vectorstore(store)
    assert tenants(retriever.invoke("zebra")) == {"acme"}
    assert "similarity_search" in retriever.search("zebra").status.reason


@pytest.mark.parametrize("search_type", ["similarity", "mmr"])
def test_a_filter_set_after_wrapping_holds(chroma, search_type):
    inner = chroma.as_retriever(search_type=search_type)
    retriever = HybridRetriever.from_retriever(inner, fetch_k=70)
    assert "rival" in tenants(retriever.invoke("zebra"))
    inner.search_kwargs["filter"] = ACME
    assert tenants(retriever.invoke("zebra")) == {"acme"}


def configured_outside(store):
    field = ConfigurableField(id="filter")
    retriever = HybridRetriever.from_vectorstore(store).configurable_fields(filter=field)
    return retriever.with_config(configurable={"filter": ACME})


def configured_inside(store):
    inner = store.as_retriever().configurable_fields(search_kwargs=ConfigurableField(id="own"))
    retriever = HybridRetriever.from_retriever(inner, fetch_k=70)
    return retriever.with_config(configurable={"own": {"filter": ACME}})


@pytest.mark.parametrize(
    "restrict",
    [
        configured_outside,
        configured_inside,
        lambda store: HybridRetriever.from_vectorstore(store).bind(filter=ACME),
        lambda store: HybridRetriever.from_vectorstore(store).model_copy(update={"filter": ACME}),
    ],
)
def test_a_bound_filter_holds_on_every_route(chroma, restrict):
    retriever, wide = restrict(chroma), {"tenant": {"$ne": "nobody"}}
    for documents in (
        retriever.invoke("zebra"),
        retriever.invoke("zebra", filter=wide),
        retriever.with_options(k=2).invoke("zebra"),
        retriever.scoped(wide).invoke("zebra"),
        [hit.passage for hit in retriever.search("zebra")],
    ):
        assert tenants(documents) == {"acme"}
    assert uid("secret") not in ids(retriever.explain("zebra").hits)


def test_faiss_documents_without_ids_take_the_docstores():
    store = backend("langchain/faiss-l2", PASSAGES)
    for document in store.store.docstore._dict.values():
        document.id = None
    retriever = store.hybrid(fetch_k=70)
    assert [hit.id for hit in retriever.search("zebra") if hit.bm25_score] == [uid("secret")]
    store.delete([uid("secret")])
    assert tenants(retriever.invoke("zebra")) == {"acme"}


def test_parents_are_over_fetched_under_a_filter():
    parents = ParentDocumentRetriever(
        vectorstore=InMemoryVectorStore(LangChainEmbeddings()),
        docstore=InMemoryStore(),
        child_splitter=CharacterTextSplitter(separator="\n", chunk_size=12, chunk_overlap=0),
    )
    notes = ["\n".join(f"note {n} {part}" for part in range(10)) for n in range(30)]
    parents.add_documents([Document(text, metadata=ACME) for text in notes])
    parents.add_documents([Document("unrelated", metadata={"tenant": "rival"})])
    found = HybridRetriever.from_retriever(parents).invoke("zebra", filter={"tenant": "rival"})
    assert tenants(found) == {"rival"}


def test_two_stores_may_use_one_id_for_different_texts():
    stores = [
        InMemoryVectorStore.from_texts([text], LangChainEmbeddings(), ids=["1"])
        for text in ("apple", "zebra")
    ]
    ensemble = EnsembleRetriever(retrievers=[each.as_retriever() for each in stores])
    for found in (
        HybridRetriever.from_retriever(ensemble).invoke("zebra"),
        BM25Reranker().compress_documents(ensemble.invoke("zebra"), "zebra"),
    ):
        assert [(each.id, each.page_content) for each in found] == [("1", "zebra"), ("1", "apple")]


@pytest.mark.parametrize("search_type", ["similarity", "mmr"])
async def test_a_wrapped_retrievers_trace_obeys_the_scope(chroma, search_type):
    inner = chroma.as_retriever(search_type=search_type).with_config(run_name="inner")
    retriever = HybridRetriever.from_retriever(inner, fetch_k=70).scoped(ACME)
    outputs = [
        tenants(event["data"]["output"])
        async for event in retriever.astream_events("zebra")
        if event["event"] == "on_retriever_end"
    ]
    assert len(outputs) > 1
    assert set.union(*outputs) == {"acme"}


@pytest.mark.parametrize("bound", [False, True])
def test_a_wrapped_k_above_fifty_is_not_narrowed(chroma, bound):
    inner = (
        chroma.as_retriever().bind(k=61) if bound else chroma.as_retriever(search_kwargs={"k": 61})
    )
    assert HybridRetriever.from_retriever(inner).search("zebra")[0].vector_rank == 61


def test_a_published_schema_does_not_show_the_filter_in_force():
    base = HybridRetriever.from_texts(["a"], DeterministicFakeEmbedding(size=4))
    scoped = base.scoped({"tenant": "acme"})
    configurable = scoped.configurable_fields(filter=ConfigurableField(id="filter"))
    assert "acme" in str(scoped.filter)
    assert "acme" not in str(
        configurable.config_schema(include=["configurable"]).model_json_schema()
    )
