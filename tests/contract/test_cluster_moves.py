"""Reads while `reindex` or `switch` moves the alias."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from bm25_hybrid import ClusterError, Index

from .. import internals
from ..backends import backend, filler, ids
from ..tools.helpers import client as tools_of
from .test_index import ACME, filled

READS = {
    "search": lambda index: ids(index.search("退货率 BLUEFIN")),
    "explain": lambda index: str(index.explain("退货率 BLUEFIN", "reset")),
    "get": lambda index: index.get(["law", "ai"]),
    "len": len,
    "iter": lambda index: sorted(ids(index)),
    "where": lambda index: index.where(ACME),
    "digests": internals.digests,
}


def test_a_search_starts_again_whichever_request_finds_its_index_gone(cluster, proxy):
    other, index = filled(cluster(shards=1)), cluster(proxy.client())
    wanted = READS["explain"](filled(Index()))
    for step in count():
        requests = count()

        def replace(path, body, forward, step=step, requests=requests):
            if "search" in path and next(requests) == step:
                other.reindex()
            return forward(body)

        proxy.intercept = replace
        assert READS["explain"](index) == wanted
        if next(requests) <= step:
            break
    assert step >= 3


def test_matches_say_that_their_index_is_gone(cluster):
    index = filled(cluster())
    go_on, replaced = internals.half_done_search(index, "退货率")
    index.reindex()
    with pytest.raises(replaced):
        go_on("reset")
    index.drop()
    for read in READS.values():
        with pytest.raises(ClusterError):
            read(index)


@pytest.mark.parametrize("kind", ["index_not_found_exception", "search_context_missing_exception"])
def test_every_read_outlives_an_index_deleted_within_one_request(cluster, proxy, kind):
    """The proxy gives the server's answer to that race, which cannot be timed from outside."""
    index, reference, requests = filled(cluster(proxy.client())), filled(Index()), count()
    store = backend("langchain/memory", filler(3))
    tools, wanted = (
        tools_of(store.hybrid(index=keyword_side, reconcile=False))
        for keyword_side in (index, reference)
    )

    def deleted(path, body, forward):
        if "search" in path and next(requests) % 2 == 0:
            return 404, {"error": {"type": kind}, "status": 404}
        return forward(body)

    proxy.intercept = deleted
    for read in READS.values():
        assert read(index) == read(reference)
    assert tools.text("list") == wanted.text("list")


def test_reads_are_right_while_the_alias_keeps_moving(cluster):
    index, reference, done = filled(cluster()), filled(Index()), threading.Event()
    index.backup("v1")
    other = cluster()

    def keep_reading(read):
        wanted = read(reference)
        while not done.is_set():
            assert read(other) == wanted

    with ThreadPoolExecutor(len(READS)) as pool:
        readers = [pool.submit(keep_reading, read) for read in READS.values()]
        try:
            index.reindex()
            index.switch("v1")
            index.reindex()
        finally:
            done.set()
        for reader in readers:
            reader.result()
