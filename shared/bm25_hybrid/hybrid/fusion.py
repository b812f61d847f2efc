"""Fusion: both sides' scores put on one scale and weighed. docs/ranking.md gives the outline.

A fusion rule is a branch of `side_values`, under a name listed in `options.Fusion`. Searches,
explanations and tuning all go through it.

The factors of trust, of which the first two describe BM25's best passage:

    match      0.8 * sqrt(strength * sqrt(coverage)), as a fuller match is more often right.
    evidence   The square of its coverage, or of its share of a sure match if that is more, as one
               word can match by chance. A sure match is 2.5 words that no other passage has, or
               words whose idf adds up to 10. A query with a rare name, or of nothing but rare
               words, is not marked down.
    contrast   sqrt(sum of vector values / sum of keyword values), with each sum at least 5. Each
               sum counts a side's contenders, and the side with fewer knows more.
    lead       The share of the query that rare identifiers have, as all their holders are right.

Keyword values run from the last of BM25's `fetch_k` up to its best, or from 0 when fewer match.
Without usable scores, the value of n vector hits is 1 - ln(rank) / ln(n + 1).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import NamedTuple, assert_never

import numpy as np
from numpy.typing import NDArray

from ..explain.report import Trust
from ..keyword.searcher import Searcher
from ..passage import Passage
from ..results import Hit
from ..stores.protocol import VectorHit
from .options import Options

# BM25's trust for a full match, where both sides have as many contenders.
_FULL_TRUST = 0.8
# A side with no more contenders than this has made its choice.
_FEW_CONTENDERS = 5


class KeywordSide(NamedTuple):
    """What BM25 brings to the fusion."""

    passages: Sequence[Passage]
    """BM25's own candidates, best first."""
    scores: Mapping[str, float]
    """The BM25 score of every candidate that matches, whichever side found it."""
    coverage: Mapping[str, float]
    """The share of the query that each of those holds."""
    ranks: Mapping[str, int]
    is_full: bool
    """Whether BM25 ranked as many as it could, so that the last of them counts as 0."""
    strength: float
    trust: Trust
    """How far the best match can be believed, before it is compared with the vector side."""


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
    if not ordered:
        return KeywordSide([], {}, {}, {}, False, 0.0, Trust(0.0, 0.0, 1.0, 0.0))
    coverage, weight = searcher.scorer.coverage(scores), searcher.weight
    best = max(scores, key=lambda id: scores[id] * math.sqrt(coverage[id]))
    best_strength = searcher.strength(best, scores[best])
    trust = Trust(
        match=_FULL_TRUST * math.sqrt(best_strength * math.sqrt(coverage[best])),
        evidence=weight.evidence(coverage[best]),
        contrast=1.0,
        lead=min(weight.lead, best_strength),
    )
    strength = searcher.strength(*ordered[0])
    return KeywordSide(top, scores, coverage, ranks(ordered), is_full, strength, trust)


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


def scaled(scores: Mapping[str, float], keyword: KeywordSide) -> dict[str, float]:
    """Keyword scores, scaled from 1 for the best down to 0 for the last that BM25 ranked."""
    lowest = min((scores[id] for id in keyword.ranks), default=0.0)
    low, high = lowest if keyword.is_full else min(lowest, 0.0), max(scores.values(), default=0.0)
    return {id: min_max(score, low, high) for id, score in scores.items()}


def trusted(vector: Sequence[float], keyword: KeywordSide) -> tuple[dict[str, float], Trust]:
    """The keyword matches' values before trust, and that trust, given the vector side's values.

    A passage that holds most of the query beats one that repeats a part of it. A side's values add
    up to about the number of its contenders, and the side that has fewer knows more.
    """
    # Coverage says little where no passage has much, as when the asker has other words for things.
    power = max(keyword.coverage.values(), default=0.0) / 2
    covered = {id: score * keyword.coverage[id] ** power for id, score in keyword.scores.items()}
    values = scaled(covered, keyword)
    theirs, ours = math.fsum(vector), math.fsum(values[id] for id in keyword.ranks)
    contrast = math.sqrt(max(theirs, _FEW_CONTENDERS) / max(ours, _FEW_CONTENDERS))
    return values, replace(keyword.trust, contrast=contrast)


def side_values(
    vector: Sequence[VectorHit], is_distance: bool | None, keyword: KeywordSide, options: Options
) -> tuple[list[float], dict[str, float]]:
    """The value from 0 to 1 of each vector hit, in order, and of each keyword match, by id."""
    if options.fusion == "rrf":
        # Cormack, Clarke and Büttcher's reciprocal rank fusion, with a weight for each side.
        by_rank = [1 / (options.rrf_k + rank) for rank in range(1, len(vector) + 1)]
        return by_rank, {id: 1 / (options.rrf_k + rank) for id, rank in keyword.ranks.items()}
    vector_side = vector_values([hit.score for hit in vector], is_distance)
    if options.fusion == "minmax":
        return vector_side, scaled(keyword.scores, keyword)
    if options.fusion == "strength":
        values, trust = trusted(vector_side, keyword)
        return vector_side, {id: trust.value * value for id, value in values.items()}
    assert_never(options.fusion)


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
