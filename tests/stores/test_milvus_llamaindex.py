"""LlamaIndex's MilvusVectorStore, on Milvus Lite."""

import pytest
from llama_index.core.schema import MetadataMode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from llama_index.vector_stores.milvus import MilvusVectorStore
from pymilvus import DataType, MilvusClient

from llamaindex_bm25_hybrid import HybridRetriever

from ..backends import SIZE, LlamaEmbedding
from . import milvus, tables
from .milvus import server_rules, uri  # noqa: F401
from .tables import notes, texts


@pytest.fixture
def opened(uri):  # noqa: F811
    def open(collection=None, **options):
        options |= {"collection_name": collection or milvus.name(), "use_async_client": False}
        store = MilvusVectorStore(uri, dim=SIZE, batch_size=2000, **options)
        return tables.LlamaIndex(store, LlamaEmbedding())

    return open


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"text_key": "body", "embedding_field": "dense", "doc_id_field": "file"},
        {"scalar_field_names": ["year"], "scalar_field_types": [DataType.INT64]},
        {"output_fields": ["tenant"]},
        {"enable_sparse": True},
    ],
    ids=str,
)
def test_life_cycle(opened, options):
    app = opened(**options)
    app.hybrid().upsert(notes(app))
    tables.check_life_cycle(app)


@pytest.mark.parametrize("auto_id", [False, True])
def test_integer_keys_in_a_collection_that_was_made_elsewhere(opened, uri, auto_id):  # noqa: F811
    app = opened(milvus.numbered(uri, "pk", "embedding", auto_id))
    (hit, *_) = app.hybrid().retrieve("note 2")
    assert (hit.metadata, hit.get_content(MetadataMode.LLM)) == ({"tenant": "t"}, "note 2")
    tables.check_life_cycle(app)


@pytest.mark.parametrize("metric", ["L2", "IP", "COSINE"])
def test_the_nearest_comes_first_under_each_metric(opened, metric):
    first = opened(similarity_metric=metric)
    first.add(notes(first))
    app = opened(first.store.collection_name, search_config={"params": {"ef": 10}})
    wanted = [hit.text for hit in app.target.as_retriever(similarity_top_k=5).retrieve("note 4")]
    assert texts(app.hybrid(vector_weight=1, bm25_weight=0).search("note 4")) == wanted


def test_awkward_text(opened):
    tables.check_awkward_text(opened())


def test_filters(opened):
    tables.check_filters(opened(), milvus.DYNAMIC | {"id": ["a", 1], "text": ["a", "b"]})


def test_a_small_tenant(opened):
    tables.check_small_tenant(opened(), 10_100)


async def test_another_writer(opened):
    app = opened(consistency_level="Eventually")
    await tables.check_other_writer(app, opened(app.store.collection_name))


def test_every_read_is_of_the_latest_rows(opened, server_rules):  # noqa: F811
    app = opened(consistency_level="Eventually")
    retriever = app.hybrid(fetch_k=1, k=1)
    retriever.upsert(notes(app)), retriever.search("note 1")
    assert server_rules["levels"] == {"Strong"}


def test_the_users_own_restrictions_hold(opened):
    app = opened()
    app.add(notes(app, 9))
    filters = MetadataFilters(filters=[MetadataFilter(key="year", value=2025, operator=">")])
    for retriever in (
        app.hybrid(vector_store_kwargs={"string_expr": "year > 2025"}),
        HybridRetriever.from_retriever(app.target.as_retriever(filters=filters)),
    ):
        assert texts(retriever.search("note", filter={"tenant": "t0"})) == ["note 6"]


def test_failures(opened, monkeypatch):
    tables.check_failures(opened(), monkeypatch, MilvusClient, ["upsert", "delete"])
