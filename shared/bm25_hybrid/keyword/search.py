"""BM25 alone, from matches to a result."""

from .. import checks
from ..results import Hit, SearchResult, Status
from .matches import Matches


def keyword_hits(matches: Matches, count: int, remember: bool = True) -> list[Hit]:
    passages, scores = matches.ranked(count, remember)
    ranked = zip(passages, scores, range(1, count + 1), strict=False)
    return [
        Hit(passage, score, None, None, 0.0, rank, score, score) for passage, score, rank in ranked
    ]


def keyword_result(matches: Matches, k: int, min_strength: float) -> SearchResult:
    """All in the reading that made `matches`."""
    top = keyword_hits(matches, checks.count("k", k), remember=False)
    strength = matches.strength_of(top[0].score, top[0].id) if top else 0.0
    refused = strength < (min_strength and checks.number("min_strength", min_strength))
    version = matches.corpus.reader.settings.version
    status = Status(
        "unused", "matched" if top else "no match", "bm25", refused=refused, version=version
    )
    return SearchResult([] if refused else top, status, strength, matches.missing())
