"""Read a store's whole table, or learn cheaply whether it has changed."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from sqlalchemy import BigInteger, Connection, Row, Select, Text, cast, column, func

from .protocol import StoreState

_PAGE = 2000

Rows = Sequence[Row[Any]]


def pages(
    run: Callable[[Callable[[Connection], Rows]], Rows], rows: Callable[[Connection], Select[Any]]
) -> Iterator[Rows]:
    """A query's rows in the order of its first column, a transaction for each page."""

    def page(after: Any, connection: Connection) -> Rows:
        query = rows(connection)
        key = query.selected_columns[0]
        query = query if after is None else query.where(key > after)
        return connection.execute(query.order_by(key).limit(_PAGE)).all()

    found = run(partial(page, None))
    while found:
        yield found
        found = run(partial(page, found[-1][0])) if len(found) == _PAGE else []


def state_of(connection: Connection, rows: Select[Any]) -> StoreState:
    """How many rows a query has, and the sum of the transaction ids that wrote them."""
    writer = cast(cast(column("xmin"), Text), BigInteger)
    totals = rows.with_only_columns(func.count(), func.sum(writer), maintain_column_froms=True)
    size, stamp = connection.execute(totals).one()
    return StoreState(size, stamp, sees_edits=True)
