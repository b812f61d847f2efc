import math

import pytest

from bm25_hybrid import Analyzer, Passage
from bm25_hybrid.mirror.store import PassageStore
from bm25_hybrid.ranking.fusion import vector_values
from bm25_hybrid.ranking.pipeline import Pipeline
from bm25_hybrid.ranking.steps import Question
from bm25_hybrid.vector.source import GivenHits, Page, VectorHit, VectorSource

TEXTS = {"a": "x y", "b": "x z", "c": "w w", "d": "y v", "e": "u u"}
PASSAGES = {id: Passage(id, text) for id, text in TEXTS.items()}
# Every passage has two tokens, so a term that it holds once scores its idf.
HELD_BY_TWO, HELD_BY_NONE = math.log(1 + 3.5 / 2.5), math.log(1 + 5.5 / 0.5)


class Listed(VectorSource, PassageStore):
    can_look_up = True

    def __init__(self, **scores):
        self.hits = [VectorHit(PASSAGES[id], score) for id, score in scores.items()]

    def search(self, query):
        return Page(self.hits[: query.k], False)

    def passages(self):
        return PASSAGES.values()

    def lookup(self, ids):
        return [PASSAGES[id] for id in ids]


def search(query, source=None, **options):
    source = source or Listed(c=0.9, b=0.5, e=0.1)
    pipeline = Pipeline.build(source, source, analyzer=Analyzer(tokenizer=str.split), **options)
    return pipeline.search(Question(query))


def table(result):
    return [(hit.id, pytest.approx(hit.score)) for hit in result]


def test_the_default_by_hand():
    result = search("x y")
    assert table(result) == [("a", 0.7), ("b", 0.15 + 0.35), ("d", 0.35), ("c", 0.3), ("e", 0)]
    assert result.strength == pytest.approx(1)
    assert [(hit.vector_rank, hit.bm25_rank) for hit in result] == [
        (None, 1),
        (2, 2),
        (None, 2),
        (1, None),
        (3, None),
    ]
    assert all(hit.score == pytest.approx(hit.vector_share + hit.bm25_share) for hit in result)


def test_a_weak_match_does_not_outvote_the_vectors():
    strength = HELD_BY_TWO / (HELD_BY_TWO + HELD_BY_NONE)
    assert table(search("y unknown", k=2)) == [
        ("c", 0.3),
        (search("y unknown")[1].id, 0.7 * strength),
    ]
    assert search("y unknown", fusion="minmax")[0].score == pytest.approx(0.7)


def test_rrf_by_hand():
    expected = [("b", 1 / 62), ("a", 0.7 / 61), ("d", 0.7 / 62), ("c", 0.3 / 61), ("e", 0.3 / 63)]
    assert table(search("x y", fusion="rrf")) == expected
    assert search("x y", fusion="rrf", rrf_k=0)[0].score == pytest.approx(0.7)


def test_the_last_of_a_full_bm25_list_counts_as_zero():
    assert table(search("x y", k=2, fetch_k=2)) == [("a", 0.7), ("c", 0.3)]


def test_a_vector_hit_outside_the_bm25_list_keeps_its_true_score():
    hit = next(hit for hit in search("x y", k=1, fetch_k=1, source=Listed(d=1), vector_weight=0.9))
    assert (hit.id, hit.bm25_rank, hit.bm25_score) == ("d", None, pytest.approx(HELD_BY_TWO))


def test_reranking_runs_from_the_lowest_candidate():
    result = search("x y", Listed(b=0.9, a=0.1), candidates="vector")
    assert table(result) == [("a", 0.7), ("b", 0.3)]
    assert (result.status.candidates, result.status.reason) == ("vector", 'candidates="vector"')


def test_equal_bm25_scores_all_count_in_full():
    assert table(search("x", Listed(a=2, b=1), candidates="vector")) == [("a", 1), ("b", 0.7)]


def test_a_passage_that_only_bm25_found_loses_a_tie():
    assert [hit.id for hit in search("v", Listed(c=1), vector_weight=0.5)] == ["c", "d"]


def test_a_side_with_no_weight_adds_no_candidates():
    assert [hit.id for hit in search("x y", vector_weight=1)] == ["c", "b", "e"]
    assert {hit.id for hit in search("x y", bm25_weight=1)} == {"a", "b", "d"}


def test_two_weights_are_scaled_to_one():
    assert table(search("x y", vector_weight=3, bm25_weight=7)) == table(search("x y"))


def test_a_side_votes_once():
    hits = [VectorHit(PASSAGES[id], None) for id in "ccbc"]
    result = Pipeline.build(GivenHits()).rerank("nothing", hits)
    assert [(hit.id, hit.vector_rank) for hit in result] == [("c", 1), ("b", 2)]


BY_RANK = [1, 1 - math.log(2) / math.log(4), 1 - math.log(3) / math.log(4)]


@pytest.mark.parametrize(
    ("scores", "is_distance", "values"),
    [
        ([0.9, 0.8, 0.5], None, [1, 0.75, 0]),
        ([0.5, 0.6, 0.9], None, [1, 0.75, 0]),
        ([-3, -1, 5], True, [1, 0.75, 0]),
        ([0.2], None, [1]),
        ([2, 2, 2], True, [1, 1, 1]),
        ([0.5, 0.6, 0.9], False, BY_RANK),
        ([0.9, 0.1, 0.5], None, BY_RANK),
        ([0.9, None, 0.5], None, BY_RANK),
        ([math.inf, math.nan, 0], None, BY_RANK),
        ([], None, []),
    ],
)
def test_vector_values_never_contradict_the_order(scores, is_distance, values):
    assert vector_values(scores, is_distance) == pytest.approx(values)
