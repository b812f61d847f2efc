"""What langchain-postgres's two stores share. Both are read through SQL on their own engine."""

from collections.abc import Callable, Iterable
from math import isnan
from typing import Any, TypeVar

from langchain_core.documents import Document
from sqlalchemy import ColumnElement, Connection, Row, Select
from sqlalchemy.ext.asyncio import AsyncEngine

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition, Filter, pushdown
from bm25_hybrid.stores.postgres import EXTRAS, Clause, Database, nearest, pages, state_of, where
from bm25_hybrid.stores.protocol import StoreState, VectorQuery

from .base import LangChainStore, Scored, embed_query

T = TypeVar("T")


class PostgresStore(LangChainStore):
    """A store that is searched and read in SQL. A subclass describes its table."""

    depth = 10_000
    database: Database
    is_stock: bool
    """Whether our statement finds what the store's own search would."""

    def connect(self, database: Database, is_plain: bool = True) -> None:
        """Finish construction. `is_plain` says that the store's search is by distance alone."""
        self.database = database
        if changed := _changed_search(self.store):
            self.restriction = f"{self.name} has a {changed} of its own, which may restrict it"
        self.is_stock = is_plain and not changed and self.search_kwargs.keys() <= {"filter"}
        if isinstance(database.engine, AsyncEngine):
            self.alookup = self._alookup

    def rows(self, connection: Connection) -> Select[Any]:
        """The query for the collection's passages, with the id first and without their vectors."""
        raise NotImplementedError

    def document(self, row: Row[Any]) -> Document:
        """The document in one of `rows`."""
        raise NotImplementedError

    def among(self, connection: Connection, ids: list[str]) -> Clause:
        """The clause for rows with these ids."""
        raise NotImplementedError

    def clause(self, connection: Connection, condition: Condition) -> Clause:
        """The clause for one pushed condition."""
        raise NotImplementedError

    def user_clause(self, filter: Any) -> Any:
        """The clause for the user's own filter, which is in the store's dialect."""
        raise NotImplementedError

    def distance(self, vector: list[float]) -> ColumnElement[float]:
        """A row's distance from the vector, lower being nearer."""
        raise NotImplementedError

    def settings(self) -> list[str]:
        """The store's own index settings, each as `name = value`."""
        return []

    def run(self, work: Callable[[Connection], T]) -> T:
        return self.database.run(work)

    async def arun(self, work: Callable[[Connection], T]) -> T:
        return await self.database.arun(work)

    def supported(self, condition: Condition) -> Filter | None:
        return pushdown.portable(condition, EXTRAS) if self.is_stock else None

    def native_filter(self, filter: Filter) -> Any:
        return filter  # It becomes SQL once there is a connection to ask about the columns.

    def scored(self, text: str, kwargs: dict[str, Any]) -> Scored:
        if not self.is_stock:
            return super().scored(text, kwargs)
        vector = self.store.embeddings.embed_query(text)
        return self.run(lambda connection: self._nearest(connection, vector, **kwargs))

    async def ascored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored | None:
        is_async = isinstance(self.database.engine, AsyncEngine)
        if not self.is_stock:
            return await super().ascored(query, kwargs) if is_async else None
        vector = await embed_query(self.store.embeddings, query)

        def work(connection: Connection) -> Scored:
            return self._nearest(connection, vector, **kwargs)

        return await (
            self.arun(work) if is_async else query.threads.run(lambda: self.run(work), query.inline)
        )

    def _nearest(
        self, connection: Connection, vector: list[float], k: int, filter: Any = None
    ) -> Scored:
        if filter is None or isinstance(filter, Filter):
            query = self._admitted(connection, filter)
        else:
            query = self.rows(connection)
            query = query.where(self.user_clause(filter)) if filter else query
        query = query.add_columns(self.distance(vector).label("distance"))
        sign = 1 if self.is_distance else -1
        return [
            # The cosine of a zero vector is NaN.
            (self.document(row), None if isnan(row[-1]) else sign * row[-1])
            for row in nearest(connection, query, k, self.settings())
            if row[-1] is not None
        ]

    def passages(self) -> Iterable[Passage]:
        for rows in pages(self.run, self.rows):
            yield from (self.passage(self.document(row)) for row in rows)

    def state(self) -> StoreState | None:
        return self.run(lambda connection: state_of(connection, self.rows(connection)))

    def find(self, filter: Filter) -> Iterable[Passage]:
        pushed = pushdown.weaken(filter, lambda condition: pushdown.portable(condition, EXTRAS))
        return self.run(
            lambda connection: self._read(connection, self._admitted(connection, pushed))
        )

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        return self.run(lambda connection: self._by_ids(connection, ids))

    async def _alookup(self, ids: list[str]) -> Iterable[Passage]:
        return await self.arun(lambda connection: self._by_ids(connection, ids))

    def _by_ids(self, connection: Connection, ids: list[str]) -> list[Passage]:
        return self._read(connection, self.rows(connection).where(self.among(connection, ids)))

    def _admitted(self, connection: Connection, filter: Filter | None) -> Select[Any]:
        return self.rows(connection).where(
            where(filter, lambda condition: self.clause(connection, condition))
        )

    def _read(self, connection: Connection, query: Select[Any]) -> list[Passage]:
        return [self.passage(self.document(row)) for row in connection.execute(query)]


def _changed_search(store: object) -> str | None:
    """The name of a search method that a subclass replaced, if there is one."""
    for cls in type(store).__mro__:
        if cls.__module__.startswith("langchain_postgres."):
            break
        for name in vars(cls):
            if "similarity_search" in name or "query_collection" in name:
                return name
    return None
