"""BM25 alone, from matches to a result."""

from functools import lru_cache
from itertools import repeat

from .. import checks
from ..results import Hit, SearchResult, Status
from .searcher import Matches


def keyword_hits(matches: Matches, count: int, remember: bool = True) -> list[Hit]:
    passages, scores = matches.ranked(count, remember)
    none, zero, ranks = repeat(None), repeat(0.0), range(1, count + 1)
    return list(map(Hit, passages, scores, none, none, zero, ranks, scores, scores))


def keyword_result(matches: Matches, k: int, min_strength: float) -> SearchResult:
    """All in the reading that made `matches`."""
    top = keyword_hits(matches, checks.count("k", k), remember=False)
    strength = matches.strength(top[0].id, top[0].score) if top else 0.0
    refused = strength < (min_strength and checks.number("min_strength", min_strength))
    status = _status(bool(top), refused, matches.corpus.reader.settings.version)
    return SearchResult([] if refused else top, status, strength, matches.missing())


@lru_cache
def _status(is_matched: bool, refused: bool, version: str | None) -> Status:
    """A frozen class is slow to make, and safe to share."""
    return Status(
        "unused", "matched" if is_matched else "no match", "bm25", refused=refused, version=version
    )
