"""Which sources and citation ids a cluster holds, for the agent tools.

A source's name depends on the tools' options, so it cannot be indexed. Passages are read once in
each process instead, and after a write only the buckets that it changed, each 1/1024 of them.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ..filters import Filter
from ..opensearch import OpenSearchIndex, reader
from ..passage import Passage
from ..stores.mirror import admitted
from .labels import NO_SOURCE, Labeller

_MOST_SCOPES = 64

Sources = dict[str, list[tuple[int, str]]]
"""For each source, the order and id of its passages."""


class Listing(NamedTuple):
    """What has been read of one scope, by bucket."""

    stamps: dict[int, int]
    sources: dict[int, Sources]


_Scope = tuple[str, Filter | None, Labeller]
_LISTINGS: WeakKeyDictionary[OpenSearchIndex, dict[_Scope, Listing]] = WeakKeyDictionary()


class ClusterCatalog:
    """A cluster's sources within a filter, as they are during one call of a tool."""

    def __init__(self, index: OpenSearchIndex, filter: Filter | None, labeller: Labeller) -> None:
        self._cluster, self._alias = index._storage.cluster, index._storage.alias
        self._cache = _LISTINGS.setdefault(index, {})
        self._filter = filter
        self._labeller = labeller
        self._listing: Listing | None = None

    def sources(self) -> Counter[str]:
        """How many passages each source has."""
        counts: Counter[str] = Counter()
        for bucket in self._current():
            counts.update({name: len(listed) for name, listed in bucket.items()})
        return counts

    def size(self) -> tuple[int, int]:
        """How many sources there are, and how many passages."""
        counts = self.sources()
        return len(counts.keys() - {NO_SOURCE}), counts.total()

    def of_source(self, name: str, start: int = 0, stop: int | None = None) -> list[Passage]:
        """A slice of one source's passages, in the order of writing."""
        listed = sorted(entry for bucket in self._current() for entry in bucket.get(name, ()))
        ids = [id for _, id in listed[start:stop]]
        found = admitted(reader.by_id(self._cluster, self._alias, ids).values(), self._filter)
        return [found[id] for id in ids if id in found]

    def stamp(self, name: str) -> Hashable:
        """A value that is the same for as long as the source has the same passages."""
        self._current()
        assert self._listing is not None
        stamps, sources = self._listing
        held = [
            (stamps.get(bucket), *sources[bucket][name])
            for bucket in sources
            if name in sources[bucket]
        ]
        return self._alias, self._labeller, name, tuple(held)

    def located(self, locator: int) -> list[Passage]:
        """The passages whose citation ids have this locator."""
        query = {"term": {"locator": locator}}
        found = reader.passages(self._cluster, self._alias, query, self._filter)
        return [passage for _, passage in found]

    def _current(self) -> list[Sources]:
        """The sources in each bucket, brought up to date once for this catalog."""
        if self._listing is None:
            key = self._alias, self._filter, self._labeller
            self._listing = self._updated(self._cache.get(key, Listing({}, {})))
            if key not in self._cache and len(self._cache) >= _MOST_SCOPES:
                self._cache.pop(next(iter(list(self._cache)), key), None)
            self._cache[key] = self._listing
        return list(self._listing.sources.values())

    def _updated(self, known: Listing) -> Listing:
        scope = self._cluster, self._alias, self._filter
        if not (changed := reader.changed_buckets(*scope, known.stamps)):
            return known
        stamps = dict(known.stamps)
        sources: dict[int, Sources] = known.sources | {
            bucket: defaultdict(list) for bucket in changed
        }
        for bucket, order, passage in reader.read_buckets(*scope, changed, stamps):
            sources[bucket][self._labeller.source(passage)].append((order, passage.id))
        return Listing(stamps, sources)
