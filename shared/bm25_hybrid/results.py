"""What a search returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from .passage import Passage


class Hit:
    """A passage with each side's verdict. The two shares add up to `score`.

    Attributes:
        vector_rank: from 1; None where the vector side did not return it.
        vector_score: as the store gave it, which may be a distance.
        bm25_rank: from 1; None outside BM25's top `fetch_k`.
        rerank_score: from the `reranker`, which then decides the order; None without one.
        fused_rank: from 1, before the `reranker`; None without one.
    """

    _SIDES = (
        "vector_rank",
        "vector_score",
        "vector_share",
        "bm25_rank",
        "bm25_score",
        "bm25_share",
        "rerank_score",
        "fused_rank",
    )
    __slots__ = ("_copy", "_shared", "id", "score", *_SIDES)

    def __init__(
        self,
        passage: Passage,
        score: float,
        vector_rank: int | None = None,
        vector_score: float | None = None,
        vector_share: float = 0.0,
        bm25_rank: int | None = None,
        bm25_score: float = 0.0,
        bm25_share: float = 0.0,
        rerank_score: float | None = None,
        fused_rank: int | None = None,
    ) -> None:
        self._shared = passage
        self._copy: Passage | None = None
        self.id = passage.id
        self.score = score
        self.vector_rank = vector_rank
        self.vector_score = vector_score
        self.vector_share = vector_share
        self.bm25_rank = bm25_rank
        self.bm25_score = bm25_score
        self.bm25_share = bm25_share
        self.rerank_score = rerank_score
        self.fused_rank = fused_rank

    @property
    def final_score(self) -> float:
        """The score that the hits are ordered by."""
        return self.score if self.rerank_score is None else self.rerank_score

    @property
    def passage(self) -> Passage:
        """A copy, made when first asked for: editing it changes nothing stored."""
        if self._copy is None:
            self._copy = self._shared.copy()
        return self._copy

    def sides(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._SIDES}

    def of(self, passage: Passage) -> "Hit":
        """The same verdict on another version of the passage."""
        return Hit(passage, self.score, **self.sides())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hit) and (self.score, self.sides(), self.passage) == (
            other.score,
            other.sides(),
            other.passage,
        )

    def __repr__(self) -> str:
        ranks = f"vector_rank={self.vector_rank}, bm25_rank={self.bm25_rank}"
        return f"Hit(id={self.id!r}, score={self.score:.4g}, {ranks})"


@dataclass(frozen=True, slots=True)
class Status:
    vector: Literal["answered", "unused", "timeout", "error"]
    """After "timeout" or "error", the hits come from BM25 alone."""
    bm25: Literal["matched", "no match", "unavailable"]
    """After "unavailable", a cluster failed, and BM25 only re-ranked the vector side's hits."""
    candidates: Literal["union", "vector", "bm25"]
    """Which sides could put a passage forward."""
    reason: str | None = None
    """Why only the vector side could."""
    confirmed: bool = True
    """False if a hit comes from the index's word alone, without the store's."""
    shortfall: int = 0
    """How many vector candidates the filter cost, where the store could be read no deeper."""
    refused: bool = False
    """The best match was weaker than `min_strength`."""
    version: str | None = None
    """The index's version."""
    behind: bool = False
    """The index is known to lack some of what the store holds, so no word is called missing."""

    @property
    def is_fallback(self) -> bool:
        return self.vector in ("timeout", "error")

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}


class SearchResult(list[Hit]):
    """The hits, best first, and how they came about.

    Attributes:
        strength: how fully the best passage matches the query's words; about 1 for all of them.
        missing: the query's words and identifiers that no visible passage holds.
    """

    def __init__(
        self, hits: Iterable[Hit], status: Status, strength: float, missing: tuple[str, ...]
    ) -> None:
        super().__init__(hits)
        self.status = status
        self.strength = strength
        self.missing = missing

    @property
    def hits(self) -> list[Hit]:
        return list(self)
