"""Reading and searching PostgreSQL."""

import random
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest
from langchain_postgres import PGEngine, PGVector, PGVectorStore
from langchain_postgres.v2.engine import Column
from langchain_postgres.v2.hybrid_search_config import HybridSearchConfig
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from sqlalchemy import event

from bm25_hybrid import Passage

from .. import internals
from ..backends import backend, filler, ids, passage, uid, vector
from ..both import test_filters as filters
from ..both import test_stores as stores
from ..both import test_truth as truth
from .postgres import POSTGRES, wait

KINDS = [name.split("/")[1] for name in POSTGRES]
every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.mark.parametrize("name", POSTGRES)
async def test_attaching_and_the_union(name):
    filled = backend(name, stores.CORPUS)
    stores.test_attaching_embeds_nothing_and_the_union_finds_what_vectors_miss(filled)
    stores.test_a_k_above_fetch_k_widens_the_fetch(filled)
    stores.test_every_adapter_and_store_gives_the_same_ranking(filled, "hybrid", "strength")
    await stores.test_async_agrees_with_sync(filled)


@pytest.mark.parametrize("name", POSTGRES)
@pytest.mark.parametrize(
    "check",
    [
        stores.test_small_and_odd_input,
        truth.test_deleted_passages_are_dropped_and_the_list_refills,
        truth.test_changed_passages_are_filtered_and_scored_as_they_now_are,
        truth.test_a_vector_hit_that_the_index_lacks_is_scored_on_the_spot,
        truth.test_documents_resolve_to_the_ids_that_the_store_has,
        truth.test_equal_texts_with_different_ids_stay_apart,
    ],
)
async def test_what_every_store_must_do(name, check):
    if pending := check(name):
        await pending


@pytest.mark.parametrize("kind", ["collection", "table"])
@pytest.mark.parametrize("strategy", ["cosine", "l2", "inner"])
def test_each_distance_ranks_the_right_way(server, kind, strategy):
    store = server.backend(f"{kind}-{strategy}", filler(20))
    # Of several lengths, or all three would agree.
    vectors = np.array(
        [np.multiply(vector(each.text), 1 + n / 5) for n, each in enumerate(filler(20))]
    )
    for each, values in zip(filler(20), vectors, strict=True):
        store.store.add_embeddings([each.text], [values.tolist()], ids=[each.id])
    closeness = {
        "cosine": vectors @ vector("zzz") / np.linalg.norm(vectors, axis=1),
        "l2": -np.linalg.norm(vectors - vector("zzz"), axis=1),
        "inner": vectors @ vector("zzz"),
    }[strategy]
    order = np.argsort(-closeness)
    result = store.hybrid().search("zzz", k=20)
    assert ids(result) == [filler(20)[at].id for at in order]
    expected = 0.3 * (closeness[order] - closeness.min()) / np.ptp(closeness)
    assert [hit.score for hit in result] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", ["collection", "table", "llama"])
def test_attaching_reads_past_ten_thousand(server, kind):
    store = server.backend(kind, filler(1))
    columns, values = {
        "collection": ("id, document, collection_id", "n, 'note ' || n, collection_id"),
        "table": ("langchain_id, content", "gen_random_uuid(), 'note ' || n"),
        "llama": ("node_id, text", "n, 'note ' || n"),
    }[kind]
    server.sql(
        f"INSERT INTO {store.table} ({columns}, embedding) "
        f"SELECT {values}, embedding FROM {store.table}, generate_series(1, 10049) AS n"
    )
    assert len(store.hybrid().index) == 10_050


@pytest.mark.parametrize("kind", ["collection", "table", "llama"])
def test_random_filters(kind, tmp_path):
    filters.test_random_filters_admit_exactly_what_they_should(f"postgres/{kind}", tmp_path)


@pytest.mark.parametrize("kind", [*KINDS, "table-psycopg", "llama-jsonb"])
async def test_random_filters_hold_in_async_and_in_fallback(server, kind, monkeypatch):
    passages = list(filters.corpus(with_lists=True))
    retriever, rng = server.backend(kind, passages).hybrid(k=150), random.Random(kind)

    def down(text):
        raise ConnectionError

    for state, query in (("answered", "zzz"), ("error", "refund")):
        for _ in range(20):
            filter = filters.random_filter(rng)
            admitted = {each.id for each in passages if filters.verdict(filter, each.metadata)}
            result = await retriever.asearch(query, filter=filter)
            assert set(ids(result)) == admitted, filter
            assert not admitted or (result.status.vector, result.status.confirmed) == (state, True)
        monkeypatch.setattr("tests.backends.vector", down)


@every_kind
def test_keys_and_values_stay_data(server, kind):
    odd = ["o'neil", '"', "100%", "a\\", ":name", "%(k)s", "$1", "1e3", "null", "{a,b}"]
    rows = [passage(each, "note", **{"0": each, "a-b": [each], each: 1}) for each in odd]
    retriever = server.backend(kind, rows).reranking()
    for each in odd:
        for filter in ({"0": each}, {"a-b": {"$contains": each}}, {each.lstrip("$"): 1}):
            expected = [] if filter == {"1": 1} else [uid(each)]
            assert ids(retriever.search("zzz", filter=filter)) == expected


@pytest.mark.parametrize("kind", ["table", "table-psycopg"])
def test_metadata_columns_of_each_type(server, kind):
    columns = [("tenant", "text"), ("year", "int"), ("price", "numeric"), ("open", "bool")]
    rows = [
        passage("a", "note", tenant="7", year=2023, price=Decimal("1.5"), open=True, tags=["x"]),
        passage("b", "note", tenant="acme", year=2024, price=Decimal("9"), open=False, tags=["y"]),
        passage("c", "note", extra="a NUL, \0, that a json column lets in"),
        passage("d", "note", extra=3),
    ]
    store = server.backend(kind, rows, columns=[*columns, ("tags", "text[]")])
    for filter, expected in [
        ({"tenant": "7"}, "a"),
        ({"tenant": 7}, ""),
        ({"tenant": True}, ""),
        ({"year": "2024"}, ""),
        ({"year": {"$gt": 2023.5}}, "b"),
        ({"price": {"$lt": 2}}, "a"),
        ({"open": False}, "b"),
        ({"tags": {"$contains": "y"}}, "b"),
        ({"extra": 3}, "d"),
    ]:
        assert ids(store.hybrid().search("zzz", filter=filter)) == list(map(uid, expected)), filter


@pytest.mark.parametrize("kind", ["collection", "table", "llama"])
@pytest.mark.parametrize("method", ["hnsw", "ivfflat"])
def test_an_approximate_index_cuts_nothing_short(server, kind, method):
    own = [passage(n, f"unrelated {n}", tenant="small") for n in range(4)]
    store = server.backend(kind, [*filler(200, tenant="big"), *own])
    server.sql(f"CREATE INDEX ON {store.table} USING {method} (embedding vector_cosine_ops)")
    # The planner would not bother with the index on so few rows.
    if kind == "llama":
        engine, own_search = (
            store.store.client,
            store.index.as_retriever(similarity_top_k=100).retrieve,
        )
    else:
        engine = server.async_engines[0].sync_engine if kind == "table" else server.engine
        own_search = store.store.as_retriever(search_kwargs={"k": 100}).invoke
    event.listen(engine, "begin", lambda each: each.exec_driver_sql("SET LOCAL enable_sort = off"))
    retriever = store.hybrid(k=100)
    assert len(retriever.search("zzz")) == 100
    for filter in ({"tenant": "small"}, {"tenant": {"$ne": "big"}}):
        assert set(ids(retriever.search("zzz", filter=filter))) == set(ids(own))
    # The index is in use, and our settings did not outlive their transaction.
    assert len(own_search("zzz")) <= 40


@every_kind
def test_the_store_applies_what_is_pushed(server, kind):
    own = passage("own", "unrelated", tenant="small", year=2024, open=True, tags=["x"])
    store = server.backend(kind, [own, *filler(30, tenant="big", year="old", open=1, tags="y")])
    retriever = store.reranking(k=1, fetch_k=1)
    internals.limit_vector_depth(retriever, 1)
    for filter in (
        {"tenant": "small"},
        {"year": 2024},
        {"open": True},
        {"tags": {"$contains": "x"}},
    ):
        assert ids(retriever.search("zzz", filter=filter)) == [own.id]


@pytest.mark.parametrize("kind", ["collection", "collection-async", "table", "table-psycopg"])
def test_the_stores_own_filter_holds(server, kind):
    rows = [passage(n, "refund", tenant=tenant, year=n) for n, tenant in enumerate("aab")]
    own = {"$and": [{"tenant": {"$in": ["a"]}}, {"year": {"$gte": 1}}]}
    result = server.backend(kind, rows).hybrid(search_kwargs={"filter": own}).search("refund")
    assert (ids(result), result.status.candidates) == ([uid(1)], "vector")


async def test_a_subclass_that_restricts_its_search_is_obeyed(server):
    class Acme(PGVector):
        def similarity_search_with_score_by_vector(self, embedding, k=4, filter=None):
            return super().similarity_search_with_score_by_vector(embedding, k, {"tenant": "acme"})

    rows = [passage(each, "refund", tenant=each) for each in ("acme", "rival")]
    retriever = server.backend("collection", rows, cls=Acme).hybrid()
    assert (
        ids(retriever.search("refund")) == ids(await retriever.asearch("refund")) == [uid("acme")]
    )


def test_a_customized_query_is_obeyed(server):
    def acme(query, table, **kwargs):
        return query.where(table.metadata_["tenant"].astext == "acme")

    rows = [passage(each, "refund", tenant=each) for each in ("acme", "rival")]
    store = server.backend("llama", rows, customize_query_fn=acme)
    assert ids(store.reranking().search("refund")) == [uid("acme")]
    with pytest.raises(ValueError, match="from_retriever"):
        store.hybrid()


def test_an_async_store_is_set_up_once(server):
    server.backend("collection", filler(3), name="kb")
    store = server.backend("collection-async", name="kb", pre_delete_collection=True)
    retriever = store.hybrid()
    assert len(retriever.index) == 0
    retriever.upsert([store.native(passage("a", "refund"))])
    assert ids(wait(store.store.asimilarity_search("refund"))) == [uid("a")]


async def test_an_engine_on_the_callers_loop(server):
    store = server.backend("table", [stores.RARE, *filler(60)])
    pool = server.async_engine("asyncpg")
    server.async_engines.remove(pool)
    # Not the store's `create_sync`, which has no loop to run on.
    store.store = await PGVectorStore.create(
        PGEngine.from_engine(pool), store.embedding, store.table, schema_name=server.schema
    )
    begun = []
    event.listen(pool.sync_engine, "begin", begun.append)
    retriever = store.hybrid()
    assert len(begun) == 2  # The store's state, and its listing.
    await retriever.aupsert([store.native(passage("new", "unrelated volcano"))])
    assert (await retriever.asearch("volcano"))[0].id == uid("new")
    assert retriever.search("退货率")[0].id == stores.RARE.id
    await pool.dispose()


@pytest.mark.parametrize(("type", "id"), [("integer", "7"), ("text", "any id")])
def test_ids_of_other_types(server, type, id):
    table = {"id_column": Column("Key", type)}
    store = server.backend("table", table=table, id_column="Key")
    retriever = store.hybrid()
    retriever.upsert([store.native(Passage(id, "refund"))])
    assert ids(retriever.get([id, "absent", "9" * 12])) == ids(store.hybrid().index) == [id]
    assert retriever.delete([id])["num_deleted"] == 1
    assert server.sql(f"SELECT 1 FROM {store.table}") == []


async def test_a_table_with_a_hybrid_search_of_its_own(server):
    config = HybridSearchConfig(primary_top_k=50)
    options = {"hybrid_search_config": config}
    store = server.backend("table", filler(60), table=options, **options)
    retriever = store.hybrid()
    retriever.upsert([store.native(stores.RARE)])
    for result in (retriever.search("退货率"), await retriever.asearch("退货率")):
        assert (result[0].id, len(result), result.status.vector) == (stores.RARE.id, 5, "answered")


@pytest.mark.parametrize("mode", ["default", "mmr"])
def test_a_llamaindex_retriever_keeps_its_filters(server, mode):
    hnsw = {"hnsw_m": 16, "hnsw_ef_construction": 64, "hnsw_ef_search": 40}
    rows = [passage(each, "refund", tenant=each) for each in ("acme", "rival")]
    store = server.backend("llama", rows, hnsw_kwargs=hnsw)
    own = MetadataFilters(filters=[MetadataFilter(key="tenant", value="acme")])
    wrapped = store.index.as_retriever(filters=own, vector_store_query_mode=mode)
    retriever = store.adapter.HybridRetriever.from_retriever(wrapped)
    assert ids(retriever.search("refund")) == [uid("acme")]
    assert retriever.search("refund", filter={"tenant": "rival"}) == []


def test_the_adapters_import_no_database_package():
    code = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['langchain_postgres', 'pgvector', 'psycopg']))\n"
        "import langchain_bm25_hybrid, llamaindex_bm25_hybrid\n"
        "assert not [name for name in sys.modules if name.startswith('bm25_hybrid') and 'postgres' in name]"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
