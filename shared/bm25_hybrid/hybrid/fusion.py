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
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, assert_never

import numpy as np
from numpy.typing import NDArray

from ..explain.report import Trust
from ..keyword.searcher import Searcher
from ..passage import Passage
from ..results import Hit
from ..stores.protocol import VectorHit
from .options import Options
from .selection import Ranking

Floats = NDArray[np.float64]

# BM25's trust for a full match, where both sides have as many contenders.
_FULL_TRUST = 0.8
# A side with no more contenders than this has made its choice.
_FEW_CONTENDERS = 5


class KeywordSide(NamedTuple):
    """What BM25 brings to the fusion. The arrays go by position in `passages`."""

    passages: list[Passage]
    """Every candidate: the vector hits and then BM25's own, which so lose ties to them."""
    top: list[Passage]
    """The candidates that BM25 put forward, best first."""
    is_match: NDArray[np.bool_]
    scores: Floats
    """The BM25 score of each candidate, whichever side found it, and 0 if it does not match."""
    coverage: Floats
    """The share of the query that each one holds, likewise."""
    ranked: NDArray[np.intp]
    """The positions of those that BM25 ranked, best first."""
    is_full: bool
    """Whether BM25 ranked as many as it could, so that the last of them counts as 0."""
    strength: float = 0.0
    trust: Trust = Trust(0.0, 0.0, 1.0, 0.0)
    """How far the best match can be believed, before it is compared with the vector side."""

    def ranks(self) -> NDArray[np.intp]:
        """Each candidate's rank from 1, or 0 if it has none. Equal scores share a rank."""
        ranks, ascending = np.zeros(len(self.scores), np.intp), -self.scores[self.ranked]
        ranks[self.ranked] = ascending.searchsorted(ascending) + 1
        return ranks


def keyword_side(searcher: Searcher, vector: Sequence[VectorHit], depth: int) -> KeywordSide:
    """BM25's scores for the vector hits, and its own best `depth`, which is 0 for re-ranking."""
    passages = [hit.passage for hit in vector]
    positions = {passage.id: position for position, passage in enumerate(passages)}
    top = searcher.top_k(depth)[0] if depth else []
    places = [positions.setdefault(passage.id, len(positions)) for passage in top]
    passages += [top[rank] for rank, place in enumerate(places) if place >= len(vector)]
    is_match, scores, coverage = searcher.scorer.matches(positions)
    (matches,) = is_match.nonzero()
    ranked = (
        np.array(places, np.intp) if depth else matches[(-scores[matches]).argsort(kind="stable")]
    )
    is_full = len(ranked) == (depth or len(vector))
    if not len(ranked):
        return KeywordSide(passages, top, is_match, scores, coverage, ranked, is_full)
    first, best = ranked.item(0), matches.item((scores * np.sqrt(coverage))[matches].argmax())
    strength, best_strength = (
        searcher.strength(passages[position].id, scores.item(position))
        for position in (first, best)
    )
    trust = Trust(
        match=_FULL_TRUST * math.sqrt(best_strength * math.sqrt(coverage.item(best))),
        evidence=searcher.weight.evidence(coverage.item(best)),
        contrast=1.0,
        lead=min(searcher.weight.lead, best_strength),
    )
    return KeywordSide(passages, top, is_match, scores, coverage, ranked, is_full, strength, trust)


def vector_values(vector: Sequence[VectorHit], is_distance: bool | None) -> Floats:
    """The vector hits' scores, scaled from 1 for the first hit down to 0.

    The store's order is the authority, so ranks stand in for scores that are absent or disagree.
    """
    count, known = len(vector), [hit.score for hit in vector if hit.score is not None]
    if known and len(known) == count and all(map(math.isfinite, known)):
        is_reversed = known[0] < known[-1] if is_distance is None else is_distance
        if known == sorted(known, reverse=not is_reversed):
            scores = np.array(known, np.float64) * (-1.0 if is_reversed else 1.0)
            return min_max(scores, scores.item(-1), scores.item(0))
    last = math.log(count + 1)
    return np.array([1 - math.log(rank) / last for rank in range(1, count + 1)])


def min_max(scores: Floats, low: float, high: float) -> Floats:
    """The place of each score between `low` and `high`, from 0 to 1. None is above `high`."""
    if high <= low:
        return (scores >= high).astype(np.float64)
    return np.maximum(scores - low, 0.0) / (high - low)


def scaled(scores: Floats, keyword: KeywordSide) -> Floats:
    """Keyword scores, scaled from 1 for the best down to 0 for the last that BM25 ranked."""
    if not len(keyword.ranked):
        return np.zeros(len(scores))
    lowest, high = scores[keyword.ranked].min(), scores[keyword.is_match].max()
    return min_max(scores, lowest if keyword.is_full else min(lowest, 0.0), high) * keyword.is_match


def trusted(vector: Floats, keyword: KeywordSide) -> tuple[Floats, Trust]:
    """The keyword values before trust, and that trust, given the vector side's values.

    A passage that holds most of the query beats one that repeats a part of it. A side's values add
    up to about the number of its contenders, and the side that has fewer knows more.
    """
    # Coverage says little where no passage has much, as when the asker has other words for things.
    power = keyword.coverage.max(initial=0.0) / 2
    # Unlike `**`, `float_power` has no faster forms, whose last digit depends on the processor.
    values = scaled(keyword.scores * np.float_power(keyword.coverage, power), keyword)
    theirs, ours = math.fsum(vector.tolist()), math.fsum(values[keyword.ranked].tolist())
    contrast = math.sqrt(max(theirs, _FEW_CONTENDERS) / max(ours, _FEW_CONTENDERS))
    return values, replace(keyword.trust, contrast=contrast)


def side_values(
    vector: Sequence[VectorHit], is_distance: bool | None, keyword: KeywordSide, options: Options
) -> tuple[Floats, Floats]:
    """The vector side's value of each of its hits, and BM25's of each candidate, from 0 to 1."""
    if options.fusion == "rrf":
        # Cormack, Clarke and Büttcher's reciprocal rank fusion, with a weight for each side.
        by_rank = 1 / (options.rrf_k + np.arange(1.0, len(keyword.passages) + 1))
        return by_rank[: len(vector)], np.append(0.0, by_rank)[keyword.ranks()]
    vector_side = vector_values(vector, is_distance)
    if options.fusion == "minmax":
        return vector_side, scaled(keyword.scores, keyword)
    if options.fusion == "strength":
        values, trust = trusted(vector_side, keyword)
        return vector_side, trust.value * values
    assert_never(options.fusion)


class Fused(NamedTuple):
    """Candidates fused in several ways. The arrays go by fusion, pair of weights and candidate."""

    passages: list[Passage]
    vector_shares: Floats
    bm25_shares: Floats
    orders: NDArray[np.intp]
    """The candidates' positions, best first, and then -1 for each that is no hit."""


def fuse_all(
    vector: Sequence[VectorHit],
    is_distance: bool | None,
    keyword: KeywordSide,
    fusions: Sequence[Options],
    weights: Floats,
    is_union: bool,
) -> Fused:
    """Fuse both sides under each fusion and each pair of weights, as tuning needs all at once."""
    v, b = np.zeros((2, len(fusions), 1, len(keyword.passages)))
    for position, options in enumerate(fusions):
        v[position, 0, : len(vector)], b[position] = side_values(
            vector, is_distance, keyword, options
        )
    vector_shares, bm25_shares = weights[:, :1] * v, weights[:, 1:] * b
    orders = (-np.minimum(vector_shares + bm25_shares, 1.0)).argsort(kind="stable")
    # With no weight, the vectors add no candidates to a union, and BM25's raw scores decide.
    if 0 in weights[:, 0].tolist():
        is_hit = keyword.is_match | (not is_union)
        order = np.lexsort((-keyword.scores, ~is_hit))
        orders[:, weights[:, 0] == 0] = np.where(is_hit[order], order, -1)
    return Fused(keyword.passages, vector_shares, bm25_shares, orders)


def fuse(
    vector: Sequence[VectorHit],
    is_distance: bool | None,
    keyword: KeywordSide,
    options: Options,
    is_union: bool,
) -> Ranking:
    """Every candidate, best first."""
    weights = np.array([options.weights], np.float64)
    passages, v, b, orders = fuse_all(vector, is_distance, keyword, [options], weights, is_union)
    order, ranks = orders[orders >= 0].tolist(), keyword.ranks()

    def hit_at(place: int) -> Hit:
        position = order[place]
        is_vector_hit = position < len(vector)
        return Hit(
            passages[position],
            min(v.item(position) + b.item(position), 1.0),
            vector_rank=position + 1 if is_vector_hit else None,
            vector_score=vector[position].score if is_vector_hit else None,
            vector_share=v.item(position),
            bm25_rank=ranks.item(position) or None,
            bm25_score=keyword.scores.item(position),
            bm25_share=b.item(position),
        )

    return Ranking([passages[position] for position in order], hit_at)
