"""`min_similarity`: which candidates one side or the other vouches for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..keyword.searcher import Searcher
from ..results import Hit
from ..stores.protocol import VectorHit

OUTAGE_STRENGTH = 0.5
"""Half of a full match. It stands in for `min_similarity` alone while the vector side is down."""


@dataclass(slots=True)
class Direction:
    """Whether a source's scores are distances, as its hits last showed by their order.

    One hit or a tie shows nothing, so the last answer that did is remembered. Until there is one,
    higher is taken to be better.
    """

    is_distance: bool = False

    def sign(self, declared: bool | None, hits: Sequence[VectorHit]) -> int:
        """The factor, 1 or -1, that makes a higher score of these hits the better one."""
        is_distance = self.is_distance if declared is None else declared
        if declared is None:
            scores = [hit.score for hit in hits if hit.score is not None]
            if scores and scores[0] != scores[-1]:
                is_distance = self.is_distance = scores[0] < scores[-1]
        return -1 if is_distance else 1


def require_scores(hits: Sequence[VectorHit]) -> None:
    """Raise if the vector side gave hits but no scores, so that `min_similarity` cannot hold."""
    if hits and all(hit.score is None for hit in hits):
        raise ValueError(
            "min_similarity needs the vector side's scores, and these hits came without any. "
            "Search the store itself or its plain similarity retriever, or use min_strength alone."
        )


def strength_of(hit: Hit, searcher: Searcher) -> float:
    """How fully this hit matches the query's words, on the scale of `min_strength`."""
    return searcher.strength(hit.id, hit.bm25_score) if hit.bm25_score else 0.0


def vouched(
    hits: Iterable[Hit], searcher: Searcher, sign: int, min_similarity: float, min_strength: float
) -> list[Hit]:
    """The hits that reach `min_similarity`, or else `min_strength` if that is above 0."""
    return [
        hit
        for hit in hits
        if (hit.vector_score is not None and sign * hit.vector_score >= sign * min_similarity)
        or (min_strength and strength_of(hit, searcher) >= min_strength)
    ]
