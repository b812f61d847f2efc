"""Fusion worked out by hand. The stores here give scripted scores in place of a search."""

import math

import pytest
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda
from langchain_core.vectorstores import InMemoryVectorStore, VectorStore

from bm25_hybrid import Analyzer
from langchain_bm25_hybrid import BM25Reranker, HybridRetriever

from ..backends import FAISS, InMemoryDocstore, LangChainEmbeddings, faiss_index

TEXTS = {"a": "x y", "b": "x z", "c": "w w", "d": "y v", "e": "u u"}
DOCUMENTS = {id: Document(text, id=id) for id, text in TEXTS.items()}
# Every passage has two tokens, so a term that it holds once scores its idf.
HELD_BY_TWO, HELD_BY_NONE = math.log(1 + 3.5 / 2.5), math.log(1 + 5.5 / 0.5)


class Scripted:
    restricts_search = False

    def similarity_search_with_score(self, query, k=4, **options):
        return [(DOCUMENTS[id], score) for id, score in self.scores.items()][:k]

    def similarity_search(self, query, k=4, **options):
        return [DOCUMENTS[id] for id in self.scores][:k]


class Similarities(Scripted, InMemoryVectorStore):
    def __init__(self, **scores):
        super().__init__(LangChainEmbeddings())
        self.add_documents(list(DOCUMENTS.values()))
        self.scores = scores


class Distances(Scripted, FAISS):
    def __init__(self, **scores):
        super().__init__(LangChainEmbeddings(), faiss_index("faiss-l2"), InMemoryDocstore(), {})
        self.add_documents(list(DOCUMENTS.values()))
        self.scores = scores


class Unknown(Scripted, VectorStore):
    """Nothing says which way its scores run."""

    from_texts = None

    def __init__(self, **scores):
        self.scores = scores


def search(query, store=None, **options):
    store, analyzer = store or Similarities(c=0.9, b=0.5, e=0.1), Analyzer(tokenizer=str.split)
    return HybridRetriever.from_vectorstore(store, analyzer=analyzer, **options).search(query)


def table(result):
    return [(hit.id, pytest.approx(hit.score)) for hit in result]


def test_the_default_by_hand():
    result = search("x y")
    # A full match gets a trust of 0.8. Half of the score, times the root of half the coverage:
    half = 0.8 * 0.5 * math.sqrt(0.5)
    expected = [("a", 0.7 * 0.8), ("b", 0.15 + 0.7 * half), ("c", 0.3), ("d", 0.7 * half), ("e", 0)]
    assert table(result) == expected
    assert result.strength == pytest.approx(1)
    assert [(hit.vector_rank, hit.bm25_rank) for hit in result] == [
        (None, 1),
        (2, 2),
        (1, None),
        (None, 2),
        (3, None),
    ]
    assert all(hit.score == pytest.approx(hit.vector_share + hit.bm25_share) for hit in result)


def test_a_weak_match_does_not_outvote_the_vectors():
    strength = HELD_BY_TWO / (HELD_BY_TWO + HELD_BY_NONE)
    match = 0.8 * math.sqrt(strength * math.sqrt(strength))
    evidence = (HELD_BY_TWO / (2.5 * math.log(1 + 4.5 / 1.5))) ** 2
    scores = {hit.id: hit.score for hit in search("y unknown")}
    assert list(scores)[:2] == ["c", "b"]
    assert scores["a"] == pytest.approx(0.7 * match * max(evidence, strength**2))
    assert search("y unknown", fusion="minmax")[0].score == pytest.approx(0.7)


def test_the_side_with_fewer_contenders_is_trusted_more():
    def trust(matches, gap):
        texts = [f"{'x' if number < matches else 'y'} {number}" for number in range(20)]
        documents = [Document(text, id=text) for text in texts]
        scores = [1, *[1 - gap] * 18, 0]
        store = Unknown()
        store.similarity_search_with_score = lambda *_, **__: list(
            zip(documents, scores, strict=True)
        )
        return HybridRetriever.from_retriever(store.as_retriever()).explain("x").trust

    assert trust(matches=5, gap=1).contrast == pytest.approx(1)
    assert trust(matches=10, gap=1).contrast == pytest.approx(math.sqrt(5 / 10))
    assert trust(matches=1, gap=0.5).contrast == pytest.approx(math.sqrt(10 / 5))
    assert trust(matches=1, gap=0.5).value == 1


def test_rrf_by_hand():
    expected = [("b", 1 / 62), ("a", 0.7 / 61), ("d", 0.7 / 62), ("c", 0.3 / 61), ("e", 0.3 / 63)]
    assert table(search("x y", fusion="rrf")) == expected
    assert search("x y", fusion="rrf", rrf_k=0)[0].score == pytest.approx(0.7)


def test_the_last_of_a_full_bm25_list_counts_as_zero():
    assert table(search("x y", k=2, fetch_k=2)) == [("a", 0.56), ("c", 0.3)]


def test_a_vector_hit_outside_the_bm25_list_keeps_its_true_score():
    hit = next(
        hit for hit in search("x y", k=1, fetch_k=1, store=Similarities(d=1), vector_weight=0.9)
    )
    assert (hit.id, hit.bm25_rank, hit.bm25_score) == ("d", None, pytest.approx(HELD_BY_TWO))


def test_reranking_runs_from_the_lowest_candidate():
    result = search("x y", Similarities(b=0.9, a=0.1), candidates="vector")
    assert table(result) == [("a", 0.56), ("b", 0.3)]
    assert (result.status.candidates, result.status.reason) == ("vector", 'candidates="vector"')


def test_equal_bm25_scores_all_count_in_full():
    assert table(search("x", Similarities(a=2, b=1), candidates="vector")) == [
        ("a", 0.86),
        ("b", 0.56),
    ]


def test_a_passage_that_only_bm25_found_loses_a_tie():
    assert [
        hit.id for hit in search("v", Similarities(c=1), vector_weight=0.5, fusion="minmax")
    ] == ["c", "d"]


def test_a_side_with_no_weight_adds_no_candidates():
    assert [hit.id for hit in search("x y", vector_weight=1)] == ["c", "b", "e"]
    assert {hit.id for hit in search("x y", bm25_weight=1)} == {"a", "b", "d"}


def test_two_weights_are_scaled_to_one():
    assert table(search("x y", vector_weight=3, bm25_weight=7)) == table(search("x y"))


def test_a_side_votes_once():
    repeated = [DOCUMENTS[id] for id in "ccbc"]
    assert [kept.id for kept in BM25Reranker().compress_documents(repeated, "nothing")] == [
        "c",
        "b",
    ]
    result = HybridRetriever.from_retriever(RunnableLambda(lambda _: repeated)).search("nothing")
    assert [(hit.id, hit.vector_rank) for hit in result] == [("c", 1), ("b", 2)]


BY_RANK = [1, 1 - math.log(2) / math.log(4), 1 - math.log(3) / math.log(4)]


@pytest.mark.parametrize(
    ("scores", "store", "values"),
    [
        ([0.9, 0.8, 0.5], Unknown, [1, 0.75, 0]),
        ([0.5, 0.6, 0.9], Unknown, [1, 0.75, 0]),
        ([-3, -1, 5], Distances, [1, 0.75, 0]),
        ([0.2], Unknown, [1]),
        ([2, 2, 2], Distances, [1, 1, 1]),
        ([0.5, 0.6, 0.9], Similarities, BY_RANK),
        ([0.9, 0.1, 0.5], Unknown, BY_RANK),
        ([0.9, None, 0.5], Unknown, BY_RANK),
        ([math.inf, math.nan, 0], Unknown, BY_RANK),
        ([], Unknown, []),
    ],
)
def test_vector_values_never_contradict_the_order(scores, store, values):
    scored = dict(zip("abc", scores, strict=False))
    retriever = HybridRetriever.from_retriever(store(**scored).as_retriever(), vector_weight=1)
    assert table(retriever.search("nothing")) == list(zip(scored, values, strict=True))
