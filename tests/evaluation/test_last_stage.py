import threading

import numpy as np
import pytest
from langchain_classic.retrievers.document_compressors import CrossEncoderReranker
from langchain_core.cross_encoders import BaseCrossEncoder
from llama_index.core.llms import MockLLM
from llama_index.core.postprocessor import LLMRerank
from llama_index.core.postprocessor.types import BaseNodePostprocessor

from ..backends import IN_MEMORY, backend, document, ids, passage, uid
from .helpers import corpus

PASSAGES = corpus(20)


def longest(query, texts):
    return np.array([len(text) for text in texts], dtype=np.float32)


async def awaited(query, texts):
    return longest(query, texts)


class Lengths(BaseCrossEncoder):
    def score(self, text_pairs):
        return [len(text) for _, text in text_pairs]


class Predicting:
    """The shape of sentence-transformers' CrossEncoder."""

    def predict(self, pairs):
        return Lengths().score(pairs)

    def __call__(self, features):
        raise AssertionError("This is the network's forward pass.")


class Dropping(BaseNodePostprocessor):
    def _postprocess_nodes(self, nodes, query_bundle=None):
        return nodes[1:3]


@pytest.mark.parametrize("name", IN_MEMORY)
@pytest.mark.parametrize(
    "reranker", [longest, awaited, Lengths(), Predicting(), CrossEncoderReranker(model=Lengths())]
)
async def test_the_fused_top_ten_are_reordered(name, reranker):
    plain = backend(name, PASSAGES).hybrid()
    fused = plain.search("apple river", k=10)
    expected = sorted(fused, key=lambda hit: -len(hit.passage.text))[:5]
    assert ids(expected) != ids(fused[:5])
    plain.reranker = reranker
    for result in (plain.search("apple river"), await plain.asearch("apple river")):
        assert ids(result) == ids(expected)
        assert [hit.score for hit in result] == [hit.score for hit in expected]
        assert [hit.fused_rank for hit in result] == [fused.index(hit) + 1 for hit in expected]
    if name.startswith("langchain"):
        scores = [
            each.metadata["relevance_score"]
            for each in plain.invoke("apple river", include_scores=True)
        ]
    else:
        scores = [each.score for each in plain.retrieve("apple river")]
    assert scores == [hit.rerank_score for hit in result] == sorted(scores, reverse=True)


def test_llamaindexs_own_reranker_is_not_cut_short_by_its_top_n():
    class Judge(MockLLM):
        def predict(self, *arguments, **keywords):
            return "Doc: 3, Relevance: 9\nDoc: 1, Relevance: 7\nDoc: 2, Relevance: 2"

    retriever, reranker = (
        backend("llamaindex/memory", PASSAGES).hybrid(),
        LLMRerank(Judge(), top_n=1),
    )
    first, second, third = ids(retriever.search("apple", k=3))
    nodes = retriever.with_options(reranker=reranker).retrieve("apple")
    assert [(each.node_id, each.score) for each in nodes] == [(third, 9), (first, 7), (second, 2)]
    assert reranker.top_n == 1


def test_explain_shows_what_the_reranker_did():
    retriever = backend("llamaindex/memory", PASSAGES).hybrid()
    fused = ids(retriever.search("apple"))
    report = retriever.explain("apple", fused[0], reranker=Dropping())
    assert ids(report.hits) == fused[1:3]
    assert "reranker 1.000; fused rank 2" in str(report)
    assert "Fusion ranked it 1, and the reranker left it out." in report._repr_html_()


@pytest.mark.parametrize("name", IN_MEMORY)
def test_it_sees_nothing_deleted_stale_or_filtered_out(name):
    far = [passage(n, f"unrelated refund {n}", tenant="ab"[n == 0]) for n in range(6)]
    store, seen = (
        backend(name, [*far, *(passage(f"x{n}", f"note {n}", tenant="a") for n in range(12))]),
        [],
    )
    retriever = store.hybrid(
        k=1, fetch_k=10, reranker=lambda q, texts: seen.extend(texts) or longest(q, texts)
    )
    store.delete([uid(n) for n in (1, 2, 3, 4)])
    store.add([passage(4, "unrelated refund, revised", tenant="a")])
    retriever.scoped({"tenant": "a"}).search("refund")
    assert len(seen) == 10
    assert {text for text in seen if "refund" in text} == {far[5].text, "unrelated refund, revised"}
    assert not retriever.search("refund", min_strength=99)
    assert len(seen) == 10


async def test_it_runs_off_the_event_loop_and_is_observed():
    threads, events = [], []

    def reranker(query, texts):
        threads.append(threading.current_thread())
        return longest(query, texts)

    adapter = backend("langchain/memory").adapter
    retriever = adapter.BM25Retriever.from_documents(
        map(document, PASSAGES), reranker=reranker, observer=events.append
    )
    await retriever.ainvoke("apple")
    assert len(threads) == 1
    assert threads[0] is not threading.current_thread()
    assert "rerank" in events[0].seconds


def test_evaluate_shows_its_gain():
    retriever = backend("langchain/memory", PASSAGES).hybrid(reranker=longest)
    report = retriever.evaluate({"apple river": retriever.search("apple river")[0].id})
    assert report.metrics["hybrid"]["mrr"] == 1 > report.metrics["no reranker"]["mrr"]


@pytest.mark.parametrize(
    ("reranker", "message"),
    [
        ("cross-encoder/ms-marco-MiniLM-L6-v2", "Load the model"),
        (lambda query, texts: [1.0], "for each of the 10 texts"),
        (lambda query, texts: [float("nan")] * 10, "finite number"),
        (lambda query, texts: texts, "its list is something else"),
    ],
)
def test_mistakes(reranker, message):
    with pytest.raises((TypeError, ValueError), match=message):
        backend("langchain/memory", PASSAGES).hybrid().search("apple", reranker=reranker)
