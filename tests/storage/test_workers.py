"""Threads, processes and forks on one index."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from queue import SimpleQueue

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from benchmarks.durability import FORK, batch, finish, last_batch, read_beside_writers, start
from bm25_hybrid import Index, IndexFileError, Passage
from langchain_bm25_hybrid import HybridRetriever

from .. import internals
from .helpers import answers, corpus, ids, in_child


@contextmanager
def repeating(*calls):
    """Each in a thread of its own, until the block ends. Their errors are raised here."""
    stop = threading.Event()

    def repeat(call):
        call()
        while not stop.is_set():
            call()

    with ThreadPoolExecutor(len(calls)) as pool:
        futures = [pool.submit(repeat, call) for call in calls]
        try:
            yield
        finally:
            stop.set()
    for future in futures:
        future.result()


def test_four_readers_beside_two_writers(path):
    assert read_beside_writers(path, batches=15) > 0


def test_threads_see_whole_batches_and_every_returned_write(index):
    returned = [0, 0]

    def write(writer):
        for number in range(1, 11):
            index.upsert(batch(writer, number))
            returned[writer] = number

    def read():
        for writer, promised in enumerate(returned):
            assert last_batch(index, writer) >= promised

    with repeating(read, read), ThreadPoolExecutor(2) as pool:
        list(pool.map(write, (0, 1)))
    assert [last_batch(index, writer) for writer in (0, 1)] == [10, 10]


def test_a_write_outlives_a_process_that_never_closes_the_file(path):
    index = Index(path)
    assert not index.search("退货率")
    code = "import os, sys; from bm25_hybrid import *; i = Index(sys.argv[1]); i.upsert([Passage('a', '退货率')]); os._exit(0)"
    subprocess.run([sys.executable, "-c", code, path], check=True)
    assert ids(index.search("退货率")) == ["a"]


def test_processes_create_one_file_at_once(tmp_path):
    paths, ready = [tmp_path / f"{number}.db" for number in range(8)], FORK.Barrier(4)

    def create(worker):
        for path in paths:
            ready.wait(20)
            with Index(path, k1=1.2) as index:
                index.upsert([Passage(str(worker), "text")])

    finish(*[start(create, worker) for worker in range(4)])
    assert [sorted(ids(Index(path))) for path in paths] == [list("0123")] * len(paths)


def test_forks_while_other_threads_search_and_write(index):
    numbers = count(1)

    def child():
        last_batch(index, 0)
        index.upsert([Passage("child", "forked")])
        assert ids(index.search("forked")) == ["child"]

    with repeating(lambda: index.upsert(batch(0, next(numbers))), lambda: last_batch(index, 0)):
        for _ in range(6):
            in_child(child)
    index.verify()
    assert last_batch(index, 0) == next(numbers) - 1


def fork_throughout(work, child):
    """Run `work` on a thread, and fork `child` as it first enters each function of the core.

    So some fork finds each lock held, whatever the locks are.
    """
    entered, pauses, forked = set(), SimpleQueue(), threading.Event()
    forked.set()

    def pause(frame, event, _):
        if event != "call" or frame.f_code in entered or not forked.is_set():
            return
        is_core = frame.f_globals.get("__name__", "").startswith("bm25_hybrid")
        if is_core:
            entered.add(frame.f_code)
            forked.clear()
            pauses.put(frame.f_code.co_qualname)
            forked.wait(1)  # Not for ever, since a fork may rightly wait for this thread.

    def pausing():
        sys.setprofile(pause)
        try:
            work()
        finally:
            sys.setprofile(None)
            pauses.put(None)

    def ends_if_it_hangs():
        signal.alarm(20)
        child()

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(pausing)
        for place in iter(pauses.get, None):
            process = start(ends_if_it_hangs)
            process.join()
            forked.set()
            if process.exitcode:
                pytest.fail(f"A child forked in {place} ended with {process.exitcode}")
    working.result()
    assert entered


def test_a_child_forked_while_new_words_are_analysed_can_analyse():
    index = Index()
    index.upsert([Passage("old", "earlier words")])

    def child():
        index.upsert([Passage("child", "unseenByTheParent")])
        assert ids(index.search("unseenByTheParent")) == ["child"]

    fork_throughout(lambda: index.upsert([Passage("new", "neverAnalysedBefore")]), child)


def test_a_child_forked_while_sources_are_read_can_list_them():
    embedding = DeterministicFakeEmbedding(size=4)
    retriever = HybridRetriever.from_texts(["text"], embedding, [{"source": "a.md"}])
    (tool,) = [tool for tool in retriever.as_tools(vector_timeout=None) if "list" in tool.name]

    def list_sources():
        assert "a.md" in tool.invoke({})

    fork_throughout(list_sources, list_sources)


def test_forks_while_another_thread_copies_versions(path):
    index = Index(path)
    index.upsert(corpus(20))
    index.backup("v1")
    right = answers(index)

    def child():
        assert answers(index) == right

    with repeating(lambda: (index.switch("v1"), index.backup("v2", overwrite=True))):
        for _ in range(6):
            in_child(child)


def test_a_child_forked_inside_a_long_write_is_refused_and_harms_nothing(path, monkeypatch):
    internals.set_limits(monkeypatch, fork_wait_seconds=0.01, write_rows=2)
    index, inside, forked = Index(path), threading.Event(), threading.Event()

    def slowly():
        yield from corpus(6)
        inside.set()
        forked.wait()

    def child():
        for use in (lambda: len(index), lambda: Index(path)):
            with pytest.raises(IndexFileError, match="forked during a write"):
                use()
        assert len(Index(path.with_name("other.db"))) == 0

    with ThreadPoolExecutor(1) as pool:
        write = pool.submit(index.upsert, slowly())
        try:
            assert inside.wait(60)
            assert len(index) == 0
            in_child(child)
        finally:
            forked.set()
    write.result()
    assert list(Index(path)) == corpus(6)


def test_a_parent_that_closes_the_file_does_not_strand_its_child(path):
    index, wrote, closed = Index(path), FORK.Event(), FORK.Event()
    index.upsert(batch(0, 1))
    if not (child := os.fork()):
        try:
            index.upsert(batch(0, 2))
            wrote.set()
            closed.wait(60)
            index.upsert(batch(0, 3))
        finally:
            os._exit(0)
    wrote.wait(60)
    index.close()
    closed.set()
    os.waitpid(child, 0)
    assert last_batch(index, 0) == 3


def test_switching_under_load_fails_no_query(index):
    states = []
    for seed, name in enumerate(["v1", "v2"]):
        index.upsert(corpus(30, seed))
        index.reindex(fields={["title", "group"][seed]: 2})
        index.backup(name)
        states.append(index.search("退货率 refunds", filter={"group": 1}))
    assert states[0] != states[1]

    def search():
        hits = index.search("退货率 refunds", filter={"group": 1})
        assert hits == states[hits.status.version != "v1"]

    with repeating(search, search):
        for name in ["v1", "v2", "previous"] * 2:
            index.switch(name)
    assert index.version == "v1"


def test_a_switch_reaches_other_processes(path):
    index, turn = Index(path), FORK.Barrier(3)
    for number in (1, 2):
        index.upsert(batch(0, number))
        index.backup(f"v{number}")
    switches = FORK.RawValue("q")

    def work():
        for round in range(6):
            while switches.value == round:
                assert last_batch(index, 0) in (1, 2)
            assert last_batch(index, 0) == 1 + round % 2
            turn.wait(20)

    workers = [start(work), start(work)]
    for round in range(6):
        index.switch(f"v{1 + round % 2}")
        switches.value += 1
        turn.wait(20)
    finish(*workers)
