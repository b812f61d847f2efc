"""What LlamaIndex's own reader gives can be written, read, deleted and labelled as it is."""

import pytest
from llama_index.core import Document, SimpleDirectoryReader
from llama_index.core.node_parser import SentenceSplitter

from llamaindex_bm25_hybrid import BM25Retriever, HybridRetriever

from ..backends import DELETING, backend, filler, uid

STORES = [name for name in DELETING if name.startswith("llamaindex")]


@pytest.mark.parametrize("store", STORES)
def test_an_unsplit_document_is_its_own_source(store):
    retriever = HybridRetriever.from_index(backend(store, filler(3)).index)
    for text in ("ZX-9981 is late", "ZX-9981 has come"):
        document = Document(text=text, id_=uid("order"))
        retriever.upsert([document], replace_sources=True)
        assert retriever.retrieve("ZX-9981")[0].text == text
    assert retriever.upsert([document]).unchanged == 1
    assert retriever.delete(ref_doc_id=uid("order")).removed == 1
    assert len(retriever.retrieve("ZX-9981")) == 3


def test_bm25_over_documents_returns_text_and_keeps_hidden_keys_hidden():
    document = Document(text="pump", metadata={"cost": 7}, excluded_llm_metadata_keys=["cost"])
    (hit,) = BM25Retriever.from_defaults(nodes=[document]).retrieve("pump")
    assert (hit.text, hit.node_id, hit.node.get_content("llm")) == ("pump", document.id_, "pump")


@pytest.mark.parametrize("store", STORES)
def test_a_loaded_file_is_labelled_and_deleted_by_its_path(store, tmp_path):
    path = tmp_path / "pump.txt"
    path.write_text("ERR-4201 means a blocked pump")
    documents = SimpleDirectoryReader(input_files=[path]).load_data()
    retriever = HybridRetriever.from_index(backend(store, filler(3)).index)
    retriever.upsert(SentenceSplitter(tokenizer=str.split)(documents))
    assert retriever.evaluate({"ERR-4201": [str(path)]}).metrics["hybrid"]["recall"] == 1
    assert retriever.delete(source=str(path)).removed == 1
    assert len(retriever.retrieve("ERR-4201")) == 3


@pytest.mark.parametrize("store", STORES)
def test_a_file_that_is_not_indexed_yet_is_deleted_by_its_path(store, tmp_path):
    path = tmp_path / "pump.txt"
    path.write_text("ERR-4201 means a blocked pump")
    documents = SimpleDirectoryReader(input_files=[path]).load_data()
    index = backend(store, filler(3)).index
    retriever = HybridRetriever.from_index(index, refresh=False)
    index.insert_nodes(SentenceSplitter(tokenizer=str.split)(documents))
    assert retriever.delete(source=str(path)).removed == 1


def test_another_retrievers_argument_is_answered_with_ours():
    with pytest.raises(TypeError, match="Use k"):
        HybridRetriever.from_index(backend("llamaindex/memory", filler(3)).index, top_k=3)
