"""LangChain's two Milvus classes, on Milvus Lite."""

import pytest
from langchain_community.vectorstores.milvus import Milvus as OlderMilvus
from langchain_core.indexing import InMemoryRecordManager, index
from langchain_milvus import BM25BuiltInFunction, Milvus
from pymilvus import DataType, MilvusClient

from bm25_hybrid import WriteError

from ..backends import LangChainEmbeddings
from . import milvus, tables
from .milvus import server_rules, uri  # noqa: F401
from .tables import indexed, notes, texts

FLAT = {"index_type": "FLAT", "metric_type": "L2"}
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def opened(uri):  # noqa: F811
    def open(collection=None, cls=Milvus, **options):
        name, arguments = collection or milvus.name(), {"uri": uri}
        return tables.LangChain(
            cls(LangChainEmbeddings(), name, connection_args=arguments, **options)
        )

    return open


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"auto_id": True},
        {"auto_id": True, "metadata_field": "meta"},
        {"primary_field": "key", "text_field": "body", "vector_field": "dense"},
        {"enable_dynamic_field": True, "partition_key_field": "tenant"},
        {
            "builtin_function": BM25BuiltInFunction(),
            "vector_field": ["dense", "sparse"],
            "search_params": [{"metric_type": "L2"}, {"metric_type": "BM25"}],
            "index_params": [FLAT, {"index_type": "SPARSE_INVERTED_INDEX", "metric_type": "BM25"}],
        },
        {"cls": OlderMilvus},
        {"cls": OlderMilvus, "auto_id": True, "metadata_field": "meta"},
    ],
    ids=range(8),
)
def test_life_cycle(opened, options):
    app = opened(**options)
    app.add(notes(app, ids=not options.get("auto_id")))
    tables.check_life_cycle(app)


@pytest.mark.parametrize("auto_id", [False, True])
def test_integer_keys_in_a_collection_that_was_made_elsewhere(opened, uri, auto_id):  # noqa: F811
    collection = milvus.numbered(uri, "pk", "vector", auto_id)
    tables.check_life_cycle(opened(collection, enable_dynamic_field=True))


@pytest.mark.parametrize("metric", ["L2", "IP", "COSINE"])
def test_the_nearest_comes_first_under_each_metric(opened, metric):
    app = opened(index_params={"index_type": "HNSW", "metric_type": metric, "params": {}})
    app.add(notes(app))
    result = app.hybrid(vector_weight=1, bm25_weight=0).search("note 4")
    assert texts(result) == [hit.page_content for hit in app.store.similarity_search("note 4", 5)]


@pytest.mark.parametrize("options", [{}, {"auto_id": True}, {"cls": OlderMilvus}], ids=str)
def test_awkward_text_in_a_collection_that_the_first_write_makes(opened, options):
    tables.check_awkward_text(opened(**options))


@pytest.mark.parametrize("options", [{"enable_dynamic_field": True}, {"metadata_field": "meta"}])
def test_filters_on_json(opened, options):
    tables.check_filters(opened(**options), milvus.DYNAMIC)


def test_filters_on_typed_fields(opened):
    tags = {"element_type": DataType.VARCHAR, "max_capacity": 4, "max_length": 9}
    schema = {
        "small": {"dtype": DataType.INT8, "nullable": True},
        "tags": {"dtype": DataType.ARRAY, "kwargs": tags},
    }
    values = {
        "word": ["a", "1", 'q"\\'],
        "small": [1, -3, None],
        "share": [1.5, 1.0, -3.0],
        "open": [True, False],
        "tags": [["a"], ["b", "1"]],
    }
    tables.check_filters(opened(metadata_schema=schema), values)


def test_a_small_tenant_beyond_the_servers_limit(opened):
    retriever = tables.check_small_tenant(opened(index_params=FLAT), 16_500)
    assert len(retriever.search("zzz", filter={"tenant": "big"}, fetch_k=20_000)) == 20


@pytest.mark.parametrize("cls", [Milvus, OlderMilvus])
async def test_another_writer(opened, cls):
    app = opened(cls=cls, consistency_level="Eventually")
    await tables.check_other_writer(app, opened(app.store.collection_name))


def test_every_read_is_of_the_latest_rows(opened, server_rules):  # noqa: F811
    app = opened(consistency_level="Eventually")
    app.add(notes(app))
    retriever = app.hybrid(fetch_k=1, k=1)
    retriever.search("note 1"), retriever.delete(["n1"])
    assert server_rules["levels"] == {"Strong"}


def test_the_users_expr_holds_beside_a_filter(opened):
    app = opened()
    app.add(notes(app, 9))
    retriever = app.hybrid(search_kwargs={"expr": "year == 2020 or year > 2025"})
    assert sorted(texts(retriever.search("note", filter={"tenant": "t0"}))) == ["note 0", "note 6"]
    varied = app.store.as_retriever(search_type="mmr", search_kwargs={"expr": "year == 2026"})
    assert texts(app.adapter.HybridRetriever.from_retriever(varied).search("note")) == ["note 6"]


@pytest.mark.parametrize("rekeys", [False, True])
def test_failures_under_auto_id(opened, monkeypatch, server_rules, rekeys):  # noqa: F811
    server_rules["rekeys"] = rekeys
    tables.check_failures(
        opened(auto_id=True), monkeypatch, MilvusClient, ["insert", "upsert", "delete"]
    )


def test_a_server_that_drops_an_id_is_not_left_with_the_passage(opened, server_rules):  # noqa: F811
    app, server_rules["rekeys"] = opened(auto_id=True), True
    app.add([app.item("old")])
    with pytest.raises(WriteError, match="without those ids"):
        app.hybrid().upsert([app.item("new", "mine")])
    assert app.held() == ["old"]


def test_a_rounded_value_is_not_written_twice_under_auto_id(opened):
    app = opened(auto_id=True, metadata_schema={"share": {"dtype": DataType.FLOAT}})
    for _ in range(2):
        app.hybrid().upsert([app.item("note", share=0.1)])
    assert app.held() == ["note"]


def test_the_indexing_api_under_auto_id(opened):
    app, records = opened(auto_id=True), InMemoryRecordManager("kb")
    retriever, options = app.hybrid(), {"cleanup": "full", "key_encoder": "sha256"}
    for text in ("first", "second"):
        index([app.item(text)], records, retriever, **options)
    assert app.held() == indexed(retriever) == ["second"]


@pytest.mark.parametrize(
    ("text", "metadata", "message"),
    [
        ("x", {"tenant": "t", "year": 1, "page": 2}, "'page'.*no such field"),
        ("x", {"tenant": "t"}, "'year'.*needs a value"),
        ("x", {"tenant": "t", "year": "1"}, "'year'.*INT64"),
        ("x", {"tenant": "t", "year": 1, "text": "y"}, "rename the key"),
        ("长" * 22_000, {"tenant": "t", "year": 1}, "65,535 bytes"),
    ],
    ids=range(5),
)
def test_what_the_schema_cannot_hold_is_refused_first(opened, text, metadata, message):
    app = opened()
    app.add(notes(app, 1))
    with pytest.raises(ValueError, match=message):
        app.hybrid().upsert([app.item(text, "n0", **metadata)])
    assert app.held() == ["note 0"]


def test_a_subclass_that_restricts_its_search_is_not_listed(opened):
    class OneTenant(Milvus):
        def similarity_search(self, query, k=4):
            return super().similarity_search(query, k, expr='tenant == "t0"')

    app = opened(cls=OneTenant)
    app.add(items := notes(app))
    with pytest.raises(ValueError, match="documents="):
        app.hybrid()
    assert sorted(texts(app.hybrid(documents=items[::3]).search("note"))) == ["note 0", "note 3"]


def test_search_kwargs_takes_a_plain_filter(opened):
    app = opened()
    app.add(notes(app))
    retriever = app.hybrid(search_kwargs={"filter": {"tenant": "t0"}})
    assert sorted(texts(retriever.search("note"))) == ["note 0", "note 3"]
