"""LangChain's Elasticsearch, Pinecone and Redis stores, against stand-ins for their servers."""

import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_elasticsearch import AsyncElasticsearchStore, DenseVectorStrategy, ElasticsearchStore
from langchain_pinecone import PineconeVectorStore
from langchain_redis import RedisVectorStore
from pinecone import Pinecone

from langchain_bm25_hybrid import HybridRetriever, check_reader

from . import stand_ins
from .hosted import *  # noqa: F403
from .hosted import ids, rows, vector


class Model(Embeddings):
    def __init__(self, embedded):
        self.embedded = embedded

    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))

    def embed_query(self, text):
        self.embedded.append(text)
        return vector(text)


class App:
    def __init__(self, server, name=None):
        self.server, self.embedded = server, []
        self.is_elastic, model = isinstance(server, stand_ins.Elasticsearch), Model(self.embedded)
        if self.is_elastic:
            self.store = ElasticsearchStore(name or "kb", es_url=server.url, embedding=model)
        elif isinstance(server, stand_ins.Pinecone):
            index = Pinecone(api_key="none", host=server.url).Index(host=server.url)
            self.store = PineconeVectorStore(index, model, namespace=name)
        else:
            self.store = RedisVectorStore(model, index_name="kb", redis_url=server.url)

    def items(self, rows):
        return [Document(text, id=id, metadata=dict(metadata)) for id, text, metadata in rows]

    def add(self, rows):
        self.store.add_documents(self.items(rows))

    def delete(self, id):
        self.store.delete([id])

    def count(self):
        return len(self.server.records if self.is_elastic else self.server.spaces[""])

    def attach(self, **options):
        return HybridRetriever.from_vectorstore(self.store, **options)

    def wrap(self, source=None):
        own = (
            [{"term": {"metadata.source.keyword": source}}]
            if self.is_elastic
            else {"source": {"$eq": source}}
        )
        return HybridRetriever.from_retriever(
            self.store.as_retriever(search_kwargs={"filter": own} if source else {})
        )

    def check_reader(self, **options):
        return check_reader(self.store, **options)

    def refuse_listing(self):
        self.server.refused = {"/list": 400, "scroll=5m": 400}

    def restrict(self, admits):
        class Restricted(type(self.store)):
            def similarity_search_with_score(self, query, k=4, **options):
                hits = super().similarity_search_with_score(query, k, **options)
                return [hit for hit in hits if admits(hit[0].metadata)]

        self.store.__class__ = Restricted


@pytest.fixture
def connect():
    return App


async def test_the_async_elasticsearch_store(elastic):
    store = AsyncElasticsearchStore("kb", es_url=elastic.server.url, embedding=Model([]))
    retriever = HybridRetriever.from_vectorstore(store)
    await retriever.aupsert(elastic.items(rows(70)))
    await store.adelete(["p1"])
    retriever.delete(["p2"])
    wrapped = HybridRetriever.from_retriever(store.as_retriever())
    for searcher in (retriever, wrapped):
        for result in (
            await searcher.asearch("code3", filter={"n": {"$lt": 4}}),
            searcher.search("code3", filter={"n": {"$lt": 4}}),
        ):
            assert ids(result) == ["p3", "p0"]
    mmr = HybridRetriever.from_retriever(store.as_retriever(search_type="mmr"))
    assert (await mmr.ainvoke("passage code9"))[0].page_content == "passage code9"
    await store.aclose()


def test_a_doc_builder_and_a_custom_query_hold(elastic):
    elastic.add(rows(70))

    def only_low(body, query):
        return {"knn": body["knn"] | {"filter": [{"range": {"metadata.n": {"lte": 3}}}]}}

    own = {"custom_query": only_low, "doc_builder": lambda hit: Document(hit["_id"])}
    found = elastic.attach(search_kwargs=own, fetch_k=60).invoke("code9")
    assert sorted(document.page_content for document in found) == ["p0", "p1", "p2", "p3"]


def test_elasticsearchs_own_hybrid_mode_and_mmr(elastic):
    elastic.add(rows(70))
    mmr = HybridRetriever.from_retriever(elastic.store.as_retriever(search_type="mmr"))
    assert mmr.invoke("passage code9")[0].page_content == "passage code9"
    elastic.store._store.retrieval_strategy = DenseVectorStrategy(
        hybrid=True, rrf=False, text_field="text"
    )
    assert elastic.attach().search("code9").status.vector == "answered"


@pytest.mark.parametrize("is_listed", [True, False])
def test_documents_need_no_ids(app, is_listed):
    documents = app.items((None, text, metadata) for _, text, metadata in rows(20))
    app.store.add_documents([document.model_copy(deep=True) for document in documents])
    if not is_listed:
        app.refuse_listing()
    result = app.attach(documents=documents).search("code3", k=30)
    assert (result[0].passage.text, len(ids(result))) == ("passage code3", 20)


def test_search_kwargs_takes_a_plain_filter(elastic):
    elastic.add(rows(30))
    retriever = elastic.attach(search_kwargs={"filter": {"n": 7}})
    assert [hit.id for hit in retriever.search("passage")] == ["p7"]
