"""Nodes stay whole, and stay their own index's, through files, writes and shared storage."""

import pytest
import Stemmer
from llama_index.core import StorageContext, SummaryIndex, VectorStoreIndex, load_index_from_storage
from llama_index.core.callbacks import CallbackManager, CBEventType, LlamaDebugHandler
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import (
    IndexNode,
    MetadataMode,
    NodeRelationship,
    NodeWithScore,
    RelatedNodeInfo,
    TextNode,
)

from bm25_hybrid import Changes, Index
from llamaindex_bm25_hybrid import BM25Retriever, HybridRetriever

from ..backends import LlamaEmbedding, backend, filler, ids, passage, texts, uid

PASSAGES = [*filler(60, tenant="acme"), passage("secret", "unrelated zebra", tenant="rival")]


def linked(**changes):
    fields = {
        "id_": uid("a"),
        "text": "zebra",
        "metadata": {"salary": 100, "title": "pay"},
        "excluded_llm_metadata_keys": ["salary"],
        "excluded_embed_metadata_keys": ["title"],
        "relationships": {
            NodeRelationship.SOURCE: RelatedNodeInfo(node_id="a.md", metadata={"page": 1}),
            NodeRelationship.CHILD: [RelatedNodeInfo(node_id="b")],
        },
        "start_char_idx": 3,
    }
    return TextNode(**fields | changes)


def found(retriever, query="zebra"):
    return [each.text for each in retriever.retrieve(query)]


def test_a_node_is_rebuilt_whole_from_a_file(tmp_path):
    backend("llamaindex/chroma").hybrid(index=tmp_path / "kb.db").upsert([linked()])
    (hit,) = BM25Retriever(index=tmp_path / "kb.db").retrieve("zebra")
    assert hit.node == linked()


@pytest.mark.parametrize("kind", ["memory", "chroma", "qdrant", "faiss-map", "bm25", "bm25 file"])
def test_hiding_a_key_from_the_llm_is_a_change(kind, tmp_path):
    if kind.startswith("bm25"):
        retriever = BM25Retriever(index=tmp_path / "kb.db" if "file" in kind else Index())
    else:
        retriever = backend(f"llamaindex/{kind}").hybrid()
    retriever.upsert([linked(excluded_llm_metadata_keys=[])])
    assert retriever.upsert([linked()]) == Changes(changed=1, ids=[uid("a")])
    assert retriever.upsert([linked()]) == Changes(unchanged=1, ids=[uid("a")])
    assert "salary" not in retriever.retrieve("zebra")[0].node.get_content(MetadataMode.LLM)


@pytest.mark.parametrize("kind", ["memory", "chroma", "qdrant", "faiss-map"])
def test_an_edited_result_is_embedded_again(kind):
    store = backend(f"llamaindex/{kind}", [passage("a", "zebra")])
    retriever = store.hybrid()
    node = retriever.retrieve("zebra")[0].node
    node.set_content("giraffe")
    retriever.upsert([node])
    assert store.embedding.calls.passages == 2


def test_writes_survive_persisting_the_index(tmp_path):
    store = backend("llamaindex/memory", filler(2))
    retriever = store.hybrid()
    retriever.upsert([linked()])
    retriever.delete([uid("filler0")])
    store.index.storage_context.persist(tmp_path)
    storage = StorageContext.from_defaults(persist_dir=tmp_path)
    store.index = load_index_from_storage(storage, embed_model=store.embedding)
    assert texts(store.held()) == ["routine note number 1", "zebra"]
    assert list(store.index.ref_doc_info) == ["a.md"]


def test_bm25_over_a_summary_index_keeps_to_its_current_nodes():
    storage = StorageContext.from_defaults()
    own = SummaryIndex([linked(), TextNode(text="zebra kept")], storage_context=storage)
    SummaryIndex([TextNode(text="zebra of another index")], storage_context=storage)
    retriever = BM25Retriever.from_defaults(index=own, similarity_top_k=5)
    assert sorted(found(retriever)) == ["zebra", "zebra kept"]
    own.delete_ref_doc("a.md")
    assert found(retriever) == found(BM25Retriever.from_defaults(index=own)) == ["zebra kept"]


def test_store_nodes_override_on_a_filled_chroma_hides_nothing():
    store = backend("llamaindex/chroma", PASSAGES)
    storage = StorageContext.from_defaults(vector_store=store.store)
    store.index = VectorStoreIndex(
        [], storage_context=storage, embed_model=store.embedding, store_nodes_override=True
    )
    retriever = store.hybrid()
    retriever.upsert([linked(text="new")])
    assert retriever.sync() == Changes(unchanged=62)
    assert ids(retriever.search("zebra"))[0] == uid("secret")
    retriever.delete([uid("secret"), uid("a")])
    assert len(store.held()) == 60


def test_a_filter_cannot_be_assigned():
    with pytest.raises(AttributeError, match="scoped"):
        backend("llamaindex/memory").hybrid().filters = {"tenant": "acme"}


async def test_an_index_node_is_expanded_once():
    calls = []

    class Inner(BaseRetriever):
        def _retrieve(self, query_bundle):
            calls.append(query_bundle.query_str)
            return [NodeWithScore(node=TextNode(text="inner"), score=7.5)]

    summary = IndexNode(text="zebra summary", index_id="inner", obj=Inner())
    index = VectorStoreIndex(
        [TextNode(text="plain")], objects=[summary], embed_model=LlamaEmbedding()
    )
    retriever = HybridRetriever.from_index(index)
    assert (
        found(retriever)
        == [each.text for each in await retriever.aretrieve("zebra")]
        == ["inner", "plain"]
    )
    assert len(calls) == 2


def test_a_stemmer_must_agree_with_the_language():
    nodes = [TextNode(text="les chevaux")]
    assert found(BM25Retriever(nodes), "cheval") == []
    french = Stemmer.Stemmer("french")
    assert found(BM25Retriever(nodes, stemmer=french, language="fr"), "cheval") == ["les chevaux"]
    with pytest.raises(ValueError, match="Name its language"):
        BM25Retriever(nodes, stemmer=french)


def test_a_wrapped_k_above_fifty_is_not_narrowed():
    inner = backend("llamaindex/memory", PASSAGES).index.as_retriever(similarity_top_k=61)
    assert HybridRetriever.from_retriever(inner).search("zebra")[0].vector_rank == 61


def test_a_wrapped_retrievers_callbacks_obey_the_scope():
    handler = LlamaDebugHandler(print_trace_on_end=False)
    inner = backend("llamaindex/faiss-l2", PASSAGES).index.as_retriever(similarity_top_k=61)
    inner.callback_manager = manager = CallbackManager([handler])
    HybridRetriever.from_retriever(inner, callback_manager=manager).scoped(
        {"tenant": "acme"}
    ).retrieve("zebra")
    ends = [end for _, end in handler.get_event_pairs(CBEventType.RETRIEVE)]
    assert {each.metadata["tenant"] for end in ends for each in end.payload["nodes"]} == {"acme"}
