"""The vector store is the truth."""

import threading

import pytest

from bm25_hybrid import ConfirmationError, Passage

from .. import internals
from ..backends import DELETING, EVERY, IN_MEMORY, backend, filler, ids, passage, uid


def refunds(count, **metadata):
    return [passage(n, f"unrelated refund {'and so on ' * n}", **metadata) for n in range(count)]


@pytest.mark.parametrize("name", DELETING)
async def test_deleted_passages_are_dropped_and_the_list_refills(name):
    store = backend(name, [*refunds(70), *filler(60)])
    retriever = store.hybrid()
    store.delete([uid(n) for n in range(62)])
    expected = [uid(n) for n in range(62, 67)]
    options = {"vector_weight": 0.01}
    assert ids(retriever.search("refund", **options)) == expected
    assert ids(await retriever.asearch("refund", **options)) == expected
    assert retriever.explain("refund", expected=uid(0)).expected.reason == "not indexed"


@pytest.mark.parametrize("name", DELETING)
def test_changed_passages_are_filtered_and_scored_as_they_now_are(name):
    store = backend(name, [*refunds(3, tenant="acme"), *filler(60, tenant="acme")])
    retriever = store.hybrid().scoped({"tenant": "acme"})
    store.delete([uid(0), uid(1), uid(2)])
    store.add(
        [
            passage(0, "unrelated refund", tenant="rival"),
            passage(1, "unrelated lunch", tenant="acme"),
            passage(2, "unrelated refund, revised", tenant="acme"),
        ]
    )
    found = store.retrieve(retriever, "refund")
    assert found[0].text == "unrelated refund, revised"
    assert len(found) == 5
    assert not {uid(0), uid(1)} & set(ids(found))


@pytest.mark.parametrize("name", EVERY)
def test_a_vector_hit_that_the_index_lacks_is_scored_on_the_spot(name):
    store = backend(name, [*filler(20), passage("old", "refund 退货率")])
    retriever = store.hybrid()
    store.add([passage("new", "refund 退货率."), passage("code", "ECONNRESET")])
    old, new = sorted(retriever.search("refund 退货率", k=2), key=lambda hit: hit.id == uid("new"))
    assert (old.id, new.id) == (uid("old"), uid("new"))
    assert new.bm25_score == old.bm25_score > 0
    result = retriever.search("ECONNRESET")
    assert (result[0].id, result.missing) == (uid("code"), ())


@pytest.mark.parametrize("name", IN_MEMORY)
def test_one_lookup_for_the_few_finalists(name):
    retriever = backend(name, [*refunds(40), *filler(60)]).hybrid()
    calls = []
    internals.patch_lookup(retriever, lambda real, ids: calls.append(ids) or real(ids))
    assert retriever.search("refund").status.confirmed
    assert len(calls) == 1
    assert len(calls[0]) <= 10
    retriever.search("zzz")
    assert len(calls) == 1


@pytest.mark.parametrize("name", IN_MEMORY)
@pytest.mark.parametrize("fault", ["raises", "hangs"])
async def test_a_failed_lookup_raises_unless_allowed(name, fault):
    retriever = backend(name, [*refunds(1), *filler(60)]).hybrid(vector_timeout=0.05)
    released = threading.Event()
    internals.patch_lookup(
        retriever, lambda real, ids: released.wait() if fault == "hangs" else 1 / 0
    )
    try:
        with pytest.raises(ConfirmationError, match="allow_unconfirmed"):
            retriever.search("refund")
        with pytest.raises(ConfirmationError, match="allow_unconfirmed"):
            await retriever.asearch("refund")
        result = retriever.search("refund", allow_unconfirmed=True)
        assert (result[0].id, result.status.confirmed) == (uid(0), False)
    finally:
        released.set()


def test_no_timeout_stays_on_the_callers_thread():
    retriever = backend("langchain/memory", [*refunds(1), *filler(60)]).hybrid(vector_timeout=None)
    threads = []
    internals.patch_lookup(
        retriever, lambda real, ids: threads.append(threading.current_thread()) or real(ids)
    )
    retriever.search("refund")
    assert threads == [threading.current_thread()]


@pytest.mark.parametrize("name", DELETING)
def test_documents_resolve_to_the_ids_that_the_store_has(name):
    twins = [
        passage(tenant, "unrelated refund", tenant=tenant, extra=1) for tenant in ("acme", "rival")
    ]
    store = backend(name, [*twins, *filler(60)])
    given = [
        Passage("mine", "unrelated refund", {"tenant": "acme", "dropped": None}),
        Passage("absent", "never stored"),
    ]
    retriever = store.hybrid(documents=map(store.native, given))
    assert ids(retriever.index) == [uid("acme")]
    assert retriever.search("refund")[0].id == uid("acme")
    store.delete([uid("acme")])
    assert uid("acme") not in ids(retriever.search("refund"))


@pytest.mark.parametrize("name", IN_MEMORY)
def test_documents_that_are_all_absent_are_refused(name):
    store = backend(name, filler(3))
    with pytest.raises(ValueError, match="Add them to the store first"):
        store.hybrid(documents=[store.native(passage("whole", "a file before it was split"))])


@pytest.mark.parametrize("name", EVERY)
def test_equal_texts_with_different_ids_stay_apart(name):
    store = backend(name, [passage("a", "refund"), passage("b", "refund"), *filler(2)])
    for retriever in (store.hybrid(), store.reranking()):
        found = ids(store.retrieve(retriever, "refund"))
        assert ({found[0], found[-1]}, len(found)) == ({uid("a"), uid("b")}, 4)


@pytest.mark.parametrize("name", [each for each in EVERY if each != "llamaindex/chroma"])
def test_editing_a_result_changes_nothing_stored(name):
    store = backend(
        name,
        [passage(n, text, tags=["a"]) for n, text in enumerate(["refund", "unrelated refund"])]
        + filler(55),
    )
    retriever = store.hybrid(k=50)
    for _ in range(2):
        found = [each for each in store.retrieve(retriever, "refund") if "refund" in each.text]
        assert [each.metadata["tags"] for each in found] == [["a"], ["a"]]
        for each in [*found, *(hit.passage for hit in retriever.search("refund", k=1))]:
            each.metadata["tags"].append("edited")
