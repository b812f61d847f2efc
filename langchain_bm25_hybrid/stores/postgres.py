"""What LangChain's PostgreSQL stores share: each is searched through SQL on its own engine."""

from collections.abc import Iterable
from functools import partial
from math import isnan
from typing import Any

from langchain_core.documents import Document
from sqlalchemy import ColumnElement, Connection, Row

from bm25_hybrid import Passage
from bm25_hybrid.filters import Filter
from bm25_hybrid.stores.backends.postgres import Database, PostgresReader, nearest
from bm25_hybrid.stores.protocol import VectorQuery

from .base import LangChainStore, Scored
from .embedding import aembed, embed


class PostgresStore(PostgresReader, LangChainStore):
    """A store that is searched in SQL, unless that would find other rows than its own search."""

    is_plain = True
    """Whether the store's search is by distance alone."""

    def connect(self, database: Database, what: str) -> None:
        """Finish `prepare`, for the table or collection that `what` names."""
        self._database, self.collection = database, database.describe(what)
        if database.is_async:
            self.alookup = self._alookup

    @property
    def database(self) -> Database:
        return self._database

    async def adatabase(self) -> Database:
        """The database, for async code."""
        return self._database

    @property
    def is_stock(self) -> bool:
        """Whether our statement finds what the store's own search would."""
        return self.is_plain and not self.changed_search and self.search_kwargs.keys() <= {"filter"}

    def document(self, row: Row[Any]) -> Document:
        """The document in one of `rows`."""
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

    def converted(self, records: Iterable[Any]) -> Iterable[Passage]:
        return [self.passage(self.document(row)) for row in records]

    async def _alookup(self, ids: list[str]) -> Iterable[Passage]:
        read = partial(self.read, partial(self.among, ids=ids), None)
        return self.converted(await (await self.adatabase()).arun(read))

    def may_push(self, key: str) -> bool:
        return self.is_stock and super().may_push(key)

    def search_arguments(self, pushed: Filter) -> dict[str, Any]:
        return {"filter": pushed}  # It becomes SQL once a connection can ask about the columns.

    def scored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored:
        if not self.is_stock:
            return super().scored(query, kwargs)
        vector = embed(self.store.embeddings.embed_query, query)
        return self.database.run(partial(self._nearest, vector, **kwargs))

    async def ascored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored | None:
        if not self.is_stock:
            return await super().ascored(query, kwargs) if self._database.is_async else None
        work = partial(self._nearest, await aembed(self.store.embeddings, query), **kwargs)
        if self._database.is_async:
            return await (await self.adatabase()).arun(work)
        return await query.threads.run(lambda: self.database.run(work), query.inline)

    def _nearest(
        self, vector: list[float], connection: Connection, k: int, filter: Any = None
    ) -> Scored:
        is_ours = not filter or isinstance(filter, Filter)
        clause = self.where(connection, filter or None) if is_ours else self.user_clause(filter)
        query = self.rows().where(clause).add_columns(self.distance(vector).label("distance"))
        sign = 1 if self.is_distance else -1
        return [
            # The cosine of a zero vector is NaN.
            (self.document(row), None if isnan(row[-1]) else sign * row[-1])
            for row in nearest(connection, query, k, self.settings())
            if row[-1] is not None
        ]
