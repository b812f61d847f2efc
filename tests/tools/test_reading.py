"""Reading a source, a page, and round a hit, in the order that splitters record."""

import random

import pytest
from langchain_core.documents import Document
from langchain_text_splitters import MarkdownHeaderTextSplitter, RecursiveCharacterTextSplitter
from llama_index.core import Document as LlamaDocument
from llama_index.core import SimpleDirectoryReader
from llama_index.core.node_parser import MarkdownNodeParser, TokenTextSplitter
from llama_index.core.schema import NodeRelationship

from ..backends import EVERY, backend, passage
from .helpers import CORPUS, STEPS, client, texts

ACME = {"tenant": "acme"}
WORDS = [f"word{n}" for n in range(60)]
MARKDOWN = "# 手册\n## 年假\n" + " ".join(WORDS[:30]) + "\n## 病假\n" + " ".join(WORDS[30:])


def stored(framework, chunks, index=None, **options):
    """Shuffled, so that only what the chunks record can order them."""
    store, chunks = backend(f"{framework}/memory"), random.Random(1).sample(chunks, len(chunks))
    (store.store.add_documents if framework == "langchain" else store.index.insert_nodes)(chunks)
    return client(store.hybrid(index=index), **options)


def words(entries):
    return " ".join(texts(entries)).split()


@pytest.mark.parametrize("name", EVERY)
def test_every_store_is_read_in_order(name, tmp_path):
    tools = client(backend(name, CORPUS).hybrid(index=tmp_path / "kb.db"), filter=ACME)
    whole = tools("read", source="手册.pdf")
    assert (texts(whole), whole["next_offset"], whole.get("note")) == (STEPS, None, None)
    assert texts(tools("read_page", source="手册.pdf", page=2)) == STEPS[2:4]
    around = tools("neighbors", id=tools.best("E42")["id"])["passages"]
    assert texts(around) == STEPS[:5]
    assert [each["position"] for each in around] == [-2, -1, 0, 1, 2]
    assert texts(tools("read", source="手册.pdf", offset=around[3]["offset"])) == STEPS[3:]
    assert texts(tools("neighbors", id=whole["passages"][-1]["id"])) == STEPS[4:]


def test_langchains_splitter_over_pages():
    pages = [
        Document(" ".join(WORDS[5 * n : 5 * n + 5]), metadata={"source": "a.pdf", "page": n})
        for n in range(12)
    ]
    splitter = RecursiveCharacterTextSplitter(chunk_size=14, chunk_overlap=0, add_start_index=True)
    tools = stored("langchain", splitter.split_documents(pages))
    assert words(tools.every("read", source="a.pdf")) == WORDS
    assert words(tools("read_page", source="a.pdf", page=0)) == WORDS[:5]


def test_offsets_that_restart_in_each_section_do_not_interleave_them():
    sections = MarkdownHeaderTextSplitter([("#", "Header 1"), ("##", "Header 2")]).split_text(
        MARKDOWN
    )
    for section in sections:
        section.metadata["source"] = "a.md"
    splitter = RecursiveCharacterTextSplitter(chunk_size=30, chunk_overlap=0, add_start_index=True)
    tools = stored("langchain", splitter.split_documents(sections))
    reply = tools("read", source="a.md")
    assert words(reply) in (WORDS, WORDS[30:] + WORDS[:30])
    assert "full order" in reply["note"]
    last = tools.best("word29")
    assert last["heading"] == "手册 > 年假"
    assert tools("neighbors", id=last["id"])["passages"][-1]["id"] == last["id"]


@pytest.mark.parametrize("kept", ["links", "offsets"])
def test_llamaindexs_splitter_over_pages(index, kept):
    labels = ["iv", "v", "ix", "2", "10", "A-1"]
    pages = [
        LlamaDocument(
            text=" ".join(WORDS[10 * n : 10 * n + 10]),
            metadata={"file_name": "a.pdf", "page_label": label},
        )
        for n, label in enumerate(labels)
    ]
    splitter = TokenTextSplitter(
        chunk_size=70, chunk_overlap=0, tokenizer=lambda t: [0] * (len(t) + 8)
    )
    nodes = splitter.get_nodes_from_documents(pages)
    assert len(nodes) > 2 * len(pages)
    for node in nodes:
        if kept == "links":
            node.start_char_idx = None
        else:
            node.relationships = {NodeRelationship.SOURCE: node.source_node}
    tools = stored("llamaindex", nodes, index)
    assert words(tools.every("read", source="a.pdf")) == WORDS
    assert words(tools("read_page", source="a.pdf", page="ix")) == WORDS[20:30]
    assert "from iv to A-1" in tools("read_page", source="a.pdf", page=7)["error"]


def test_keys_hidden_from_the_llm_stay_hidden(tmp_path, index):
    (tmp_path / "layoffs.md").write_text(MARKDOWN, encoding="utf-8")
    (document,) = SimpleDirectoryReader(
        input_files=[tmp_path / "layoffs.md"], filename_as_id=True
    ).load_data()
    nodes = MarkdownNodeParser().get_nodes_from_documents([document])
    tools = stored("llamaindex", nodes)
    hit = tools.best("word40")
    assert (hit["source"], hit["heading"]) == (str(tmp_path / "layoffs.md"), "手册")
    assert tools("read", source="layoffs.md")["source"] == hit["source"]

    for node in nodes:
        node.metadata["page_label"] = "layoffs"
        node.excluded_llm_metadata_keys = list(node.metadata)
    tools = stored("llamaindex", nodes, index)
    hit = tools.best("word40")
    assert list(hit) == ["id", "source", "text"]
    replies = [hit, tools("list"), tools("neighbors", id=hit["id"])]
    replies += [
        tools("read", source=hit["source"]),
        tools("read_page", source=hit["source"], page=1),
    ]
    assert "layoffs" not in str(replies)
    assert "\n".join(texts(replies[3])) == MARKDOWN


def test_without_an_order_nothing_is_passed_off_as_a_neighbor(name):
    corpus = [passage(n, text, source="a.md") for n, text in enumerate(STEPS)]
    corpus += [passage(n, f"loose {n}", start_index=n) for n in (10, 11)]
    tools = client(backend(name, corpus).hybrid())
    for query, alone in [("E42", STEPS[2]), ("loose 10", "loose 10")]:
        reply = tools("neighbors", id=tools.best(query)["id"])
        assert texts(reply) == [alone]
        assert "does not record" in reply["note"]
    coverage = tools("search", query="E42")["coverage"]
    assert (coverage["sources_in_scope"], coverage["passages_in_scope"]) == (1, 9)
    reply = tools("read", source="a.md")
    assert (sorted(texts(reply)), "full order" in reply["note"]) == (sorted(STEPS), True)
    assert "no pages" in tools("read_page", source="a.md", page=1)["error"]


def test_a_source_key_of_ones_own(store):
    tools = client(store.hybrid(), source_key="tenant")
    assert [each["source"] for each in tools("list")["sources"]] == ["acme", "rival"]


@pytest.mark.parametrize("unit", ["很长的句子。", '"', "two words\n"])
def test_replies_are_bounded_and_lose_nothing(name, unit):
    long = unit * (4000 // len(unit))
    metadata = {"source": '"' * 900, "heading": "\\" * 900, "page": 1}
    corpus = [passage(n, f"{long} E4{n} {long}", chunk_index=n, **metadata) for n in range(5)]
    tools = client(backend(name, corpus).hybrid(), max_characters=5000)
    hit = tools.best("E42")
    assert "E42" in hit["text"]
    assert hit["part"] != "1 of 1"
    source, noise = hit["source"], " ".join(f"{'x' * 50}{n}" for n in range(50))
    with tools.run():
        for tool, arguments in [
            *[("search", {"query": noise})] * 3,
            ("list", {}),
            ("read", {"source": source}),
            ("read_page", {"source": source, "page": 1}),
            ("read_page", {"source": source, "page": noise}),
            ("neighbors", {"id": hit["id"]}),
        ]:
            assert len(tools.text(tool, **arguments)) <= 5000
    assert "".join(texts(tools.every("read", source=source))) == "".join(p.text for p in corpus)
    assert len({each["id"] for each in tools.every("search", query="E42")}) == 5
