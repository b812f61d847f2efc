"""An explanation as plain data."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from ..results import Status
from . import render
from .render import Span

Reason = Literal[
    "returned",
    "not indexed",
    "filtered out",
    "no word in common",
    "not a candidate",
    "outranked",
    "refused",
    "copy",
    "source full",
    "too alike",
]


@dataclass(frozen=True, slots=True)
class Trust:
    """How far one search believes BM25: the factor on every hit's keyword value."""

    match: float
    """How well the best passage matches: 0.8 for a full match in a passage of average length."""
    evidence: float
    """Below 1 if that match is so slight that it may be chance."""
    contrast: float
    """Above 1 if BM25's best stand out more than the vector side's do."""
    lead: float
    """The least that the trust can be: the share of the query that rare identifiers have."""
    value: float = field(init=False)
    """The product of the first three, kept between `lead` and 1."""

    def __post_init__(self) -> None:
        product = self.match * self.evidence * self.contrast
        object.__setattr__(self, "value", min(max(product, self.lead), 1.0))


@dataclass(frozen=True, slots=True)
class WordScore:
    """What one of the query's words gave one passage."""

    word: str
    synonym: str | None
    """The synonym or other spelling that scored in its place."""
    score: float
    frequency: int
    """How often the passage holds it whole; 0 where only parts match."""
    idf: float
    """The word's idf, which for a word of several terms is their weighted mean."""
    doc_count: int
    """How many of the passages that the filter admits hold it."""
    spans: list[Span]
    """Offsets into the passage's original text."""
    field_spans: dict[str, list[Span]]
    """Offsets into metadata values, such as "title" or "tags[1]"."""
    bonus: float = 0.0
    """The part of `score` that is for holding a rare identifier, or the number as a heading."""


@dataclass(frozen=True, slots=True)
class HitExplanation:
    """How one hit got its score.

    The two shares add up to `score`, and the words' scores add up to `bm25_score`.
    """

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
    copies: list[str] = field(default_factory=list)
    """The ids of the other candidates with the same text."""
    coverage: float = 0.0
    """The share of the query's weight that it holds at all."""

    @property
    def spans(self) -> list[Span]:
        """Where the query's words stand in `text`, as sorted (start, end) offsets."""
        return sorted(span for word in self.words for span in word.spans)


@dataclass(frozen=True, slots=True)
class Expected:
    """What became of the passage that the caller expected."""

    id: str
    reason: Reason
    message: str
    rank: int | None = None
    """Its rank among all the fused candidates."""
    vector_rank: int | None = None
    bm25_rank: int | None = None
    passage_words: list[str] | None = None
    """How its text was analysed, where it has no word in common with the query."""
    hit: HitExplanation | None = None
    source: str | None = None
    """The source in full, if one was named. `id` is then its best passage."""


@dataclass(frozen=True, slots=True, repr=False)
class Explanation:
    """Why a search returned what it did, as `explain` on an index or a retriever gives it.

    Print it in a terminal, display it in a notebook, or log `to_dict()`.

    Attributes:
        query: the text that was searched for.
        typed_words: the query's words as they were typed.
        query_words: the same words as they were analysed, folded and stemmed.
        hits: how each hit got its score, best first.
        strength: the best BM25 score as a share of what a full match would score.
        missing: the query's content words that no passage holds.
        status: how each side of the search fared.
        expected: what became of the expected passage, if one was named.
        trust: how far the default fusion believed BM25, if BM25 matched.
        read_as: what the hits have for a typo, a partial code or another absent spelling.

    Example:
        explanation = index.explain("退货率", expected="a1")
        print(explanation.expected.reason, explanation.hits[0].words[0].score)
    """

    query: str
    typed_words: list[str]
    query_words: list[str]
    hits: list[HitExplanation]
    strength: float
    missing: list[str]
    status: Status
    expected: Expected | None = None
    trust: Trust | None = None
    read_as: dict[str, str] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """The whole explanation as dicts, lists, strings and numbers, ready for `json.dumps`."""
        return dict(_as_json(asdict(self)))

    def __repr__(self) -> str:
        return render.as_text(self)

    def _repr_html_(self) -> str:
        return render.as_html(self)


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    return list(map(_as_json, value)) if isinstance(value, list | tuple) else value
