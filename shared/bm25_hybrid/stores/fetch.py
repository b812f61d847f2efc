"""Get the vector side's best hits that pass the filter."""

from collections.abc import Generator
from typing import NamedTuple

from ..filters import Filter
from ..filters.pushdown import weaken
from .protocol import VectorHit, VectorQuery, VectorResult, VectorSource

_GROWTH = 4


class Fetched(NamedTuple):
    hits: list[VectorHit]
    rejected: list[VectorHit]
    shortfall: int


def fetch(source: VectorSource, query: VectorQuery, filter: Filter | None) -> Fetched:
    rounds = _rounds(source, query, filter)
    step = next(rounds)
    while isinstance(step, VectorQuery):
        step = rounds.send(source.search(step))
    return step


async def afetch(source: VectorSource, query: VectorQuery, filter: Filter | None) -> Fetched:
    rounds = _rounds(source, query, filter)
    step = next(rounds)
    while isinstance(step, VectorQuery):
        step = rounds.send(await source.asearch(step))
    return step


def _rounds(
    source: VectorSource, query: VectorQuery, filter: Filter | None
) -> Generator[VectorQuery | Fetched, VectorResult, None]:
    """Ask for more until `query.k` hits pass, or the store has no more to give."""
    wanted = query.k
    pushed = None if filter is None else weaken(filter, source.pushes)
    depth = max(source.depth or 0, wanted)
    # Each round may embed the query again, so start wide when the core has filtering to do.
    k = wanted if pushed == filter else min(_GROWTH * wanted, depth)
    while True:
        page = yield query._replace(k=k, pushed=pushed)
        hits, rejected = _sift(page, filter)
        has_more = bool(rejected) if page.has_more is None else page.has_more
        short = max(wanted - len(hits), 0) if has_more else 0
        if not short or k >= depth:
            yield Fetched(hits[:wanted], rejected, short)
            return
        k = min(max(_GROWTH * k, 2 * k * wanted // (len(hits) + 1)), depth)


def _sift(page: VectorResult, filter: Filter | None) -> tuple[list[VectorHit], list[VectorHit]]:
    hits: list[VectorHit] = []
    rejected: list[VectorHit] = []
    texts: dict[str, list[str]] = {}
    for hit in page.hits:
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
