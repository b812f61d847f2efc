"""Indexes whose terms another release or dependency made, and workers that differ in theirs."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from bm25_hybrid import Analyzer, ClusterError, ClusterUnavailableError, Index, Passage
from bm25_hybrid.opensearch import OpenSearchIndex

from .. import internals
from ..backends import backend, filler, ids
from .test_index import ACME, assert_alike, filled

TRADE, AI, MEMO = STORED = [
    Passage(
        "trade", "International trade, added each interval", ACME | {"title": "Universal terms"}
    ),
    Passage("ai", "人工智能审核发票", {"tenant": "rival"}),
    Passage("late", "An internal memo on 店舖"),
]
SYNONYMS = {"analyzer": Analyzer(synonyms=[["AI", "人工智能"]])}
VERSIONS = {
    "第1版": ([TRADE, AI], {}),
    "v2": (STORED, SYNONYMS),
    "previous": ([TRADE, MEMO], SYNONYMS),
}


@pytest.fixture
def released(client, name):
    """An index and its versions, from the writes that the first release sent with PyStemmer 3.0.0.

    Never record them again: every later release must open these.
    """
    for line in (Path(__file__).parent / "data" / "format-1.jsonl").read_text().splitlines():
        method, path, body = json.loads(line.replace("NAME", name))
        client.transport.perform_request(method, path, body=body)
        if "_clone" in path:
            client.cluster.health(index=path.rpartition("/")[2], wait_for_status="green")


@pytest.fixture
def upgraded(monkeypatch):
    """A block in which this process stands for a worker of a later release."""

    @contextmanager
    def block():
        with monkeypatch.context() as patch:
            internals.pretend_next_analysis(patch)
            yield

    return block


def assert_holds(index, passages, options):
    reference = filled(Index(k1=0.9, **options), passages)
    assert sorted(index, key=passages.index) == passages
    for query in ("international", "universal interval added", "AI 店舖"):
        found, wanted = index.search(query), reference.search(query)
        assert (ids(found), found.missing) == (ids(wanted), wanted.missing)
        assert [hit.score for hit in found] == pytest.approx([hit.score for hit in wanted])


def live(client, name):
    (index,) = client.indices.get_alias(name=name)
    return index


def refusing_writes(path, body, forward):
    assert any(word in path for word in ("search", "_mapping?local", "_alias?")), path
    return forward(body)


def test_a_released_index_and_its_versions_open_and_switch(released, cluster, client, name):
    before = live(client, name)
    index = cluster()
    assert (live(client, name) != before, index.version) == (True, "v2")
    assert_holds(index, STORED, SYNONYMS)
    assert index.versions() == sorted(VERSIONS)
    for version, held in VERSIONS.items():
        assert_holds(index.open_version(version), *held)
    for version in ("previous", "第1版"):
        index.switch(version)
        assert_holds(index, *VERSIONS[version])
    assert index.version == "第1版"
    index.upsert([MEMO])
    assert_holds(cluster(), STORED, {})
    assert len(client.indices.get(index=f"{name}*")) == 4


def test_a_read_only_worker_answers_without_writing(released, cluster, proxy):
    proxy.intercept = refusing_writes
    index = cluster(proxy.client(), read_only=True)
    assert_holds(index, STORED, SYNONYMS)
    assert_holds(index.with_options(b=0.1), STORED, SYNONYMS | {"b": 0.1})
    assert ids(index.search("international 发票", filter=ACME)) == ["trade"]
    assert index.explain("international trade", "trade").expected.bm25_rank == 1
    retriever = backend("langchain/memory", STORED).hybrid(index=index)
    trial = retriever.with_options(version="第1版").search("international trade")
    assert (trial[0].id, trial[0].bm25_rank, trial.status.version) == ("trade", 1, "第1版")
    cluster().delete(["ai"])
    assert_holds(index, [TRADE, MEMO], SYNONYMS)


def test_of_workers_that_start_together_one_reindexes(released, cluster, client, name, proxy):
    together, filled_indexes = threading.Barrier(3), set()

    def note(path, body, forward):
        if "_bulk" in path:
            filled_indexes.add(path)
        return forward(body)

    def start(_):
        together.wait()
        return cluster(proxy.client())

    proxy.intercept = note
    with ThreadPoolExecutor(3) as pool:
        for index in pool.map(start, range(3)):
            assert not index.is_read_only
            assert_holds(index, STORED, SYNONYMS)
    assert (len(filled_indexes), len(client.indices.get(index=f"{name}*"))) == (1, 4)


@pytest.mark.parametrize("fate", ["killed", "slow"])
def test_a_worker_that_stalls_is_passed_over(cluster, client, name, proxy, upgraded, fate):
    filled(cluster(k1=0.9), STORED)

    def stall(path, body, forward):
        if "_bulk" not in path:
            return forward(body)
        if fate == "killed":
            proxy.intercept = lambda *_: None
            return None
        proxy.heal()
        cluster(write_timeout=4).delete(["ai"])
        return forward(body)

    proxy.intercept = stall
    with upgraded():
        if fate == "killed":
            with pytest.raises(ClusterUnavailableError):
                cluster(proxy.client())
            cluster(write_timeout=4).delete(["ai"])
        assert_holds(
            cluster(proxy.client() if fate == "slow" else client, write_timeout=2),
            [TRADE, MEMO],
            {},
        )
    assert len(client.indices.get(index=f"{name}*")) == 1


def test_a_rolling_upgrade_and_its_rollback(cluster, client, name, upgraded):
    store = backend("langchain/memory", filler(3))
    old = store.hybrid(index=cluster())
    old.index.backup("v1")
    with upgraded():
        new = cluster()
    upgraded_index = live(client, name)

    # Old workers see every write, whether they were running or start now.
    restarted = store.hybrid(index=cluster()).index
    for added, removed in ([TRADE, AI], []), ([Passage("ai", "internal"), MEMO], ["trade"]):
        new.edit(added, removed)
        for index in (old.index, restarted):
            assert_alike(index, new, "international internal 发票 note")
    refused = store.chunk("international", "trade.md", "refused")
    for write in (lambda: old.upsert([refused]), lambda: restarted.switch("v1")):
        with pytest.raises(ClusterError, match=r"same versions.*reindex\(\)"):
            write()
    assert not store.store.get_by_ids([refused.id])
    assert (restarted.delete(["ai"]), "ai" in new) == (1, False)
    with upgraded():
        new.configure(k1=0.9)
    cluster()
    assert live(client, name) == upgraded_index

    restarted.reindex()
    old.index.upsert([TRADE])
    assert ids(cluster().search("international trade"))[0] == "trade"
    with upgraded():
        assert not cluster().is_read_only


def test_a_stray_worker_with_older_versions_leaves_the_index_alone(cluster, client, name, upgraded):
    with upgraded():
        cluster().upsert([TRADE])
    before = live(client, name)
    assert ids(cluster().search("international")) == ["trade"]
    assert live(client, name) == before


def test_a_write_that_waited_for_an_upgrade_sends_no_old_terms(cluster, proxy, upgraded):
    def upgrade(path, body, forward):
        if "_bulk" in path:
            proxy.heal()
            with upgraded():
                cluster()
        return forward(body)

    index, proxy.intercept = cluster(proxy.client()), upgrade
    with pytest.raises(ClusterError, match="same versions"):
        index.upsert([TRADE])
    assert len(index) == 0


def test_an_index_too_large_for_memory_says_so(released, cluster, client, name, monkeypatch):
    internals.set_limits(monkeypatch, cluster_copied_passages=1)
    saved = cluster(read_only=True).open_version("v2")
    with pytest.raises(ClusterUnavailableError, match="from_index"):
        saved.search("international")
    copied = OpenSearchIndex.from_index(saved, client, f"{name}-v2", replicas=0)
    assert_holds(copied, STORED, SYNONYMS)
