"""Every keyword index, through both adapters and the agent tools."""

import pytest

from ..backends import IN_MEMORY, backend, filler, ids, passage, uid
from ..tools.helpers import CORPUS, STEPS, client, step, texts

pytestmark = pytest.mark.parametrize("framework", IN_MEMORY)

ACME = {"tenant": "acme"}
FAR = passage("far", "unrelated 华东区退货率为3.5%", **ACME)


async def test_the_hybrid_ranks_as_with_the_default_index(make, framework):
    store = backend(framework, [FAR, *CORPUS, *filler(150, **ACME)])
    retriever, reference = store.hybrid(index=make()), store.hybrid()
    assert store.retrieve(retriever, "华东区退货率")[0].id == FAR.id
    for query in ("华东区退货率", "E42 水泵", "routine note 7", "BLUEFIN", "量子"):
        for filter in (None, ACME):
            wanted = reference.search(query, filter=filter)
            found = await retriever.asearch(query, filter=filter)
            assert (ids(found), found.status) == (ids(wanted), wanted.status)
            assert [h.score for h in found] == pytest.approx([h.score for h in wanted], rel=1e-4)
            assert found.missing == wanted.missing
    for expected in (FAR.id, uid("step2"), uid("unknown")):
        assert str(retriever.explain("E42", expected)) == str(reference.explain("E42", expected))


def test_writes_and_the_stores_word(make, framework):
    store, index = backend(framework, [FAR, *filler(60)]), make()
    retriever = store.hybrid(index=index)
    retriever.upsert([store.native(new := passage("new", "unrelated ECONNRESET"))])
    assert retriever.search("ECONNRESET")[0].id == new.id
    retriever.delete([new.id])
    assert new.id not in index
    store.delete([FAR.id])
    assert FAR.id not in ids(retriever.search("华东区退货率"))
    assert (retriever.sync().removed, len(index)) == (1, 60)

    store.embedding.calls.error = ConnectionError()
    result = retriever.search("note 7")
    assert (result[0].id, result.status.vector) == (uid("filler7"), "error")


def test_the_index_catches_up_with_the_store(make, framework):
    store, index = backend(framework, filler(5, **ACME)), make()
    retriever = store.hybrid(index=index).scoped(ACME)
    store.add([passage("near", "penguin", **ACME)])
    assert retriever.search("penguin walrus", refresh=False).status.behind
    store.add([*filler(60, **ACME), code := passage("code", "unrelated E4031", **ACME)])
    result = retriever.search("E4031 walrus")
    assert (result[0].id, result.missing, len(index)) == (code.id, ("walrus",), 62)


def test_bm25_alone(make, framework):
    store, index = backend(framework), make()
    build = store.adapter.BM25Retriever
    retriever = (
        build.from_index(index) if "langchain" in framework else build.from_defaults(index=index)
    )
    retriever.upsert(list(map(store.native, CORPUS)))
    found = store.retrieve(retriever.scoped(ACME), "E42")
    assert [(each.text, each.metadata["page"]) for each in found] == [(STEPS[2], 1)]


def test_agent_tools(make, framework):
    store = backend(framework, CORPUS)
    retriever = store.hybrid(index=make())
    tools = client(retriever, filter=ACME)
    reply = tools("search", query="E42 BLUEFIN")
    assert reply["coverage"]["words_found_nowhere"] == ["BLUEFIN"]
    assert (reply["coverage"]["sources_in_scope"], reply["coverage"]["passages_in_scope"]) == (2, 8)
    assert texts(tools("read", source="手册.pdf")) == STEPS
    # Another run has not seen this citation id, and must find its passage in the index.
    other = client(retriever, filter=ACME)
    assert texts(other("neighbors", id=reply["passages"][0]["id"])) == STEPS[:5]

    retriever.upsert([store.native(step(6, source="售后.pdf"))])
    retriever.delete([uid("faq")])
    assert tools("list")["sources"] == [
        {"source": "售后.pdf", "passages": 1},
        {"source": "手册.pdf", "passages": 6},
    ]
