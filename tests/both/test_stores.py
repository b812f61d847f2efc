"""Attaching and ranking, on every store under both adapters."""

import numpy as np
import pytest

from ..backends import EVERY, IN_MEMORY, backend, filler, ids, passage, uid, vector
from ..core.test_analysis import ASKED, error_code_corpus

RARE = passage("rare", "unrelated 华东区退货率为3.5%", tenant="acme")
CORPUS = [*filler(120), RARE, *(passage(n, f"refund policy {'part ' * n}") for n in range(8))]


@pytest.fixture(scope="module", params=[*EVERY, "langchain/qdrant-dot"])
def filled(request):
    return backend(request.param, CORPUS)


def test_attaching_embeds_nothing_and_the_union_finds_what_vectors_miss(filled):
    before = filled.embedding.calls.passages, filled.embedding.calls.queries
    retriever = filled.hybrid()
    assert (filled.embedding.calls.passages, filled.embedding.calls.queries) == before
    found = filled.retrieve(retriever, "华东区退货率")
    assert len(found) == 5
    assert (found[0].id, found[0].text, found[0].metadata["tenant"]) == (RARE.id, RARE.text, "acme")
    assert filled.embedding.calls.queries == before[1] + 1
    assert RARE.id not in ids(filled.retrieve(filled.reranking(), "华东区退货率"))


@pytest.mark.parametrize("make", ["hybrid", "reranking"])
def test_distances_and_similarities_rank_the_right_way(filled, make):
    cosines = np.array([vector(each.text) for each in CORPUS]) @ vector("zzz")
    order = np.argsort(-cosines)[:50]
    values = (cosines[order] - cosines[order[-1]]) / (cosines[order[0]] - cosines[order[-1]])
    result = getattr(filled, make)().search("zzz", k=50)
    assert ids(result) == [CORPUS[at].id for at in order]
    assert [hit.score for hit in result] == pytest.approx(0.3 * values, abs=1e-4)


@pytest.mark.parametrize("framework", ["langchain", "llamaindex"])
def test_euclidean_qdrant_ranks_the_right_way(framework):
    euclid, cosine = (
        backend(f"{framework}/{kind}", CORPUS).hybrid().search("zzz")
        for kind in ("qdrant-euclid", "qdrant")
    )
    assert ids(euclid) == ids(cosine)
    assert euclid[0].score > euclid[1].score


@pytest.mark.parametrize("make", ["hybrid", "reranking"])
@pytest.mark.parametrize("fusion", ["strength", "minmax", "rrf"])
def test_every_adapter_and_store_gives_the_same_ranking(filled, make, fusion):
    reference = getattr(backend("langchain/memory", CORPUS), make)(fusion=fusion, k=10)
    retriever = getattr(filled, make)(fusion=fusion, k=10)
    for query in ("refund policy", "note number 17", "退货率 refund"):
        expected, result = reference.search(query), retriever.search(query)
        assert ids(filled.retrieve(retriever, query)) == ids(expected)
        assert [hit.score for hit in result] == pytest.approx(
            [hit.score for hit in expected], abs=1e-4
        )


async def test_async_agrees_with_sync(filled):
    for retriever in (filled.hybrid(), filled.reranking()):
        assert await retriever.asearch("退货率 refund") == retriever.search("退货率 refund") != []


def test_a_k_above_fetch_k_widens_the_fetch(filled):
    assert len(filled.hybrid(fetch_k=3).search("zzz", k=70)) == 70
    assert len(filled.reranking().search("zzz", k=1000)) == len(CORPUS)


@pytest.mark.parametrize("name", [each for each in EVERY if "faiss-ip" not in each])
def test_attaching_reads_past_ten_thousand(name):
    store = backend(name, filler(10_050))
    assert len(store.hybrid().index) == 10_050


@pytest.mark.parametrize("name", EVERY)
def test_small_and_odd_input(name):
    store = backend(name)
    retriever = store.hybrid()
    assert store.retrieve(retriever, "refund") == []
    store.add([passage("a", "refund policy"), passage("blank", " ")])
    for each in (retriever, store.hybrid(), store.reranking()):
        assert ids(store.retrieve(each, "refund\0 \ud800")) == [uid("a"), uid("blank")]
        assert len(store.retrieve(each, "volcano")) == 2
        assert store.retrieve(each, "") == []


@pytest.mark.parametrize("name", IN_MEMORY)
def test_nul_and_lone_surrogates_in_passages(name):
    odd = passage("odd", "unrelated \0 lone \ud800 surrogate")
    store = backend(name, [odd, *filler(60)])
    assert store.retrieve(store.hybrid(), "surrogate")[0].text == odd.text


@pytest.mark.parametrize("size", [5, 10_000])
def test_an_error_code_wins_though_the_vectors_miss_it(size):
    texts = error_code_corpus(size)
    texts[0] += " unrelated"
    retriever = backend(
        "langchain/faiss-ip", [passage(at, text) for at, text in enumerate(texts)]
    ).hybrid()
    asked = [question for question in ASKED if "ECONNRESET" in question]
    assert [retriever.search(question)[0].id for question in asked] == [uid(0)] * 3


@pytest.mark.parametrize("name", IN_MEMORY)
@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"vector_weight": -0.1}, "vector_weight"),
        ({"bm25_weight": 1.5}, "bm25_weight"),
        ({"vector_weight": float("nan")}, "vector_weight"),
        ({"vector_weight": 0, "bm25_weight": 0}, "both 0"),
        ({"k": 0}, "k must"),
        ({"fetch_k": -1}, "fetch_k"),
        ({"fusion": "max"}, "fusion"),
        ({"candidates": "all"}, "candidates"),
        ({"vector_wieght": 0.5}, "'vector_wieght'. Did you mean 'vector_weight'"),
        ({"filter": {"x": {"$like": "a"}}}, r"\$like"),
    ],
    ids=str,
)
def test_bad_options_are_named_wherever_they_are_given(name, options, named):
    store = backend(name)
    retriever = store.hybrid()
    for call in (
        store.hybrid,
        store.reranking,
        retriever.with_options,
        lambda **o: retriever.search("x", **o),
    ):
        with pytest.raises((TypeError, ValueError), match=named):
            call(**options)
