import copy
import json
import pickle
import threading

import pytest
from langchain_classic.chains import RetrievalQA
from langchain_classic.retrievers import ContextualCompressionRetriever
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.language_models import FakeListLLM
from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import ConfigurableField, RunnableLambda, RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore

from bm25_hybrid import Analyzer
from langchain_bm25_hybrid import BM25Reranker, BM25Retriever, HybridRetriever

from ..backends import LangChainEmbeddings, backend, filler, ids, passage, uid

ANSWER = passage("answer", "华东区退货率为3.5%", tenant="acme")
SECRET = passage("secret", "华东区退货率为9.9%", tenant="rival")


@pytest.fixture
def store():
    return backend("langchain/memory", [*filler(40, tenant="acme"), ANSWER, SECRET])


class Recorder(BaseCallbackHandler):
    def __init__(self):
        self.prompts, self.runs, self.documents = [], [], []

    def on_llm_start(self, serialized, prompts, **kwargs):
        self.prompts += prompts

    def on_retriever_start(self, serialized, query, *, run_id, parent_run_id, name, **kwargs):
        self.runs.append((name, run_id, parent_run_id))

    def on_retriever_end(self, documents, **kwargs):
        self.documents += documents


def lcel(retriever, llm):
    context = retriever | (lambda documents: "\n".join(each.page_content for each in documents))
    return (
        {"context": context, "question": RunnablePassthrough()}
        | PromptTemplate.from_template("{context}\n{question}")
        | llm
    )


def retrieval_qa(retriever, llm):
    return RetrievalQA.from_chain_type(llm, retriever=retriever)


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("chain", [lcel, retrieval_qa])
@pytest.mark.parametrize("route", ["hybrid", "reranking", "compression"])
async def test_five_passages_of_the_scope_reach_the_llm(store, chain, route):
    if route == "compression":
        retriever = ContextualCompressionRetriever(
            base_compressor=BM25Reranker(filter={"tenant": "acme"}),
            base_retriever=store.store.as_retriever(search_kwargs={"k": 50}),
        )
    else:
        retriever = getattr(store, route)().scoped({"tenant": "acme"})
    runnable, recorder = chain(retriever, FakeListLLM(responses=["ok"])), Recorder()
    runnable.invoke("华东区退货率", {"callbacks": [recorder]})
    await runnable.ainvoke("华东区退货率", {"callbacks": [recorder]})
    prompt, again = recorder.prompts
    assert prompt == again
    assert prompt.index(ANSWER.text) < prompt.index("routine note")
    assert prompt.count("routine note") == 4
    assert SECRET.text not in prompt


async def test_per_call_options_and_batches(store):
    retriever, options = store.hybrid(), {"k": 1, "filter": {"tenant": "rival"}}
    assert ids(retriever.invoke("退货率", verbose=False, **options)) == [SECRET.id]
    assert ids(await retriever.ainvoke("退货率", **options)) == [SECRET.id]
    queries = ["number 7", "3.5%"]
    for batch in (retriever.batch(queries, k=1), await retriever.abatch(queries, k=1)):
        assert list(map(ids, batch)) == [[uid("filler7")], [ANSWER.id]]
    assert len(retriever.invoke("退货率")) == 5
    with pytest.raises(TypeError, match="'top_k'"):
        retriever.invoke("x", top_k=1)


def test_scores_are_plain_data_in_the_metadata(store):
    metadata = store.hybrid(include_scores=True).invoke("3.5% volcano")[0].metadata
    details = json.loads(json.dumps(metadata))["hybrid"]
    assert metadata["relevance_score"] == pytest.approx(
        details["vector_share"] + details["bm25_share"]
    )
    assert (details["bm25_rank"], details["missing"]) == (1, ["volcano"])
    assert details["status"]["candidates"] == "union"


def test_added_keys_are_stripped_when_a_result_is_written_back(monkeypatch):
    written, add = [], InMemoryVectorStore.add_documents

    def recording(store, documents, *arguments, **options):
        written.extend(dict(document.metadata) for document in documents)
        return add(store, documents, *arguments, **options)

    monkeypatch.setattr(InMemoryVectorStore, "add_documents", recording)
    own = {"hybrid": True, "make": "any"}
    results = BM25Retriever.from_texts(["a hybrid car"], [own], include_scores=True).invoke("car")
    HybridRetriever.from_documents(results, LangChainEmbeddings())
    assert written == [own]
    assert BM25Retriever.from_documents(results).docs[0].metadata == own


def test_results_are_copies_of_the_class_that_came_in():
    class Chunk(Document):
        pages: list[int]

    chunk = Chunk(page_content="refund", pages=[1])
    for result in (
        *BM25Retriever.from_documents([chunk]).invoke("refund"),
        *BM25Reranker().compress_documents([chunk], "refund"),
    ):
        assert (type(result), result.pages, result.id) == (Chunk, [1], None)
        result.pages.append(2)
    assert chunk == Chunk(page_content="refund", pages=[1])


@pytest.mark.parametrize("wrap", ["store", "similarity", "mmr"])
async def test_the_vector_search_is_a_child_run(store, wrap):
    inner = None if wrap == "store" else store.store.as_retriever(search_type=wrap)
    retriever = HybridRetriever.from_retriever(inner) if inner else store.hybrid()
    recorder = Recorder()
    retriever.invoke("x", {"callbacks": [recorder]})
    await retriever.ainvoke("x", {"callbacks": [recorder]})
    assert len(recorder.runs) == 4
    for parent, child in (recorder.runs[:2], recorder.runs[2:]):
        assert (parent[0], child[2]) == ("HybridRetriever", parent[1])


def test_traces_show_nothing_outside_the_scope():
    recorder = Recorder()
    retriever = backend("langchain/faiss-l2", [ANSWER, SECRET]).hybrid().scoped({"tenant": "acme"})
    retriever.invoke("退货率", {"callbacks": [recorder]})
    assert ids(recorder.documents) == [ANSWER.id] * 2


def test_configurable_fields_rebuild_nothing_and_widen_nothing(store, monkeypatch):
    fields = {name: ConfigurableField(id=name) for name in ("k", "bm25_weight", "filter")}
    retriever = store.hybrid(
        vector_weight=0.4, filter={"tenant": "acme"}, include_scores=True
    ).configurable_fields(**fields)
    monkeypatch.setattr("bm25_hybrid.Index.upsert", None)
    (top,) = retriever.invoke("zzz", {"configurable": {"k": 1, "bm25_weight": 0.1}})
    assert top.metadata["relevance_score"] == pytest.approx(0.9)
    assert retriever.invoke("zzz", {"configurable": {"k": 1}})[0].metadata[
        "relevance_score"
    ] == pytest.approx(0.4)
    assert retriever.invoke("退货率", {"configurable": {"filter": {"tenant": "rival"}}}) == []


def test_configured_weights_count_even_where_one_equals_the_weight_in_force(store):
    names = ("vector_weight", "bm25_weight")
    plain = store.hybrid(vector_weight=0.4, include_scores=True)
    retriever = plain.configurable_fields(**{name: ConfigurableField(name) for name in names})
    found = retriever.invoke("zzz", {"configurable": dict.fromkeys(names, plain.vector_weight)})
    assert found == plain.invoke("zzz", vector_weight=0.5) != plain.invoke("zzz")


def test_the_repr_and_the_dump_show_the_options(store):
    retriever = store.hybrid(k=2, filter={"tenant": "acme"}, observer=print)
    assert repr(retriever) == "HybridRetriever(k=2)"
    assert retriever.model_dump().items() >= {"k": 2, "vector_weight": 0.3}.items()
    assert BM25Reranker(**BM25Reranker(top_n=2).model_dump()).top_n == 2


def test_options_read_and_assign_as_attributes(store):
    retriever = store.hybrid(name="kb", tags=["a"])
    other = retriever.with_options(bm25_weight=0.5, fetch_k=9)
    assert (retriever.k, retriever.fetch_k, retriever.vector_weight, retriever.bm25_weight) == (
        5,
        50,
        0.3,
        0.7,
    )
    assert (other.name, other.fetch_k, other.vector_weight) == ("kb", 9, 0.5)
    retriever.k, retriever.vector_weight = 2, 0.9
    assert (len(retriever.invoke("x")), retriever.bm25_weight, other.k) == (2, 0.1, 5)
    assert len(retriever.model_copy(update={"k": 3}).invoke("x")) == 3
    with pytest.raises(ValueError, match="k must"):
        retriever.k = 0
    with pytest.raises(AttributeError, match="scoped"):
        retriever.filter = None


@pytest.mark.parametrize("kind", ["memory", "faiss-l2"])
def test_pickling_keeps_the_scope_and_the_analyzer(kind):
    analyzer = Analyzer(synonyms=[["returns", "退货率"]])
    retriever = (
        backend(f"langchain/{kind}", [ANSWER, SECRET])
        .hybrid(analyzer=analyzer, include_scores=True)
        .scoped({"tenant": "acme"})
    )
    expected = retriever.invoke("returns")
    assert pickle.loads(pickle.dumps(retriever)).invoke("returns") == expected
    assert expected[0].metadata["hybrid"]["bm25_rank"] == 1


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda each: each.model_copy(deep=True)]
)
def test_copies_share_the_store(clone):
    store = backend("langchain/chroma", [ANSWER])
    retriever = clone(store.hybrid())
    store.add([SECRET])
    assert len(retriever.invoke("退货率")) == 2


@pytest.mark.parametrize("route", ["hybrid", "reranking"])
async def test_async_does_no_work_on_the_event_loop(route, monkeypatch):
    threads = {}

    def spy(name, real):
        return lambda *args, **kwargs: (
            threads.setdefault(name, set()).add(threading.current_thread()) or real(*args, **kwargs)
        )

    store = backend("langchain/memory", [*filler(60), passage("far", "unrelated refund")])
    retriever = getattr(store, route)(analyzer=Analyzer(tokenizer=spy("analysis", str.split)))
    threads.clear()
    for name in ("_similarity_search_with_score_by_vector", "get_by_ids"):
        monkeypatch.setattr(store.store, name, spy(name, getattr(store.store, name)))
    await retriever.ainvoke("refund")
    assert len(threads) == (3 if route == "hybrid" else 2)
    assert all(threading.current_thread() not in each for each in threads.values())


def test_from_documents_takes_a_generator_and_checks_options_first():
    embedding = LangChainEmbeddings()
    with pytest.raises(ValueError, match="fetch_k"):
        HybridRetriever.from_documents([Document("a")], embedding, fetch_k=0)
    assert embedding.calls.passages == 0
    retriever = HybridRetriever.from_documents(
        (Document(text) for text in ("", "refund")), embedding
    )
    assert [each.page_content for each in retriever.invoke("refund")] == ["refund", ""]
    assert HybridRetriever.from_documents([], embedding).invoke("refund") == []


def test_reranker():
    documents = [Document(f"note {n}") for n in range(80)] + [Document("ECONNRESET")]
    top = BM25Reranker(top_n=2).compress_documents(documents, "ECONNRESET")
    assert [each.page_content for each in top] == ["ECONNRESET", "note 0"]
    assert (
        BM25Reranker(vector_weight=1).compress_documents(documents, "ECONNRESET")[0].page_content
        == "note 0"
    )
    assert len(BM25Reranker().compress_documents(documents, "")) == 5
    assert BM25Reranker().compress_documents([], "x") == []
    with pytest.raises(TypeError, match="'weight'"):
        BM25Reranker(weight=1)


def test_any_runnable_can_be_wrapped():
    retriever = HybridRetriever.from_retriever(
        RunnableLambda(lambda query: [Document("a"), Document("refund")])
    )
    assert retriever.invoke("refund")[0].page_content == "refund"
