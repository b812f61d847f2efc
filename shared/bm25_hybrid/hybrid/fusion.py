"""Put both sides on one scale and weigh them. docs/ranking.md gives the reasons."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise, repeat
from operator import add, attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..passage import Passage
from ..results import Hit
from ..stores.protocol import VectorHit
from .options import Options


class KeywordSide(NamedTuple):
    passages: Sequence[Passage]
    """The candidates that it puts forward, best first."""
    scores: Mapping[str, float]
    """Of every candidate that matches, whichever side found it."""
    ranks: Mapping[str, int]
    floor: float
    """The score that counts as 0."""
    strength: float


def vector_values(scores: Sequence[float | None], is_distance: bool | None) -> list[float]:
    """From 1 for the first hit down to 0. The order is the authority, not the scores."""
    count = len(scores)
    known = [score for score in scores if score is not None and math.isfinite(score)]
    if known and len(known) == count:
        if known[0] < known[-1] if is_distance is None else is_distance:
            known = [-score for score in known]
        if all(left >= right for left, right in pairwise(known)):
            return [min_max(score, known[-1], known[0]) for score in known]
    return [1 - math.log(rank) / math.log(count + 1) for rank in range(1, count + 1)]


def min_max(score: float, low: float, high: float) -> float:
    if score >= high:
        return 1.0
    return (score - low) / (high - low) if score > low else 0.0


def ranks(ordered: Sequence[tuple[str, float]]) -> dict[str, int]:
    """Equal scores share a rank."""
    first: dict[float, int] = {}
    return {id: first.setdefault(score, rank) for rank, (id, score) in enumerate(ordered, start=1)}


def side_values(
    vector: Sequence[VectorHit], is_distance: bool | None, keyword: KeywordSide, options: Options
) -> tuple[list[float], dict[str, float]]:
    """Before weighing: each vector hit's value, in order, and each keyword match's, by id."""
    if options.fusion == "rrf":
        # Cormack, Clarke and Büttcher's reciprocal rank fusion, with a weight for each side.
        v = [1 / (options.rrf_k + rank) for rank in range(1, len(vector) + 1)]
        b = {id: 1 / (options.rrf_k + rank) for id, rank in keyword.ranks.items()}
    else:
        v = vector_values([hit.score for hit in vector], is_distance)
        best = max(keyword.scores.values(), default=0.0)
        trust = min(1.0, keyword.strength) if options.fusion == "strength" else 1.0
        b = {id: trust * min_max(each, keyword.floor, best) for id, each in keyword.scores.items()}
    return v, b


def keyword_only(vector: Sequence[VectorHit], keyword: KeywordSide) -> list[Passage]:
    """The candidates that follow the vector hits, and so lose ties to them."""
    seen = {each.passage.id for each in vector}
    return [passage for passage in keyword.passages if passage.id not in seen]


def fuse(
    vector: Sequence[VectorHit], is_distance: bool | None, keyword: KeywordSide, options: Options
) -> list[Hit]:
    """Every candidate, best first."""
    v, b = side_values(vector, is_distance, keyword, options)
    vector_weight, bm25_weight = options.weights
    others = keyword_only(vector, keyword)
    passages = [each.passage for each in vector] + others
    ids, absent = [passage.id for passage in passages], [None] * len(others)
    vector_shares = [vector_weight * value for value in v] + [0.0] * len(others)
    bm25_shares = [bm25_weight * b.get(id, 0.0) for id in ids]
    # By columns, in the order of Hit's arguments, which spares two Python calls for each.
    hits = list(
        map(
            Hit,
            passages,
            [total if total < 1 else 1.0 for total in map(add, vector_shares, bm25_shares)],
            [*range(1, len(vector) + 1), *absent],
            [each.score for each in vector] + absent,
            vector_shares,
            map(keyword.ranks.get, ids),
            map(keyword.scores.get, ids, repeat(0.0)),
            bm25_shares,
        )
    )
    if not vector_weight:
        hits.sort(key=attrgetter("bm25_score"), reverse=True)
    # The sort is stable, so ties go to the vector side's order and then to BM25's.
    return sorted(hits, key=attrgetter("score"), reverse=True)


def fused_orders(
    vector: Sequence[VectorHit],
    is_distance: bool | None,
    keyword: KeywordSide,
    fusions: Sequence[Options],
    weights: NDArray[np.float64],
    is_union: bool,
) -> tuple[list[Passage], NDArray[np.intp]]:
    """The order of a search under each fusion and each pair of weights, all at once.

    Returns the candidates, and their positions by fusion, weights and rank; -1 for no hit.
    """
    passages = [hit.passage for hit in vector] + keyword_only(vector, keyword)
    ids = [passage.id for passage in passages]
    v, b = np.zeros((2, len(fusions), 1, len(ids)))
    for at, options in enumerate(fusions):
        values, by_id = side_values(vector, is_distance, keyword, options)
        v[at, 0, : len(vector)] = values
        b[at, 0] = [by_id.get(id, 0.0) for id in ids]
    scores = np.minimum(weights[:, :1] * v + weights[:, 1:] * b, 1.0)
    # A side with weight 0 adds no candidates to a union.
    absent = -np.inf if is_union else 0.0
    scores[:, weights[:, 0] == 0] = [keyword.scores.get(id, absent) for id in ids]
    scores[:, weights[:, 1] == 0, len(vector) :] = -np.inf
    order = np.argsort(-scores, kind="stable")[..., : fusions[0].k]
    return passages, np.where(np.take_along_axis(scores, order, -1) > -np.inf, order, -1)
