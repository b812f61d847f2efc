"""The index follows what is changed directly in the store, and distrusts a doubtful listing."""

from datetime import date

import pytest

from bm25_hybrid import Analyzer, Changes, Index, SyncError

from .. import internals
from ..backends import DELETING, IN_MEMORY, backend, filler, ids, passage, texts, uid


def change(store):
    """Through a retriever with an index of its own, so the one under test is not told."""
    other = store.hybrid()
    edits = [
        passage("new", "added"),
        passage("filler0", "edited"),
        passage("filler1", "routine note number 1", tag="x"),
    ]
    other.upsert(list(map(store.native, edits)))
    store.delete([uid("filler2")])


@pytest.mark.parametrize("name", DELETING)
def test_sync_counts_what_changed(name):
    store = backend(name, filler(5))
    retriever = store.hybrid()
    change(store)
    embedded = store.embedding.calls.passages
    assert retriever.sync() == Changes(added=1, changed=2, removed=1, unchanged=2)
    assert retriever.sync() == Changes(unchanged=5)
    assert texts(retriever.index) == texts(store.held())
    assert store.embedding.calls.passages == embedded


@pytest.mark.parametrize("name", DELETING)
def test_a_restart_analyses_only_what_changed(name, tmp_path):
    store, analysed = backend(name, filler(5)), []
    analyzer = Analyzer(tokenizer=lambda text: analysed.append(text) or text.split())

    def restart(**options):
        return store.hybrid(index=tmp_path / "kb.db", analyzer=analyzer, **options)

    restart()
    change(store)
    analysed.clear()
    assert texts(restart(reconcile=False).index) == texts(filler(5))
    assert texts(restart().index) == texts(store.held())
    restart()
    # The tokenizer is also tried on sample text, to tell it from another.
    known = {*texts(filler(5)), *texts(store.held())}
    passages = [text for text in analysed if text in known]
    assert sorted(passages) == ["added", "edited", "routine note number 1"]


@pytest.mark.parametrize("name", IN_MEMORY)
def test_a_failing_listing_deletes_nothing(name, tmp_path, monkeypatch, caplog):
    store = backend(name, filler(5))
    retriever = store.hybrid(index=tmp_path / "kb.db")

    def broken():
        yield filler(1)[0]
        raise ConnectionError("reset")

    internals.patch_listing(monkeypatch, retriever, broken)
    for force in (False, True):
        with pytest.raises(SyncError, match="reset"):
            retriever.sync(force=force)
    # A restart can serve from the file. A first start has nothing to serve.
    assert len(store.hybrid(index=tmp_path / "kb.db").index) == 5
    assert "reset" in caplog.text
    with pytest.raises(SyncError, match="reset"):
        store.hybrid()


@pytest.mark.parametrize("name", IN_MEMORY)
def test_a_listing_cut_short_deletes_only_what_is_gone(name, monkeypatch):
    store = backend(name, filler(5))
    retriever = store.hybrid()
    store.delete([uid("filler4")])
    internals.patch_listing(monkeypatch, retriever, lambda: filler(2))
    assert retriever.sync() == Changes(removed=1, unchanged=4)


@pytest.mark.parametrize("name", DELETING)
def test_an_empty_listing_deletes_nothing_unless_forced(name, tmp_path):
    store = backend(name, filler(3))
    retriever = store.hybrid(index=tmp_path / "kb.db")
    store.delete(ids(filler(3)))
    with pytest.raises(SyncError, match="force=True"):
        retriever.sync()
    assert len(store.hybrid(index=tmp_path / "kb.db").index) == 3
    assert retriever.search("routine") == []
    assert retriever.sync(force=True) == Changes(removed=3)


@pytest.mark.parametrize(
    "name",
    [*IN_MEMORY, "langchain/chroma", "llamaindex/chroma", "langchain/qdrant", "llamaindex/qdrant"],
)
def test_a_file_refuses_another_collection(name, tmp_path):
    """Both Qdrant collections are called "kb", as they might be on two servers."""
    backend(name, filler(3)).hybrid(index=tmp_path / "kb.db")
    with pytest.raises(ValueError, match="mirrors"):
        backend(name, [passage("x", "something else")]).hybrid(index=tmp_path / "kb.db")
    assert texts(Index(tmp_path / "kb.db")) == texts(filler(3))


@pytest.mark.parametrize("name", IN_MEMORY)
def test_a_file_of_other_passages_is_not_emptied_by_attaching_it(name, tmp_path):
    Index(tmp_path / "kb.db").upsert([passage("x", "the only copy")])
    with pytest.raises(ValueError, match="no passage in common"):
        backend(name, filler(3)).hybrid(index=tmp_path / "kb.db")
    assert texts(Index(tmp_path / "kb.db")) == ["the only copy"]


@pytest.mark.parametrize("name", IN_MEMORY)
def test_a_file_refuses_another_subset(name, tmp_path):
    store, path = backend(name, [passage(t, t, tenant=t) for t in "abc"]), tmp_path / "kb.db"
    dated = {"$not": {"day": date(2024, 1, 1)}}
    store.hybrid(index=path, filter={"tenant": {"$in": ["a", "b"]}, **dated})
    for other in (None, {"tenant": "c"}):
        with pytest.raises(ValueError, match="mirrors the subset"):
            store.hybrid(index=path, filter=other)
    retriever = store.hybrid(index=path, filter={**dated, "tenant": {"$in": ("b", "a")}})
    store.hybrid().upsert([store.native(passage("a", "a", tenant="c"))])
    assert retriever.sync() == Changes(removed=1, unchanged=1)


@pytest.mark.parametrize("name", IN_MEMORY)
def test_chosen_documents_stay_the_only_ones(name, tmp_path):
    store, path = backend(name, filler(4)), tmp_path / "kb.db"
    store.hybrid(index=path, documents=list(map(store.native, filler(2))))
    store.delete([uid("filler0")])
    assert ids(store.hybrid(index=path).index) == [uid("filler1")]
