"""A nearest-neighbour search that an approximate index cannot cut short."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Select, literal_column, text

WIDEST_HNSW = 1000

# An HNSW scan yields only ef_search rows, 40 by default, and filters apply after it. From 0.8,
# pgvector can scan on. The vector loads the extension, so that its settings exist.
_WIDEN = text("""
    SELECT CAST('[1]' AS vector) IS NULL,
        set_config('hnsw.ef_search', CAST(greatest(
            CAST(current_setting('hnsw.ef_search', true) AS integer), CAST(:k AS integer)
        ) AS text), true),
        CASE WHEN current_setting('hnsw.iterative_scan', true) = 'off'
            THEN set_config('hnsw.iterative_scan', 'strict_order', true) END
""")


def nearest(
    connection: Connection, query: Select[Any], k: int, settings: Iterable[str] = ()
) -> Sequence[Row[Any]]:
    """`query` has a column named distance. All settings end with the transaction."""
    for setting in settings:
        connection.execute(text(f"SET LOCAL {setting}"))
    connection.execute(_WIDEN, {"k": min(k, WIDEST_HNSW)})
    query = query.order_by(None).limit(k)
    distance = query.selected_columns.distance
    rows = connection.execute(query.order_by(distance)).all()
    if len(rows) < k:
        # Either that is all, or an index gave up. No index can serve this order.
        rows = connection.execute(query.order_by(distance + literal_column("0"))).all()
    return rows
