"""What a search returns can be edited to any depth, and equal texts are found however they end."""

import pytest
from langchain_core.documents import Document
from llama_index.core import Document as Source
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.schema import NodeRelationship

import langchain_bm25_hybrid
import llamaindex_bm25_hybrid


def test_editing_a_split_nodes_links_and_vector_changes_no_later_result():
    source = Source(text="The pump is blocked. " * 30, metadata={"tags": ["pump"]})
    nodes = SentenceSplitter(chunk_size=60, chunk_overlap=0, tokenizer=str.split)([source])
    for node in nodes:
        node.embedding = [0.5, 1.0]
        node.relationships[NodeRelationship.CHILD] = [source.as_related_node_info()]
    retriever = llamaindex_bm25_hybrid.BM25Retriever(nodes, k=1)
    (hit,) = retriever.retrieve("pump")
    before = hit.node.model_dump()
    assert hit.node in nodes
    for link in (hit.node.source_node, *hit.node.child_nodes):
        link.node_id = "other"
        link.metadata["tags"].append("edited")
    hit.node.embedding[0] = 9.0
    hit.node.metadata["tags"].clear()
    hit.node.excluded_llm_metadata_keys.append("tags")
    assert retriever.retrieve("pump")[0].node.model_dump() == before


def test_editing_a_documents_extra_fields_changes_no_later_result():
    class Noted(Document, extra="allow"):
        notes: list[str]

    given = Noted("The pump is blocked.", notes=["a"], seen_by=["b"])
    retriever = langchain_bm25_hybrid.BM25Retriever.from_documents([given])
    (found,) = retriever.invoke("pump")
    found.notes.clear()
    found.seen_by.clear()
    (again,) = retriever.invoke("pump")
    assert (type(again), again.notes, again.seen_by) == (Noted, ["a"], ["b"])


@pytest.mark.parametrize(
    ("other", "is_copy"),
    [
        ("pump code 1 23." + " \n" * 40, True),
        ("pump code 1" + " " * 40 + "23 .", True),
        ("pump code 12 3.", False),
        ("pump, code 1 23.", False),
    ],
)
def test_copies_are_told_by_their_whole_text(other, is_copy):
    retriever = langchain_bm25_hybrid.BM25Retriever.from_texts(["pump code 1 23.", other], k=1)
    assert bool(retriever.search("pump")[0].copies) == is_copy
