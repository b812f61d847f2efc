"""The calls to Chroma's, FAISS's and Qdrant's own clients, which both adapters share.

No store's package is a dependency, so one is imported only inside a function. A portable filter is
one that `pushdown.portable` returned. PostgreSQL has a module of its own.
"""

from collections.abc import Iterator, Mapping
from typing import Any
from uuid import UUID

from ..concurrency.locks import ReadWriteLock, lock_of
from ..filters import Condition, Filter, pushdown
from .probing import is_a
from .protocol import PAGE, StoreState

_QDRANT_WRITES = ("upsert", "delete")


def chroma_name(collection: Any) -> str:
    return f"Chroma collection {collection.name!r}"


def chroma_ids(collection: Any, filter: Filter | None) -> list[str]:
    """The ids that a portable filter admits, by which the collection is then read in pages.

    Paging by offset would skip records whenever a deletion shifts the others.
    """
    return list(collection.get(where=filter and chroma_where(filter), include=[])["ids"])


def chroma_replacement(old: Mapping[str, Any] | None, new: dict[str, Any]) -> dict[str, Any]:
    """The metadata to write so that only `new` is left. Chroma merges, and None removes a key."""
    return dict.fromkeys(old or ()) | new


def chroma_where(filter: Filter) -> dict[str, Any]:
    """A portable filter in Chroma's dialect."""

    def leaf(condition: Condition) -> dict[str, Any]:
        value = pushdown.values(condition) if condition.operator == "$in" else condition.value
        return {condition.key: {condition.operator: value}}

    return pushdown.translate(
        filter, leaf, lambda parts: {"$and": parts}, lambda parts: {"$or": parts}
    )


def chroma_can_search_lists() -> bool:
    """Whether the installed chromadb takes `$contains` on metadata, which 1.3.5 does not."""
    from chromadb.api.types import validate_where

    try:
        validate_where(chroma_where(Condition("key", "$contains", "value")))
    except ValueError:
        return False
    return True


def chroma_state(collection: Any) -> StoreState:
    """The count and the newest id, since Chroma lists records in the order of their adding."""
    size = collection.count()
    newest = collection.get(limit=1, offset=max(size - 1, 0), include=[])["ids"]
    return StoreState(size, newest)


def faiss_is_distance(index: Any) -> bool:
    """Whether a lower score is better, as it is for every metric but the inner product."""
    return bool(index.metric_type != 0)  # 0 is inner product.


def qdrant_name(collection: str) -> str:
    return f"Qdrant collection {collection!r}"


def qdrant_filter(filter: Filter, prefix: str = "") -> Any:
    """A portable filter in Qdrant's dialect. `prefix` is the path to the metadata in a payload."""
    from qdrant_client import models

    def leaf(condition: Condition) -> Any:
        key = prefix + condition.key
        if condition.operator in ("$gte", "$lte"):
            bound = {condition.operator[1:]: condition.value}
            return models.FieldCondition(key=key, range=models.Range(**bound))
        values: Any = (
            pushdown.values(condition) if condition.operator == "$in" else [condition.value]
        )
        match = models.MatchAny(any=values) if values[1:] else models.MatchValue(value=values[0])
        return models.FieldCondition(key=key, match=match)

    tree = pushdown.translate(
        filter,
        leaf,
        lambda parts: models.Filter(must=parts),
        lambda parts: models.Filter(should=parts),
    )
    return models.Filter(must=[tree])


def qdrant_id(id: str) -> int | str:
    """The id as Qdrant returns it: an integer, or a UUID with dashes."""
    if id.isascii() and id.isdigit() and len(id) <= 20 and int(id) < 2**64:
        return int(id)
    try:
        return str(UUID(id))
    except ValueError:
        raise ValueError(
            f"Qdrant takes only UUIDs and integers below 2**64 as ids, not {id!r}."
        ) from None


def qdrant_lock(client: Any) -> ReadWriteLock | None:
    """The lock of a client in local mode, which is not thread-safe. A server needs none."""
    local = getattr(client, "_client", None)
    return lock_of(local) if is_a(local, "qdrant_client", "QdrantLocal") else None


class LockedQdrant:
    """A Qdrant client that holds its lock, if it has one, for the length of each call."""

    def __init__(self, client: Any) -> None:
        self._unlocked = client

    def __getattr__(self, name: str) -> Any:
        value, lock = getattr(self._unlocked, name), qdrant_lock(self._unlocked)
        if lock is None or not callable(value):
            return value
        return (lock.writing if name in _QDRANT_WRITES else lock.searching)()(value)


def qdrant_state(client: Any, collection: str) -> StoreState:
    """The count of points, which is all that Qdrant tells cheaply."""
    size = LockedQdrant(client).count(collection).count
    return StoreState(size, is_private=qdrant_lock(client) is not None)


def qdrant_points(client: Any, collection: str, filter: Any = None) -> Iterator[list[Any]]:
    """The collection's points, a page at a time."""
    client, offset = LockedQdrant(client), None
    while True:
        points, offset = client.scroll(collection, filter, limit=PAGE, offset=offset)
        yield points
        if offset is None:
            return
