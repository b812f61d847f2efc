"""Which sources and citation ids a cluster holds, for the agent tools.

A source's name depends on the tools' options, so it cannot be indexed. Passages are read once in
each process instead, and after a write only the shelves that it changed, each 1/1024 of them.
"""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, NamedTuple

from ..filters import Filter
from ..passage import Passage
from ..tools.labels import NO_SOURCE, Labeller, locator
from .documents import SHELVES
from .facts import push
from .reader import by_id, passages

if TYPE_CHECKING:
    from .index import OpenSearchIndex

_MOST_SCOPES = 64


class Shelf(NamedTuple):
    stamp: tuple[int, float]
    sources: dict[str, list[tuple[int, str]]]
    """For each, the order and id of its passages."""


class ClusterCatalog:
    """It answers as `tools.catalog.Catalog` does, for one call of a tool."""

    def __init__(self, index: "OpenSearchIndex", filter: Filter | None, labeller: Labeller) -> None:
        self._connection, self._alias = index._storage.connection, index._storage.alias
        self._cache = index._shelves
        self._filter = filter
        self._labeller = labeller
        self._shelves: dict[int, Shelf] | None = None

    def sources(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for shelf in self._current():
            counts.update({name: len(own) for name, own in shelf.sources.items()})
        return counts

    def size(self) -> tuple[int, int]:
        counts = self.sources()
        return len(counts.keys() - {NO_SOURCE}), counts.total()

    def of_source(self, name: str, start: int = 0, stop: int | None = None) -> list[Passage]:
        listed = sorted(each for shelf in self._current() for each in shelf.sources.get(name, ()))
        ids = [id for _, id in listed[start:stop]]
        found, filter = by_id(self._connection, self._alias, ids), self._filter
        return [
            found[id]
            for id in ids
            if id in found and (filter is None or filter.admits(found[id].metadata))
        ]

    def located(self, locator: int) -> list[Passage]:
        query = {"term": {"locator": locator}}
        return [each for _, each in passages(self._connection, self._alias, query, self._filter)]

    def _current(self) -> list[Shelf]:
        if self._shelves is None:
            key = self._alias, self._filter, self._labeller
            self._shelves = self._updated(self._cache.get(key, {}))
            if key not in self._cache and len(self._cache) >= _MOST_SCOPES:
                self._cache.pop(next(iter(list(self._cache)), key), None)
            self._cache[key] = self._shelves
        return list(self._shelves.values())

    def _updated(self, known: dict[int, Shelf]) -> dict[int, Shelf]:
        by_shelf = {
            "terms": {"field": "shelf", "size": SHELVES},
            "aggs": {"stamp": {"sum": {"field": "stamp"}}},
        }
        body = {"size": 0, "query": push(self._filter).query, "aggs": {"shelves": by_shelf}}
        buckets = self._connection.search(self._alias, body)["aggregations"]["shelves"]["buckets"]
        stamps = {each["key"]: (each["doc_count"], each["stamp"]["value"]) for each in buckets}
        changed = {
            number: Shelf(stamp, defaultdict(list))
            for number, stamp in stamps.items()
            if number not in known or known[number].stamp != stamp
        }
        if changed:
            query = {"terms": {"shelf": list(changed)}}
            for order, each in passages(self._connection, self._alias, query, self._filter):
                shelf = changed[locator(each.id) % SHELVES]
                shelf.sources[self._labeller.source(each)].append((order, each.id))
        return {number: changed.get(number) or known[number] for number in stamps}
