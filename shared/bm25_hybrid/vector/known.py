"""Facts about stores that hold under either framework."""

from collections.abc import Iterator
from typing import Any
from uuid import UUID

from ..filters import Condition, Filter, pushdown

_QDRANT_PAGE = 2000


def chroma_where(filter: Filter) -> dict[str, Any]:
    """For what `pushdown.portable` returned."""

    def leaf(condition: Condition) -> dict[str, Any]:
        value = pushdown.values(condition) if condition.operator == "$in" else condition.value
        return {condition.key: {condition.operator: value}}

    return pushdown.translate(
        filter, leaf, lambda parts: {"$and": parts}, lambda parts: {"$or": parts}
    )


def faiss_is_distance(index: Any) -> bool:
    return bool(index.metric_type != 0)  # 0 is inner product.


def qdrant_id(id: str) -> int | str:
    """As Qdrant returns it: an integer, or a UUID with dashes."""
    try:
        return int(id) if id.isdigit() and len(id) < 20 else str(UUID(id))
    except ValueError:
        raise ValueError(f"Qdrant takes only UUIDs and integers as ids, not {id!r}.") from None


def qdrant_points(client: Any, collection: str, filter: Any = None) -> Iterator[list[Any]]:
    offset = None
    while True:
        points, offset = client.scroll(collection, filter, limit=_QDRANT_PAGE, offset=offset)
        yield points
        if offset is None:
            return
