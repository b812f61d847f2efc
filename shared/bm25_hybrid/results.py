"""What a search returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from .passage import Passage


@dataclass(frozen=True, slots=True)
class Hit:
    """A passage with each side's verdict. The two shares add up to `score`."""

    passage: Passage
    score: float
    vector_rank: int | None = None
    """From 1; None where the vector side did not return it."""
    vector_score: float | None = None
    """As the store gave it, which may be a distance."""
    vector_share: float = 0.0
    bm25_rank: int | None = None
    """From 1; None outside BM25's top `fetch_k`."""
    bm25_score: float = 0.0
    bm25_share: float = 0.0

    @property
    def id(self) -> str:
        return self.passage.id

    def sides(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__[2:]}


@dataclass(frozen=True, slots=True)
class Status:
    vector: Literal["answered", "unused", "timeout", "error"]
    """After "timeout" or "error", the hits come from BM25 alone."""
    bm25: Literal["matched", "no match"]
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
