"""Which passages have changed, for whatever keeps its own picture of an index.

Each passage is in one of 1,024 buckets, and has a random stamp that every write of it replaces. A
bucket's stamp is the count of its passages plus the sum of theirs.
"""

from collections.abc import Collection, Iterator

from ..filters import Filter
from ..passage import Passage
from .cluster import Cluster
from .documents import BUCKETS, RECORD, passage_in
from .filter_tokens import push
from .queries import all_of

_FIELD = "shelf"


def changed(
    cluster: Cluster, index: str, filter: Filter | None, stamps: dict[int, int]
) -> set[int]:
    """The buckets whose passages are no longer those that gave `stamps`."""
    by_bucket = {
        "terms": {"field": _FIELD, "size": BUCKETS},
        "aggs": {"stamp": {"sum": {"field": "stamp"}}},
    }
    body = {"size": 0, "query": push(filter).query, "aggs": {"stamps": by_bucket}}
    buckets = cluster.search(index, body)["aggregations"]["stamps"]["buckets"]
    now = {bucket["key"]: bucket["doc_count"] + int(bucket["stamp"]["value"]) for bucket in buckets}
    return {bucket for bucket, _ in now.items() ^ stamps.items()}


def read(
    cluster: Cluster,
    index: str,
    filter: Filter | None,
    buckets: Collection[int],
    stamps: dict[int, int],
) -> Iterator[tuple[int, int, Passage]]:
    """The bucket, order and passage of all that `filter` admits in these buckets.

    It sets their `stamps` from what it reads, which may be newer than what `changed` saw.
    """
    for bucket in buckets:
        stamps.pop(bucket, None)
    query = all_of({"terms": {_FIELD: list(buckets)}}, push(filter).query)
    for source in cluster.scan(index, query, [*RECORD, "order", _FIELD, "stamp"]):
        bucket, passage = source[_FIELD], passage_in(source)
        stamps[bucket] = stamps.get(bucket, 0) + 1 + source["stamp"]
        if filter is None or filter.admits(passage.metadata):
            yield bucket, source["order"], passage
