"""langchain-postgres's PGVector: all collections share one table, and one space of ids."""

import copy
import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from langchain_core.documents import Document
from langchain_core.vectorstores import VectorStore
from sqlalchemy import ColumnElement, Connection, Row, Select, delete, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncEngine, async_sessionmaker

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition
from bm25_hybrid.stores.postgres import (
    Clause,
    Database,
    among,
    check_storable,
    in_indexed_jsonb,
    storable_id,
)

from .postgres import PostgresStore

T = TypeVar("T")


class PostgresCollectionStore(PostgresStore):
    """One collection's rows in the shared table."""

    is_distance = True  # The inner product comes negated.

    def __init__(self, store: VectorStore, search_kwargs: dict[str, Any]) -> None:
        super().__init__(store, search_kwargs)
        self.connect(Database(self.store._async_engine or self.store._engine))
        self.collection = self.database.describe(f"collection {self.store.collection_name!r}")

    def run(self, work: Callable[[Connection], T]) -> T:
        if self.store.async_mode and not self.store._async_init:
            self.database.wait(self._set_up)
        return super().run(work)

    async def arun(self, work: Callable[[Connection], T]) -> T:
        await self.store.__apost_init__()
        return await super().arun(work)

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

    def rows(self, connection: Connection) -> Select[Any]:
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

    def canonical(self, id: str) -> str:
        return storable_id(id)

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        serializer = getattr(self.database.engine.dialect, "_json_serializer", None)
        encode = serializer or (lambda entry: json.dumps(entry, allow_nan=False))
        check_storable(self.name, passages, lambda key, value: encode({key: value}))

        def foreign(connection: Connection) -> str | None:
            is_given = self.among(connection, [passage.id for passage in passages])
            query = select(self._table.id).where(is_given, self._in_collection().is_not(True))
            return connection.scalar(query.limit(1))

        if passages and (id := self.run(foreign)):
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
        self.run(lambda connection: self._upsert(connection, rows))

    def _upsert(self, connection: Connection, rows: list[dict[str, Any]]) -> None:
        """Write the rows. The store's own upsert would overwrite another collection's."""
        if (collection := connection.scalar(self._collection_id())) is None:
            raise ValueError(f"{self.collection} does not exist")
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
        self.run(
            lambda connection: connection.execute(
                delete(self._table).where(self._in_collection(), self.among(connection, ids))
            )
        )


def _taken(id: str) -> ValueError:
    return ValueError(
        f"The id {id!r} belongs to another collection, and PGVector's ids are unique across the "
        "database. Give the passage another id, such as one that starts with its collection's name."
    )
