import threading

import pytest
from llama_index.core import StorageContext, SummaryIndex, VectorStoreIndex
from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.callbacks import CallbackManager, CBEventType, EventPayload, LlamaDebugHandler
from llama_index.core.chat_engine import ContextChatEngine
from llama_index.core.llms import CompletionResponse, MockLLM
from llama_index.core.llms.callbacks import llm_completion_callback
from llama_index.core.query_engine import CitationQueryEngine, RetrieverQueryEngine
from llama_index.core.schema import (
    IndexNode,
    NodeRelationship,
    NodeWithScore,
    QueryBundle,
    RelatedNodeInfo,
    TextNode,
)
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from llama_index.core.vector_stores.types import BasePydanticVectorStore, VectorStoreQueryResult
from llama_index.vector_stores.qdrant import QdrantVectorStore
from qdrant_client import QdrantClient

from llamaindex_bm25_hybrid import BM25Reranker, BM25Retriever, HybridRetriever

from ..backends import KINDS, LlamaEmbedding, backend, filler, node, passage, uid, vector

ANSWER = passage("answer", "华东区退货率为3.5%", tenant="acme")
SECRET = passage("secret", "华东区退货率为9.9%", tenant="rival")
ACME = MetadataFilters(filters=[MetadataFilter(key="tenant", value="acme")])


@pytest.fixture
def store():
    return backend("llamaindex/memory", [*filler(40, tenant="acme"), ANSWER, SECRET])


def node_ids(nodes):
    return [each.node_id for each in nodes]


class Echo(MockLLM):
    """Answers with its prompt."""

    @llm_completion_callback()
    def complete(self, prompt, formatted=False, **kwargs):
        return CompletionResponse(text=prompt)


@pytest.mark.parametrize("route", ["hybrid", "reranking", "postprocessor"])
@pytest.mark.parametrize("kind", ["query", "citation", "chat"])
async def test_five_passages_of_the_scope_reach_the_llm(store, route, kind):
    if route == "postprocessor":
        retriever, after = (
            store.index.as_retriever(similarity_top_k=50),
            [BM25Reranker(filters=ACME)],
        )
    else:
        retriever, after = getattr(store, route)(filters=ACME), []
    common = {"retriever": retriever, "llm": Echo(), "node_postprocessors": after}
    if kind == "chat":
        engine = ContextChatEngine.from_defaults(**common)
        answers = [
            engine.chat("华东区退货率"),
            await ContextChatEngine.from_defaults(**common).achat("华东区退货率"),
        ]
    else:
        engine = (
            RetrieverQueryEngine.from_args(**common)
            if kind == "query"
            else CitationQueryEngine.from_args(store.index, **common)
        )
        answers = [engine.query("华东区退货率"), await engine.aquery("华东区退货率")]
    for prompt in map(str, answers):
        assert prompt.index(ANSWER.text) < prompt.index("routine note")
        assert prompt.count("routine note") == 4
        assert SECRET.text not in prompt
        assert "bm25" not in prompt


@pytest.mark.parametrize("kind", KINDS)
def test_a_node_that_only_bm25_found_comes_back_whole(kind):
    store = backend(f"llamaindex/{kind}", filler(55))
    source = {NodeRelationship.SOURCE: RelatedNodeInfo(node_id="handbook")}
    original = TextNode(
        text="unrelated refund",
        metadata={"cost": 7},
        excluded_llm_metadata_keys=["cost"],
        relationships=source,
        start_char_idx=3,
    )
    store.index.insert_nodes([original])
    retriever = store.hybrid()
    assert retriever.search("refund")[0].vector_rank is None
    assert retriever.retrieve("refund")[0].node == original
    for key in ("doc_id", "ref_doc_id"):
        assert node_ids(retriever.scoped({key: "handbook"}).retrieve("note")) == [original.node_id]
        assert original.node_id not in node_ids(
            retriever.scoped({key: {"$ne": "handbook"}}).retrieve("refund")
        )


def test_callbacks_see_the_final_nodes(store):
    handler = LlamaDebugHandler(print_trace_on_end=False)
    manager = CallbackManager([handler])
    nodes = store.hybrid(callback_manager=manager).retrieve("退货率")
    ranked = BM25Reranker(top_n=1, callback_manager=manager).postprocess_nodes(
        nodes, query_str="9.9%"
    )
    for kind, expected in ((CBEventType.RETRIEVE, nodes), (CBEventType.RERANKING, ranked)):
        ((_, end),) = handler.get_event_pairs(kind)
        assert end.payload[EventPayload.NODES] == expected


def test_a_query_bundles_embedding_is_used(store):
    bundle = QueryBundle("", embedding=vector(ANSWER.text))
    assert store.hybrid().retrieve(bundle)[0].node_id == ANSWER.id
    assert store.embedding.calls.queries == 0


async def test_over_fetching_embeds_the_query_once():
    store = backend(
        "llamaindex/faiss-l2", [*filler(600), passage("far", "unrelated", tenant="acme")]
    )
    retriever = store.hybrid(filters=ACME)
    assert (
        node_ids(retriever.retrieve("x"))
        == node_ids(await retriever.aretrieve("x"))
        == [uid("far")]
    )
    assert store.embedding.calls.queries == 2


@pytest.mark.parametrize("kind", ["memory", "chroma", "qdrant"])
def test_a_wrapped_retriever_is_widened_on_a_copy_and_keeps_its_filter(kind):
    store = backend(
        f"llamaindex/{kind}",
        [*filler(60, tenant="acme", n=1), ANSWER, passage("s", "退货率", tenant="rival", n=2)],
    )
    inner = store.index.as_retriever(filters=ACME)
    retriever = HybridRetriever.from_retriever(inner, similarity_top_k=61)
    assert len(retriever.retrieve("退货率")) == 61
    assert retriever.scoped({"n": 2}).retrieve("退货率") == []
    assert inner.similarity_top_k == 2


def test_a_stores_own_arguments_leave_only_vector_candidates():
    retriever = backend("llamaindex/chroma", [ANSWER, SECRET]).hybrid(
        vector_store_kwargs={"where": {"tenant": "acme"}}
    )
    result = retriever.search("9.9%", filters={"tenant": {"$in": ["acme", "rival"]}})
    assert ([hit.id for hit in result], result.status.candidates) == ([ANSWER.id], "vector")


def test_two_indexes_on_one_storage_stay_apart():
    storage, model = StorageContext.from_defaults(), LlamaEmbedding()
    ours, _ = (
        VectorStoreIndex([node(each)], storage_context=storage, embed_model=model)
        for each in (ANSWER, SECRET)
    )
    for retriever in (HybridRetriever.from_index(ours), BM25Retriever.from_defaults(index=ours)):
        assert node_ids(retriever.retrieve("退货率")) == [ANSWER.id]


@pytest.mark.parametrize("kind", ["chroma", "qdrant"])
def test_attaching_where_the_docstore_is_empty(kind):
    store = backend(f"llamaindex/{kind}", [*filler(55), passage("far", "unrelated refund")])
    index = VectorStoreIndex.from_vector_store(store.store, embed_model=store.embedding)
    assert not index.docstore.docs
    for retriever in (HybridRetriever.from_index(index), BM25Retriever.from_defaults(index=index)):
        assert retriever.retrieve("refund")[0].node_id == uid("far")


def test_a_qdrant_collection_that_does_not_exist_yet():
    index = VectorStoreIndex.from_vector_store(
        QdrantVectorStore("kb", QdrantClient(":memory:")), LlamaEmbedding()
    )
    retriever = HybridRetriever.from_index(index)
    assert retriever.retrieve("退货率") == []
    index.insert_nodes([node(ANSWER)])
    assert node_ids(retriever.retrieve("退货率")) == [ANSWER.id]


def test_deleting_a_source_document_hides_its_nodes(store):
    chunk = TextNode(
        text="unrelated refund",
        relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id="file")},
    )
    store.index.insert_nodes([chunk])
    retrievers = store.hybrid(fetch_k=5), BM25Retriever.from_defaults(index=store.index)
    assert all(each.retrieve("refund")[0].node_id == chunk.node_id for each in retrievers)
    store.index.delete_ref_doc("file")
    assert all(chunk.node_id not in node_ids(each.retrieve("refund")) for each in retrievers)


def test_a_store_that_cannot_be_listed():
    class Unlistable(BasePydanticVectorStore):
        stores_text: bool = True
        client: None = None
        add = delete = lambda *args: None

        def query(self, query, **kwargs):
            return VectorStoreQueryResult(nodes=[node(SECRET)], similarities=[1.0])

    index = VectorStoreIndex.from_vector_store(Unlistable(), LlamaEmbedding())
    with pytest.raises(ValueError, match=r"documents=.*from_retriever"):
        HybridRetriever.from_index(index)
    result = HybridRetriever.from_index(index, nodes=map(node, [ANSWER, SECRET])).search("3.5%")
    assert ([hit.id for hit in result], result.status.confirmed) == ([ANSWER.id, SECRET.id], False)


class Fixed(BaseRetriever):
    def _retrieve(self, query_bundle):
        self.thread = threading.current_thread()
        return [
            NodeWithScore(node=node(each)) for each in (SECRET, ANSWER, *filler(9, tenant="acme"))
        ]


async def test_a_sync_only_retriever_runs_off_the_event_loop():
    inner = Fixed()
    assert (await HybridRetriever.from_retriever(inner).aretrieve("3.5%"))[0].node_id == ANSWER.id
    assert inner.thread is not threading.current_thread()


async def test_what_an_index_node_expands_into_obeys_the_filter_and_k():
    pointer = IndexNode(text="refund", index_id="more", obj=Fixed(), metadata={"tenant": "acme"})
    retriever = BM25Retriever([pointer], filters=ACME)
    for nodes in (retriever.retrieve("refund"), await retriever.aretrieve("refund")):
        assert node_ids(nodes) == [ANSWER.id, uid("filler0")]


def test_options_read_and_assign_as_attributes(store):
    retriever = store.hybrid()
    other = retriever.with_options(similarity_top_k=2, vector_weight=0.5)
    retriever.similarity_top_k = 3
    assert (len(retriever.retrieve("x")), len(other.retrieve("x"))) == (3, 2)
    assert (retriever.bm25_weight, other.bm25_weight) == (0.7, 0.5)
    with pytest.raises(ValueError, match="similarity_top_k"):
        store.hybrid(similarity_top_k=0)


async def test_bm25_from_defaults():
    nodes = list(map(node, [ANSWER, *filler(5)]))
    summary = SummaryIndex(nodes)
    for source in (
        {"nodes": nodes},
        {"nodes": iter(nodes)},
        {"index": summary},
        {"docstore": summary.docstore},
    ):
        retriever = BM25Retriever.from_defaults(**source, similarity_top_k=3, language="en")
        assert [each.node for each in retriever.retrieve("退货率")] == [nodes[0]]
        assert len(await retriever.aretrieve("notes")) == 3
    summary.docstore.delete_document(ANSWER.id)
    assert retriever.retrieve("退货率") == []
    assert len(BM25Retriever.from_defaults(nodes=nodes).retrieve("note")) == 2
    assert BM25Retriever.from_defaults(nodes=nodes, skip_stemming=True).retrieve("notes") == []
    assert BM25Retriever.from_defaults(nodes=[]).retrieve("note") == []
    with pytest.raises(ValueError, match="exactly one"):
        BM25Retriever.from_defaults()


def test_the_reranker_edits_nothing_and_survives_serialising():
    nodes = [
        NodeWithScore(node=node(each), score=score)
        for each, score in ((SECRET, 0.2), (ANSWER, 0.9))
    ]
    reranker = BM25Reranker.from_dict(BM25Reranker(top_n=1, vector_weight=0.1).to_dict())
    (top,) = reranker.postprocess_nodes(nodes, query_str="3.5%")
    assert (top.node, top.score) == (nodes[1].node, pytest.approx(0.9 * 0.8))
    assert top.node is not nodes[1].node
    assert nodes[1].score == 0.9
    with pytest.raises(ValueError, match="query_str"):
        reranker.postprocess_nodes(nodes)
    with pytest.raises(TypeError, match="'top_k'"):
        BM25Reranker(top_k=1)
