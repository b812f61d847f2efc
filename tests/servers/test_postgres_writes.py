"""Keeping PostgreSQL and an index in step."""

import pytest
from llama_index.core.schema import NodeRelationship, RelatedNodeInfo

from bm25_hybrid import Passage, WriteError

from .. import internals
from ..backends import filler, ids, passage, uid, vector
from .test_postgres_search import every_kind


def counts(changes):
    return changes.added, changes.changed, changes.removed


def held(store):
    """What a fresh attachment reads from the server."""
    return {each.id: each.text for each in store.hybrid().index}


@every_kind
async def test_upsert_delete_and_sync(server, kind):
    store = server.backend(kind)
    retriever = store.hybrid()
    rows = [passage(n, f"refund {n}", source="ab"[n % 2], tags=["x"]) for n in range(4)]
    retriever.upsert(map(store.native, rows))
    rows[0] = passage(0, "volcano", source="a")
    await retriever.aupsert(map(store.native, rows))
    assert store.embedding.calls.passages == 5
    assert server.sql(f"SELECT count(*) FROM {store.table}") == [(4,)]
    assert retriever.search("volcano")[0].passage.metadata == {"source": "a"}
    assert counts(retriever.sync()) == (0, 0, 0)

    retriever.delete(source="b")
    assert set(held(store)) == {uid(0), uid(2)}
    await retriever.adelete([uid(2), "absent", "\0"])
    assert held(store) == {uid(0): "volcano"}

    store.add([passage("x", "lava"), passage("y", "ash")])
    assert counts(retriever.sync()) == (2, 0, 0)
    store.delete([uid("x"), uid("y")])
    store.add([passage("y", "pumice")])
    assert counts(await retriever.async_sync()) == (0, 1, 1)
    assert {each.id: each.text for each in retriever.index} == held(store)


def test_replacing_a_llamaindex_document_reuses_its_vectors(server):
    store = server.backend("llama")
    retriever = store.hybrid()

    def chunks(run, *texts):
        for text in texts:
            node = store.native(passage((run, text), text))
            node.relationships[NodeRelationship.SOURCE] = RelatedNodeInfo(node_id="o'doc")
            yield node

    retriever.upsert(chunks(1, "kept", "dropped"))
    retriever.upsert(chunks(2, "kept", "new"), replace_sources=True)
    assert set(held(store)) == {uid((2, "kept")), uid((2, "new"))}
    assert store.embedding.calls.passages == 3
    assert store.hybrid().search("kept")[0].vector_score == pytest.approx(1, abs=1e-5)
    store.index.insert_nodes(list(chunks(3, "unindexed")))
    assert retriever.delete(ref_doc_id="o'doc").removed == 3


@every_kind
def test_a_file_refuses_another_collection(server, kind, tmp_path):
    first = server.backend(kind, [passage("a", "refund")], name="first")
    second = server.backend(kind, [passage("b", "refund")], name="second")
    first.hybrid(index=tmp_path / "kb.db")
    with pytest.raises(ValueError, match=r"mirrors PostgreSQL .*first.*, not .*second"):
        second.hybrid(index=tmp_path / "kb.db")
    assert ids(first.hybrid(index=tmp_path / "kb.db").index) == [uid("a")]


@pytest.mark.parametrize("kind", ["collection", "collection-async"])
def test_another_collections_rows_are_never_read_taken_or_deleted(server, kind):
    ours = server.backend(kind, [passage("moved", "refund"), *filler(2)])
    theirs = server.backend(kind, [passage("theirs", "refund", source="a")])
    retriever = ours.hybrid()
    ours.delete([uid("moved")])
    theirs.add([passage("moved", "refund")])
    before = held(theirs)
    assert set(ids(retriever.search("refund"))) == set(ids(filler(2)))
    with pytest.raises(ValueError, match="another collection"):
        retriever.upsert([ours.native(passage(each, "taken")) for each in ("new", "theirs")])
    retriever.delete([uid("theirs"), uid("moved")])
    retriever.delete(source="a")
    assert (held(theirs), len(held(ours))) == (before, 2)


def test_an_id_taken_during_the_embedding_is_not_overwritten(server):
    ours, theirs = server.backend("collection"), server.backend("collection")

    def embed(texts):
        theirs.add([passage("raced", "theirs")])
        return list(map(vector, texts))

    ours.embedding.embed_documents = embed
    with pytest.raises(WriteError, match="another collection"):
        ours.hybrid().upsert([ours.native(passage(each, "ours")) for each in ("new", "raced")])
    assert (held(ours), held(theirs)) == ({}, {uid("raced"): "theirs"})


@every_kind
def test_what_cannot_be_stored_is_refused_before_anything_is_written(server, kind):
    store = server.backend(kind)
    retriever = store.hybrid()
    for bad, named in [
        (passage("b", "a\0b"), "NUL"),
        (passage("b", "a\ud800"), "surrogate"),
        (passage("b", "fine", deep={"list": ["\0"]}), "'deep'"),
        # LlamaIndex stores NaN as null.
        (passage("b", "fine", ratio=object() if kind == "llama" else float("nan")), "'ratio'"),
        (Passage("a\0", "fine"), "id"),
    ]:
        with pytest.raises(ValueError, match=named):
            retriever.upsert(map(store.native, [passage("a", "fine"), bad]))
    assert (held(store), len(retriever.index), store.embedding.calls.passages) == ({}, 0, 0)


def test_a_key_without_a_column_is_refused(server):
    store = server.backend("table", columns=[("year", "int")], table={"store_metadata": False})
    retriever = store.hybrid()
    retriever.upsert([store.native(passage("a", "refund", year=2024))])
    with pytest.raises(ValueError, match=r"'tenant' .*no column"):
        retriever.upsert([store.native(passage("b", "refund", tenant="acme"))])
    assert retriever.search("refund", filter={"tenant": "acme"}) == []


@every_kind
def test_a_failed_replacement_keeps_the_old_row(server, kind):
    store = server.backend(kind, [passage("a", "refund")])
    server.sql(f"ALTER TABLE {store.table} ADD CHECK (false) NOT VALID")
    with pytest.raises(WriteError):
        store.hybrid().upsert([store.native(passage("a", "volcano"))])
    assert held(store) == {uid("a"): "refund"}


@every_kind
async def test_a_search_notices_an_addition_and_an_edit(server, kind, monkeypatch):
    internals.set_limits(monkeypatch, postgres_page=25)
    store = server.backend(kind, filler(60))
    retriever, other = store.hybrid(), store.hybrid()
    assert len(retriever.index) == 60
    store.add([passage("new", "unrelated E4031")])
    assert retriever.search("E4031")[0].id == uid("new")
    other.upsert([store.native(passage("new", "unrelated E5077"))])
    assert (await retriever.asearch("E5077"))[0].id == uid("new")
