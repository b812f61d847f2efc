"""The user's own restrictions, and stores that we know nothing about."""

import json

import pytest
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import ConfigurableField
from langchain_core.vectorstores import InMemoryVectorStore, VectorStore
from qdrant_client import models

from langchain_bm25_hybrid import HybridRetriever

from ..backends import LangChainEmbeddings, backend, document, filler, ids, passage, uid

OWN = [passage(n, f"unrelated memo {n}", tenant="acme", even=n % 2 == 0) for n in range(60)]
CORPUS = [
    *OWN,
    *filler(300, tenant="rival", even=True),
    passage("secret", "ECONNRESET", tenant="rival", even=True),
]
NATIVE = {
    "memory": lambda each: each.metadata["tenant"] == "acme",
    "chroma": {"tenant": "acme"},
    "faiss-l2": {"tenant": "acme"},
    "qdrant": models.Filter(
        must=[models.FieldCondition(key="metadata.tenant", match=models.MatchValue(value="acme"))]
    ),
}


@pytest.mark.parametrize("kind", NATIVE)
def test_a_stores_own_filter_holds_and_only_vectors_supply_candidates(kind):
    store = backend(f"langchain/{kind}", CORPUS)
    own = {"filter": NATIVE[kind]}
    inner = store.store.as_retriever(search_kwargs=dict(own))
    mmr = store.store.as_retriever(search_type="mmr", search_kwargs=dict(own))
    for retriever in (
        *map(HybridRetriever.from_retriever, (inner, mmr)),
        store.hybrid(search_kwargs=own),
    ):
        result = retriever.search("ECONNRESET", k=50)
        assert len(result) == 50
        assert set(ids(result)) <= set(ids(OWN))
        assert result.status.candidates == "vector"
        assert result.status.reason
        assert set(ids(retriever.invoke("ECONNRESET", k=50, filter={"even": True}))) == set(
            ids(OWN[::2])
        )
        assert retriever.explain("ECONNRESET", uid("secret")).expected.hit is None
    assert inner.search_kwargs == mmr.search_kwargs == own


async def test_a_wrapped_retrievers_configured_filter_holds():
    store = backend("langchain/memory", CORPUS).store
    inner = store.as_retriever().configurable_fields(search_kwargs=ConfigurableField(id="search"))
    config = {"configurable": {"search": {"filter": NATIVE["memory"]}}}
    given_per_call, bound = (
        HybridRetriever.from_retriever(each, k=50) for each in (inner, inner.with_config(config))
    )
    for found in (
        given_per_call.invoke("ECONNRESET", config),
        await given_per_call.ainvoke("ECONNRESET", config),
        bound.invoke("ECONNRESET"),
    ):
        assert len(found) == 50
        assert set(ids(found)) <= set(ids(OWN))


def test_a_subclass_that_restricts_only_the_plain_search_is_obeyed():
    class TenantStore(InMemoryVectorStore):
        def similarity_search(self, query, k=4, **kwargs):
            return super().similarity_search(query, k, filter=NATIVE["memory"])

    store = TenantStore(LangChainEmbeddings())
    store.add_documents(list(map(document, CORPUS)))
    assert set(
        ids(HybridRetriever.from_retriever(store.as_retriever()).invoke("ECONNRESET"))
    ) <= set(ids(OWN))


def test_an_opaque_retriever_gets_no_filter_and_the_shortfall_is_reported():
    class Opaque(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager, **kwargs):
            assert not kwargs
            return list(map(document, OWN[:10]))

    retriever = HybridRetriever.from_retriever(Opaque(), k=10, fetch_k=10)
    result = retriever.search("memo", filter={"even": True})
    assert (len(result), result.status.shortfall) == (5, 5)
    assert retriever.search("memo", fetch_k=50).status.shortfall == 40


class Unlistable(VectorStore):
    """Like Elasticsearch's: no listing, no look-up, no ids, and a key of its own in each hit."""

    def __init__(self, passages):
        self.inner = backend("langchain/memory", passages).store

    def similarity_search(self, query, k=4):
        hits = self.inner.similarity_search(query, k)
        return [
            Document(each.page_content, metadata=each.metadata | {"pk": each.id}) for each in hits
        ]

    @classmethod
    def from_texts(cls, texts, embedding, metadatas=None, **kwargs):
        raise NotImplementedError


class WithLookup(Unlistable):
    def similarity_search(self, query, k=4):
        return self.inner.similarity_search(query, k)

    def get_by_ids(self, ids):
        assert all(id.count("-") == 4 for id in ids), "only the store's own ids may be looked up"
        return self.inner.get_by_ids(ids)


SMALL = [passage("near", "refund"), passage("far", "unrelated refund"), *filler(55)]


def test_a_store_that_cannot_be_listed_names_both_remedies():
    with pytest.raises(ValueError, match=r"Unlistable.*documents=.*from_retriever"):
        HybridRetriever.from_vectorstore(Unlistable([]))


@pytest.mark.parametrize("with_ids", [False, True])
async def test_without_a_lookup_the_sides_join_by_content_and_the_status_says_so(with_ids):
    documents = [
        Document(each.text, id=each.id if with_ids else None, metadata={"gone": None})
        for each in SMALL
    ]
    retriever = HybridRetriever.from_vectorstore(Unlistable(SMALL), documents, fetch_k=56)
    result = await retriever.asearch("refund")
    assert [(hit.passage.text, bool(hit.vector_rank)) for hit in result if hit.bm25_score] == [
        ("refund", True),
        ("unrelated refund", False),
    ]
    assert not result.status.confirmed
    assert retriever.search("zzz").status.confirmed


def test_a_store_with_a_lookup_confirms_documents_that_have_ids():
    store = WithLookup(SMALL)
    retriever = HybridRetriever.from_vectorstore(store, map(document, SMALL))
    assert uid("far") in ids(retriever.invoke("refund"))
    store.inner.delete([uid("far")])
    assert uid("far") not in ids(retriever.invoke("refund"))

    nameless = [Document(each.text) for each in SMALL]
    with pytest.raises(ValueError, match="have no id"):
        HybridRetriever.from_vectorstore(store, nameless)
    assert (
        not HybridRetriever.from_vectorstore(store, nameless, allow_unconfirmed=True)
        .search("refund")
        .status.confirmed
    )


def test_an_unknown_store_is_over_fetched_up_to_a_limit():
    passages = [*filler(1100, tenant="big"), passage("own", "unrelated refund", tenant="small")]
    retriever = HybridRetriever.from_vectorstore(WithLookup(passages), map(document, passages))
    result = retriever.search("refund", filter={"tenant": "small"})
    assert (ids(result), result.status.shortfall) == ([uid("own")], 50)


@pytest.mark.parametrize("kind", ["memory", "chroma", "faiss-l2", "qdrant"])
def test_ids_that_the_store_invented_are_found(kind):
    store = backend(f"langchain/{kind}", filler(55))
    documents = [Document("unrelated refund")]
    (id,) = store.store.add_documents(documents)
    retriever = store.hybrid(documents=documents)
    assert retriever.invoke("refund")[0].id.replace("-", "") == id.replace("-", "")
    store.delete([id])
    assert retriever.invoke("refund")[0].page_content != "unrelated refund"


def test_qdrant_integer_ids():
    store = backend("langchain/qdrant", filler(55))
    store.store.add_texts(["unrelated refund"], ids=[7])
    assert store.hybrid().invoke("refund")[0].id == "7"


def test_nothing_made_from_a_retriever_drops_its_configurable_filter():
    plain = backend("langchain/memory", CORPUS).hybrid()
    retriever = plain.configurable_fields(filter=ConfigurableField("filter"))
    config = {"configurable": {"filter": {"tenant": "acme"}}}
    for make in (
        lambda each: each.with_options(k=3),
        lambda each: each.scoped({"even": True}),
        lambda each: each.as_tools()[0],
    ):
        with pytest.raises(TypeError, match="would ignore the configurable filter"):
            make(retriever)
        for each, is_shown in [(plain, True), (retriever.with_config(config), False)]:
            found = make(each).invoke("ECONNRESET")
            is_tool = isinstance(found, str)
            first = json.loads(found)["passages"][0]["text"] if is_tool else found[0].page_content
            assert (first == "ECONNRESET") == is_shown
