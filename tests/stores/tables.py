"""What must hold on Milvus and LanceDB, in both adapters. Only the embeddings are fake."""

import random
import uuid
from itertools import count

import pytest
from langchain_core.documents import Document
from llama_index.core import VectorStoreIndex
from llama_index.core.schema import NodeRelationship, QueryBundle, RelatedNodeInfo, TextNode

import langchain_bm25_hybrid
import llamaindex_bm25_hybrid
from bm25_hybrid import WriteError
from bm25_hybrid.filters import parse_filter

AWKWARD = ['a"b', "c\\", "d' OR '1'='1", '" or pk != "', "换\n行", "{x} 100%_😀", "`e`"]


class LangChain:
    adapter = langchain_bm25_hybrid

    def __init__(self, store):
        self.store = self.target = store
        self.calls = store.embeddings.calls

    @staticmethod
    def item(text, id=None, source="a.md", /, **metadata):
        return Document(text, id=id, metadata={"source": source, **metadata})

    def add(self, items):
        ids = [item.id for item in items]
        return self.store.add_documents(items, **({"ids": ids} if all(ids) else {}))

    def hybrid(self, **options):
        return self.adapter.HybridRetriever.from_vectorstore(self.store, **options)

    def held(self):
        """The texts that the store's own search finds."""
        is_fused = len(getattr(self.store, "vector_fields", ())) > 1
        options = {"fetch_k": 500, "ranker_type": "rrf"} if is_fused else {}
        hits = self.store.similarity_search("all", k=500, **options)
        return sorted(hit.page_content for hit in hits)

    @staticmethod
    def upsert(retriever, items, **options):
        return retriever.upsert(items, **options)["succeeded"]


class LlamaIndex:
    adapter = llamaindex_bm25_hybrid

    def __init__(self, store, embedding):
        self.store, self.calls = store, embedding.calls
        self.target = VectorStoreIndex.from_vector_store(store, embedding)

    @staticmethod
    def item(text, id=None, source="a.md", /, **metadata):
        links = {NodeRelationship.SOURCE: RelatedNodeInfo(node_id=source)}
        id = id or str(uuid.uuid5(uuid.NAMESPACE_OID, text))
        metadata["source"] = source
        return TextNode(id_=id, text=text, metadata=metadata, relationships=links)

    def add(self, items):
        self.target.insert_nodes(items)

    def hybrid(self, **options):
        return self.adapter.HybridRetriever.from_index(self.target, **options)

    def held(self):
        """The texts that the store's own search finds."""
        hits = self.target.as_retriever(similarity_top_k=500).retrieve(QueryBundle("all"))
        return sorted(hit.text for hit in hits)

    @staticmethod
    def upsert(retriever, items, **options):
        return retriever.upsert(items, **options).ids


def texts(hits):
    return [hit.passage.text for hit in hits]


def indexed(retriever):
    return sorted(passage.text for passage in retriever.index)


def notes(app, size=6, ids=True):
    return [
        app.item(f"note {n}", f"n{n}" if ids else None, tenant=f"t{n % 3}", year=2020 + n)
        for n in range(size)
    ]


def check_life_cycle(app):
    """Conform, add, repeat, edit, replace a source and delete, on a store that has the notes."""
    app.adapter.check_reader(app.target, write=True)
    retriever, before = app.hybrid(refresh=False), app.held()
    assert indexed(retriever) == before

    def item(text, id=None):
        return app.item(text, id, "b.md", tenant="t9", year=1999)

    def holds(*added):
        assert app.held() == indexed(retriever) == sorted([*before, *added])

    first = app.upsert(retriever, [item("年假为五天"), item("code ZX9981")])
    embedded = app.calls.passages
    assert app.upsert(app.hybrid(), [item("年假为五天"), item("code ZX9981")]) == first
    assert app.calls.passages == embedded
    (hit, *_) = retriever.search("ZX9981", filter={"tenant": "t9"})
    assert (hit.passage.id, hit.passage.text) == (first[1], "code ZX9981")
    (edited,) = app.upsert(retriever, [item("code ZX9982", first[1])])
    holds("年假为五天", "code ZX9982")
    assert retriever.search("ZX9982")[0].passage.id == edited
    kept = app.upsert(retriever, [item("年假为五天"), item("病假")], replace_sources=True)
    holds("年假为五天", "病假")
    retriever.delete([kept[1], "unknown"])
    holds("年假为五天")
    retriever.delete(source="b.md")
    holds()


def check_awkward_text(app):
    """Quotes and the like stay text in ids, sources and filters."""
    retriever = app.hybrid(refresh=False)
    items = [app.item(f"note {word}", word, word, tenant=word) for word in AWKWARD]
    ids = app.upsert(retriever, items)
    for word in AWKWARD:
        assert texts(retriever.search("zzz", filter={"tenant": word})) == [f"note {word}"]
    retriever.delete(ids[:4])
    retriever.delete(source=AWKWARD[4:6])
    assert app.held() == indexed(app.hybrid()) == ["note `e`"]


def check_filters(app, values, rounds=40):
    """The vector side alone finds exactly what the core's filter admits, whatever is pushed."""
    chance = random.Random(14)
    rows = [
        {key: chance.choice(held) for key, held in values.items()} if n else {} for n in range(40)
    ]
    rows[0] = {key: held[0] for key, held in values.items()}
    rows = [{key: value for key, value in row.items() if value != "missing"} for row in rows]
    app.add([app.item(f"note {n}", f"n{n}", **row) for n, row in enumerate(rows)])
    retriever = app.hybrid(k=50, refresh=False)
    asked = ["a", "b", "1", 'q"\\', 0, 1, -3, 1.5, 300, 2**40, True, False]

    def spec(depth):
        if depth and chance.random() < 0.5:
            return {chance.choice(["$and", "$or"]): [spec(depth - 1), spec(depth - 1)]}
        key, value = chance.choice([*values, "absent"]), chance.choice(asked)
        operator = chance.choice(["$eq", "$eq", "$in", "$ne", "$contains", "$gt", "$lte"])
        if operator in ("$gt", "$lte"):
            value = chance.choice(asked[4:10])
        return {key: {operator: [value, chance.choice(asked)] if operator == "$in" else value}}

    simple = [{key: value} for key in values for value in ("a", 1, True)]
    simple += [{key: {"$contains": "a"}} for key in values]
    many = {next(iter(values)): {"$in": ["a", *map(str, range(900))]}}
    for filter in [*simple, many, *(spec(2) for _ in range(rounds))]:
        admits = parse_filter(filter).admits
        wanted = {f"note {n}" for n, row in enumerate(rows) if admits(row)}
        result = retriever.search("zzz", filter=filter)
        assert (set(texts(result)), result.status.vector) == (wanted, "answered"), filter


def check_small_tenant(app, size):
    """Twenty passages that lie beyond all the others are found by vector, with one embedding."""
    big = [app.item(f"refund {n}", f"b{n}", tenant="big") for n in range(size)]
    app.add(big + [app.item(f"unrelated {n}", f"s{n}", tenant="small") for n in range(20)])
    retriever = app.hybrid(require_filter="tenant", k=20, refresh=False)
    assert len(retriever.index) == size + 20
    result = retriever.search("refund", filter={"tenant": "small"})
    assert (len(result), result.status.shortfall, app.calls.queries) == (20, 0, 1)
    return retriever


async def check_other_writer(app, other):
    """Attach before the table exists, and follow what another client adds and deletes."""
    retriever, stale = app.hybrid(), app.hybrid(refresh=False)
    assert texts(await retriever.asearch("note")) == []
    other.add([other.item("invoice INV-8831", "i"), other.item("note", "n")])
    assert texts(await retriever.asearch("INV-8831"))[0] == "invoice INV-8831"
    assert stale.sync().added == 2
    other.hybrid().delete(["i"])
    assert texts(stale.search("INV-8831")) == texts(await stale.asearch("INV-8831")) == ["note"]
    await retriever.aupsert([app.item("receipt", "r")])
    await retriever.adelete(["n"])
    assert app.held() == ["receipt"]


def check_failures(app, monkeypatch, owner, methods):
    """Whichever write fails, before or after it is applied, a repeat ends with one of each."""
    retriever, steps, failing = app.hybrid(refresh=False), count(), None

    def flaky(method):
        def call(*arguments, **options):
            if next(steps) == failing:
                raise ConnectionError("lost the request")
            reply = method(*arguments, **options)
            if next(steps) == failing:
                raise ConnectionError("lost the reply")
            return reply

        return call

    for name in methods:
        monkeypatch.setattr(owner, name, flaky(getattr(owner, name)))
    for step in range(2 * len(methods)):
        old = [app.item(f"{name} old {step}") for name in ("edited", "dropped")]
        id, _ = app.upsert(retriever, old, replace_sources=True)
        new = [app.item(f"edited new {step}", id), app.item(f"added {step}")]
        steps, failing = count(), step
        with pytest.raises(WriteError):
            retriever.upsert(new, replace_sources=True)
        assert sum(text.startswith("edited") for text in app.held()) == 1
        failing = None
        retriever.upsert(new, replace_sources=True)
        assert app.held() == indexed(retriever) == [f"added {step}", f"edited new {step}"]
