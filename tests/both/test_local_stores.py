"""Stores that live in this process, beside other threads and forks."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from functools import wraps

import pytest
from qdrant_client import models

from ..backends import backend, filler, ids, passage, texts, uid, vector


class Pause:
    """Stops the first call of a method until it is released."""

    def __init__(self, monkeypatch, owner, name):
        self.reached, self.released = threading.Event(), threading.Event()
        method = getattr(owner, name)

        @wraps(method)
        def paused(*arguments, **options):
            if not self.reached.is_set():
                self.reached.set()
                self.released.wait(30)
            return method(*arguments, **options)

        monkeypatch.setattr(owner, name, paused)


def inside_a_write(store, name):
    """A method that is called while the store is being changed."""
    if "qdrant" in name:
        return store.store.client._client.collections["kb"], "upsert"
    if "langchain" in name:
        return store.store.docstore, "add"
    return store.index.docstore, "add_documents"


@pytest.mark.parametrize("name", ["langchain/qdrant", "langchain/faiss-l2"])
def test_searches_and_listings_wait_for_a_write(name, monkeypatch):
    store = backend(name, filler(5))
    retriever = store.hybrid(vector_timeout=60)
    mmr = store.adapter.HybridRetriever.from_retriever(store.store.as_retriever(search_type="mmr"))
    others = [retriever, store.reranking(), mmr]
    pause = Pause(monkeypatch, *inside_a_write(store, name))
    with ThreadPoolExecutor(5) as pool:
        pool.submit(retriever.upsert, [store.native(passage("a", "zebra"))])
        assert pause.reached.wait(30)
        searches = [pool.submit(other.search, "zebra") for other in others]
        attached = pool.submit(store.hybrid)
        wait([*searches, attached], timeout=0.2)
        pause.released.set()
        assert [search.result()[0].id for search in searches] == [uid("a")] * 3
        assert len(attached.result().index) == 6


@pytest.mark.parametrize("embedding", ["passage", "query"])
def test_local_qdrant_is_free_while_a_text_is_embedded(embedding, monkeypatch):
    store = backend("langchain/qdrant", filler(5))
    retriever = store.hybrid(vector_timeout=60)
    calls = {
        "passage": lambda: retriever.upsert([store.native(passage("a", "zebra"))]),
        "query": lambda: retriever.search("zebra"),
    }
    pause = Pause(monkeypatch, store.embedding.calls, embedding)
    with ThreadPoolExecutor(2) as pool:
        slow = pool.submit(calls.pop(embedding))
        assert pause.reached.wait(30)
        pool.submit(*calls.values()).result(20)
        assert not slow.done()
        pause.released.set()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", ["langchain/qdrant", "llamaindex/memory"])
@pytest.mark.parametrize("busy", ["searching", "writing"])
def test_a_child_forked_beside_another_thread_has_a_whole_store(name, busy, monkeypatch):
    store = backend(name, filler(3))
    retriever = store.hybrid(vector_timeout=60)
    if busy == "writing":
        pause = Pause(monkeypatch, *inside_a_write(store, name))
        thread = threading.Thread(
            target=retriever.upsert, args=[[store.native(passage("a", "parent"))]]
        )
        threading.Timer(0.2, pause.released.set).start()
    else:
        inside = (
            (store.store.client._client, "query_points")
            if "qdrant" in name
            else (type(store.store), "query")
        )
        pause = Pause(monkeypatch, *inside)
        monkeypatch.setattr(type(store.store), "restricts_search", False, raising=False)
        thread = threading.Thread(target=retriever.search, args=["note"])
    thread.start()
    assert pause.reached.wait(30)
    if not (child := os.fork()):
        code = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)
            store.hybrid().upsert([store.native(passage("b", "child"))])
            code = len(store.held()) != (5 if busy == "writing" else 4)
        finally:
            os._exit(code)
    pause.released.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("framework", ["langchain", "llamaindex"])
@pytest.mark.parametrize("number", [7, 10**19, 2**64 - 1])
def test_qdrant_integer_ids_are_found_and_deleted(framework, number):
    store = backend(f"{framework}/qdrant", filler(3))
    payload = {"page_content": "unrelated zebra", "text": "unrelated zebra"}
    point = models.PointStruct(id=number, vector=vector("unrelated"), payload=payload)
    store.store.client.upsert("kb", [point])
    retriever = store.hybrid(fetch_k=1, k=1)
    assert ids(retriever.search("zebra")) == [str(number)]
    retriever.delete([str(number), str(2**64)])
    assert texts(store.held()) == texts(retriever.index) == texts(filler(3))
