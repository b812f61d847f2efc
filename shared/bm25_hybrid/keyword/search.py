"""BM25 alone, from matches to a result."""

from .. import checks
from ..results import Hit, SearchResult, Status
from .matches import Matches


def keyword_hits(matches: Matches, count: int) -> list[Hit]:
    return [
        Hit(passage, score, None, None, 0.0, rank, score, score)
        for rank, (passage, score) in enumerate(matches.top(count), start=1)
    ]


def keyword_result(matches: Matches, k: int, min_strength: float) -> SearchResult:
    top = keyword_hits(matches, checks.count("k", k))
    strength = matches.strength(hit.id for hit in top[:1])
    refused = strength < checks.number("min_strength", min_strength)
    version = matches.corpus.reader.settings.version
    status = Status(
        "unused", "matched" if top else "no match", "bm25", refused=refused, version=version
    )
    return SearchResult([] if refused else top, status, strength, matches.missing())
