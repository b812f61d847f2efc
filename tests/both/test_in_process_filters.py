"""A filter on a store in this process builds only the passages that it admits."""

import faiss
import pytest
from langchain_core.documents import Document
from llama_index.core.schema import TextNode

from bm25_hybrid import Passage

from .. import backends
from ..backends import SIZE, backend, filler, ids, passage, uid

LOCAL = [
    "langchain/faiss-l2",
    "langchain/memory",
    "llamaindex/faiss-l2",
    "llamaindex/faiss-map",
    "llamaindex/memory",
]
OWN = [passage(n, f"unrelated memo {n}", tenant="acme") for n in range(4)]
ACME = {"tenant": "acme"}


def count_built(monkeypatch):
    """A list that gains an item for each passage, document or node that is made."""
    built = []
    for cls in (Passage, Document, TextNode):

        def init(self, *arguments, original=cls.__init__, **named):
            built.append(self)
            original(self, *arguments, **named)

        monkeypatch.setattr(cls, "__init__", init)
    return built


def found(retriever, filter=ACME):
    return set(ids(retriever.search("zzz", k=20, filter=filter)))


@pytest.mark.parametrize("name", LOCAL)
async def test_a_tenants_search_and_a_files_upload_leave_the_rest_unread(name, monkeypatch):
    app = backend(name, [*filler(150, tenant="rival"), *OWN])
    retriever = app.hybrid(refresh=False)
    built = count_built(monkeypatch)
    assert found(retriever) == set(ids(await retriever.asearch("zzz", filter=ACME))) == {*ids(OWN)}
    retriever.upsert([app.chunk("a new file", "new.md")], replace_sources=True)
    assert 0 < len(built) < 100


@pytest.mark.parametrize("name", [name for name in LOCAL if name != "llamaindex/faiss-l2"])
def test_a_filter_follows_the_users_own_writes(name):
    app = backend(name, [*OWN, *filler(60, tenant="rival")])
    retriever = app.hybrid(refresh=False)
    assert found(retriever) == set(ids(OWN))
    app.add([passage("new", "unrelated news", **ACME)])
    assert found(retriever) == {*ids(OWN), uid("new")}
    app.delete([uid("new")])
    app.add([passage("new", "unrelated news", tenant="third")])
    assert found(retriever, {"tenant": "third"}) == {uid("new")}
    app.delete([OWN[0].id])
    assert found(retriever) == set(ids(OWN[1:]))


@pytest.mark.parametrize("name", [name for name in LOCAL if name != "llamaindex/faiss-l2"])
def test_a_source_is_deleted_with_the_chunks_that_the_user_added(name):
    app = backend(name, filler(3))
    retriever = app.hybrid(refresh=False)
    retriever.upsert([app.chunk("first", "a.md")], replace_sources=True)
    add = app.store.add_documents if "langchain" in name else app.index.insert_nodes
    add([app.chunk("second", "a.md")])
    retriever.delete(**{app.source_key: "a.md"})
    assert set(ids(app.held())) == set(ids(filler(3)))


def test_metadata_that_is_edited_in_place_is_followed_at_once():
    app = backend("langchain/faiss-l2", [*OWN, *filler(9, tenant="rival")])
    retriever = app.hybrid(refresh=False)
    assert found(retriever) == set(ids(OWN))
    app.store.docstore.search(OWN[0].id).metadata["tenant"] = "third"
    assert found(retriever) == set(ids(OWN[1:]))
    assert found(retriever, {"tenant": "third"}) == {OWN[0].id}


@pytest.mark.parametrize("name", ["langchain/faiss-l2", "langchain/memory"])
def test_a_deletion_by_source_sees_metadata_that_was_just_edited_in_place(name):
    app = backend(name, [passage(n, f"memo {n}", source=f"{n}.md") for n in range(3)])
    retriever = app.hybrid(refresh=False)
    retriever.delete(source="0.md")
    app.store.get_by_ids([uid(1)])[0].metadata["source"] = "2.md"
    if name.endswith("memory"):  # It hands out copies.
        app.store.store[uid(1)]["metadata"]["source"] = "2.md"
    retriever.delete(source="2.md")
    assert app.store.get_by_ids([uid(1), uid(2)]) == []


def test_a_docstore_in_another_order_than_its_vectors():
    app = backend("langchain/faiss-l2", [*OWN, *filler(9, tenant="rival")])
    document = app.store.docstore.search(OWN[0].id)
    app.store.docstore.delete([document.id])
    app.store.docstore.add({document.id: document})
    assert found(app.hybrid()) == set(ids(OWN))


@pytest.mark.parametrize("framework", ["langchain", "llamaindex"])
@pytest.mark.parametrize("kind", ["HNSW32", "SQfp16"])
def test_other_indexes_are_searched_as_widely_as_a_filter_needs(framework, kind, monkeypatch):
    monkeypatch.setattr(backends, "faiss_index", lambda _: faiss.index_factory(SIZE, kind))
    retriever = backend(f"{framework}/faiss-l2", [*filler(210, tenant="rival"), *OWN]).hybrid()
    assert found(retriever) == set(ids(OWN))
    assert len(found(retriever, {"tenant": "rival"})) == 20
    assert not found(retriever, {"tenant": "nobody"})
