"""llama-index-vector-stores-postgres's PGVectorStore, read through SQL on its own engine."""

import copy
import json
from collections.abc import Iterable
from typing import Any

from llama_index.core.retrievers import VectorIndexRetriever
from llama_index.core.schema import BaseNode
from llama_index.core.vector_stores.types import VectorStoreQuery, VectorStoreQueryResult
from llama_index.vector_stores.postgres.base import DBEmbeddingRow
from sqlalchemy import Connection, Row, Select, Text, cast, delete, select
from sqlalchemy.orm import sessionmaker

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition, Filter
from bm25_hybrid.stores.backends.postgres import (
    WIDEST_HNSW,
    Clause,
    Database,
    PostgresReader,
    among,
    check_storable,
    in_json,
    nearest,
)

from .base import LlamaIndexStore


class PostgresStore(PostgresReader, LlamaIndexStore):
    """One table of nodes, searched in SQL unless the user has changed the store's query."""

    is_distance = False  # One minus the cosine distance, the store's only measure.
    obeys_node_ids = False

    def prepare(self) -> None:
        # The async engine works on one loop only, so the sync one is used in a thread.
        self.is_async = False
        self._table = self.store._table_class
        self.is_stock = self.store._customize_query_fn is None and not self.changed_search

    @property
    def database(self) -> Database:
        self.store._initialize()
        return Database(self.store.client)

    @property
    def collection(self) -> str:  # type: ignore[override]
        if self.store._customize_query_fn is not None:
            raise ValueError(
                f"This {self.name} has a customize_query_fn, which may restrict it "
                "in ways that BM25 cannot follow. Use from_retriever."
            )
        return self.database.describe(f"table {self.store.schema_name}.{self._table.__tablename__}")

    def pushes(self, condition: Condition) -> Filter | None:
        return super().pushes(condition) if self.is_stock else None

    def narrow(self, retriever: VectorIndexRetriever, pushed: Filter | None) -> None:
        retriever._vector_store = _FilteredStore(self, pushed)  # type: ignore[assignment]

    def query(
        self, query: VectorStoreQuery, pushed: Filter | None, kwargs: dict[str, Any]
    ) -> VectorStoreQueryResult:
        """The store's own search, with the pushed filter, and never cut short by an index."""
        store, k = self.store, query.similarity_top_k
        breadth = kwargs.get("hnsw_ef_search") or (store.hnsw_kwargs or {}).get("hnsw_ef_search")
        if not self.is_stock or query.mode != "default":
            wider = {"hnsw_ef_search": max(breadth, min(k, WIDEST_HNSW))} if breadth else {}
            result: VectorStoreQueryResult = store.query(query, **kwargs | wider)
            return result
        tuning = {"hnsw.ef_search": breadth, "ivfflat.probes": kwargs.get("ivfflat_probes")}
        settings = [f"{name} = {int(value)}" for name, value in tuning.items() if value]
        statement = store._build_query(query.query_embedding, k, query.filters, **kwargs)
        rows = self.database.run(
            lambda connection: nearest(
                connection, statement.where(self.where(connection, pushed)), k, settings
            )
        )
        return self._result((row, 1 - row.distance) for row in rows if row.distance is not None)

    def _result(self, scored: Iterable[tuple[Row[Any], float]]) -> VectorStoreQueryResult:
        rows = [
            DBEmbeddingRow(row.node_id, row.text, row.metadata_ or {}, {}, score)
            for row, score in scored
        ]
        result: VectorStoreQueryResult = self.store._db_rows_to_query_result(rows)
        return result

    def rows(self) -> Select[Any]:
        table = self._table
        return select(table.id, table.node_id, table.text, table.metadata_)

    def among(self, connection: Connection, ids: list[str]) -> Clause:
        return among(self._table.node_id, ids)

    def clause(self, connection: Connection, condition: Condition) -> Clause:
        return in_json(self._table.metadata_, condition)

    def converted(self, records: Iterable[Any]) -> Iterable[Passage]:
        return self.own(self._result((row, 0) for row in records).nodes or [])

    def vectors(self, ids: list[str]) -> dict[str, list[float]]:
        table = self._table
        query = select(table.node_id, cast(table.embedding, Text)).where(among(table.node_id, ids))
        rows = self.database.run(
            lambda connection: connection.execute(query.order_by(table.id)).all()
        )
        return {id: json.loads(vector) for id, vector in rows if vector}

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        super().check_write(passages, replaces)
        check_storable(self.name, passages)

    def insert(self, nodes: list[BaseNode]) -> list[str]:
        """Replace the nodes' rows in one transaction, so a write that fails loses nothing."""
        ids = [node.node_id for node in nodes]

        def replace(connection: Connection) -> None:
            connection.execute(delete(self._table).where(self.among(connection, ids)))
            store, index = self.store.model_copy(), copy.copy(self.index)
            store._session = sessionmaker(connection, join_transaction_mode="rollback_only")
            index._vector_store = store
            index.insert_nodes(nodes)

        self.database.run(replace)
        return ids


class _FilteredStore:
    """The vector store as one search's retriever sees it, with the pushed filter applied."""

    def __init__(self, store: PostgresStore, pushed: Filter | None) -> None:
        self._store, self._pushed = store, pushed

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store.store, name)

    def query(self, query: VectorStoreQuery, **kwargs: Any) -> VectorStoreQueryResult:
        return self._store.query(query, self._pushed, kwargs)
