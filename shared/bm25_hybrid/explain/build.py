"""Turn a finished search into an explanation."""

from collections.abc import Sequence
from typing import NamedTuple

from ..filters import Filter
from ..keyword.searcher import Matches
from ..passage import Passage
from ..results import Hit, SearchResult
from .report import Expected, Explanation, HitExplanation, Reason, WordScore
from .words import word_scores

_MOST_SHOWN = 2000


class Searched(NamedTuple):
    result: SearchResult
    matches: Matches
    candidates: Sequence[Hit]
    """All of them, in their final order."""
    filter: Filter | None


def explain(
    query: str,
    searched: Searched,
    expected: str | None,
    passage: Passage | None,
    has_index: bool = True,
) -> Explanation:
    """`passage` is the expected one, or None if it is absent or must seem so."""
    result, parsed = searched.result, searched.matches.query
    return Explanation(
        query,
        parsed.typed(range(len(parsed.words))),
        [word.form for word in parsed.words],
        [_explain_hit(hit, searched) for hit in result],
        result.strength,
        list(result.missing),
        result.status,
        None if expected is None else _explain_expected(expected, passage, searched, has_index),
    )


def _explain_hit(hit: Hit, searched: Searched) -> HitExplanation:
    boost = 1.0
    words: list[WordScore] = []
    if hit.id in searched.matches.scores([hit.id]):
        boost, words = word_scores(searched.matches, hit.id)
    return HitExplanation(
        hit.id, hit.passage.text, hit.score, **hit.sides(), boost=boost, words=words
    )


def _explain_expected(
    id: str, passage: Passage | None, searched: Searched, has_index: bool
) -> Expected:
    result, matches, candidates, filter = searched
    if passage is None and not has_index:
        return Expected(
            id, "not a candidate", "The vector side did not return it, and there is no index."
        )
    if passage is None:
        return Expected(
            id, "not indexed", "No passage has this id: it was never indexed, or was deleted."
        )
    if filter is not None and not filter.admits(passage.metadata):
        return Expected(id, "filtered out", "Its metadata does not pass the filter.")

    rank, hit = next(
        ((at, each) for at, each in enumerate(candidates, 1) if each.id == id), (None, None)
    )
    changed = matches.include([passage])
    score = matches.scores([id]).get(id)
    bm25_rank = None if score is None else (hit and hit.bm25_rank) or matches.rank(score)
    if hit is None or changed:
        rank, hit = None, Hit(passage, 0.0, bm25_rank=bm25_rank, bm25_score=score or 0.0)
    sides = _ranked("BM25", bm25_rank)
    if result.status.vector == "answered":
        sides = f"{_ranked('The vector side', hit.vector_rank)}; {sides}"

    reason: Reason
    words = None
    if any(each.id == id for each in result):
        reason, message = "returned", f"It is hit {rank}. {sides}."
    elif changed:
        reason, message = "not indexed", "The store holds a newer version than the index does."
    elif score is None:
        reason, message = "no word in common", f"It shares no content word with the query. {sides}."
        words = [word.form for word in matches.analyzer.parse(passage.text[:_MOST_SHOWN]).words]
    elif result.status.refused:
        reason, message = "refused", f"The best match is weaker than min_strength. {sides}."
    elif rank is None and result.status.candidates == "vector":
        reason, message = (
            "not a candidate",
            f"Only vector hits count ({result.status.reason}). {sides}.",
        )
    else:
        reason, message = (
            "outranked",
            f"{sides}{f'; together they rank it {hit.fused_rank or rank}' if rank else ''}.",
        )
    return Expected(
        id, reason, message, rank, hit.vector_rank, bm25_rank, words, _explain_hit(hit, searched)
    )


def _ranked(side: str, rank: int | None) -> str:
    return f"{side} ranks it {rank}" if rank else f"{side} did not find it"
