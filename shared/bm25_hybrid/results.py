"""What a search returns."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from .display import Block, Displayable, Table, shortened
from .metadata_keys import SOURCE_KEYS
from .passage import Passage, first_text

REFUSED = "The best match is weaker than min_strength or min_similarity."


class _Result(Displayable):
    """Something that prints as a table, and that pydantic and FastAPI turn into JSON."""

    __slots__ = ()

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type, handler: object) -> dict[str, Any]:
        return {"type": "any", "serialization": {"type": "function-plain", "function": _plain}}


class Hit(_Result):
    """One passage that a search returned, with the rank and score that each side gave it.

    Attributes:
        id: the passage's id.
        score: the fused score, from 0 to 1. `vector_share` and `bm25_share` add up to it.
        vector_rank: from 1; None where the vector side did not return it.
        vector_score: as the store gave it, which may be a distance.
        bm25_rank: from 1; None outside BM25's top `fetch_k`.
        rerank_score: from the `reranker`, which then decides the order; None without one.
        fused_rank: from 1, before the `reranker`; None without one.
        copies: the ids of the other candidates that have the same text, spacing aside.
        shared: the passage that the core itself holds. Use `passage`, which is safe to edit.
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
        "copies",
    )
    __slots__ = ("_copy", "id", "score", "shared", *_SIDES)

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
        copies: Iterable[str] = (),
    ) -> None:
        self.shared = passage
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
        self.copies = list(copies)

    @property
    def final_score(self) -> float:
        """The score that the hits are ordered by."""
        return self.score if self.rerank_score is None else self.rerank_score

    @property
    def passage(self) -> Passage:
        """The id, text and metadata. It is a copy, so editing it changes nothing stored."""
        if self._copy is None:
            self._copy = self.shared.copy()
        return self._copy

    def to_dict(self) -> dict[str, Any]:
        """The id, text, metadata, score and each side's figures, as values that JSON can hold."""
        passage = self.passage
        values = {"id": self.id, "text": passage.text, "metadata": passage.metadata}
        return {k: _plain(v) for k, v in (values | {"score": self.score} | self.sides()).items()}

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        """The items of `to_dict`. FastAPI reads an object that it does not know with `dict`."""
        return iter(self.to_dict().items())

    def sides(self) -> dict[str, Any]:
        """Each side's rank, score and share, the reranker's verdict and the copies, by name."""
        return {name: getattr(self, name) for name in self._SIDES}

    def of(self, passage: Passage) -> "Hit":
        """A hit with the same figures for another version of the passage."""
        return Hit(passage, self.score, **self.sides())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hit) and (self.score, self.sides(), self.passage) == (
            other.score,
            other.sides(),
            other.passage,
        )

    def __repr__(self) -> str:
        source, text = _described(self)
        ranks = f"vector_rank={self.vector_rank}, bm25_rank={self.bm25_rank}"
        return f"Hit(id={self.id!r}, score={self.score:.4g}, {ranks}, {source=}, {text=})"

    def _blocks(self) -> list[Block]:
        return [_table([self])]


@dataclass(frozen=True, slots=True)
class Status:
    """How a search went: which sides answered, and how far its hits can be trusted."""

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
    """How many vector candidates are lacking, as a store or a wrapped retriever gives no more."""
    refused: bool = False
    """Nothing reached `min_strength` or `min_similarity`."""
    version: str | None = None
    """The index's version."""
    behind: bool = False
    """The index is known to lack some of what the store holds, so no word is called missing."""

    @property
    def is_fallback(self) -> bool:
        """Whether the vector side failed, so that the hits come from BM25 alone."""
        return self.vector in ("timeout", "error")

    def to_dict(self) -> dict[str, Any]:
        """Every field by name."""
        return {name: getattr(self, name) for name in self.__slots__}


# FastAPI encodes a dataclass by its fields, but a plain list without its attributes.
@dataclass(init=False, repr=False, eq=False)
class SearchResult(_Result, list[Hit]):
    """A list of the hits, best first, that also says how the search went.

    It prints as a table in a terminal and a notebook, and a FastAPI route can return it.

    Attributes:
        hits: the same hits as a plain list.
        status: which sides answered, and whether the store confirmed the hits.
        strength: how fully the best passage matches the query's words; about 1 for all of them.
        missing: the query's words and identifiers that no visible passage holds.
        read_as: what the hits have for a typo, a partial code or another absent spelling.

    Example:
        >>> result = retriever.search("华东区退货率")
        >>> result[0].passage.text, result[0].bm25_rank, result.missing
    """

    status: Status
    strength: float
    missing: tuple[str, ...]
    read_as: dict[str, str]
    hits: list[Hit] = property(list)  # type: ignore[assignment]  # noqa: RUF009

    def __init__(
        self,
        hits: Iterable[Hit],
        status: Status,
        strength: float,
        missing: tuple[str, ...],
        read_as: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(hits)
        self.status = status
        self.strength = strength
        self.missing = missing
        self.read_as = dict(read_as or {})

    def to_dict(self) -> dict[str, Any]:
        """Every attribute, as values that JSON can hold."""
        return {name: _plain(getattr(self, name)) for name in self.__dataclass_fields__}

    def _blocks(self) -> list[Block]:
        status = self.status
        notes = {
            f"Not found: {', '.join(self.missing)}.": self.missing,
            **{f"Read {typed} as {meant}.": True for typed, meant in self.read_as.items()},
            REFUSED: status.refused,
            "The vector side did not answer, so BM25 searched alone.": status.is_fallback,
            "The keyword index did not answer.": status.bm25 == "unavailable",
            "The store has not confirmed these hits.": not status.confirmed,
            "The index is behind its store.": status.behind,
            f"The vector side was {status.shortfall} candidates short.": status.shortfall,
        }
        return [_table(self) if self else "No hits.", *filter(notes.get, notes)]


def _table(hits: list[Hit]) -> Table:
    """A row for each hit. A dash marks a side that did not rank it."""
    header = ["Source", "Text", "Score", "Vector rank", "BM25 rank"]
    rows = []
    for hit in hits:
        source, text = _described(hit)
        ranks = (str(rank or "-") for rank in (hit.vector_rank, hit.bm25_rank))
        rows.append([source or hit.id, text, f"{hit.final_score:.3f}", *ranks])
    if any(hit.copies for hit in hits):
        header.append("Copies")
        for row, hit in zip(rows, hits, strict=True):
            row.append(str(len(hit.copies) or "-"))
    return Table(header, rows, word_columns=2)


def _described(hit: Hit) -> tuple[str | None, str]:
    """The end of the hit's source, if it has one, and the start of its text."""
    metadata, text = hit.passage.metadata, shortened(" ".join(hit.passage.text.split()), 40)
    source = first_text(metadata, SOURCE_KEYS)
    return source and shortened(source[::-1], 30)[::-1], text


def _plain(value: Any) -> Any:
    """A value as JSON can hold it. Loaders put dates, paths, arrays and NaN in metadata."""
    if isinstance(value, Hit | SearchResult | Status):
        return value.to_dict()
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str | int | None):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
