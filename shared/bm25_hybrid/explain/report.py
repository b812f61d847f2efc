"""An explanation as plain data."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from ..results import Status
from . import render
from .spans import Span

Reason = Literal[
    "returned",
    "not indexed",
    "filtered out",
    "no word in common",
    "not a candidate",
    "outranked",
    "refused",
]


@dataclass(frozen=True, slots=True)
class WordScore:
    """What one of the query's words gave one passage."""

    word: str
    synonym: str | None
    """The synonym that scored in its place."""
    score: float
    frequency: int
    """How often the passage holds it whole; 0 where only parts match."""
    idf: float
    """For a word of several terms, their weighted mean."""
    doc_count: int
    """How many of the passages that the filter admits hold it."""
    spans: list[Span]
    """Offsets into the passage's original text."""
    field_spans: dict[str, list[Span]]
    """Offsets into metadata values, such as "title" or "tags[1]"."""


@dataclass(frozen=True, slots=True)
class HitExplanation:
    """The shares add up to `score`, and the words' scores to `bm25_score`."""

    id: str
    text: str
    score: float
    vector_rank: int | None
    vector_score: float | None
    vector_share: float
    bm25_rank: int | None
    bm25_score: float
    bm25_share: float
    boost: float
    """The factor from `metadata_boosts`, which the words' scores include."""
    words: list[WordScore]
    rerank_score: float | None = None
    fused_rank: int | None = None
    """Its place before the reranker, if that saw it."""

    @property
    def spans(self) -> list[Span]:
        return sorted(span for word in self.words for span in word.spans)


@dataclass(frozen=True, slots=True)
class Expected:
    """What became of the passage that the caller expected."""

    id: str
    reason: Reason
    message: str
    rank: int | None = None
    """Among all the fused candidates."""
    vector_rank: int | None = None
    bm25_rank: int | None = None
    passage_words: list[str] | None = None
    """How its text was analysed, where it has no word in common with the query."""
    hit: HitExplanation | None = None


@dataclass(frozen=True, slots=True, repr=False)
class Explanation:
    """Print it in a terminal, display it in a notebook, or log `to_dict()`."""

    query: str
    typed_words: list[str]
    query_words: list[str]
    """As analysed: folded and stemmed."""
    hits: list[HitExplanation]
    strength: float
    missing: list[str]
    status: Status
    expected: Expected | None = None

    def to_dict(self) -> dict[str, Any]:
        """Only values that JSON can hold."""
        return dict(_as_json(asdict(self)))

    def __repr__(self) -> str:
        return render.as_text(self)

    def _repr_html_(self) -> str:
        return render.as_html(self)


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(each) for key, each in value.items()}
    return list(map(_as_json, value)) if isinstance(value, list | tuple) else value
