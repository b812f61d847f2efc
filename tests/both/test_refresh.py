"""A retriever keeps up with what others write to its store, and says when it has not."""

import contextvars
import json
import subprocess
import sys
import threading
import time

import pytest
from langchain_core.vectorstores import InMemoryVectorStore

from benchmarks.durability import finish, start
from bm25_hybrid import Index

from ..backends import DELETING, EVERY, IN_MEMORY, backend, filler, ids, passage, texts, uid
from ..tools.helpers import client

QUESTION = "Why has invoice INV-2024-8831 not been paid?"
# The vector side never returns these, so only the index can find them.
INVOICE = passage("invoice", "unrelated: INV-2024-8831 is on hold", source="new.md")
PENGUIN = passage("penguin", "unrelated penguin")


@pytest.fixture
def later(monkeypatch):
    """Moves the clock on, in place of waiting."""
    real, offset = time.monotonic, [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: real() + offset[0])
    return lambda seconds: offset.__setitem__(0, offset[0] + seconds)


def until(condition):
    deadline = time.perf_counter() + 30
    while not condition():
        assert time.perf_counter() < deadline
        time.sleep(0.005)


class Watched(InMemoryVectorStore):
    """Counts the passages that are read by id, as a listing reads them."""

    read = 0
    before_reading = staticmethod(lambda ids: None)

    def get_by_ids(self, ids, /):
        self.before_reading(ids)
        self.read += len(ids)
        return super().get_by_ids(ids)


def watched(passages):
    store = backend("langchain/memory")
    store.store = Watched(store.embedding)
    store.add(passages)
    return store


@pytest.mark.parametrize("name", EVERY)
async def test_an_identifier_that_another_worker_added_is_found_at_once(name, tmp_path):
    store = backend(name, filler(60))
    first, second = store.hybrid(), store.hybrid(index=tmp_path / "kb.db")
    assert first.search(QUESTION).missing == ("invoice", "INV-2024-8831", "paid")
    store.add([INVOICE])
    for result in (first.search(QUESTION), await second.asearch(QUESTION)):
        assert (result[0].id, result.status.behind) == (INVOICE.id, False)
        assert result.missing == ("invoice", "paid")


@pytest.mark.parametrize("name", [name for name in DELETING if "qdrant" not in name])
def test_a_replacement_that_keeps_the_count_is_seen_too(name):
    store = backend(name, filler(60))
    retriever = store.hybrid()
    store.delete([uid("filler0")])
    store.add([INVOICE])
    assert retriever.search(QUESTION)[0].id == INVOICE.id


@pytest.mark.parametrize("name", DELETING)
def test_under_traffic_any_change_arrives(name, later):
    store = backend(name, filler(60))
    retriever, other = store.hybrid(), store.hybrid()
    edited = passage("filler0", "unrelated walrus")
    other.upsert([store.native(PENGUIN), store.native(edited)])
    other.delete([uid("filler1")])
    later(5)
    retriever.search("routine")
    until(lambda: texts(retriever.index) == texts(store.held()))
    assert set(ids(retriever.search("penguin walrus", k=2))) == {PENGUIN.id, edited.id}


@pytest.mark.parametrize("name", IN_MEMORY)
def test_after_a_pause_any_absent_word_is_worth_a_check(name, later):
    store = backend(name, filler(60))
    retriever = store.hybrid()
    retriever.search("routine")
    store.add([PENGUIN])
    later(600)
    assert retriever.search("penguin")[0].id == PENGUIN.id


def test_an_unchanged_store_is_not_read_again(later):
    store = watched(filler(60))
    retriever = store.hybrid()
    store.store.read = 0
    for _ in range(10):
        assert "INV-2024-8831" in retriever.search(QUESTION).missing
        later(5)
    assert store.store.read == 0


def test_an_idle_retriever_and_one_that_is_turned_off_read_nothing(later):
    store = watched(filler(60))
    idle, off = store.hybrid(), store.hybrid(refresh=False)
    store.add([INVOICE])
    store.store.read = 0
    later(600)
    assert INVOICE.id not in ids(off.search(QUESTION))
    time.sleep(0.05)
    assert (store.store.read, len(idle.index), off.refresh) == (0, 60, False)


@pytest.mark.parametrize("name", IN_MEMORY)
def test_a_vector_hit_that_the_index_lacks_shows_that_it_is_behind(name):
    store = backend(name, filler(5))
    retriever = store.hybrid(refresh=False)
    store.add([PENGUIN])
    result = retriever.search("penguin walrus")
    assert (result.status.behind, result.missing) == (True, ())
    assert "behind the store" in str(retriever.explain("walrus"))
    retriever.sync()
    assert retriever.search("penguin walrus").missing == ("walrus",)


def test_a_slow_pass_holds_up_no_other_search_or_write_and_the_status_says_so():
    store, release = watched(filler(60)), threading.Event()
    retriever = store.hybrid(vector_timeout=0.5)
    store.add([INVOICE])
    store.store.before_reading = lambda ids: len(ids) > 50 and release.wait()
    try:
        result = retriever.search(QUESTION)
        assert (len(result), result.status.behind, result.missing) == (5, True, ())
        retriever.upsert([store.native(PENGUIN)])
        assert retriever.search("penguin")[0].id == PENGUIN.id
        reply = client(retriever)("search", query=QUESTION)
        assert reply["coverage"]["words_found_nowhere"] == []
        assert "not indexed yet" in reply["note"]
    finally:
        release.set()
    until(lambda: INVOICE.id in retriever.index)
    assert PENGUIN.id in retriever.index
    until(lambda: not retriever.search(QUESTION).status.behind)


def test_a_large_store_is_read_for_about_a_tenth_of_the_time(later):
    store, passes = watched(filler(60)), []
    retriever = store.hybrid()

    def slow(ids):
        if len(ids) > 50:
            passes.append(None)
            later(30)

    store.store.before_reading = slow
    for number in range(100):
        store.add([passage(number, f"unrelated INV-{number}-77")])
        retriever.search(f"INV-{number}-77")
        later(10)
    assert 2 <= len(passes) <= 5  # Of 30 s each, in over 1,000 s.


def test_a_pass_that_fails_fails_no_search(later, caplog):
    store = watched(filler(60))
    retriever = store.hybrid()
    store.add([INVOICE])
    store.store.before_reading = lambda ids: len(ids) > 50 and 1 / 0
    for _ in range(3):
        result = retriever.search(QUESTION)
        assert (len(result), result.status.behind, result.missing) == (5, True, ())
    assert caplog.text.count("could not catch up") == 1
    store.store.before_reading = lambda ids: None
    assert retriever.search(QUESTION)[0].id == INVOICE.id


@pytest.mark.parametrize("name", IN_MEMORY)
def test_an_emptied_store_or_another_collection_removes_nothing(name, tmp_path):
    store, path = backend(name, filler(5)), tmp_path / "kb.db"
    emptied = store.hybrid(index=path)
    store.delete(ids(filler(5)))
    other = [passage(n, f"something else {n}") for n in range(9)]
    for retriever in (emptied, backend(name, other).hybrid(index=path, reconcile=False)):
        assert retriever.search(QUESTION).status.behind
        assert texts(Index(path)) == texts(filler(5))


@pytest.mark.parametrize("name", IN_MEMORY)
def test_what_the_user_chose_to_index_is_never_widened(name):
    ours = filler(60, tenant="acme")
    store = backend(name, ours)
    chosen = store.hybrid(documents=map(store.native, ours[:3]))
    filtered = store.hybrid(filter={"tenant": "acme"})
    edited = passage("filler0", "unrelated E4031", tenant="acme")
    store.hybrid().upsert([store.native(edited), store.native(INVOICE)])
    for retriever, size in ((chosen, 3), (filtered, 60)):
        result = retriever.search("E4031 INV-2024-8831")
        assert (result[0].id, result.missing) == (edited.id, ("INV-2024-8831",))
        assert (len(retriever.index), INVOICE.id in retriever.index) == (size, False)


@pytest.mark.parametrize("name", IN_MEMORY)
def test_a_read_only_file_and_a_version_are_left_alone(name, tmp_path):
    store, path = backend(name, filler(60)), tmp_path / "kb.db"
    writer = store.hybrid(index=path)
    writer.index.backup("v1")
    reader = store.hybrid(index=Index(path, read_only=True))
    assert not reader.search(QUESTION).status.behind
    store.add([INVOICE])
    files = {file: file.read_bytes() for file in tmp_path.rglob("*.db")}
    result = reader.search(QUESTION)
    assert (result.status.behind, result.missing) == (True, ())
    assert INVOICE.id not in ids(writer.search(QUESTION, version="v1"))
    assert files == {file: file.read_bytes() for file in files}
    writer.sync()
    assert reader.search(QUESTION)[0].id == INVOICE.id
    until(lambda: not reader.search("E4031").status.behind)


@pytest.mark.parametrize("name", IN_MEMORY)
def test_the_tools_follow(name):
    store = backend(name, filler(60, source="old.md"))
    tools = client(store.hybrid())
    store.add([INVOICE])
    assert [source["source"] for source in tools("list")["sources"]] == ["new.md", "old.md"]
    store.add([passage("code", "unrelated E4031", source="codes.md")])
    assert "unrelated E4031" in json.dumps(tools("search", query="E4031")["passages"][0])


async def test_without_a_timeout_the_store_stays_on_the_callers_thread(later):
    store, threads = watched(filler(60)), set()
    retriever = store.hybrid(vector_timeout=None)
    store.store.before_reading = lambda ids: threads.add(threading.current_thread())
    store.add([INVOICE])
    assert (await retriever.asearch(QUESTION))[0].id == INVOICE.id
    store.add([PENGUIN])
    later(5)
    retriever.search("routine")
    assert (PENGUIN.id in retriever.index, threads) == (True, {threading.current_thread()})


def test_a_pass_does_not_see_the_store_through_a_requests_context():
    """Row-level security would hide other users' rows, which the pass would then remove."""
    user, seen = contextvars.ContextVar("user", default="admin"), set()
    store = watched(filler(60))
    retriever = store.hybrid()
    store.store.before_reading = lambda ids: len(ids) > 50 and seen.add(user.get())
    store.add([INVOICE])
    user.set("alice")
    assert (retriever.search(QUESTION)[0].id, seen) == (INVOICE.id, {"admin"})


def test_a_child_forked_during_a_write_can_write_and_catch_up():
    store, inside, release = (
        backend("langchain/memory", filler(60)),
        *(threading.Event() for _ in "12"),
    )
    retriever, embed = store.hybrid(), store.embedding.calls.passage
    store.embedding.calls.passage = lambda text: (
        text == "slow" and (inside.set() or release.wait()),
        embed(text),
    )[1]
    writer = threading.Thread(target=retriever.upsert, args=[[store.native(passage(0, "slow"))]])
    writer.start()
    inside.wait()

    def child():
        retriever.upsert([store.native(PENGUIN)])
        store.add([INVOICE])
        retriever.sync()
        assert {PENGUIN.id, INVOICE.id} <= set(ids(retriever.index))

    try:
        finish(start(child))
    finally:
        release.set()
        writer.join()


def test_exit_waits_for_a_store_call_to_end_but_not_for_one_that_hangs():
    """A thread that is still inside Chroma crashes the interpreter as it exits."""
    program = """
import threading, time
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_bm25_hybrid import HybridRetriever

def slow(ids):
    time.sleep(1)
    print("ended")
    return []

for read in (lambda ids: threading.Event().wait(), slow):
    store = InMemoryVectorStore.from_texts(["a"], DeterministicFakeEmbedding(size=8))
    retriever = HybridRetriever.from_vectorstore(store, vector_timeout=0.5)
    store.add_texts(["b"])
    store.get_by_ids = read
    assert retriever.search("E4031").status.behind
"""
    assert subprocess.check_output([sys.executable, "-c", program], timeout=60).strip() == b"ended"


def test_a_chosen_passage_outlasts_a_store_that_is_slow_to_show_it():
    store = backend("langchain/memory", filler(60))
    retriever = store.hybrid(documents=map(store.native, filler(60)))
    retriever.upsert([store.native(INVOICE)])
    store.delete([INVOICE.id])
    assert INVOICE.id not in ids(retriever.search("E4031 INV-2024-8831"))
    store.add([INVOICE])
    assert retriever.search(QUESTION)[0].id == INVOICE.id


@pytest.mark.parametrize("name", DELETING)
def test_a_quiet_retriever_finds_an_edited_code(name, later):
    store = backend(name, filler(60))
    retriever = store.hybrid()
    store.hybrid().upsert([store.native(passage("filler0", "unrelated E4031"))])
    later(5)
    assert retriever.search("E4031")[0].id == uid("filler0")


def test_our_own_write_does_not_make_a_question_wait_for_a_pass():
    store = watched(filler(60))
    retriever = store.hybrid()
    retriever.upsert([store.native(PENGUIN)])
    store.store.read = 0
    assert (retriever.search("E4031").missing, store.store.read) == (("E4031",), 0)


def test_one_stall_does_not_put_off_later_passes(later):
    store = watched(filler(60))
    retriever = store.hybrid()
    store.store.before_reading = lambda ids: len(ids) > 50 and later(30)
    store.add([INVOICE])
    retriever.search(QUESTION)
    until(lambda: INVOICE.id in retriever.index)
    store.store.before_reading = lambda ids: None
    store.add([PENGUIN])
    time.sleep(0.05)  # For that pass to end.
    later(5)
    retriever.search("routine")
    until(lambda: PENGUIN.id in retriever.index)


def test_a_pass_does_not_wait_for_our_own_slow_write():
    store, inside, release = watched(filler(60)), threading.Event(), threading.Event()
    retriever, embed = store.hybrid(), store.embedding.calls.passage
    store.add([INVOICE])
    store.embedding.calls.passage = lambda text: (inside.set(), release.wait(), embed(text))[2]
    writer = threading.Thread(target=retriever.upsert, args=[[store.native(PENGUIN)]])
    writer.start()
    inside.wait()
    try:
        assert retriever.search(QUESTION)[0].id == INVOICE.id
    finally:
        release.set()
        writer.join()


@pytest.mark.parametrize("name", [*IN_MEMORY, "langchain/faiss-l2", "llamaindex/qdrant"])
def test_workers_with_their_own_stores_leave_each_others_writes_in_a_shared_file(name, tmp_path):
    path, ours, theirs = tmp_path / "kb.db", backend(name, filler(60)), backend(name, filler(60))
    first, second = ours.hybrid(index=path), theirs.hybrid(index=path)
    first.upsert([ours.native(PENGUIN)])
    first.delete([uid("filler0")])
    theirs.add([INVOICE, passage("other", "one more")])
    theirs.delete([uid("filler1")])
    assert second.search(QUESTION)[0].id == INVOICE.id
    assert set(ids(Index(path))) == {*ids(filler(60)[2:]), PENGUIN.id, INVOICE.id, uid("other")}


def test_closing_the_index_stops_a_pass(tmp_path):
    store, release = watched(filler(60)), threading.Event()
    with Index(tmp_path / "kb.db") as index:
        retriever = store.hybrid(index=index, vector_timeout=0.3)
        store.add([INVOICE])
        store.store.before_reading = lambda ids: len(ids) > 50 and release.wait()
        assert retriever.search(QUESTION).status.behind
        threading.Timer(0.1, release.set).start()
    release.wait()
    time.sleep(0.1)
    assert [file.name for file in tmp_path.iterdir()] == ["kb.db"]
    assert INVOICE.id not in index
