"""Fusion: both sides' scores put on one scale and weighed. docs/ranking.md gives the reasons.

A fusion rule is a branch of `side_values`, under a name listed in `options.Fusion`. Searches,
explanations and tuning all go through it.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple, assert_never

import numpy as np
from numpy.typing import NDArray

from ..keyword.searcher import Searcher
from ..passage import Passage
from ..results import Hit
from ..stores.protocol import VectorHit
from .options import Options


class KeywordSide(NamedTuple):
    """What BM25 brings to the fusion."""

    passages: Sequence[Passage]
    """BM25's own candidates, best first."""
    scores: Mapping[str, float]
    """The BM25 score of every candidate that matches, whichever side found it."""
    ranks: Mapping[str, int]
    floor: float
    """The score that counts as 0."""
    strength: float


def keyword_side(searcher: Searcher, vector: Sequence[VectorHit], depth: int) -> KeywordSide:
    """BM25's scores for the vector hits, and its own best `depth`, which is 0 for re-ranking."""
    scores = searcher.scores(hit.passage.id for hit in vector)
    if depth:
        top, top_scores = searcher.top_k(depth)
        ordered = list(zip([passage.id for passage in top], top_scores, strict=True))
        scores.update(ordered)
        is_full = len(top) == depth
    else:
        top, ordered = [], sorted(scores.items(), key=lambda scored: -scored[1])
        is_full = len(scores) == len(vector)
    lowest = ordered[-1][1] if ordered else 0.0
    strength = searcher.strength(*ordered[0]) if ordered else 0.0
    floor = lowest if is_full else min(lowest, 0.0)
    return KeywordSide(top, scores, ranks(ordered), floor, strength)


def vector_values(scores: Sequence[float | None], is_distance: bool | None) -> list[float]:
    """The vector hits' scores, scaled from 1 for the first hit down to 0.

    The store's order is the authority, so ranks stand in for scores that are absent or disagree.
    """
    count = len(scores)
    known = [score for score in scores if score is not None and math.isfinite(score)]
    if known and len(known) == count:
        if known[0] < known[-1] if is_distance is None else is_distance:
            known = [-score for score in known]
        if all(left >= right for left, right in pairwise(known)):
            return [min_max(score, known[-1], known[0]) for score in known]
    return [1 - math.log(rank) / math.log(count + 1) for rank in range(1, count + 1)]


def min_max(score: float, low: float, high: float) -> float:
    """The score's place between `low` and `high`, from 0 to 1."""
    if score >= high:
        return 1.0
    return (score - low) / (high - low) if score > low else 0.0


def ranks(ordered: Sequence[tuple[str, float]]) -> dict[str, int]:
    """The rank of each id, from 1. Equal scores share a rank."""
    first: dict[float, int] = {}
    return {id: first.setdefault(score, rank) for rank, (id, score) in enumerate(ordered, start=1)}


def side_values(
    vector: Sequence[VectorHit], is_distance: bool | None, keyword: KeywordSide, options: Options
) -> tuple[list[float], dict[str, float]]:
    """The value from 0 to 1 of each vector hit, in order, and of each keyword match, by id."""
    if options.fusion == "rrf":
        # Cormack, Clarke and Büttcher's reciprocal rank fusion, with a weight for each side.
        vector_side = [1 / (options.rrf_k + rank) for rank in range(1, len(vector) + 1)]
        bm25_side = {id: 1 / (options.rrf_k + rank) for id, rank in keyword.ranks.items()}
    elif options.fusion == "strength" or options.fusion == "minmax":
        vector_side = vector_values([hit.score for hit in vector], is_distance)
        best = max(keyword.scores.values(), default=0.0)
        trust = min(1.0, keyword.strength) if options.fusion == "strength" else 1.0
        bm25_side = {
            id: trust * min_max(score, keyword.floor, best) for id, score in keyword.scores.items()
        }
    else:
        assert_never(options.fusion)
    return vector_side, bm25_side


class Fused(NamedTuple):
    """Candidates fused in several ways. The arrays go by fusion, pair of weights and candidate."""

    passages: list[Passage]
    """The vector hits and then BM25's own, which so lose ties to them."""
    vector_shares: NDArray[np.float64]
    bm25_shares: NDArray[np.float64]
    orders: NDArray[np.intp]
    """The candidates' positions, best first, and then -1 for each that is no hit."""


def fuse_all(
    vector: Sequence[VectorHit],
    is_distance: bool | None,
    keyword: KeywordSide,
    fusions: Sequence[Options],
    weights: NDArray[np.float64],
    is_union: bool,
) -> Fused:
    """Fuse both sides under each fusion and each pair of weights, as tuning needs all at once."""
    seen = {hit.passage.id for hit in vector}
    passages = [hit.passage for hit in vector] + [p for p in keyword.passages if p.id not in seen]
    ids = [passage.id for passage in passages]
    v, b = np.zeros((2, len(fusions), 1, len(ids)))
    for position, options in enumerate(fusions):
        values, by_id = side_values(vector, is_distance, keyword, options)
        v[position, 0, : len(vector)] = values
        b[position, 0] = [by_id.get(id, 0.0) for id in ids]
    vector_shares, bm25_shares = weights[:, :1] * v, weights[:, 1:] * b
    keys = np.minimum(vector_shares + bm25_shares, 1.0)
    # With no weight, the vectors add no candidates to a union, and BM25's raw scores decide.
    if not weights[:, 0].all():
        absent = -np.inf if is_union else 0.0
        keys[:, weights[:, 0] == 0] = [keyword.scores.get(id, absent) for id in ids]
    orders = np.argsort(-keys, kind="stable")
    orders[np.sort(-keys) == np.inf] = -1
    return Fused(passages, vector_shares, bm25_shares, orders)


def fuse(
    vector: Sequence[VectorHit],
    is_distance: bool | None,
    keyword: KeywordSide,
    options: Options,
    is_union: bool,
) -> list[Hit]:
    """Every candidate as a hit, best first."""
    weights = np.array([options.weights], np.float64)
    fused = fuse_all(vector, is_distance, keyword, [options], weights, is_union)
    vector_shares, bm25_shares, order = (
        array[0, 0].tolist() for array in (fused.vector_shares, fused.bm25_shares, fused.orders)
    )
    hits = []
    for position in takewhile(lambda position: position >= 0, order):
        passage, is_vector_hit = fused.passages[position], position < len(vector)
        hit = Hit(
            passage,
            min(vector_shares[position] + bm25_shares[position], 1.0),
            vector_rank=position + 1 if is_vector_hit else None,
            vector_score=vector[position].score if is_vector_hit else None,
            vector_share=vector_shares[position],
            bm25_rank=keyword.ranks.get(passage.id),
            bm25_score=keyword.scores.get(passage.id, 0.0),
            bm25_share=bm25_shares[position],
        )
        hits.append(hit)
    return hits
