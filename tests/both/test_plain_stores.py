"""Writes to stores that have no reader of their own.

The stores are stand-ins, one for each way in which real ones treat an id that they already hold.
"""

from contextlib import suppress
from itertools import count
from typing import Any

import faiss
import pytest
from langchain_core.documents import Document
from langchain_core.vectorstores import VectorStore
from llama_index.core import VectorStoreIndex
from llama_index.core.vector_stores.types import BasePydanticVectorStore, VectorStoreQueryResult

import langchain_bm25_hybrid
import llamaindex_bm25_hybrid
from bm25_hybrid import Passage, WriteError

from ..backends import SIZE, LlamaEmbedding, backend, document, node, passage, texts, uid

OLD = [passage(n, f"old {n}") for n in range(4)]
NEW = [passage(n, f"new {n}") for n in range(6)]
KINDS = ["replaces", "keeps both", "keeps the old", "raises"]


class Table:
    """The rows behind a stand-in. The calls whose numbers are in `failing` stop halfway."""

    def __init__(self, kind):
        self.kind, self.rows, self.failing = kind, list(OLD), ()
        self.calls, self.keys = count(), count(1000)

    def add(self, passages):
        fails, used = next(self.calls) in self.failing, []
        # One that raises on a duplicate is a SQL table, whose insert is a transaction.
        halfway = 0 if self.kind == "raises" else len(passages) // 2
        for row in passages[:halfway] if fails else passages:
            row = row.copy(str(next(self.keys))) if self.kind == "assigns ids" else row
            used.append(row.id)
            if self.get([row.id]):
                if self.kind == "raises":
                    raise ValueError("duplicate key")
                if self.kind == "keeps the old":
                    continue
                if self.kind == "replaces":
                    self.rows = [other for other in self.rows if other.id != row.id]
            self.rows.append(row)
        if fails:
            raise ConnectionError("a blip")
        return used

    def delete(self, ids):
        if self.kind == "raises" and len(self.get(ids)) < len(ids):
            raise KeyError("no such id")
        if self.get(ids) and next(self.calls) in self.failing:
            raise ConnectionError("a blip")
        self.rows = [row for row in self.rows if row.id not in ids]

    def get(self, ids):
        return [row for row in self.rows if row.id in ids]

    def held(self):
        return sorted((row.id, row.text) for row in self.rows)


def langchain(table, has_lookup=True, has_delete=True, **attributes):
    class Store(VectorStore):
        from_texts = None

        def add_documents(self, documents, ids):
            return table.add([Passage(row.id, row.page_content, {}) for row in documents])

        def similarity_search(self, query, k):
            return list(map(document, table.rows))

        if has_delete:

            def delete(self, ids):
                table.delete(ids)

        if has_lookup:

            def get_by_ids(self, ids):
                return list(map(document, table.get(ids)))

    store = Store()
    vars(store).update(attributes)
    return langchain_bm25_hybrid.HybridRetriever.from_vectorstore(store, map(document, table.rows))


def llamaindex(table, has_lookup=True, has_delete=True):
    class Store(BasePydanticVectorStore):
        stores_text: bool = True

        @property
        def client(self) -> Any:
            return table

        def add(self, nodes):
            return table.add([Passage(row.node_id, row.text, {}) for row in nodes])

        def delete(self, ref_doc_id):
            raise NotImplementedError

        def query(self, query):
            ids = [row.id for row in table.rows]
            return VectorStoreQueryResult(nodes=list(map(node, table.rows)), ids=ids)

        if has_delete:

            def delete_nodes(self, node_ids):
                table.delete(node_ids)

        if has_lookup:

            def get_nodes(self, node_ids):
                return list(map(node, table.get(node_ids)))

    index = VectorStoreIndex.from_vector_store(Store(), LlamaEmbedding())
    return llamaindex_bm25_hybrid.HybridRetriever.from_index(index, map(node, table.rows))


def upsert(retriever, passages):
    is_langchain = isinstance(retriever, langchain_bm25_hybrid.HybridRetriever)
    retriever.upsert(list(map(document if is_langchain else node, passages)))


def pairs(passages):
    return sorted((row.id, row.text) for row in passages)


both = pytest.mark.parametrize("attach", [langchain, llamaindex])
lookups = pytest.mark.parametrize("has_lookup", [True, False])


@both
@lookups
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("lasting", [1, 99])
def test_a_failure_at_any_step_loses_nothing_and_a_retry_copies_nothing(
    attach, has_lookup, kind, lasting
):
    for first in range(6):
        table = Table(kind)
        retriever = attach(table, has_lookup)
        table.failing = range(first, first + lasting)
        for _ in range(2):
            with suppress(WriteError):
                upsert(retriever, NEW)
            assert {row.text[-1] for row in table.rows} >= set("0123")
        table.failing = ()
        upsert(retriever, NEW)
        assert table.held() == pairs(retriever.index) == pairs(NEW)


@both
@lookups
@pytest.mark.parametrize("restarts", [False, True])
def test_a_delete_also_removes_what_a_failed_replacement_left(attach, has_lookup, restarts):
    table = Table("keeps both")
    retriever, restarted = attach(table, has_lookup), attach(table, has_lookup)
    table.failing = range(1, 99)
    with pytest.raises(WriteError, match=r"a blip.*No passage is lost.*spare ids"):
        upsert(retriever, NEW[:4])
    table.failing = ()
    (restarted if restarts else retriever).delete([row.id for row in OLD])
    assert table.rows == []


@both
def test_a_retry_on_a_store_that_can_only_add_copies_nothing(attach):
    table = Table("keeps both")
    retriever = attach(table, has_lookup=False, has_delete=False)
    table.failing = [0]
    with pytest.raises(WriteError):
        upsert(retriever, NEW[4:])
    upsert(retriever, NEW[4:])
    assert table.held() == pairs([*OLD, *NEW[4:]])


@both
@lookups
@pytest.mark.parametrize("written", [NEW[:1], NEW[4:]])
def test_a_store_that_turns_out_to_assign_ids_is_put_back_and_refused(attach, has_lookup, written):
    table = Table("assigns ids")
    retriever = attach(table, has_lookup)
    with pytest.raises(WriteError, match="ids of its own"):
        upsert(retriever, written)
    with pytest.raises(TypeError, match="ids of its own"):
        upsert(retriever, written)
    with pytest.raises(TypeError, match="ids of its own"):
        retriever.delete([uid(0)])
    assert table.held() == pairs(OLD)


def test_lancedbs_overwrite_mode_and_milvuss_auto_id_are_refused_first():
    table = Table("keeps both")
    with pytest.raises(ValueError, match="mode='append'"):
        langchain(table, mode="overwrite").upsert([Document("new")])
    with pytest.raises(TypeError, match="ids of its own"):
        langchain(table, auto_id=True).upsert([Document("new")])
    with pytest.raises(TypeError, match="ids of its own"):
        langchain(table, auto_id=True).delete([uid(0)])
    assert table.held() == pairs(OLD)


@both
def test_a_delete_that_is_only_declared_refuses_a_replacement_first(attach):
    def unimplemented(ids):
        raise NotImplementedError

    table = Table("keeps both")
    table.delete = unimplemented
    with pytest.raises(TypeError, match="cannot delete"):
        upsert(attach(table), NEW)
    assert table.held() == pairs(OLD)


@pytest.mark.parametrize(
    "name", ["langchain/faiss-l2", "llamaindex/memory", "llamaindex/faiss-map"]
)
@pytest.mark.parametrize("working", [0, 1])
def test_real_stores_that_replace_by_deleting_lose_nothing(name, working, monkeypatch):
    store = backend(name, OLD)
    retriever, calls = store.hybrid(), count()
    owner, method = {
        "langchain/faiss-l2": lambda: (store.store.docstore, "add"),
        "llamaindex/memory": lambda: (type(store.store), "add"),
        "llamaindex/faiss-map": lambda: (store.store.client, "add_with_ids"),
    }[name]()
    add = getattr(owner, method)

    def failing(*arguments):
        if next(calls) >= working:
            raise MemoryError
        return add(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(owner, method, failing)
        with pytest.raises(WriteError):
            upsert(retriever, NEW[:4])
    assert texts(store.held()) == texts(NEW[:4] if working else OLD)
    upsert(store.hybrid(documents=[]), NEW[:4])  # As after a restart.
    assert pairs(store.held()) == pairs(NEW[:4])


def test_a_faiss_map_over_a_graph_index_refuses_to_replace():
    store = backend("llamaindex/faiss-map")
    store.store._faiss_index = faiss.IndexIDMap2(faiss.IndexHNSWFlat(SIZE, 8))
    store.add(OLD)
    with pytest.raises(TypeError, match="cannot delete"):
        upsert(store.hybrid(), NEW)
    assert pairs(store.held()) == pairs(OLD)


@both
def test_a_sync_after_a_failed_replacement_leaves_the_spare_copies_deletable(attach):
    table = Table("replaces")
    retriever = attach(table)
    table.failing = {2, 4}  # Both tries to add under the real ids.
    with pytest.raises(WriteError):
        upsert(retriever, NEW[:4])
    retriever.sync(force=True)
    retriever.delete([row.id for row in OLD])
    assert table.rows == []
