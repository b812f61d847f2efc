"""langchain-postgres's PGVectorStore: a table for each collection, with columns of any name."""

import copy
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import UUID

import sqlalchemy as sql
from langchain_core.documents import Document
from pgvector.sqlalchemy import Vector  # type: ignore[import-untyped]
from sqlalchemy import ColumnElement, Connection, Row, Select
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.ext.asyncio import AsyncEngine

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition
from bm25_hybrid.stores.backends.postgres import (
    Clause,
    Database,
    check_storable,
    in_column,
    in_json,
    in_unchecked_json,
    storable_id,
)

from .postgres import PostgresStore

_TYPES = sql.text("""
    SELECT attname, format_type(atttypid, -1) FROM pg_attribute
    WHERE attrelid = CAST(format('%I.%I', CAST(:schema AS text), CAST(:name AS text)) AS regclass)
""")
_INTEGERS = ("smallint", "integer", "bigint")


class TableStore(PostgresStore):
    """One table, whose metadata is in columns of its own, a JSON column, or both."""

    def prepare(self) -> None:
        self._inner = inner = self.store._PGVectorStore__vs
        self._embeds_inline = hasattr(inner.embedding_service, "embed_query_inline_template")
        self.is_plain = not (self._embeds_inline or inner.hybrid_search_config)
        database = Database(inner.engine, self.store._engine._loop)
        self.connect(database, f"table {inner.schema_name}.{inner.table_name}")
        if not inner.hybrid_search_config:
            self.is_distance = inner.distance_strategy.operator != "<#>"
        self._json: str | None = inner.metadata_json_column
        self._columns = [name for name in inner.metadata_columns if name != self._json]
        names = [inner.id_column, inner.content_column, *self._columns, self._json]
        self._selected: list[sql.ColumnClause[Any]] = [
            sql.column(name) for name in dict.fromkeys(names) if name
        ]
        self._embedding = sql.column(inner.embedding_column, Vector())
        self._table = sql.table(
            inner.table_name, *self._selected, self._embedding, schema=inner.schema_name
        )
        self._types: dict[str, str] = {}

    def _type(self, connection: Connection, column: str) -> str:
        """The name of a column's SQL type. All columns' are read on first use."""
        if not self._types:
            names = {"schema": self._inner.schema_name, "name": self._inner.table_name}
            self._types = dict(connection.execute(_TYPES, names).tuples().all())
        return self._types[column]

    def rows(self) -> Select[Any]:
        content = self._table.c[self._inner.content_column]
        return sql.select(*self._selected).where(content.is_not(None))

    def document(self, row: Row[Any]) -> Document:
        values = {column.name: value for column, value in zip(self._selected, row, strict=False)}
        metadata = (self._json and values[self._json]) or {}
        return Document(
            values[self._inner.content_column],
            id=str(values[self._inner.id_column]),
            metadata=metadata | {name: values[name] for name in self._columns},
        )

    def among(self, connection: Connection, ids: list[str]) -> Clause:
        column: ColumnElement[Any] = self._table.c[self._inner.id_column]
        type, valid = self._type(connection, self._inner.id_column), []
        for id in ids:
            with suppress(ValueError):  # One such id would fail the whole statement.
                valid.append(_canonical(id, type))
        wanted: ColumnElement[Any] = sql.literal(valid, ARRAY(sql.Text))
        if type == "uuid" or type in _INTEGERS:
            wanted = sql.cast(wanted, ARRAY(sql.Uuid() if type == "uuid" else sql.BigInteger()))
        else:
            column = sql.cast(column, sql.Text)
        return column == sql.any_(wanted)

    def clause(self, connection: Connection, condition: Condition) -> Clause:
        if (key := condition.key) in self._columns:
            return in_column(self._table.c[key], self._type(connection, key), condition)
        if self._json is None:
            return sql.false()
        within = in_json if self._type(connection, self._json) == "jsonb" else in_unchecked_json
        return within(self._table.c[self._json], condition)

    def user_clause(self, filter: Any) -> Any:
        clause, values = self._inner._create_filter_clause(filter)
        # The values go untyped, as the store sends them, so the server fits each to its column.
        bound = (sql.bindparam(name, value, _Untyped()) for name, value in values.items())
        return sql.text(f"({clause})").bindparams(*bound)

    def distance(self, vector: list[float]) -> ColumnElement[float]:
        operator = self._embedding.op(self._inner.distance_strategy.operator, return_type=sql.Float)
        return operator(sql.literal(vector, Vector()))

    def settings(self) -> list[str]:
        options = self._inner.index_query_options
        return list(options.to_parameter()) if options else []

    def canonical(self, id: str) -> str:
        column = self._inner.id_column
        type = self._types.get(column) or self.database.run(
            lambda connection: self._type(connection, column)
        )
        return _canonical(id, type)

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        def validate(key: str, value: Any) -> None:
            if key in self._columns:
                return
            if self._json is None:  # The store would drop it without a word.
                raise ValueError("the table has no column for it")
            json.dumps({key: value}, allow_nan=False)

        check_storable(self.name, passages, validate)

    def write(self, passages: list[Passage], old: Mapping[str, Passage]) -> None:
        texts, embeddings = [passage.text for passage in passages], self.store.embeddings
        vectors = [[] for _ in texts] if self._embeds_inline else embeddings.embed_documents(texts)
        is_number = self._types.get(self._inner.id_column) in _INTEGERS
        ids = [int(passage.id) if is_number else passage.id for passage in passages]

        async def add(engine: AsyncEngine) -> None:
            clone = copy.copy(self._inner)
            clone.engine = engine
            await clone.aadd_embeddings(
                texts, vectors, [passage.metadata for passage in passages], ids
            )

        self.database.wait(add)

    def remove(self, ids: list[str]) -> None:
        self.database.run(
            lambda connection: connection.execute(
                sql.delete(self._table).where(self.among(connection, ids))
            )
        )


class _Untyped(sql.types.UserDefinedType[Any]):
    """A parameter type that adds no cast."""

    cache_ok = True


def _canonical(id: str, type: str) -> str:
    """The id as a column of this type returns it. Raises ValueError if it cannot hold it."""
    if type != "uuid" and type not in _INTEGERS:
        return storable_id(id)
    with suppress(ValueError):
        if type == "uuid":
            return str(UUID(id))
        if abs(int(id)) < 2**63:
            return str(int(id))
    raise ValueError(f"This table's ids are of type {type}, and {id!r} is not.")
