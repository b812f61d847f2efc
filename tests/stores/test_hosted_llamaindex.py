"""LlamaIndex's Elasticsearch, Pinecone and Redis stores, against stand-ins for their servers."""

import asyncio

import pytest
from llama_index.core import Document, MockEmbedding, VectorStoreIndex
from llama_index.core.llms import MockLLM
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.retrievers import BaseRetriever, QueryFusionRetriever
from llama_index.core.schema import NodeRelationship, RelatedNodeInfo, TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from llama_index.vector_stores.elasticsearch import ElasticsearchStore
from llama_index.vector_stores.pinecone import PineconeVectorStore
from llama_index.vector_stores.redis import RedisVectorStore
from llama_index.vector_stores.redis.schema import RedisVectorStoreSchema
from pinecone import Pinecone

from llamaindex_bm25_hybrid import HybridRetriever, check_reader

from . import stand_ins
from .hosted import *  # noqa: F403
from .hosted import rows, vector


class App:
    def __init__(self, server, name=None):
        self.server, self.embedded = server, (embedded := [])
        self.is_elastic = isinstance(server, stand_ins.Elasticsearch)

        class Model(MockEmbedding):
            def _get_text_embedding(self, text):
                embedded.append(text)
                return vector(text.rpartition("\n")[2])

            _get_query_embedding = _get_text_embedding

        if self.is_elastic:
            self.store = ElasticsearchStore(name or "kb", es_url=server.url)
        elif isinstance(server, stand_ins.Pinecone):
            index = Pinecone(api_key="none", host=server.url).Index(host=server.url)
            self.store = PineconeVectorStore(
                index, namespace=name, insert_kwargs={"show_progress": False}
            )
        else:
            schema = RedisVectorStoreSchema()
            schema.fields["vector"].attrs.dims = 16
            self.store = RedisVectorStore(schema, redis_url=server.url)
        self.index = VectorStoreIndex.from_vector_store(self.store, Model(embed_dim=16))

    def items(self, rows):
        return [
            TextNode(
                id_=id,
                text=text,
                metadata=dict(metadata),
                relationships={
                    NodeRelationship.SOURCE: RelatedNodeInfo(node_id=metadata.get("source", "a#b"))
                },
            )
            for id, text, metadata in rows
        ]

    def add(self, rows):
        self.index.insert_nodes(self.items(rows))

    def delete(self, id):
        is_prefixed = isinstance(self.server, stand_ins.Pinecone)
        self.store.delete_nodes([f"s{int(id[1:]) % 7}#{id}" if is_prefixed else id])

    def count(self):
        return len(self.server.records if self.is_elastic else self.server.spaces[""])

    def attach(self, **options):
        return HybridRetriever.from_index(self.index, **options)

    def wrap(self, source=None):
        own = source and MetadataFilters(filters=[MetadataFilter(key="source", value=source)])
        return HybridRetriever.from_retriever(self.index.as_retriever(filters=own))

    def check_reader(self, **options):
        return check_reader(self.index, **options)

    def refuse_listing(self):
        self.server.refused = {"/list": 400, "scroll=5m": 400}

    def restrict(self, admits):
        class Restricted(type(self.store)):
            def query(self, query, **options):
                result = super().query(query, **options)
                hits = zip(result.nodes, result.similarities, result.ids, strict=True)
                kept = [hit for hit in hits if admits(hit[0].metadata)]
                return type(result)(*map(list, zip(*kept, strict=True)))

        object.__setattr__(self.store, "__class__", Restricted)


@pytest.fixture
def connect():
    apps = []
    yield lambda *arguments: apps.append(App(*arguments)) or apps[-1]
    for app in apps:
        if app.is_elastic:
            app.store.close()


def test_retrievers_around_the_elasticsearch_store_work_by_default(elastic):
    class Opaque(BaseRetriever):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def _retrieve(self, query_bundle):
            return self.inner.retrieve(query_bundle)

    elastic.add(rows(20))
    own = elastic.index.as_retriever(similarity_top_k=20)
    for wrapped in (Opaque(own), QueryFusionRetriever([own, own], MockLLM(), num_queries=1)):
        retriever = HybridRetriever.from_retriever(wrapped)
        assert retriever.search("code7")[0].id == "p7"
        assert asyncio.run(retriever.asearch("code7"))[0].id == "p7"


def test_a_file_that_is_split_again_reuses_its_vectors(app):
    def split(text):
        return SentenceSplitter(chunk_size=8, chunk_overlap=0, tokenizer=str.split)(
            [Document(text=text, id_="file")]
        )

    first = "Annual leave is five days a year. "
    retriever = app.attach()
    retriever.upsert(split(first + "Sick leave needs a doctor's note."))
    app.embedded.clear()
    retriever.upsert(split(first + "Sick leave needs no note at all."), replace_sources=True)
    assert (app.embedded, app.count()) == (["Sick leave needs no note at all."], 2)
