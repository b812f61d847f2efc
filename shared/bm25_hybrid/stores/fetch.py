"""Fetch the vector side's best hits that pass a filter, asking for more until there are enough."""

from collections.abc import Generator
from typing import NamedTuple

from ..filters import Filter
from ..filters.pushdown import weaken
from .protocol import VectorHit, VectorQuery, VectorResult, VectorSource

_GROWTH = 4
"""The least factor by which k grows from one round to the next."""


class Fetched(NamedTuple):
    """The hits that the filter admits, best first, and those that it rejected on the way."""

    hits: list[VectorHit]
    rejected: list[VectorHit]
    shortfall: int
    """How many hits are still missing when the source's depth is reached."""


def fetch(source: VectorSource, query: VectorQuery, filter: Filter | None) -> Fetched:
    """The source's best `query.k` hits that pass the filter."""
    rounds = _rounds(source, query, filter)
    step = next(rounds)
    while isinstance(step, VectorQuery):
        step = rounds.send(source.search(step))
    return step


async def afetch(source: VectorSource, query: VectorQuery, filter: Filter | None) -> Fetched:
    """`fetch` through the source's async search."""
    rounds = _rounds(source, query, filter)
    step = next(rounds)
    while isinstance(step, VectorQuery):
        step = rounds.send(await source.asearch(step))
    return step


def _rounds(
    source: VectorSource, query: VectorQuery, filter: Filter | None
) -> Generator[VectorQuery | Fetched, VectorResult, None]:
    """Yield ever larger queries, and then the outcome once enough hits pass or no more can come.

    It is a generator so that the sync and the async fetch share it.
    """
    wanted = query.k
    pushed = None if filter is None else weaken(filter, source.pushes)
    depth = max(source.depth or 0, wanted)
    # Each round may embed the query again, so start wide when the core has filtering to do.
    k = wanted if pushed == filter else min(_GROWTH * wanted, depth)
    while True:
        result = yield query._replace(k=k, pushed=pushed)
        hits, rejected = _sift(result, filter)
        has_more = bool(rejected) if result.has_more is None else result.has_more
        shortfall = max(wanted - len(hits), 0) if has_more else 0
        if not shortfall or k >= depth:
            yield Fetched(hits[:wanted], rejected, shortfall)
            return
        k = min(max(_GROWTH * k, 2 * k * wanted // (len(hits) + 1)), depth)


def _sift(result: VectorResult, filter: Filter | None) -> tuple[list[VectorHit], list[VectorHit]]:
    """The hits that the filter admits, without repeats, and those that it rejects."""
    hits: list[VectorHit] = []
    rejected: list[VectorHit] = []
    texts: dict[str, list[str]] = {}
    for hit in result.hits:
        passage = hit.passage
        if filter is not None and not filter.admits(passage.metadata):
            rejected.append(hit)
        # A side votes once for a passage. An ensemble of stores may reuse an id for another text.
        elif passage.text not in (earlier := texts.setdefault(passage.id, [])):
            hits.append(
                hit._replace(passage=passage.copy(f"{passage.id}#{len(earlier)}"))
                if earlier
                else hit
            )
            earlier.append(passage.text)
    return hits, rejected
