"""Turn a finished search into an explanation."""

from collections.abc import Sequence
from typing import NamedTuple

from ..filters import Filter
from ..keyword.searcher import Searcher
from ..passage import Passage
from ..results import Hit, SearchResult
from .report import Expected, Explanation, HitExplanation, Reason, WordScore
from .words import word_scores

# How many characters of a missed passage are shown as analysed words.
_MOST_SHOWN = 2000


class Searched(NamedTuple):
    """A finished search, with what it takes to explain it."""

    result: SearchResult
    searcher: Searcher
    candidates: Sequence[Hit]
    """Every candidate, in the final order."""
    filter: Filter | None


def explain(
    query: str,
    searched: Searched,
    expected: str | None,
    passage: Passage | None,
    has_index: bool = True,
) -> Explanation:
    """The explanation of a search, and of what became of the id `expected`.

    `passage` is the expected one, or None if it is absent or must seem so.
    """
    result, parsed = searched.result, searched.searcher.weight.query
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
    if hit.id in searched.searcher.scores([hit.id]):
        boost, words = word_scores(searched.searcher, hit.id)
    return HitExplanation(
        hit.id, hit.passage.text, hit.score, **hit.sides(), boost=boost, words=words
    )


def _explain_expected(
    id: str, passage: Passage | None, searched: Searched, has_index: bool
) -> Expected:
    """The first reason that accounts for where the expected passage ended up."""
    result, searcher, candidates, filter = searched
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

    ranked = ((rank, hit) for rank, hit in enumerate(candidates, 1) if hit.id == id)
    rank, hit = next(ranked, (None, None))
    changed = searcher.include([passage])
    score = searcher.scores([id]).get(id)
    bm25_rank = None if score is None else (hit and hit.bm25_rank) or searcher.rank(score)
    if hit is None or changed:
        rank, hit = None, Hit(passage, 0.0, bm25_rank=bm25_rank, bm25_score=score or 0.0)
    sides = _ranked("BM25", bm25_rank)
    if result.status.vector == "answered":
        sides = f"{_ranked('The vector side', hit.vector_rank)}; {sides}"

    reason: Reason
    words = None
    if any(returned.id == id for returned in result):
        reason, message = "returned", f"It is hit {rank}. {sides}."
    elif changed:
        reason, message = "not indexed", "The store holds a newer version than the index does."
    elif score is None:
        reason, message = "no word in common", f"It shares no content word with the query. {sides}."
        parsed = searcher.corpus.settings.analyzer.parse(passage.text[:_MOST_SHOWN])
        words = [word.form for word in parsed.words]
    elif result.status.refused:
        reason, message = "refused", f"The best match is weaker than min_strength. {sides}."
    elif rank is None and result.status.candidates == "vector":
        reason = "not a candidate"
        message = f"Only vector hits count ({result.status.reason}). {sides}."
    else:
        together = f"; together they rank it {hit.fused_rank or rank}" if rank else ""
        reason, message = "outranked", f"{sides}{together}."
    return Expected(
        id, reason, message, rank, hit.vector_rank, bm25_rank, words, _explain_hit(hit, searched)
    )


def _ranked(side: str, rank: int | None) -> str:
    return f"{side} ranks it {rank}" if rank else f"{side} did not find it"
