"""Exact statistics from the cluster. Lucene's own count deleted passages, and round lengths."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..filters import Filter
from ..keyword.bm25 import lucene_idf
from ..keyword.holders import Holders, Layout
from ..keyword.matches import reader_of
from ..keyword.settings import Settings
from ..passage import Passage
from ..query.model import Term
from .connection import Connection, Json
from .documents import RECORD, key_of, passage_in
from .facts import push
from .queries import all_of, holding

# One aggregation is the cheaper way to count until its pass over every passage outweighs a
# search for each term.
_MOST_AGGREGATED = 100_000
_BATCH = 500
_MOST_CACHED = 50_000
_NO_ROWS = Layout(np.dtype(np.uint16), np.dtype(np.uint8), 0, 0)


def totals(connection: Connection, index: str, settings: Settings) -> tuple[int, ...]:
    """How many passages, the sum of their stamps, and the length of each field in all."""
    names = ["stamp", *(f"length{at}" for at in range(len(settings.indexed) + 1))]
    sums = {name: {"sum": {"field": name}} for name in names}
    # The shards cache this until the next write.
    answer = connection.search(index, {"size": 0, "track_total_hits": True, "aggs": sums})
    found = (int(answer["aggregations"][name]["value"]) for name in names)
    return answer["hits"]["total"]["value"], *found


def passages(
    connection: Connection, index: str, query: Json, filter: Filter | None = None
) -> Iterator[tuple[int, Passage]]:
    """Each with a number that rises in the order of writing."""
    for source in connection.scan(index, all_of(query, push(filter).query), [*RECORD, "order"]):
        passage = passage_in(source)
        if filter is None or filter.admits(passage.metadata):
            yield source["order"], passage


def by_id(connection: Connection, index: str, ids: Iterable[str]) -> dict[str, Passage]:
    keys = list(set(map(key_of, ids)))
    return {
        passage.id: passage
        for at in range(0, len(keys), _BATCH)
        for _, passage in passages(connection, index, {"ids": {"values": keys[at : at + _BATCH]}})
    }


class ClusterReader:
    """Good until the next write, which changes `totals`."""

    def __init__(
        self, connection: Connection, index: str, settings: Settings, totals: tuple[int, ...]
    ) -> None:
        self.connection = connection
        self.index = index
        self.settings = settings
        self.totals = totals
        self.size, _, text, *others = totals
        lengths = dict(zip(settings.indexed, others, strict=True))
        weighted = text + sum(weight * lengths[name] for name, weight in settings.scoring.fields)
        self.average = weighted / max(self.size, 1)
        self._known: dict[int, Holders] = {}

    def find(self, terms: Sequence[Term]) -> list[Holders]:
        """Statistics without postings."""
        if len(self._known) > _MOST_CACHED:
            self._known = {}
        known = self._known
        new = {term.key: term for term in terms if term.key not in known}
        for term, count in zip(new.values(), self._count(list(new.values())), strict=True):
            holders = Holders.none(_NO_ROWS)
            holders.count = min(count, self.size)  # A write may have come in between.
            holders.idf = lucene_idf(holders.count, self.size)
            holders.size = self._said(term) if term.spelling else holders.count
            known[term.key] = holders
        return [known[term.key] for term in terms]

    def _count(self, terms: list[Term]) -> Iterator[int]:
        queries = [holding(term, self.settings) for term in terms]
        if self.size > _MOST_AGGREGATED:
            bodies = [{"size": 0, "track_total_hits": True, "query": each} for each in queries]
            for answer in self.connection.searches(self.index, bodies):
                yield answer["hits"]["total"]["value"]
            return
        for start in range(0, len(queries), _BATCH):
            counting = {"held": {"filters": {"filters": queries[start : start + _BATCH]}}}
            answer = self.connection.search(
                self.index, {"size": 0, "aggs": counting}, request_cache="false"
            )
            yield from (each["doc_count"] for each in answer["aggregations"]["held"]["buckets"])

    def _said(self, term: Term) -> int:
        """A plan asks this only of a term that few passages hold."""
        held = passages(self.connection, self.index, holding(term, self.settings))
        return reader_of([each for _, each in held], self.settings).find([term])[0].size
