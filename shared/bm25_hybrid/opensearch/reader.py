"""Exact statistics from the cluster. Lucene's own count deleted passages, and round lengths."""

from collections.abc import Iterable, Iterator, Sequence
from time import monotonic

import numpy as np

from ..cache import Cache
from ..errors import ClusterUnavailableError
from ..filters import Filter
from ..keyword.bm25 import lucene_idf
from ..keyword.posting_list import Layout, PostingList
from ..keyword.searcher import reader_of
from ..passage import Passage
from ..query.model import Term
from ..segments.settings import Settings
from .connection import Connection, Json
from .documents import RECORD, key_of, passage_in
from .filter_tokens import EVERYTHING, certain, push
from .queries import all_of, holding

# One aggregation is the cheaper way to count until its pass over every passage outweighs a
# search for each term.
_MOST_AGGREGATED = 100_000
_BATCH = 500
_MOST_CACHED = 50_000
_FILTER_CACHE_BYTES, _FILTER_BYTES = 32 << 20, 100_000
_NO_ROWS = Layout(np.dtype(np.uint16), np.dtype(np.uint8), 0, 0)


def totals(
    connection: Connection, index: str, settings: Settings, query: Json = EVERYTHING.query
) -> tuple[int, ...]:
    """How many passages, the sum of their stamps, and the length of each field in all."""
    names = ["stamp", *(f"length{at}" for at in range(len(settings.indexed) + 1))]
    sums = {name: {"sum": {"field": name}} for name in names}
    # The shards cache this until the next write.
    body = {"size": 0, "track_total_hits": True, "query": query, "aggs": sums}
    answer = connection.search(index, body)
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


def require_time(connection: Connection, started: float) -> None:
    """Stop a search that is past its timeout, which would else page on through the whole index."""
    if monotonic() - started > connection.timeout:
        raise ClusterUnavailableError(
            f"Reading candidates took more than timeout={connection.timeout:g} seconds. Add a "
            "condition to the filter that narrows the search, ask for fewer hits, or raise the "
            "timeout."
        )


def exact_query(connection: Connection, index: str, filter: Filter) -> Json:
    """A query for just the passages that a filter admits.

    Those on which the cluster cannot decide are read and tested here, and then named by id.
    """
    if (pushed := push(filter)).is_exact:
        return pushed.query
    sure, started = certain(filter), monotonic()
    admitted: list[str] = []
    rejected: list[str] = []
    for _, passage in passages(
        connection, index, {"bool": {"filter": pushed.query, "must_not": sure}}
    ):
        require_time(connection, started)
        (admitted if filter.admits(passage.metadata) else rejected).append(key_of(passage.id))
    if len(admitted) < len(rejected):
        return {"bool": {"should": [sure, {"ids": {"values": admitted}}]}}
    return {"bool": {"filter": pushed.query, "must_not": {"ids": {"values": rejected}}}}


class ClusterReader:
    """The statistics of the passages that `admitted` finds.

    It is good until the next write, which changes `totals`.
    """

    def __init__(
        self,
        connection: Connection,
        index: str,
        settings: Settings,
        totals: tuple[int, ...],
        admitted: Json = EVERYTHING.query,
    ) -> None:
        self.admitted = admitted
        self.connection = connection
        self.index = index
        self.settings = settings
        self.totals = totals
        self.size, _, text, *others = totals
        lengths = dict(zip(settings.indexed, others, strict=True))
        weighted = text + sum(weight * lengths[name] for name, weight in settings.scoring.fields)
        self.average = weighted / max(self.size, 1)
        self._known: dict[int, PostingList] = {}
        self._filtered: Cache[Filter, ClusterReader] = Cache(_FILTER_CACHE_BYTES)

    def within(self, filter: Filter | None) -> "ClusterReader":
        """The reader that an index of only the admitted passages would have."""
        if filter is None:
            return self
        if (reader := self._filtered.get(filter)) is None:
            place = self.connection, self.index
            query = exact_query(*place, filter)
            reader = ClusterReader(
                *place, self.settings, totals(*place, self.settings, query), query
            )
            self._filtered.add({filter: reader}, _FILTER_BYTES + 3 * len(repr(query)))
        return reader

    def find(self, terms: Sequence[Term]) -> list[PostingList]:
        """Statistics without postings."""
        if len(self._known) > _MOST_CACHED:
            self._known = {}
        known = self._known
        new = {term.key: term for term in terms if term.key not in known}
        for term, count in zip(new.values(), self._count(list(new.values())), strict=True):
            holders = PostingList.none(_NO_ROWS)
            holders.count = min(count, self.size)  # A write may have come in between.
            holders.idf = lucene_idf(holders.count, self.size)
            holders.size = self._said(term) if term.spelling else holders.count
            known[term.key] = holders
        return [known[term.key] for term in terms]

    def _count(self, terms: list[Term]) -> Iterator[int]:
        queries = [holding(term, self.settings) for term in terms]
        if self.size > _MOST_AGGREGATED:
            bodies = [
                {"size": 0, "track_total_hits": True, "query": all_of(query, self.admitted)}
                for query in queries
            ]
            for answer in self.connection.searches(self.index, bodies):
                yield answer["hits"]["total"]["value"]
            return
        for start in range(0, len(queries), _BATCH):
            counting = {"held": {"filters": {"filters": queries[start : start + _BATCH]}}}
            body = {"size": 0, "query": self.admitted, "aggs": counting}
            answer = self.connection.search(self.index, body, request_cache="false")
            yield from (each["doc_count"] for each in answer["aggregations"]["held"]["buckets"])

    def _said(self, term: Term) -> int:
        """A plan asks this only of a term that few passages hold."""
        query = all_of(holding(term, self.settings), self.admitted)
        held = passages(self.connection, self.index, query)
        return reader_of([each for _, each in held], self.settings).find([term])[0].size
