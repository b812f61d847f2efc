"""langchain-postgres's PGVector, and langchain-community's. All collections share one table."""

import copy
import json
from collections.abc import Mapping
from typing import Any

from langchain_core.documents import Document
from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Select,
    Text,
    and_,
    cast,
    delete,
    func,
    select,
)
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncEngine, async_sessionmaker

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition
from bm25_hybrid.stores.backends.postgres import (
    Clause,
    Database,
    among,
    check_storable,
    in_indexed_jsonb,
    in_unchecked_json,
)

from .postgres import PostgresStore


class CollectionStore(PostgresStore):
    """One collection's rows in the shared table."""

    is_distance = True  # The inner product comes negated.

    def prepare(self) -> None:
        database = Database(self.store._async_engine or self.store._engine)
        self.connect(database, f"collection {self.store.collection_name!r}")

    @property
    def database(self) -> Database:
        if self._database.is_async and not self.store._async_init:
            self._database.wait(self._set_up)
        return self._database

    async def adatabase(self) -> Database:
        await self.store.__apost_init__()
        return self._database

    async def _set_up(self, engine: AsyncEngine) -> None:
        """Make the tables and the collection, which async mode leaves to the first use."""
        clone = copy.copy(self.store)
        clone._async_engine, clone.session_maker = engine, async_sessionmaker(engine)
        await clone.__apost_init__()
        # Otherwise its own first use would apply pre_delete_collection again.
        for name in ("EmbeddingStore", "CollectionStore", "_async_init"):
            setattr(self.store, name, getattr(clone, name))

    @property
    def _table(self) -> Any:
        return self.store.EmbeddingStore

    def _collection_id(self) -> Select[Any]:
        # It is read each time, as a collection that is deleted and made again has a new id.
        collections = self.store.CollectionStore
        return select(collections.uuid).where(collections.name == self.store.collection_name)

    def _in_collection(self) -> Any:
        return self._table.collection_id == self._collection_id().scalar_subquery()

    def rows(self) -> Select[Any]:
        table = self._table
        return select(table.id, table.document, table.cmetadata).where(
            self._in_collection(), table.document.is_not(None)
        )

    def document(self, row: Row[Any]) -> Document:
        return Document(row.document, id=row.id, metadata=row.cmetadata or {})

    def among(self, connection: Connection, ids: list[str]) -> Clause:
        return among(self._table.id, ids)

    def clause(self, connection: Connection, condition: Condition) -> Clause:
        return in_indexed_jsonb(self._table.cmetadata, condition)

    def user_clause(self, filter: Any) -> Any:
        return self.store._create_filter_clause(filter)

    def distance(self, vector: list[float]) -> ColumnElement[float]:
        distance: ColumnElement[float] = self.store.distance_strategy(vector)
        return distance

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        serializer = getattr(self.database.engine.dialect, "_json_serializer", None)
        encode = serializer or (lambda entry: json.dumps(entry, allow_nan=False))
        check_storable(self.name, passages, lambda key, value: encode({key: value}))

        self._check_ids(passages)

    def _check_ids(self, passages: list[Passage]) -> None:
        """Raise for an id that another collection holds, as they all share one space of ids."""

        def foreign(connection: Connection) -> str | None:
            is_given = self.among(connection, [passage.id for passage in passages])
            query = select(self._table.id).where(is_given, self._in_collection().is_not(True))
            return connection.scalar(query.limit(1))

        if passages and (id := self.database.run(foreign)):
            raise _taken(id)

    def write(self, passages: list[Passage], old: Mapping[str, Passage]) -> None:
        vectors = self.store.embeddings.embed_documents([passage.text for passage in passages])
        rows = [
            {
                "id": passage.id,
                "document": passage.text,
                "cmetadata": passage.metadata,
                "embedding": vector,
            }
            for passage, vector in zip(passages, vectors, strict=True)
        ]

        def upsert(connection: Connection) -> None:
            if (collection := connection.scalar(self._collection_id())) is None:
                raise ValueError(f"{self.collection} does not exist")
            self._upsert(connection, collection, rows)

        self.database.run(upsert)

    def _upsert(self, connection: Connection, collection: Any, rows: list[dict[str, Any]]) -> None:
        """Write the rows. The store's own upsert would overwrite another collection's."""
        new = insert(self._table).values([row | {"collection_id": collection} for row in rows])
        statement = new.on_conflict_do_update(
            index_elements=["id"],
            set_={name: new.excluded[name] for name in ("document", "cmetadata", "embedding")},
            where=self._table.collection_id == collection,
        )
        written = set(connection.scalars(statement.returning(self._table.id)))
        # Another collection may have taken an id since the check. Raising rolls the batch back.
        if lost := [row["id"] for row in rows if row["id"] not in written]:
            raise _taken(lost[0])

    def remove(self, ids: list[str]) -> None:
        self.database.run(lambda connection: self._delete(connection, ids))

    def _delete(self, connection: Connection, ids: list[str]) -> None:
        is_given = self.among(connection, ids)
        connection.execute(delete(self._table).where(self._in_collection(), is_given))


class OlderCollectionStore(CollectionStore):
    """The older table, whose key is a UUID. The caller's id is optional, and need not be unique."""

    def prepare(self) -> None:
        self.connect(Database(self.store._bind), f"collection {self.store.collection_name!r}")

    @property
    def _id(self) -> ColumnElement[Any]:
        return func.coalesce(self._table.custom_id, cast(self._table.uuid, Text))

    def rows(self) -> Select[Any]:
        table = self._table
        query = select(table.uuid, self._id.label("id"), table.document, table.cmetadata)
        return query.where(self._in_collection(), table.document.is_not(None))

    def among(self, connection: Connection, ids: list[str]) -> Clause:
        return among(self._id, ids)

    def clause(self, connection: Connection, condition: Condition) -> Clause:
        # `use_jsonb` need not say what type the column was made with.
        return in_unchecked_json(self._table.cmetadata, condition)

    def user_clause(self, filter: Any) -> Any:
        if self.store.use_jsonb:
            return super().user_clause(filter)
        return and_(*self.store._create_filter_clause_json_deprecated(filter))

    def _check_ids(self, passages: list[Passage]) -> None:
        """Each collection has ids of its own."""

    def _upsert(self, connection: Connection, collection: Any, rows: list[dict[str, Any]]) -> None:
        self._delete(connection, [row["id"] for row in rows])
        named = [{"custom_id": row.pop("id"), "collection_id": collection, **row} for row in rows]
        connection.execute(insert(self._table), named)


def _taken(id: str) -> ValueError:
    return ValueError(
        f"The id {id!r} belongs to another collection, and PGVector's ids are unique across the "
        "database. Give the passage another id, such as one that starts with its collection's name."
    )
