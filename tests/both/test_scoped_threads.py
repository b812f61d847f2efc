"""Under a scope, the threads of a wrapped retriever show handlers no other tenant's text."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableLambda
from llama_index.core.retrievers import BaseRetriever

from ..backends import backend
from .test_scoped_traces import ACME, PASSAGES, seen  # noqa: F401


def in_a_thread(call, _, kind=threading.Thread):
    found = []
    thread = kind(target=lambda: found.extend(call()))
    thread.start()
    thread.join()
    return found


def in_a_pool(call, pool):
    return pool.submit(call).result()


def in_a_thread_of_a_pool(call, pool):
    return pool.submit(in_a_thread, call, pool).result()


def in_an_executor(call, _):
    async def wait():
        return await asyncio.get_running_loop().run_in_executor(None, call)

    return asyncio.run(wait())


@pytest.fixture(params=["langchain", "llamaindex"])
def wrapping(request, seen):  # noqa: F811
    """A function from a way to run a traced search to a scoped search through it, sync or async."""
    store = backend(f"{request.param}/memory", PASSAGES)

    class Handler(BaseCallbackHandler):
        def on_retriever_end(self, documents, **_):
            seen.append(repr(documents))

    def traced():
        if request.param == "llamaindex":
            return store.index.as_retriever().retrieve("reworded leave")
        return store.store.as_retriever().invoke("reworded leave", {"callbacks": [Handler()]})

    def wrap(run):
        class Threaded(BaseRetriever):
            def _retrieve(self, query_bundle):
                return run(traced)

        own = Threaded() if request.param == "llamaindex" else RunnableLambda(lambda _: run(traced))
        seen.clear()
        return store.adapter.HybridRetriever.from_retriever(own).scoped(ACME)

    return wrap, traced, lambda: "SECRET" in "".join(seen)


@pytest.mark.parametrize("run", [in_a_thread, in_a_pool, in_a_thread_of_a_pool, in_an_executor])
def test_its_threads_report_nothing_and_a_shared_pool_goes_on_reporting(wrapping, run):
    wrap, traced, has_leaked = wrapping
    with ThreadPoolExecutor(1) as pool:
        retriever = wrap(lambda call: run(call, pool))
        for result in retriever.search("leave"), asyncio.run(retriever.asearch("leave")):
            assert [hit.passage.text for hit in result] == ["leave policy"]
        assert not has_leaked()
        run(traced, pool)
    assert has_leaked()


def test_a_thread_that_outlives_the_search_reports_nothing(wrapping):
    wrap, _, has_leaked = wrapping
    returned, threads, found = threading.Event(), [], []

    def hedge(call):
        threads.append(threading.Thread(target=lambda: returned.wait(30) and found.extend(call())))
        threads[0].start()
        return call()

    wrap(hedge).search("leave")
    returned.set()
    threads[0].join()
    assert len(found) == 2
    assert not has_leaked()


def test_its_threads_run_under_a_monitor_that_wraps_them_too(wrapping):
    class Monitored(threading.Thread):
        # This stands in for Sentry, which takes the function out of `run` as a thread starts.
        def _bootstrap(self):
            self.run = partial(getattr(self.run, "__func__", self.run), self)
            super()._bootstrap()

    wrap, _, has_leaked = wrapping
    assert len(wrap(lambda call: in_a_thread(call, None, Monitored)).search("leave")) == 1
    assert not has_leaked()
