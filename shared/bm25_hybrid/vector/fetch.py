"""Get the vector side's best hits that pass the filter."""

from collections.abc import Generator
from typing import NamedTuple

from ..filters import Filter
from ..filters.pushdown import weaken
from .source import Page, VectorHit, VectorQuery, VectorSource

_GROWTH = 4


class Fetched(NamedTuple):
    hits: list[VectorHit]
    rejected: list[VectorHit]
    shortfall: int


def fetch(source: VectorSource, query: VectorQuery) -> Generator[VectorQuery, Page, Fetched]:
    """Ask for more until `query.k` hits pass, or the store has no more to give."""
    wanted, filter = query.k, query.filter
    pushed = None if filter is None else weaken(filter, source.pushes)
    depth = max(source.depth or 0, wanted)
    # Each round may embed the query again, so start wide when the core has filtering to do.
    k = wanted if pushed == filter else min(_GROWTH * wanted, depth)
    while True:
        page = yield query._replace(k=k, pushed=pushed)
        hits, rejected = _sift(page, filter)
        if len(hits) >= wanted or not page.has_more:
            return Fetched(hits[:wanted], rejected, 0)
        if k >= depth or source.depth is None:
            return Fetched(hits, rejected, wanted - len(hits) if rejected or source.depth else 0)
        k = min(max(_GROWTH * k, 2 * k * wanted // (len(hits) + 1)), depth)


def _sift(page: Page, filter: Filter | None) -> tuple[list[VectorHit], list[VectorHit]]:
    # A side votes once for a passage.
    firsts: dict[str, VectorHit] = {}
    for hit in page.hits:
        firsts.setdefault(hit.passage.id, hit)
    hits: list[VectorHit] = []
    rejected: list[VectorHit] = []
    for hit in firsts.values():
        (hits if filter is None or filter.admits(hit.passage.metadata) else rejected).append(hit)
    return hits, rejected
