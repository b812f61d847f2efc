"""A ranking that can be extended without changing what came before.

Fused scores shift when the fetch widens, so a deeper search cannot simply be sliced. The first tier
is the retriever's own best `fetch_k`; each further one searches four times as wide, and appends
only what is new. The tiers do not depend on the offset, so even calls that share no run agree.
"""

from dataclasses import replace
from typing import NamedTuple

from ..hybrid.driver import Steps
from ..hybrid.search import search as hybrid_search
from ..results import Hit, SearchResult
from .call import ToolCall

DEEPEST = 1000
_GROWTH = 4


class Ranking(NamedTuple):
    hits: tuple[Hit, ...]
    width: int
    """0 while it holds only the reranker's finalists."""
    latest: SearchResult
    """The search for the last tier."""

    @property
    def is_exhausted(self) -> bool:
        return len(self.latest) < self.width

    @property
    def can_grow(self) -> bool:
        return not self.is_exhausted and self.width < DEEPEST


def first_tier(call: ToolCall, query: str) -> Steps[Ranking]:
    options = call.view.pipeline.options
    if options.reranker is not None:
        # It reads no more than in any other search. The rest follow in the fused order.
        result = yield from _search(call, query, k=options.finalists)
        return Ranking(tuple(result), 0, result)
    result = yield from wide_search(call, query, options.width)
    return Ranking(tuple(result), options.width, result)


def next_tier(call: ToolCall, query: str, ranking: Ranking) -> Steps[Ranking]:
    width = min(_GROWTH * ranking.width, DEEPEST) or call.view.pipeline.options.width
    result = yield from wide_search(call, query, width)
    known = {hit.id for hit in ranking.hits}
    return Ranking((*ranking.hits, *(hit for hit in result if hit.id not in known)), width, result)


def wide_search(call: ToolCall, query: str, width: int) -> Steps[SearchResult]:
    return _search(call, query, k=width, fetch_k=width, reranker=None)


def _search(call: ToolCall, query: str, **options: object) -> Steps[SearchResult]:
    pipeline = call.view.pipeline
    widened = replace(pipeline, options=pipeline.options.updated(**options))
    return (yield from hybrid_search(widened, call.question(query)))
