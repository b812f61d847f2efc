"""The search tool: its entries, coverage and pages."""

import subprocess
import sys

import pytest

from .. import internals
from ..backends import IN_MEMORY, backend, filler, passage, uid
from .helpers import CORPUS, client, step, texts

MANY = [passage(n, f"pump {'valve ' * (n % 7)}note {n}", source=f"{n % 45}.md") for n in range(230)]


def test_a_hit_has_its_place_and_the_reply_its_coverage(store, index):
    retriever = store.hybrid(index=index)
    reply = client(retriever, filter={"tenant": "acme"})("search", query="E42 BLUEFIN")
    best = reply["passages"][0]
    assert list(best.values())[1:] == ["手册.pdf", "排障", "2", "错误码 E42 表示水泵堵塞"]
    assert reply["next_offset"] == 5
    assert reply["coverage"] == {
        "sources_in_scope": 2,
        "passages_in_scope": 8,
        "passages_returned": 5,
        "words_found_nowhere": ["BLUEFIN"],
        "vector_search": "answered",
    }


def test_the_query_arrives_verbatim_and_page_one_is_the_retrievers(name, monkeypatch):
    store, asked = backend(name, MANY), []
    embed = store.embedding.calls.query
    monkeypatch.setattr(store.embedding.calls, "query", lambda q: asked.append(q) or embed(q))
    retriever, query = store.hybrid(), ' Valve  "17"？'
    found = texts(client(retriever)("search", query=query))
    assert asked == [query]
    assert found == [each.text for each in store.retrieve(retriever, query)]


def test_an_id_is_the_same_in_another_process(tmp_path):
    code = f"""
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_bm25_hybrid import HybridRetriever

document = Document({step(2).text!a}, id={step(2).id!a}, metadata={dict(step(2).metadata)!a})
retriever = HybridRetriever.from_documents([document], DeterministicFakeEmbedding(size=4))
print(ascii(retriever.as_tools()[0].invoke(dict(query="any"))))
"""
    other = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    for name, index in zip(IN_MEMORY, [None, tmp_path / "kb.db"], strict=True):
        hit = client(backend(name, CORPUS).hybrid(index=index)).best("水泵堵塞")
        assert f'"{hit["id"]}"' in other.stdout


@pytest.mark.parametrize("kind", ["hybrid", "reranking"])
def test_pages_neither_repeat_nor_skip(name, kind):
    retriever = getattr(backend(name, MANY), kind)()
    tools = client(retriever, k=23)
    alone = texts(tools.every("search", query="valve"))
    assert sorted(alone) == sorted(each.text for each in MANY)
    with tools.run():
        assert texts(tools.every("search", query="valve")) == alone
    # Slicing one wide search would not have continued the first pages.
    wide = [hit.passage.text for hit in retriever.search("valve", k=230)]
    assert wide[:50] != alone[:50]
    past = tools("search", query="valve", offset=999)
    assert (past["passages"], past["next_offset"]) == ([], None)
    assert "230 results" in past["note"]


@pytest.mark.parametrize("kind", ["hybrid", "reranking"])
def test_a_run_keeps_its_place_through_writes(name, kind):
    store = backend(name, MANY[:70])
    tools = client(getattr(store, kind)(), k=10)
    before = texts(tools.every("search", query="valve"))
    ids = {each.text: each.id for each in MANY}
    with tools.run():
        assert texts(tools("search", query="valve")) == before[:10]
        store.delete([ids[before[0]], ids[before[12]]])
        rest = texts(tools.every("search", query="valve", offset=10))
    assert rest[:39] == before[10:12] + before[13:50]
    assert sorted(rest[39:]) == sorted(before[50:])


@pytest.mark.parametrize("kind", ["hybrid", "reranking"])
def test_a_reranker_orders_the_first_results_and_reads_no_more(kind):
    read = []

    def last_first(query, texts):
        read.extend(texts)
        return range(len(texts))

    store = backend("langchain/memory", MANY[:70])
    retriever = getattr(store, kind)(k=7, reranker=last_first, rerank_k=10)
    tools = client(retriever)
    with tools.run():
        found = texts(tools.every("search", query="valve"))
    assert found[:10] == read[::-1]
    assert found[:7] == [each.text for each in store.retrieve(retriever, "valve")]
    assert sorted(found) == sorted(each.text for each in MANY[:70])


def test_the_depth_is_limited_and_says_so(monkeypatch):
    internals.set_limits(monkeypatch, tool_depth=100)
    tools = client(backend("langchain/memory", MANY).hybrid(), k=50)
    *_, last = tools.pages("search", query="valve")
    assert "no deeper" in last["note"]


def test_an_outage_of_the_vector_side_is_told(store):
    store.embedding.calls.error = ConnectionError("down")
    reply = client(store.hybrid())("search", query="叶轮")
    assert (texts(reply), reply["coverage"]["vector_search"]) == (["清洗叶轮"], "error")
    assert "did not answer" in reply["note"]


def test_a_weak_match_is_refused(store):
    reply = client(store.hybrid(), min_strength=0.5)("search", query="quantum gravity")
    assert (reply["passages"], reply["next_offset"]) == ([], None)
    assert "well enough" in reply["note"]


def test_without_an_index_there_is_search_alone(store):
    assert list(client(store.hybrid()).named) == [
        "search",
        "list",
        "read",
        "read_page",
        "neighbors",
    ]
    tools = client(store.reranking(), filter={"tenant": "acme"})
    assert list(tools.named) == ["search"]
    coverage = tools("search", query="E42 BLUEFIN")["coverage"]
    assert (coverage["passages_in_scope"], coverage["words_in_no_candidate"]) == (None, ["BLUEFIN"])


def test_counts_follow_writes_and_read_each_passage_once(name, index, monkeypatch):
    store = backend(name, CORPUS + filler(300, source="notes"))
    retriever, read = store.hybrid(index=index), internals.count_source_reads(monkeypatch)

    def counts():
        coverage = client(retriever)("search", query="E42")["coverage"]
        return coverage["sources_in_scope"], coverage["passages_in_scope"]

    assert counts() == (4, 310)
    assert len(read) > 310
    read.clear()
    retriever.upsert([store.native(passage("new", "new", source="new.md"))])
    assert counts() == (5, 311)
    retriever.delete([uid("faq"), uid("secret")])
    assert counts() == (3, 309)
    assert len(read) < 20


def test_searches_that_bring_nothing_new_are_offered_the_sources(store):
    tools = client(store.hybrid(), k=1, filter={"tenant": "acme"})
    with tools.run():
        assert "note" not in tools("search", query="E42")
        again = tools("search", query="错误码 E42")
        assert "nothing new" in again["note"]
        assert [each["source"] for each in again["sources"]] == ["docs/faq.md", "手册.pdf"]
        assert "note" not in tools("search", query="refunds")
    # Neither another run nor calls outside one inherit that.
    with tools.run():
        assert "note" not in tools("search", query="E42")
    assert ["note" in tools("search", query="E42") for _ in range(2)] == [False, False]


def test_list_pages_through_sources_and_finds_them_by_name_or_topic(name, index):
    tools = client(backend(name, MANY[:90] + CORPUS).hybrid(index=index))
    listed = tools.every("list", "sources")
    assert [each["source"] for each in listed] == sorted(
        {each.metadata["source"] for each in MANY + CORPUS}
    )
    assert listed[-1] == {"source": "手册.pdf", "passages": 8}
    assert tools("list", query="FAQ")["sources"][0]["source"] == "docs/faq.md"
    by_topic = [each["source"] for each in tools.every("list", "sources", query="叶轮")]
    assert by_topic[0] == "手册.pdf"
    assert len(by_topic) == len(set(by_topic)) == len(listed)
    assert "Start again" in tools("list", offset=99)["note"]
