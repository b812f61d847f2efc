"""Facts about stores that hold under either framework."""

from collections.abc import Iterator
from typing import Any
from uuid import UUID

from ..concurrency.locks import ReadWriteLock, lock_of
from ..filters import Condition, Filter, pushdown
from .probing import is_a
from .protocol import PAGE, StoreState

_QDRANT_WRITES = ("upsert", "delete")


def chroma_where(filter: Filter) -> dict[str, Any]:
    """For what `pushdown.portable` returned."""

    def leaf(condition: Condition) -> dict[str, Any]:
        value = pushdown.values(condition) if condition.operator == "$in" else condition.value
        return {condition.key: {condition.operator: value}}

    return pushdown.translate(
        filter, leaf, lambda parts: {"$and": parts}, lambda parts: {"$or": parts}
    )


def chroma_state(collection: Any) -> StoreState:
    """The count and the newest id, as Chroma lists records in the order of their adding."""
    size = collection.count()
    newest = collection.get(limit=1, offset=max(size - 1, 0), include=[])["ids"]
    return StoreState(size, newest)


def faiss_is_distance(index: Any) -> bool:
    return bool(index.metric_type != 0)  # 0 is inner product.


def qdrant_id(id: str) -> int | str:
    """As Qdrant returns it: an integer, or a UUID with dashes."""
    if id.isascii() and id.isdigit() and len(id) <= 20 and int(id) < 2**64:
        return int(id)
    try:
        return str(UUID(id))
    except ValueError:
        raise ValueError(
            f"Qdrant takes only UUIDs and integers below 2**64 as ids, not {id!r}."
        ) from None


def qdrant_guard(client: Any) -> ReadWriteLock | None:
    """The guard of a client in local mode, which is not thread-safe. A server needs none."""
    local = getattr(client, "_client", None)
    return lock_of(local) if is_a(local, "qdrant_client", "QdrantLocal") else None


class GuardedQdrant:
    """A Qdrant client that holds its guard, if it has one, for the length of each call."""

    def __init__(self, client: Any) -> None:
        self._unguarded = client

    def __getattr__(self, name: str) -> Any:
        value, guard = getattr(self._unguarded, name), qdrant_guard(self._unguarded)
        if guard is None or not callable(value):
            return value
        return (guard.writing if name in _QDRANT_WRITES else guard.searching)()(value)


def qdrant_state(client: Any, collection: str) -> StoreState:
    size = GuardedQdrant(client).count(collection).count
    return StoreState(size, is_private=qdrant_guard(client) is not None)


def qdrant_points(client: Any, collection: str, filter: Any = None) -> Iterator[list[Any]]:
    """The collection's points, a page at a time."""
    client, offset = GuardedQdrant(client), None
    while True:
        points, offset = client.scroll(collection, filter, limit=PAGE, offset=offset)
        yield points
        if offset is None:
            return
