"""Ours inside LangChain's own retrievers, theirs inside ours, and the calls that users bring."""

import warnings

import pytest
from langchain_classic.retrievers import (
    ContextualCompressionRetriever,
    EnsembleRetriever,
    MergerRetriever,
    MultiQueryRetriever,
)
from langchain_classic.retrievers.document_compressors import (
    DocumentCompressorPipeline,
    EmbeddingsFilter,
    LLMChainFilter,
)
from langchain_core.documents import Document
from langchain_core.language_models import FakeListLLM
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import ConfigurableField, RunnableLambda
from langchain_core.vectorstores import InMemoryVectorStore

from langchain_bm25_hybrid import BM25Reranker, BM25Retriever, HybridRetriever

from ..backends import LangChainEmbeddings, backend, document, filler, ids, passage, uid

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from langchain_community.retrievers import BM25Retriever as CommunityRetriever

ACME, RIVAL = {"tenant": "acme"}, {"tenant": "rival"}
ZEBRA = passage("zebra", "unrelated zebra", **RIVAL)
PASSAGES = [*filler(39, **ACME), ZEBRA]


def memory(passages=PASSAGES):
    return backend("langchain/memory", passages).store


def multi_query(retriever, answer="zebra\nstripes\nhorse"):
    return MultiQueryRetriever.from_llm(retriever, FakeListLLM(responses=[answer]))


def compressed(retriever, *steps):
    steps = steps or [EmbeddingsFilter(embeddings=LangChainEmbeddings(), k=3)]
    pipeline = DocumentCompressorPipeline(transformers=list(steps))
    return ContextualCompressionRetriever(base_retriever=retriever, base_compressor=pipeline)


def tenants(documents):
    return {found.metadata["tenant"] for found in documents}


COMPOSITES = {
    "ensemble": lambda inner: EnsembleRetriever(retrievers=[inner, inner.with_retry()]),
    "merger": lambda inner: MergerRetriever(retrievers=[inner, inner]),
    "multi-query": multi_query,
    "compression": compressed,
    "our reranker": lambda inner: compressed(inner, BM25Reranker(k=2)),
    "nested": lambda inner: compressed(multi_query(EnsembleRetriever(retrievers=[inner]))),
}


def test_metadata_is_as_stored_so_multi_query_finds_its_repeats():
    texts = [f"refund rule {n}" for n in range(5)]
    for retriever in (
        BM25Retriever.from_texts(texts, [ACME] * 5, k=5),
        HybridRetriever.from_texts(texts, LangChainEmbeddings(), [ACME] * 5),
    ):
        found = multi_query(retriever, "refund\nrefund rule\nrule 3").invoke("refund")
        assert [hit.metadata for hit in found] == [ACME] * 5
        (scored,) = retriever.with_options(include_scores=True, k=1).invoke("refund")
        assert set(scored.metadata) == {"tenant", "relevance_score", "hybrid"}
    (best,) = BM25Reranker(k=1).compress_documents(found, "refund")
    assert set(best.metadata) == {"tenant", "relevance_score"}


@pytest.mark.parametrize("kind", COMPOSITES)
async def test_composites_are_widened_on_copies_within_their_restrictions(kind, caplog):
    inner = memory().as_retriever()
    composite = COMPOSITES[kind](inner)
    before, retriever = composite.invoke("zebra"), HybridRetriever.from_retriever(composite)
    for result in (retriever.search("zebra"), await retriever.asearch("zebra")):
        assert (result[0].passage.text, len(result), result.status.shortfall) == (ZEBRA.text, 5, 0)
    assert composite.invoke("zebra") == before
    inner.search_kwargs["filter"] = lambda stored: stored.metadata == ACME
    assert tenants(retriever.invoke("zebra")) == {"acme"}
    assert not caplog.records


def test_no_ranking_of_a_merged_result_is_cut_off():
    passages = [*filler(120, **ACME), ZEBRA]
    keywords = CommunityRetriever.from_documents(map(document, passages))
    members = [memory(passages).as_retriever(), keywords]
    retriever = HybridRetriever.from_retriever(
        EnsembleRetriever(retrievers=members, weights=[0.9, 0.1])
    )
    top = retriever.search("zebra")[0]
    assert (top.id, keywords.k) == (ZEBRA.id, 4)
    assert 50 < top.vector_rank < 55
    assert retriever.evaluate({"zebra": [ZEBRA.id]}).metrics["hybrid"]["first_hit"] == 1


def test_each_rewritten_query_leads_and_the_llm_is_asked_once():
    keywords = BM25Retriever.from_documents(map(document, [*filler(300, **ACME), ZEBRA]))
    llm = FakeListLLM(responses=["routine\nzebra", "wrong", "wrong", "wrong"])
    retriever = HybridRetriever.from_retriever(MultiQueryRetriever.from_llm(keywords, llm))
    assert ids(retriever.search("zebra", filter=RIVAL)) == [ZEBRA.id]
    assert llm.i == 1
    llm.i = 0
    assert retriever.search("zebra")[0].vector_rank == 2


def test_a_small_tenant_is_reached_through_an_ensemble_with_one_embedding():
    store = memory([*filler(300, **ACME), ZEBRA])
    retriever = HybridRetriever.from_retriever(EnsembleRetriever(retrievers=[store.as_retriever()]))
    assert ids(retriever.search("zebra", filter=RIVAL)) == [ZEBRA.id]
    assert store.embeddings.calls.queries == 1


def test_a_members_configured_filter_holds():
    inner = memory().as_retriever().configurable_fields(search_kwargs=ConfigurableField("own"))
    retriever = HybridRetriever.from_retriever(EnsembleRetriever(retrievers=[inner]))
    own = {"filter": lambda stored: stored.metadata == ACME}
    assert tenants(retriever.invoke("zebra", {"configurable": {"own": own}})) == {"acme"}
    assert retriever.invoke("zebra")[0].id == ZEBRA.id


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: RunnableLambda(inner.invoke),
        lambda inner: EnsembleRetriever(retrievers=[RunnableLambda(inner.invoke)]),
        lambda inner: compressed(inner, LLMChainFilter.from_llm(FakeListLLM(responses=["YES"]))),
    ],
)
async def test_what_cannot_be_widened_shows_in_the_status_and_warns_once(wrap, caplog):
    retriever = HybridRetriever.from_retriever(wrap(memory().as_retriever()))
    assert retriever.search("zebra").status.shortfall == 46
    assert (await retriever.with_options(k=2).asearch("zebra")).status.shortfall == 46
    assert retriever.search("zebra", k=4, fetch_k=4).status.shortfall == 0
    (record,) = caplog.records
    assert "cannot be widened" in record.message


def test_one_that_gives_less_than_its_own_k_is_not_short(caplog):
    class Small(BaseRetriever):
        k: int = 10

        def _get_relevant_documents(self, query):
            return [Document("zebra")]

    assert HybridRetriever.from_retriever(Small()).search("zebra").status.shortfall == 0
    assert not caplog.records


def test_a_store_that_silently_caps_k_does_not_silently_empty_a_tenant(caplog):
    class Capped(InMemoryVectorStore):
        def similarity_search_with_score(self, query, k=4, **options):
            return super().similarity_search_with_score(query, min(k, 10))

    store = Capped(LangChainEmbeddings())
    store.store = memory().store
    retriever = HybridRetriever.from_vectorstore(store)
    assert retriever.invoke("volcano", filter={"tenant": "nobody"}) == []
    assert not caplog.records
    assert retriever.invoke("volcano", filter=RIVAL) == []
    assert "may be missed" in caplog.text


@pytest.mark.parametrize("kind", ["memory", "chroma", "wrapped", "bm25"])
def test_search_kwargs_as_an_argument_and_an_attribute(kind):
    def make(**options):
        if kind == "bm25":
            return BM25Retriever.from_documents(map(document, PASSAGES), **options)
        if kind == "wrapped":
            return HybridRetriever.from_retriever(memory().as_retriever(), **options)
        store = backend(f"langchain/{kind}", PASSAGES).store
        return HybridRetriever.from_vectorstore(store, search_type="similarity", **options)

    query, given = "zebra note", {"k": 3, "filter": ACME}
    retriever = make(search_kwargs=given)
    for holder in (retriever, retriever.scoped({"tenant": {"$ne": ""}}), retriever.with_options()):
        assert [found.metadata for found in holder.invoke(query)] == [ACME] * 3
    retriever.search_kwargs["k"] = 2
    assert (len(retriever.invoke(query)), retriever.k, given["k"]) == (2, 2, 3)
    assert len(retriever.invoke(query, k=4)) == 4
    retriever.k = 6
    assert [found.metadata for found in retriever.invoke(query)] == [ACME] * 6

    retriever = make()
    for filter in (ACME, RIVAL):
        retriever.search_kwargs = {"k": 1, "filter": filter}
        assert [found.metadata for found in retriever.invoke(query)] == [filter]
    configurable = make().configurable_fields(search_kwargs=ConfigurableField("kwargs"))
    found = configurable.invoke(query, {"configurable": {"kwargs": given}})
    assert [hit.metadata for hit in found] == [ACME] * 3
    with pytest.raises(TypeError, match="configurable filter"):
        configurable.with_options(k=1)


def test_search_kwargs_lift_no_filter_and_errors_name_the_remedy():
    scoped = HybridRetriever.from_vectorstore(memory()).scoped(ACME)
    scoped.search_kwargs["filter"] = RIVAL
    assert scoped.invoke("zebra") == []
    store = backend("langchain/chroma", PASSAGES).store
    retriever = HybridRetriever.from_vectorstore(store, search_kwargs={"filter": ACME})
    retriever.search_kwargs = {"k": 2}
    assert tenants(retriever.invoke("zebra")) == {"acme"}
    for kwargs in ({"filter": RIVAL}, {"namespace": "x"}):
        retriever.search_kwargs = kwargs
        with pytest.raises(ValueError, match="from_vectorstore"):
            retriever.invoke("zebra")
    with pytest.raises(TypeError, match="from_retriever"):
        HybridRetriever.from_vectorstore(store, search_type="mmr")


async def test_add_documents_writes_to_both_sides():
    store = memory([])
    retriever = HybridRetriever.from_vectorstore(store)
    added = retriever.add_documents([Document("okapi")])
    added += await retriever.aadd_documents([Document("zebra")], ids=[uid(1)])
    assert added[1] == uid(1)
    assert ids(store.get_by_ids(added)) == ids(retriever.index.get(added)) == added
    with pytest.raises(ValueError, match="1 documents but 2 ids"):
        retriever.add_documents([Document("zebra")], ids=["a", "b"])
    with pytest.raises(TypeError, match=r"store\.add_documents"):
        HybridRetriever.from_retriever(store.as_retriever()).add_documents([Document("zebra")])
