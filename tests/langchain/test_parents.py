"""A hybrid search over children that returns their parents."""

import json
import pickle

import pytest
from langchain_classic.retrievers import MultiVectorRetriever, ParentDocumentRetriever
from langchain_core.documents import Document
from langchain_core.stores import InMemoryByteStore, InMemoryStore
from langchain_core.vectorstores import VectorStore
from langchain_text_splitters import CharacterTextSplitter

from langchain_bm25_hybrid import HybridRetriever

from ..backends import backend, ids

ACME, RIVAL = {"tenant": "acme"}, {"tenant": "rival"}
LINES = CharacterTextSplitter(separator="\n", chunk_size=24, chunk_overlap=0)
PARENTS = {
    **{
        f"p{n}": Document("\n".join(f"routine note {n} of {m}" for m in range(3)), metadata=ACME)
        for n in range(25)
    },
    "long": Document("\n".join(f"pump manual page {n}" for n in range(60)), metadata=ACME),
    "code": Document("unrelated first line\nunrelated code ZX9981", metadata=RIVAL),
}


def parent_retriever(kind="memory", **options):
    store = backend(f"langchain/{kind}").store
    parents = ParentDocumentRetriever(
        vectorstore=store, docstore=InMemoryStore(), child_splitter=LINES, **options
    )
    parents.add_documents(list(PARENTS.values()), ids=list(PARENTS))
    return parents


@pytest.mark.parametrize("kind", ["memory", "chroma", "faiss-l2", "qdrant"])
async def test_bm25_finds_children_and_each_parent_comes_once(kind):
    parents = parent_retriever(kind)
    retriever = HybridRetriever.from_retriever(parents)
    for found in (retriever.invoke("ZX9981"), await retriever.ainvoke("ZX9981")):
        assert found[0] == PARENTS["code"]
    for result in (retriever.search("pump manual"), await retriever.asearch("pump manual")):
        assert (result[0].id, len(set(ids(result))), len(result)) == ("long", 5, 5)
        assert result.status.candidates == "union"
    assert sorted(ids(retriever.search("pump", k=40))) == sorted(PARENTS)
    assert retriever.invoke("pump", filter=RIVAL) == [PARENTS["code"]]

    parents.add_documents([Document("unrelated code QK7001")], ids=["new"])
    assert retriever.search("QK7001")[0].id == "new"
    parents.docstore.mdelete(["long", "code"])
    result = retriever.search("pump manual ZX9981")
    assert len(result) == 5
    assert not {"long", "code"} & set(ids(result))


def test_one_parent_that_fills_both_sides_leaves_room_for_others():
    parents = parent_retriever()
    parents.add_documents([Document("\n".join(["the very same line"] * 300))], ids=["same"])
    result = HybridRetriever.from_retriever(parents).search("the very same line")
    assert (result[0].id, len(set(ids(result)))) == ("same", 5)


async def test_a_filter_judges_the_parent_though_its_children_lack_the_key():
    parents = parent_retriever("chroma", child_metadata_fields=[])
    retriever = HybridRetriever.from_retriever(parents)
    assert retriever.invoke("pump", filter=RIVAL) == [PARENTS["code"]]
    scoped = retriever.scoped({"tenant": {"$ne": "rival"}})
    events = [event async for event in scoped.astream_events("code first line", k=40)]
    assert "ZX9981" not in str(events)
    assert scoped.search("ZX9981").missing == ("ZX9981",)
    unknown = str(scoped.explain("ZX9981", expected="none")).replace("none", "code")
    assert str(scoped.explain("ZX9981", expected="code")) == unknown
    parents.docstore.mset([("long", Document("moved", metadata=RIVAL))])
    assert "long" not in ids(scoped.search("pump manual"))


def test_summaries_lead_to_parents_that_are_stored_later(tmp_path):
    store = backend("langchain/memory").store
    parents = MultiVectorRetriever(vectorstore=store, byte_store=InMemoryByteStore(), id_key="of")
    store.add_documents([Document("unrelated ZX9981", metadata={"of": key}) for key in "ab"])
    store.add_documents([Document(f"note {key}", metadata={"of": key}) for key in "cd"])
    store.add_documents([Document("no parent")])
    retriever = HybridRetriever.from_retriever(parents, k=2, fetch_k=2, index=tmp_path / "kb.db")
    assert retriever.invoke("ZX9981") == []
    parents.docstore.mset([(key, Document(f"full text {key}")) for key in "abcd"])
    result = retriever.search("ZX9981")
    assert sorted(hit.passage.text for hit in result) == ["full text a", "full text b"]
    assert len(retriever.index) == 4


@pytest.mark.parametrize("search_type", ["similarity", "mmr"])
def test_the_retrievers_own_filter_holds_even_if_set_later(search_type):
    parents = parent_retriever("chroma", search_type=search_type, search_kwargs={"k": 2})
    retriever = HybridRetriever.from_retriever(parents)
    assert retriever.search("ZX9981")[0].id == "code"
    parents.search_kwargs["filter"] = ACME
    for restricted in (retriever, HybridRetriever.from_retriever(parents)):
        result = restricted.search("ZX9981")
        assert (len(result), result.status.candidates) == (5, "vector")
        assert "code" not in ids(result)


def test_a_store_that_cannot_be_listed_is_re_ranked():
    parents = parent_retriever()
    inner = parents.vectorstore

    class Plain(VectorStore):
        from_texts = None

        def similarity_search(self, query, k=4):
            return inner.similarity_search(query, k)

    parents.vectorstore = Plain()
    result = HybridRetriever.from_retriever(parents).search("pump")
    assert (result[0].id, len(result)) == ("long", 5)
    assert "cannot be listed" in result.status.reason


def test_the_other_methods_know_parents():
    retriever = HybridRetriever.from_retriever(parent_retriever())
    explanation = retriever.explain("ZX9981", expected="code")
    assert "ZX9981" in str(explanation)
    assert explanation.expected.rank == 1
    report = retriever.evaluate({"ZX9981": ["code"], "pump manual": ["long"]})
    assert report.metrics["hybrid"]["first_hit"] == 1
    assert pickle.loads(pickle.dumps(retriever)).invoke("ZX9981")[0] == PARENTS["code"]
    with pytest.raises(TypeError, match="ParentDocumentRetriever's add_documents"):
        retriever.add_documents([Document("new")])


def test_an_agent_is_shown_parents_and_can_cite_them():
    parents = parent_retriever("qdrant")
    tools = HybridRetriever.from_retriever(parents).as_tools()
    with tools.run() as run:
        top = json.loads(tools[0].invoke({"query": "ZX9981"}))["passages"][0]
        assert top["text"] == PARENTS["code"].page_content
        answer = f"It overheats [[cite:{top['id']}]]."
        assert [(cited.status, cited.confirmed) for cited in run.check(answer)] == [("valid", True)]
        parents.docstore.mdelete(["code"])
        assert [cited.status for cited in run.check(answer)] == ["stale"]
