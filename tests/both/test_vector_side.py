"""Thresholds, rounds of fetching, and the older classes of the stores that we know."""

import gc
import uuid
import warnings

import pytest
from langchain_core.vectorstores import VectorStore
from langchain_qdrant import Qdrant

from langchain_bm25_hybrid import HybridRetriever

from ..backends import (
    EVERY,
    LangChain,
    LangChainEmbeddings,
    backend,
    chroma_client,
    document,
    filler,
    ids,
    passage,
    qdrant_client,
    uid,
)
from .test_readers import CORPUS, Keyed, conforms

CODE = passage("code", "unrelated ECONNRESET", tenant="acme")
MIXED = [*filler(12, tenant="acme"), CODE, passage("rival", "unrelated ECONNRESET", tenant="rival")]
RAW = ["faiss-l2", "faiss-ip", "qdrant", "qdrant-euclid"]
pytestmark = pytest.mark.filterwarnings("ignore:Relevance scores", "ignore:.*deprecated")


def between_sixth_and_seventh(scored):
    return float(scored[5][1] + scored[6][1]) / 2, [hit.page_content for hit, _ in scored[:6]]


@pytest.mark.parametrize("kind", [*RAW, "memory", "chroma"])
async def test_a_threshold_limits_only_the_vector_side(kind):
    store = backend(f"langchain/{kind}", MIXED)
    search = store.store.similarity_search_with_score
    if kind == "chroma":  # Its search takes no threshold, so its only one is on relevance.
        search = store.store.similarity_search_with_relevance_scores
    threshold, near = between_sixth_and_seventh(search("ECONNRESET", k=20))
    retriever = store.hybrid(search_kwargs={"score_threshold": threshold}, k=20)
    acme = retriever.scoped({"tenant": "acme"})
    for result in (acme.search("ECONNRESET"), await acme.asearch("ECONNRESET")):
        assert (result[0].id, result[0].vector_rank) == (CODE.id, None)
        assert [hit.passage.text for hit in result[1:]] == near


@pytest.mark.parametrize("kind", ["faiss-l2", "chroma"])
async def test_a_threshold_beside_a_filter_keeps_the_filter_and_the_keyword_hit(kind):
    store = backend(f"langchain/{kind}", MIXED).store
    scored = store.similarity_search_with_relevance_scores("ECONNRESET", k=20)
    threshold, near = between_sixth_and_seventh(scored)
    own = {"score_threshold": threshold, "filter": {"tenant": "acme"}}
    inner = store.as_retriever(search_type="similarity_score_threshold", search_kwargs=own)
    retriever = HybridRetriever.from_retriever(inner, k=20)
    for result in (retriever.search("ECONNRESET"), await retriever.asearch("ECONNRESET")):
        assert result[0].id == CODE.id
        assert [hit.passage.text for hit in result[1:]] == near


def test_llamaindex_passes_a_threshold_on_and_keeps_its_index():
    store = backend("llamaindex/memory", [*filler(60), CODE])
    retriever = store.hybrid(vector_store_kwargs={"score_threshold": 0.5})
    assert retriever.search("ECONNRESET")[0].id == CODE.id


@pytest.mark.parametrize("name", [name for name in EVERY if "-ip" not in name])
async def test_a_question_is_embedded_once_however_many_rounds_it_takes(name):
    store = backend(name, [*filler(30, tenant="big"), CODE])
    retrievers = [store.hybrid(), store.reranking()]
    if name.startswith("langchain"):
        retrievers.append(
            HybridRetriever.from_retriever(store.store.as_retriever(search_type="mmr"))
        )
    # No store is sent this filter, but for LangChain's in-memory one.
    options = {"filter": {"tenant": {"$ne": "big"}}, "k": 1, "fetch_k": 1}
    for retriever in retrievers:
        before = store.embedding.calls.queries
        assert ids(retriever.search("zzz\ud800", **options)) == [CODE.id]
        assert ids(await retriever.asearch("zzz\ud800", **options)) == [CODE.id]
        assert store.embedding.calls.queries == before + 2


@pytest.mark.parametrize("held_as", ["model", "model by any name", "function", "inner store"])
async def test_an_unknown_store_embeds_once_and_is_not_closed(held_as):
    inner, closed = backend("langchain/memory", [*filler(30), CODE]), []

    class Store(VectorStore):
        from_texts = None

        def __init__(self):
            self.embedding, self._embed = inner.embedding, inner.embedding.embed_query
            self._delegate, self.encoder = inner.store, inner.embedding

        def similarity_search(self, query, k):
            if held_as == "inner store":
                return self._delegate.similarity_search(query, k)
            model = self.embedding if held_as == "model" else self.encoder
            embed = self._embed if held_as == "function" else model.embed_query
            return inner.store.similarity_search_by_vector(embed(query), k)

        def __del__(self):
            closed.append(self)

    retriever = HybridRetriever.from_retriever(Store().as_retriever(), k=1, fetch_k=1)
    assert ids(retriever.invoke("zzz", filter={"tenant": "acme"})) == [CODE.id]
    assert ids(await retriever.ainvoke("zzz", filter={"tenant": "acme"})) == [CODE.id]
    gc.collect(0)
    assert (inner.embedding.calls.queries, closed) == (2, [])


def test_a_tenant_beyond_the_stores_reach_is_not_an_empty_answer_in_silence(caplog):
    store = Keyed([*filler(1001), CODE])
    retriever = HybridRetriever.from_retriever(store.as_retriever())
    assert retriever.invoke("zzz", filter={"tenant": "acme"}) == []
    assert "rejected all of the 1000 nearest" in caplog.text


class Older(LangChain):
    def __init__(self, kind):
        self.embedding = LangChainEmbeddings()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            from langchain_community.vectorstores import Chroma

            if kind == "chroma":
                self.store = Chroma(uuid.uuid4().hex, self.embedding, client=chroma_client())
            else:
                self.store = Qdrant(qdrant_client(kind), "kb", self.embedding)
        self.add(CORPUS)


@pytest.mark.parametrize("kind", ["chroma", "Cosine", "Euclid"])
async def test_older_classes_attach_by_themselves(kind):
    await works_as_a_known_store(Older(kind))


async def works_as_a_known_store(store):
    conforms(store)
    retriever = store.hybrid()
    result = await retriever.asearch("note 7", filter={"tenant": "t1"}, bm25_weight=0)
    assert (result[0].id, len(result), result[0].score) == (uid(7), 4, 1)
    retriever.upsert([document(passage(7, "zebra"))])
    assert ids(retriever.invoke("zebra")).count(uid(7)) == 1
    store.delete([uid(7)])
    assert uid(7) not in ids(retriever.invoke("zebra"))
