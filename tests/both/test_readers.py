"""Readers that users write, and the suite that checks theirs and ours."""

import pytest
from langchain_core.documents import Document
from langchain_core.vectorstores import VectorStore

import langchain_bm25_hybrid
import llamaindex_bm25_hybrid
from bm25_hybrid import Passage, StoreReader, StoreState, SyncError, register_reader
from bm25_hybrid.filters import Condition, pushdown

from ..backends import EVERY, LangChainEmbeddings, backend, document, filler, ids, passage, uid

CORPUS = [
    passage(n, f"note {n}", tenant=f"t{n % 3}", year=2020 + n % 4, share=n / 4, open=n % 2 == 0)
    for n in range(12)
]
READS = ["listing", "hits", "lookup", "scores", "filters"]


def conforms(store, write=True):
    """Our reader passes the suite, which leaves the store as it was."""
    target = getattr(store, "index", store.store)
    assert store.adapter.check_reader(target, write=write) == READS + ["writes"] * write
    assert sorted(ids(store.hybrid().index)) == sorted(ids(CORPUS))


@pytest.mark.parametrize("name", [*EVERY, "llamaindex/qdrant-euclid"])
def test_our_readers_conform(name):
    conforms(backend(name, CORPUS), write=not name.startswith("llamaindex/faiss"))


class Keyed(VectorStore):
    """A store that we know nothing of. Its hits have their ids in the metadata."""

    from_texts = None

    def __init__(self, passages):
        self.embedding, self.sent = LangChainEmbeddings(), []
        self.inner = backend("langchain/memory", passages)
        self.rows = self.inner.store.store

    def similarity_search(self, query, k=4):
        raise NotImplementedError

    def similarity_search_with_score(self, query, k=4, where=None):
        self.sent.append(where)
        hits = self.inner.store.similarity_search_with_score_by_vector(
            self.embedding.embed_query(query), k, where and (lambda hit: where(hit.metadata))
        )
        return [
            (Document(hit.page_content, metadata=hit.metadata | {"pk": hit.id}), score)
            for hit, score in hits
        ]

    def add_documents(self, documents, ids):
        return self.inner.store.add_documents(documents, ids=ids)

    def delete(self, ids):
        self.inner.delete(ids)


class Reader(StoreReader):
    added_keys = ("pk",)
    is_distance = False

    def __init__(self, store):
        self.rows = store.rows

    def read(self, ids):
        rows = (self.rows[id] for id in ids if id in self.rows)
        return [
            Passage(row["id"], row["text"], row["metadata"] | {"pk": row["id"]}) for row in rows
        ]

    def passages(self):
        return self.read(list(self.rows))

    def lookup(self, ids):
        return self.read(ids)

    def hit_id(self, hit):
        return hit.metadata["pk"]

    def pushes(self, condition):
        return pushdown.portable(condition)

    def search_arguments(self, pushed):
        return {"where": pushed.admits}


async def test_a_given_reader_lists_confirms_filters_and_writes():
    store = Keyed([*filler(60, tenant="big"), passage("own", "unrelated zebra", tenant="small")])
    retriever = langchain_bm25_hybrid.HybridRetriever.from_vectorstore(store, reader=Reader(store))
    assert ids(retriever.invoke("zebra"))[0] == uid("own")
    assert ids(await retriever.ainvoke("zzz", filter={"tenant": "small"})) == [uid("own")]
    assert store.sent[-1] is not None
    retriever.upsert([document(passage("own", "unrelated okapi"))])
    assert retriever.invoke("okapi")[0].page_content == "unrelated okapi"
    store.delete([uid("own")])
    assert uid("own") not in ids(retriever.invoke("okapi"))


def test_a_registered_reader_serves_subclasses_and_wrapped_retrievers():
    class Registered(Keyed):
        pass

    register_reader(Registered, Reader)
    store = type("Child", (Registered,), {})(CORPUS)
    hybrid = langchain_bm25_hybrid.HybridRetriever
    assert len(hybrid.from_vectorstore(store).index) == len(CORPUS)
    assert ids(hybrid.from_retriever(store.as_retriever()).invoke("note 7"))[0] == uid(7)
    assert langchain_bm25_hybrid.check_reader(store, write=True) == [*READS, "writes"]
    with pytest.raises(TypeError, match="Subclass StoreReader"):
        hybrid.from_vectorstore(store, reader=StoreReader())


def test_a_llamaindex_reader_must_keep_a_nodes_hidden_keys():
    store = backend("llamaindex/chroma", CORPUS)

    class Nodes(StoreReader):
        convert = staticmethod(llamaindex_bm25_hybrid.to_passage)

        def __init__(self, vector_store):
            self.store = vector_store

        def passages(self):
            return self.lookup(None)

        def lookup(self, ids):
            return map(self.convert, self.store.get_nodes(ids))

        def pushes(self, condition):
            return pushdown.portable(condition)

    class Bare(Nodes):
        convert = staticmethod(lambda node: Passage(node.node_id, node.text, node.metadata))

    assert store.adapter.check_reader(store.index, Nodes, write=True) == [*READS, "writes"]
    assert ids(store.hybrid(reader=Nodes).search("note 7", filter={"tenant": "t1"}))[0] == uid(7)
    assert not store.hybrid(reader=type("Empty", (Nodes,), {"passages": lambda _: []})).index
    with pytest.raises(AssertionError, match=r"hits: .* other content"):
        store.adapter.check_reader(store.index, Bare)


def cached(self, ids):
    seen = vars(self).setdefault("seen", {})
    return [seen.setdefault(held.id, held) for held in self.read(ids)]


def undying(self, ids):
    seen = vars(self).setdefault("seen", {})
    seen |= {held.id: held for held in self.read(ids) if held.text.endswith("two")}
    return self.read(ids) or [seen[id] for id in ids if id in seen]


BROKEN = {
    "listing: passages.. leaves out": {"passages": lambda self: self.read(list(self.rows)[:9])},
    "hits: no passage is listed as": {"hit_id": StoreReader.hit_id},
    "hits: canonical": {"canonical": lambda self, id: id.upper()},
    "lookup: asked for 12": {"lookup": lambda self, ids: self.read(ids[:5])},
    "lookup: asked for 1 ": {"lookup": lambda self, ids: self.passages()},
    "lookup: .* other content": {
        "lookup": lambda self, ids: [Passage(held.id, held.text) for held in self.read(ids)]
    },
    "scores: is_distance should be False": {"is_distance": True},
    "filters: pushes.. narrows": {
        "pushes": lambda self, given: Condition(given.key, given.operator, given.value)
    },
    "filters: find.. loses": {"find": lambda self, pushed: self.passages()[:1]},
    "filters: the search loses": {
        "search_arguments": lambda self, pushed: {"where": lambda held: held["open"]}
    },
    "writes: lookup.. does not show an edit": {"lookup": cached, "replaces_by_id": True},
    "writes: lookup.. does not show a deletion": {"lookup": undying, "replaces_by_id": True},
    "writes: passages.. does not show an addition": {
        "passages": lambda self: self.read(ids(CORPUS))
    },
    "writes: state.. does not show an edit": {
        "state": lambda self: StoreState(len(self.rows), sees_edits=True)
    },
}


@pytest.mark.parametrize("finding", BROKEN)
def test_each_check_can_fail_and_none_harms_the_store(finding):
    store = Keyed(CORPUS)
    before = dict(store.rows)
    broken = type("Broken", (Reader,), BROKEN[finding])
    with pytest.raises(AssertionError, match=finding):
        langchain_bm25_hybrid.check_reader(store, broken, write="writes" in finding, patience=0)
    assert store.rows == before


def test_a_listing_shorter_than_the_readers_own_count_is_refused():
    class Short(Reader):
        def passages(self):
            return super().passages()[:9]

        def state(self):
            return StoreState(len(self.rows))

    with pytest.raises(SyncError, match="9 of 12"):
        langchain_bm25_hybrid.HybridRetriever.from_vectorstore(Keyed(CORPUS), reader=Short)
