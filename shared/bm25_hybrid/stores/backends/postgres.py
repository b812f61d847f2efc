"""Search and read a pgvector table through its store's own SQLAlchemy engine, for both adapters.

Filters become SQL here, with keys and values bound and no cast that could fail. The stores' own
dialects will not do: they cast text to numbers, which raises on mixed types, and LlamaIndex's
pastes values into the statement.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Engine,
    Row,
    Select,
    Text,
    and_,
    any_,
    case,
    cast,
    column,
    func,
    literal,
    literal_column,
    or_,
    text,
    true,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB
from sqlalchemy.ext.asyncio import AsyncEngine

from ...filters import Condition, Filter, pushdown
from ...passage import Passage
from ..protocol import PassageStore, check_passages
from ..reader import StoreState

T = TypeVar("T")
AsyncWork = Callable[[AsyncEngine], Coroutine[Any, Any, T]]
Clause = ColumnElement[bool]
Rows = Sequence[Row[Any]]

WIDEST_HNSW = 1000
"""The largest ef_search that pgvector takes."""

_PAGE = 2000
_MOST_CONTAINMENTS = 20
_TEXT = ("text", "character varying")
_LIKE_JSON = (
    *("smallint", "integer", "bigint", "real", "double precision", "numeric", "boolean"),
    *("jsonb", "text[]", "character varying[]"),
)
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


class Database:
    """A sync or async engine, on which both sync and async code can run work."""

    def __init__(
        self, engine: Engine | AsyncEngine, loop: asyncio.AbstractEventLoop | None = None
    ) -> None:
        """`loop` is the one that an async engine's connections belong to, if that is known."""
        self.engine = engine
        self.is_async = isinstance(engine, AsyncEngine)
        self._loop = loop

    def describe(self, what: str) -> str:
        """The name of a table or collection. It omits the host, which changes in a move."""
        return f"PostgreSQL {what} in database {self.engine.url.database!r}"

    def run(self, work: Callable[[Connection], T]) -> T:
        """Run work in one transaction, and return its result."""
        if isinstance(self.engine, AsyncEngine):
            return self.wait(lambda engine: _transact(engine, work))
        with self.engine.begin() as connection:
            return work(connection)

    async def arun(self, work: Callable[[Connection], T]) -> T:
        """`run` for an async engine, on the loop that its connections belong to."""
        assert isinstance(self.engine, AsyncEngine)
        transaction = _transact(self.engine, work)
        if self._loop is None:
            return await transaction
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(transaction, self._loop))

    def wait(self, work: AsyncWork[T]) -> T:
        """Block for async work, even on the thread of a running loop."""
        assert isinstance(self.engine, AsyncEngine)
        running = _running_loop()
        if self._loop and self._loop is not running and self._loop.is_running():
            return asyncio.run_coroutine_threadsafe(work(self.engine), self._loop).result()
        coroutine = _with_own_pool(self.engine, work)
        if running is None:
            return asyncio.run(coroutine)
        with ThreadPoolExecutor(1) as thread:
            context = copy_context()
            return thread.submit(lambda: context.run(asyncio.run, coroutine)).result()


async def _transact(engine: AsyncEngine, work: Callable[[Connection], T]) -> T:
    async with engine.begin() as connection:
        return await connection.run_sync(work)


async def _with_own_pool(engine: AsyncEngine, work: AsyncWork[T]) -> T:
    """Run work on a copy of the engine, as a connection works only on the loop that opened it."""
    shared = engine.sync_engine
    separate = Engine(
        shared.pool.recreate(),
        shared.dialect,
        shared.url,
        execution_options=shared.get_execution_options(),
        hide_parameters=shared.hide_parameters,
    )
    # The user's listeners may set a role or a tenant for row-level security.
    separate.dispatch = separate.dispatch._join(shared.dispatch)
    separate._has_events = shared._has_events
    private = AsyncEngine(separate)
    try:
        return await work(private)
    finally:
        await private.dispose()


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


class PostgresReader(PassageStore):
    """A table, or a part of one, whose rows are `converted`. A subclass describes it."""

    depth: int | None = 10_000
    replaces_by_id = True

    @property
    def database(self) -> Database:
        raise NotImplementedError

    def rows(self) -> Select[Any]:
        """The query for the passages, with a unique key first and without their vectors."""
        raise NotImplementedError

    def among(self, connection: Connection, ids: list[str]) -> Clause:
        """The clause for rows with these ids."""
        raise NotImplementedError

    def clause(self, connection: Connection, condition: Condition) -> Clause:
        """The clause for one pushed condition."""
        raise NotImplementedError

    def where(self, connection: Connection, pushed: Filter | None) -> Clause:
        """The clause for a pushed filter."""
        if pushed is None:
            return true()
        leaf = partial(self.clause, connection)
        return pushdown.translate(
            pushed, leaf, lambda parts: and_(*parts), lambda parts: or_(*parts)
        )

    def pushes(self, condition: Condition) -> Filter | None:
        return pushdown.portable(condition, ("bool", "$contains"))

    def canonical(self, id: str) -> str:
        return storable_id(id)

    def passages(self) -> Iterator[Passage]:
        """The rows in the order of their keys, with a transaction for each page."""
        rows = self.database.run(partial(self.read, lambda _: true(), _PAGE))
        while rows:
            yield from self.converted(rows)
            later = self.rows().selected_columns[0] > rows[-1][0]
            page = partial(self.read, lambda _, later=later: later, _PAGE)
            rows = self.database.run(page) if len(rows) == _PAGE else []

    def find(self, pushed: Filter) -> Iterable[Passage]:
        read = partial(self.read, partial(self.where, pushed=pushed), None)
        return self.converted(self.database.run(read))

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        read = partial(self.read, partial(self.among, ids=ids), None)
        return self.converted(self.database.run(read))

    def read(
        self, clause: Callable[..., Clause], limit: int | None, connection: Connection
    ) -> Rows:
        """The first rows that match `clause(connection)`. Of two with one id, the later counts."""
        query = self.rows().where(clause(connection))
        return connection.execute(query.order_by(query.selected_columns[0]).limit(limit)).all()

    def state(self) -> StoreState:
        """The count of rows, and the sum of the transaction ids that wrote them."""
        totals = func.count(), func.sum(cast(cast(column("xmin"), Text), BigInteger))
        size, stamp = self.database.run(
            lambda connection: connection.execute(
                self.rows().with_only_columns(*totals, maintain_column_froms=True)
            ).one()
        )
        return StoreState(size, stamp, sees_edits=True)


def in_json(column: ColumnElement[Any], condition: Condition) -> Clause:
    """The clause for a condition on one key of a JSON column."""
    key = literal(condition.key, Text)
    if condition.operator != "$in":
        return _compare(cast(column.op("->")(key), JSONB), condition)
    values = pushdown.values(condition)
    texts = [value if isinstance(value, str) else str(value).lower() for value in values]
    return column.op("->>", return_type=Text)(key).in_(texts)


def in_indexed_jsonb(column: ColumnElement[Any], condition: Condition) -> Clause:
    """`in_json` by containment where possible, which is all that a jsonb_path_ops index serves."""
    if condition.operator == "$contains":
        return column.bool_op("@>")(_jsonb({condition.key: [condition.value]}))
    if condition.operator == "$in" and len(condition.value) <= _MOST_CONTAINMENTS:
        values = pushdown.values(condition)
        return or_(*(column.bool_op("@>")(_jsonb({condition.key: value})) for value in values))
    return in_json(column, condition)


def in_unchecked_json(column: ColumnElement[Any], condition: Condition) -> Clause:
    """`in_json` for a column of type json, leaving rows with an escaped NUL to the core.

    Such a column takes the NUL, and then raises when any key of that row is read.
    """
    has_nul = func.strpos(cast(column, Text), "\\u0000") > 0
    return case((has_nul, true()), else_=in_json(column, condition))


def in_column(column: ColumnElement[Any], type: str, condition: Condition) -> Clause:
    """The clause for a key with a column of its own. Unknown types are left to the core."""
    if type in _TEXT and condition.operator == "$in":
        return column.in_(
            [member for member in pushdown.values(condition) if isinstance(member, str)]
        )
    if type not in _LIKE_JSON:
        return true()
    value = func.to_jsonb(column)
    if condition.operator == "$in":
        return value.in_([_jsonb(member) for member in pushdown.values(condition)])
    # JSON has no infinity, so it arrives as a string.
    return or_(_compare(value, condition), value.in_([_jsonb("Infinity"), _jsonb("-Infinity")]))


def _compare(value: ColumnElement[Any], condition: Condition) -> Clause:
    """The clause for `$contains`, `$gte` or `$lte` on a JSONB value."""
    if condition.operator == "$contains":
        return value.bool_op("@>")(_jsonb([condition.value]))
    bound = value.bool_op(">=" if condition.operator == "$gte" else "<=")(_jsonb(condition.value))
    return and_(func.jsonb_typeof(value) == "number", bound)


def _jsonb(value: object) -> ColumnElement[Any]:
    return cast(literal(value, JSONB), JSONB)


def among(column: ColumnElement[Any], ids: list[str]) -> Clause:
    """The clause for rows with these text ids. One that cannot be stored would fail it."""
    return column == any_(literal(list(filter(is_storable, ids)), ARRAY(Text)))


def storable_id(id: str) -> str:
    """The same id, or a ValueError if PostgreSQL cannot store it."""
    if not is_storable(id):
        raise ValueError(f"PostgreSQL cannot store the NUL or lone surrogate in the id {id!r}.")
    return id


def check_storable(
    store: str, passages: list[Passage], validate: Callable[[str, Any], object] | None = None
) -> None:
    """Raise for a passage that PostgreSQL cannot store, or whose metadata `validate` refuses."""

    def check(key: str, value: Any) -> None:
        if validate:
            validate(key, value)
        if not is_storable([key, value]):
            raise ValueError("it has a NUL or a lone surrogate")

    for passage in passages:
        if "\0" in passage.text:
            raise ValueError(
                f"Passage {passage.id!r} has a NUL character, which PostgreSQL cannot store. "
                "Nothing was written; remove it."
            )
    check_passages(store, passages, check)


def is_storable(value: object) -> bool:
    """Whether no string in the value has a NUL or a lone surrogate."""
    if isinstance(value, str):
        return "\0" not in value and value.encode(errors="ignore").decode() == value
    parts: Iterable[object] = ()
    if isinstance(value, Mapping):
        parts = value.items()
    elif isinstance(value, list | tuple | set | frozenset):
        parts = value
    return all(map(is_storable, parts))


def nearest(
    connection: Connection, query: Select[Any], k: int, settings: Iterable[str] = ()
) -> Sequence[Row[Any]]:
    """The k rows with the least `distance`, a column of the query.

    An approximate index cannot cut the result short. The settings end with the transaction.
    """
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
