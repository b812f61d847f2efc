"""What holds in both frameworks, through the official clients, against the stand-ins.

Each framework's test file imports these tests, and supplies the `connect` fixture.
"""

import asyncio
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bm25_hybrid import StoreReader, SyncError

from . import stand_ins


def vector(text):
    """A fake embedding, without meaning."""
    return np.random.default_rng(zlib.crc32(text.encode())).normal(size=16).round(4).tolist()


def rows(count):
    return [
        (
            f"p{number}",
            f"passage code{number}",
            {"n": number, "tenant": "Big Co", "source": f"s{number % 7}"},
        )
        for number in range(count)
    ]


def ids(result):
    return [hit.id for hit in result]


def serving(stand_in):
    @pytest.fixture
    def fixture(connect):
        server = stand_in()
        yield connect(server)
        server.close()

    return fixture


elastic, pinecone, redis = map(
    serving, (stand_ins.Elasticsearch, stand_ins.Pinecone, stand_ins.Redis)
)


@pytest.fixture(params=["elastic", "pinecone"])
def app(request):
    return request.getfixturevalue(request.param)


def test_the_reader_conforms(app):
    app.add(
        [
            (
                id,
                text,
                metadata | {"open": id < "p3", "tags": [id, "a"], "price": metadata["n"] / 4},
            )
            for id, text, metadata in rows(40)
        ]
    )
    assert "writes" in app.check_reader(write=True)


def test_it_attaches_confirms_and_keeps_up(app):
    app.add(rows(620))
    retriever = app.attach()
    assert len(retriever.index) == 620
    result = retriever.search("code617")
    assert (result[0].id, result.status.vector, result.status.confirmed) == (
        "p617",
        "answered",
        True,
    )
    app.delete("p617")
    assert "p617" not in ids(retriever.search("code617", refresh=False))
    app.add([("new", "invoice INV-2024-8831", {"n": 0}), ("other", "another", {"n": 0})])
    assert retriever.search("INV-2024-8831")[0].id == "new"
    assert retriever.sync().unchanged == 621


def test_writes_reach_both_sides_from_an_empty_store(app):
    retriever = app.attach()
    assert not ids(retriever.search("anything"))
    retriever.upsert(app.items(rows(30)))
    app.embedded.clear()
    retriever.upsert(app.items(rows(30)))
    assert not app.embedded
    retriever.upsert(app.items([("p0", "edited", {"source": "s0"})]), replace_sources=True)
    retriever.upsert(app.items([("p2", "moved", {"source": "elsewhere"})]))
    retriever.delete(["p1"])
    retriever.delete(source="s3")
    fresh = app.attach()
    assert len(fresh.index) == len(retriever.index) == app.count() == 21
    assert [passage.text for passage in fresh.index.get(["p0", "p1", "p2"])] == ["edited", "moved"]
    assert retriever.sync().unchanged == 21


def test_a_restart_confirms_and_deletes_without_a_listing(app, tmp_path):
    app.add(rows(80))
    app.attach(index=tmp_path / "kb.db").index.close()
    app.add([("late", "late", {"source": "s1"})])
    retriever = app.attach(index=tmp_path / "kb.db", reconcile=False, refresh=False, fetch_k=5)
    assert retriever.search("code77")[0].id == "p77"
    retriever.delete(["p12", "late"])
    assert app.count() == 79


@pytest.mark.parametrize(
    "filter",
    [{"tenant": "Small Co"}, {"n": {"$lt": 0}}, {"tags": {"$contains": "x"}}, {"open": True}],
)
def test_a_small_tenant_is_found_in_one_search(app, filter):
    app.add(
        [
            *rows(300),
            ("mine", "other words", {"n": -0.5, "tenant": "Small Co", "tags": ["x"], "open": True}),
        ]
    )
    for retriever in (app.attach(refresh=False), app.wrap()):
        app.server.requests.clear()
        assert ids(retriever.search("question", filter=filter)) == ["mine"]
        assert sum(path.endswith(("_search", "query")) for path, _ in app.server.requests) == 1


def test_a_filter_that_cannot_be_pushed_embeds_once(app):
    app.add([*rows(1100), ("mine", "other words", {"tenant": "Small Co"})])
    app.embedded.clear()
    assert ids(app.wrap().search("question", filter={"tenant": {"$ne": "Big Co"}})) == ["mine"]
    assert app.embedded == ["question"]


def test_any_thread_and_loop_may_search(app):
    app.add(rows(30))
    retrievers = [app.attach(), app.wrap(), app.attach(documents=app.items(rows(30)))]

    async def in_a_loop():
        retrievers.append(app.attach())
        await retrievers[0].aupsert(app.items([("new", "new", {"n": 1})]))
        searches = (retriever.asearch("code7") for retriever in retrievers * 2)
        return [*await asyncio.gather(*searches), retrievers[0].search("code7")]

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda retriever: retriever.search("code7"), retrievers))
        results += pool.submit(asyncio.run, in_a_loop()).result()
    results += asyncio.run(in_a_loop())
    assert {(result[0].id, result.status.vector) for result in results} == {("p7", "answered")}
    app.delete("p7")  # The user's own client still works.


def test_a_subclass_that_restricts_its_search_is_not_listed(app):
    app.add(rows(30))
    app.restrict(lambda metadata: metadata["n"] < 10)
    with pytest.raises(ValueError, match="documents="):
        app.attach()
    for retriever in (app.attach(documents=app.items(rows(10))), app.wrap()):
        result = retriever.search("code25 code3", k=30)
        assert sorted(hit.passage.metadata["n"] for hit in result) == list(range(10))


def test_the_users_own_filter_holds(app):
    app.add(rows(30))
    assert ids(app.wrap(source="s1").search("code2", filter={"n": {"$lte": 7}})) == ["p1"]


def test_a_store_that_cannot_be_listed_takes_documents(app):
    app.add(rows(80))
    app.refuse_listing()
    with pytest.raises(ValueError, match="documents="):
        app.attach()
    retriever = app.attach(documents=app.items(rows(80)), fetch_k=5)
    assert retriever.search("code77")[0].id == "p77"
    app.delete("p77")
    assert "p77" not in ids(retriever.search("code77"))


def test_a_file_made_before_the_store_had_a_reader_opens(app, tmp_path):
    app.add(rows(20))
    options = {"documents": app.items(rows(20)), "index": tmp_path / "kb.db"}
    nameless = app.attach(reader=lambda store: Nameless(app.attach()), **options)
    nameless.index.close()
    assert app.attach(**options).search("code7")[0].id == "p7"


class Nameless(StoreReader):
    def __init__(self, retriever):
        self.index = retriever.index

    def lookup(self, ids):
        return self.index.get(ids)


def test_similarity_is_the_servers_own(app):
    app.add(rows(20))
    assert not ids(app.attach().search("unrelated", min_similarity=0.99))


@pytest.mark.parametrize(
    "mapping", [None, {"type": "keyword"}, {"type": "text"}, {"type": "keyword", "ignore_above": 4}]
)
@pytest.mark.parametrize("refused", [{}, {"_mapping": 403, "_count": 403, "_mget": 403}])
def test_elasticsearch_filters_follow_the_mapping(elastic, mapping, refused):
    elastic.add(
        [*rows(5), ("short", "one", {"tenant": "Small Co"}), ("long", "two", {"tenant": "L" * 300})]
    )
    elastic.server.mapping["properties"].update({"tenant": mapping} if mapping else {})
    elastic.server.refused = refused
    for retriever in (elastic.wrap(), elastic.attach()):
        assert ids(retriever.search("question", filter={"tenant": "Small Co"})) == ["short"]
        assert ids(retriever.search("question", filter={"tenant": "L" * 300})) == ["long"]


@pytest.mark.parametrize(
    "flaw",
    [
        {"timed_out": True},
        {"_shards": {"total": 2, "successful": 1, "failed": 1}},
        {"hits": {"hits": []}},
    ],
)
def test_a_partial_scroll_is_not_taken_as_whole(elastic, flaw):
    elastic.add(rows(510))
    elastic.server.spoil = lambda path, reply: reply | flaw if "scroll" in path else reply
    with pytest.raises(SyncError):
        elastic.attach()
    assert not elastic.server.scrolls


def test_a_partial_search_is_an_outage(elastic):
    elastic.add(rows(10))
    retriever = elastic.attach()
    elastic.server.spoil = lambda path, reply: reply | {"timed_out": True}
    result = retriever.search("code3")
    assert (result[0].id, result.status.vector) == ("p3", "error")


def test_a_smaller_result_window_is_kept_to(elastic):
    elastic.add(rows(200))
    elastic.server.window = 120
    assert len(ids(elastic.wrap().search("code3", filter={"n": {"$ne": 1}}))) == 5


def test_a_deletion_shows_before_a_refresh(elastic):
    elastic.add(rows(80))
    retriever = elastic.attach(fetch_k=5)
    del elastic.server.records["p77"]
    assert "p77" not in ids(retriever.search("code77"))


def test_an_aliass_filter_holds(elastic, connect):
    elastic.add(rows(20))
    elastic.server.aliases["mine"] = {"range": {"metadata.n": {"lte": 9}}}
    retriever = connect(elastic.server, "mine").attach(refresh=False)
    assert len(retriever.index) == 10
    elastic.add([("p3", "passage code3", {"n": 99})])
    assert "p3" not in ids(retriever.search("code3"))


def test_namespaces_are_kept_apart(pinecone, connect, tmp_path):
    other = connect(pinecone.server, "other")
    pinecone.add(rows(5))
    other.add(rows(9))
    retriever = other.attach(index=tmp_path / "kb.db")
    retriever.delete(["p1"])
    assert (len(retriever.index), len(pinecone.attach().index)) == (8, 5)
    with pytest.raises(ValueError, match="namespace 'other'"):
        pinecone.attach(index=tmp_path / "kb.db")


@pytest.mark.parametrize("metric", ["cosine", "dotproduct", "euclidean"])
def test_each_metric_puts_the_nearest_first(pinecone, metric):
    pinecone.server.metric = metric
    pinecone.add(rows(20))
    for retriever in (pinecone.attach(), pinecone.wrap()):
        assert retriever.search("passage code7", vector_weight=1.0)[0].id == "p7"


def test_our_writes_show_before_pinecone_shows_them(pinecone):
    pinecone.add(rows(10))
    retriever = pinecone.attach()
    pinecone.server.lags = True
    retriever.upsert(
        pinecone.items(
            [("p1", "edited", {"tenant": "Other"}), ("new", "added", {}), ("brief", "brief", {})]
        )
    )
    retriever.delete(["p2", "brief"])
    for _ in range(2):
        assert retriever.sync().unchanged == 10
        texts = {
            hit.passage.text for hit in retriever.search("edited added brief code1 code2", k=20)
        }
        assert texts & {"edited", "added", "brief", "passage code1", "passage code2"} == {
            "edited",
            "added",
        }
        assert "p1" not in ids(retriever.search("code1", filter={"tenant": "Big Co"}))
        pinecone.server.settle()
    assert pinecone.count() == 10


def test_another_writer_may_undo_our_writes(pinecone):
    retriever = pinecone.attach()
    retriever.upsert(pinecone.items(rows(3)))
    retriever.delete(["p1"])
    pinecone.delete("p2")
    pinecone.add(rows(2))
    assert sorted(ids(retriever.search("passage"))) == ["p0", "p1"]


def test_a_short_pinecone_listing_is_refused(pinecone):
    pinecone.add(rows(20))
    pinecone.server.most_listed = 10
    with pytest.raises(SyncError, match="10 of 20"):
        pinecone.attach()


def test_long_passages_keep_to_the_size_limits(pinecone):
    retriever = pinecone.attach()
    retriever.upsert(
        pinecone.items(
            [
                (f"{number}" + "x" * 200, f"code{number} " + "w" * 35_000, {})
                for number in range(130)
            ]
        )
    )
    result = retriever.search("code7", filter={"n": {"$ne": 1}})
    assert (result[0].id[:2], result.status.vector) == ("7x", "answered")
    with pytest.raises(ValueError, match="'page'"):
        retriever.upsert(pinecone.items([("null", "text", {"page": None})]))


def test_a_key_that_a_pod_does_not_index_still_filters(pinecone):
    pinecone.add(rows(20))
    pinecone.server.unindexed = {"n"}
    assert ids(pinecone.wrap().search("question", filter={"n": 3})) == ["p3"]


def test_redis_takes_documents_and_a_retriever(redis):
    stored = [*rows(30), ("copy", "passage code3", {"tenant": "Small Co"})]
    redis.add(stored)
    retriever = redis.attach(documents=redis.items(stored))
    result = retriever.search("code3", k=30, filter={"tenant": "Big Co"})
    assert (result[0].id, result.status.confirmed) == ("p3", True)
    assert sorted(ids(result)) == sorted(id for id, _, _ in rows(30))
    assert redis.wrap().search("code3")[0].passage.text == "passage code3"
    retriever.upsert(redis.items([("p3", "edited", {"n": 3})]))
    retriever.delete(["p4"])
    redis.delete("p5")
    assert retriever.search("edited")[0].id == "p3"
    assert not {"p4", "p5"} & set(ids(retriever.search("code4 code5", k=30)))
