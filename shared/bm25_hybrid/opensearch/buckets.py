"""Which passages have changed, for whatever keeps its own picture of an index.

Each passage is on one of 1,024 shelves, and has a random stamp that every write of it replaces.
"""

from collections.abc import Collection, Iterator

from ..filters import Filter
from ..passage import Passage
from .connection import Connection
from .documents import RECORD, SHELVES, passage_in
from .filter_tokens import push
from .queries import all_of


def changed(
    connection: Connection, index: str, filter: Filter | None, stamps: dict[int, int]
) -> set[int]:
    """The shelves whose passages are no longer those that gave `stamps`."""
    by_shelf = {
        "terms": {"field": "shelf", "size": SHELVES},
        "aggs": {"stamp": {"sum": {"field": "stamp"}}},
    }
    body = {"size": 0, "query": push(filter).query, "aggs": {"shelves": by_shelf}}
    buckets = connection.search(index, body)["aggregations"]["shelves"]["buckets"]
    now = {bucket["key"]: bucket["doc_count"] + int(bucket["stamp"]["value"]) for bucket in buckets}
    return {shelf for shelf, _ in now.items() ^ stamps.items()}


def read(
    connection: Connection,
    index: str,
    filter: Filter | None,
    shelves: Collection[int],
    stamps: dict[int, int],
) -> Iterator[tuple[int, int, Passage]]:
    """The shelf, order and passage of all that `filter` admits on these shelves.

    It sets their `stamps` from what it reads, which may be newer than what `changed` saw.
    """
    for shelf in shelves:
        stamps.pop(shelf, None)
    query = all_of({"terms": {"shelf": list(shelves)}}, push(filter).query)
    for source in connection.scan(index, query, [*RECORD, "order", "shelf", "stamp"]):
        shelf, passage = source["shelf"], passage_in(source)
        stamps[shelf] = stamps.get(shelf, 0) + 1 + source["stamp"]
        if filter is None or filter.admits(passage.metadata):
            yield shelf, source["order"], passage
