"""What only a cluster does: sharing, copying, limits and failures."""

import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from bm25_hybrid import (
    Analyzer,
    ClusterError,
    ClusterUnavailableError,
    Index,
    PartialWriteError,
    Passage,
)
from bm25_hybrid.opensearch import OpenSearchIndex

from .. import internals
from ..backends import IN_MEMORY, backend, filler, ids, passage
from ..test_docs import CORPUS as MANUAL_CORPUS
from ..test_docs import ROOT, examples
from ..tools.helpers import client as tools_of
from .proxy import Proxy
from .test_index import CORPUS, QUERIES, assert_alike, filled

AI = Analyzer(synonyms=[["AI", "人工智能"]])
BUSY = {"type": "rejected_execution_exception", "reason": "the queue is full"}


def test_the_core_does_not_import_the_client():
    code = (
        "import sys, bm25_hybrid.tools, langchain_bm25_hybrid; print('opensearchpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_the_manuals_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"vector_store": backend("langchain/memory", MANUAL_CORPUS).store}
    for example in examples(ROOT / "docs" / "opensearch.md"):
        exec(example.replace('"kb', f'"{name}'), names)
    assert len(names["faq"]) == 2


def test_workers_share_settings_and_passages(cluster, client, name):
    with ThreadPoolExecutor(3) as pool:
        first, second, _ = pool.map(lambda _: cluster(k1=0.9), range(3))
    assert second.search("AI") == []
    filled(first).configure(analyzer=AI)
    assert ids(second.search("AI")) == ["ai"]
    assert internals.k1(cluster()) == 0.9
    with pytest.raises(ValueError, match="reindex=True"):
        cluster(analyzer=Analyzer(language=None))
    cluster(analyzer=Analyzer(language=None), reindex=True)
    second.upsert([Passage("new", "running")])
    assert (ids(first.search("running")), first.search("run")) == (["new"], [])
    with pytest.raises(PermissionError):
        cluster(read_only=True).delete(["new"])
    first.backup("v1")
    first.drop()
    assert client.indices.get(index=f"{name}*") == {}


def test_no_write_is_lost_to_a_reindex_or_backup(cluster):
    index, other, done, written = filled(cluster()), cluster(), threading.Event(), []

    def write():
        while not done.is_set():
            other.upsert([Passage(id := f"n{len(written)}", "running")])
            written.append(id)
            assert other.search("退货率")

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            index.backup("v1")
            index.reindex(analyzer=Analyzer(language=None))
        finally:
            done.set()
        writer.result()
    assert written
    assert sorted(ids(index.search("running", k=10_000))) == sorted(written)


def test_one_call_copies_a_file(client, name, tmp_path):
    source = filled(Index(tmp_path / "kb.db", analyzer=AI, fields={"type": 3}))
    index = OpenSearchIndex.from_index(tmp_path / "kb.db", client, name, replicas=0)
    for query in ("AI", "faq", "退货率"):
        assert_alike(index, source, query)
    with pytest.raises(ValueError, match="overwrite=True"):
        OpenSearchIndex.from_index(source, client, name)
    OpenSearchIndex.from_index(filled(Index(), CORPUS[:2]), client, name, overwrite=True)
    assert (len(index), len(index.open_version("previous"))) == (2, len(CORPUS))


def test_a_failed_copy_changes_nothing(cluster, client, name, proxy):
    index = filled(cluster())
    proxy.intercept = lambda path, body, forward: None if "_bulk" in path else forward(body)
    with pytest.raises(ClusterUnavailableError):
        OpenSearchIndex.from_index(filled(Index()), proxy.client(), name, overwrite=True)
    assert len(client.indices.get(index=f"{name}*")) == 1
    assert index.delete(["ai"]) == 1


def test_past_ten_thousand_passages_and_a_thousand_keys(cluster):
    corpus = [Passage(f"p{n}", "note", {f"key{n}": n, "all": 1}) for n in range(10_050)]
    index = filled(cluster(), corpus)
    assert (
        len(index) == len(internals.digests(index)) == len(index.search("note", k=20_000)) == 10_050
    )
    assert index.where({"all": 1}) == corpus
    assert ids(index.search("note", filter={"key9999": 9999})) == ["p9999"]


def test_a_large_index_counts_alike(cluster, monkeypatch):
    internals.set_limits(monkeypatch, cluster_aggregated=0)
    index, reference = filled(cluster()), filled(Index())
    for query in QUERIES:
        assert_alike(index, reference, query)


def test_bad_input_says_what_to_do(cluster, client, name):
    with pytest.raises(TypeError, match=r"opensearchpy\.OpenSearch"):
        OpenSearchIndex("localhost", name)
    with pytest.raises(ValueError, match="small letters"):
        OpenSearchIndex(client, f"{name}*")
    with pytest.raises(TypeError, match="Did you mean 'fields'"):
        cluster(field={})
    client.indices.create(index=f"{name}-theirs")
    with pytest.raises(ClusterError, match="did not make it"):
        OpenSearchIndex(client, f"{name}-theirs")
    index = cluster()
    with pytest.raises(ValueError, match="lucene"):
        index.with_options(idf="okapi")
    with pytest.raises(ClusterError, match="backup"):
        index.pin_statistics()
    with pytest.raises(TypeError, match="'lock'"):
        index.upsert([*filler(1500), Passage("bad", "text", {"lock": object()})])
    assert len(index) == 0


def test_a_partial_bulk_failure_names_ids_and_a_retry_repairs_it(cluster, proxy):
    def spoil(path, body, forward):
        """The server itself refuses the second document."""
        if "_bulk" in path:
            lines = body.split(b"\n")
            lines[3] = b'{"unmapped": 1}'
            body = b"\n".join(lines)
        return forward(body)

    index, proxy.intercept = cluster(proxy.client()), spoil
    with pytest.raises(PartialWriteError, match=r"'south'.*Repeat") as raised:
        index.upsert(CORPUS)
    assert (list(raised.value.failed), len(index)) == (["south"], len(CORPUS) - 1)
    proxy.heal()
    assert_alike(filled(index), filled(Index()), "退货")


def test_429s_are_retried(cluster, proxy):
    refused, sizes = set(), []

    def busy(path, body, forward):
        if (kind := path.split("?")[0]) not in refused:
            refused.add(kind)
            return 429, {"error": BUSY, "status": 429}
        if "_bulk" not in path:
            return forward(body)
        # Four items of each request get in.
        lines = body.splitlines(keepends=True)
        sizes.append(len(lines) // 2)
        status, answer = forward(b"".join(lines[:8]))
        answer["items"] += [{"index": {"status": 429, "error": BUSY}}] * (len(lines[8:]) // 2)
        return status, answer

    index, proxy.intercept = cluster(proxy.client()), busy
    assert_alike(filled(index), filled(Index()), "退货")
    assert sizes == [10, 6, 2]


def test_a_blocked_index_fails_a_write_and_a_backup_frees_it(cluster, client, name):
    index = filled(cluster())
    client.indices.put_settings(index=name, body={"blocks.write": True})
    with pytest.raises(PartialWriteError, match="cut short"):
        cluster(write_timeout=1).delete(["ai"])
    index.backup("v1")
    assert index.delete(["ai"]) == 1


def test_a_shard_that_is_really_missing_raises(cluster, client, name):
    # With room for one shard a node, the last has nowhere to go.
    nodes = client.cluster.health()["number_of_data_nodes"]
    cluster()
    (template,) = client.indices.get(index=name).values()
    settings = {
        "number_of_shards": nodes + 1,
        "number_of_replicas": 0,
        "routing.allocation.total_shards_per_node": 1,
        "similarity": template["settings"]["index"]["similarity"],
    }
    body = {"settings": settings, "mappings": template["mappings"], "aliases": {f"{name}-x": {}}}
    client.indices.create(index=f"{name}-x.0", body=body, wait_for_active_shards=0)
    client.cluster.health(index=f"{name}-x.0", wait_for_active_shards=nodes)
    assert client.search(index=f"{name}-x")["hits"]["hits"] == []  # As if that were all.
    index = OpenSearchIndex(client, f"{name}-x")
    for call in (
        lambda: index.search("退货率"),
        lambda: index.get(["a"]),
        lambda: internals.digests(index),
    ):
        with pytest.raises(ClusterUnavailableError, match="health"):
            call()


@pytest.mark.parametrize(
    "flaw", [{"timed_out": True}, {"_shards": {"total": 2, "successful": 1, "failed": 0}}]
)
def test_a_partial_answer_at_any_step_raises(cluster, proxy, flaw):
    index = filled(cluster(proxy.client()), [*CORPUS, *filler(200)])
    for step in (b'"sum"', b'"filters"', b'"_score"'):

        def partial(path, body, forward, step=step):
            status, answer = forward(body)
            return status, answer | (flaw if step in body else {})

        proxy.intercept = partial
        with pytest.raises(ClusterUnavailableError, match="Only part"):
            index.search("退货率")


@pytest.mark.parametrize("framework", IN_MEMORY)
async def test_the_vector_side_answers_while_the_cluster_is_down(cluster, proxy, framework):
    wanted, events = passage("hit", "华东区退货率"), []
    store = backend(framework, [wanted, *filler(20)])
    retriever = store.hybrid(index=cluster(proxy.client()), observer=events.append)
    proxy.intercept = lambda *_: None
    for result in (retriever.search("退货率", k=3), await retriever.asearch("退货率", k=3)):
        assert (result.status.bm25, result.status.candidates) == ("unavailable", "vector")
        assert ids(result) == ids(store.reranking().search("退货率", k=3))
        assert result[0].id == wanted.id
    assert [event.outcome for event in events] == ["fallback"] * 2
    assert "keyword index failed" in str(retriever.explain("退货率", wanted.id))
    assert "keyword search did not answer" in tools_of(retriever).text("search", query="退货率")
    with pytest.raises(ClusterUnavailableError):
        retriever.with_options(on_index_error="raise").search("退货率")
    with pytest.raises(ClusterUnavailableError):
        retriever.evaluate([{"query": "退货率", "relevant": [wanted.id]}])
    store.embedding.calls.error = ConnectionError()
    with pytest.raises(ClusterUnavailableError):
        retriever.search("退货率")
    store.embedding.calls.error = None
    proxy.heal()
    assert retriever.search("退货率").status.bm25 == "matched"


@pytest.mark.parametrize("on_failure", [False, True])
@pytest.mark.parametrize("nodes", [None, (200, {"nodes": {}})], ids=["dead", "no nodes"])
def test_a_client_that_sniffs_falls_back_too(cluster, proxy, on_failure, nodes):
    def alive(path, body, forward):
        node = {"http": {"publish_address": proxy.url.removeprefix("http://")}}
        return (200, {"nodes": {"only": node}}) if "_nodes" in path else forward(body)

    proxy.intercept = alive
    sniffing = {"sniffer_timeout": 1e-6, "sniff_timeout": 5, "sniff_on_connection_fail": on_failure}
    index = cluster(proxy.client(sniff_on_start=True, **sniffing))
    retriever = backend("langchain/memory", filler(3)).hybrid(index=index)
    proxy.intercept = lambda path, *_: nodes if "_nodes" in path else None
    assert retriever.search("note").status.bm25 == "unavailable"
    with pytest.raises(ClusterUnavailableError, match="sniff"):
        len(index)
    proxy.intercept = alive
    assert retriever.search("note").status.bm25 == "matched"


def test_a_hung_cluster_meets_the_deadline(cluster, proxy):
    store, released = backend("langchain/memory", filler(5)), threading.Event()
    store.hybrid(index=cluster())
    retriever = store.hybrid(index=cluster(proxy.client(), timeout=1), reconcile=False)
    proxy.intercept = lambda *_: released.wait() and None
    try:
        assert retriever.search("note").status.bm25 == "unavailable"
    finally:
        released.set()


def test_paging_under_a_weak_filter_ends_at_the_deadline(cluster, monkeypatch):
    index = filled(cluster(), filler(300, path="a"))
    internals.tick_cluster_clock(monkeypatch, count(step=5).__next__)
    with pytest.raises(ClusterUnavailableError, match="narrows"):
        index.search("note", filter={"path": {"$substring": "b"}})


def test_tls_and_passwords(cluster, tmp_path):
    certificate, key, login = tmp_path / "cert.pem", tmp_path / "key.pem", ("app", "secret")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    with Proxy(certificate, key, login) as proxy:
        index = cluster(proxy.client(ca_certs=str(certificate), http_auth=login))
        retriever = backend("langchain/memory", filler(3)).hybrid(index=index)
        assert retriever.search("note").status.bm25 == "matched"
        with pytest.raises(ClusterError, match="ca_certs"):
            cluster(proxy.client(http_auth=login))
        # A wrong password is no outage, so nothing covers for it.
        proxy.login = "changed"
        with pytest.raises(ClusterError, match="http_auth") as raised:
            retriever.search("note")
        assert "secret" not in json.dumps(raised.value.args)


def test_a_backup_during_a_reindex_loses_no_write(cluster, client, name, proxy):
    other = filled(cluster())

    def meanwhile(path, body, forward):
        if "_bulk" in path:
            proxy.heal()
            other.backup("v1")
            other.upsert([Passage("new", "running")])
        return forward(body)

    index, proxy.intercept = cluster(proxy.client()), meanwhile
    with pytest.raises(ClusterError, match="no backup is running"):
        index.reindex()
    assert (other.delete(["new"]), len(client.indices.get(index=f"{name}*"))) == (1, 2)


@pytest.mark.parametrize("is_refused", [False, True])
def test_a_lagging_node_never_costs_the_live_index(cluster, client, name, proxy, is_refused):
    other = filled(cluster())
    before = client.indices.get_alias(index=f"{name}.*")

    def lagging(path, body, forward):
        if "/_alias?local=true" in path:
            return 200, before
        status, answer = forward(body)
        if path.startswith("/_aliases"):
            # The client repeats a request whose answer was lost, and the repeat is refused.
            return forward(body) if is_refused else (status, {"acknowledged": False})
        return status, answer

    index, proxy.intercept = cluster(proxy.client()), lagging
    with pytest.raises(ClusterError):
        index.reindex()
    assert (len(other), other.delete(["ai"])) == (len(CORPUS), 1)


def test_a_copy_replaces_an_index_with_its_own_tokenizer(client, name):
    for corpus in (CORPUS, CORPUS[5:7]):
        source = filled(Index(analyzer=Analyzer(tokenizer=str.split)), corpus)
        index = OpenSearchIndex.from_index(source, client, name, overwrite=True, replicas=0)
        assert_alike(index, source, "retry")


def test_cached_counts_come_from_the_copies_that_gave_the_totals(cluster, proxy, monkeypatch):
    index, preferences = filled(cluster(proxy.client())), set()

    def note(path, body, forward):
        if b'"size": 0' in body or b'"size":0' in body:
            preferences.add(re.search(r"preference\W+(\w+)|$", path + body.decode())[1])
        return forward(body)

    proxy.intercept = note
    index.search("退货率")
    internals.set_limits(monkeypatch, cluster_aggregated=0)
    index.search("发票")
    assert len(preferences) == 1
    assert None not in preferences


def test_a_cluster_that_is_down_hides_no_error_of_the_vector_side(cluster, proxy):
    store = backend("langchain/memory", filler(3))
    retriever = store.hybrid(index=cluster(proxy.client()))
    proxy.intercept, store.embedding.calls.error = lambda *_: None, ValueError("wrong model")
    with pytest.raises(ValueError, match="wrong model"):
        retriever.search("note")
