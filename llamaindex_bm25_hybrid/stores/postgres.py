"""llama-index-vector-stores-postgres's PGVectorStore, read through SQL on its own engine."""

import copy
import json
from collections.abc import Iterable
from typing import Any

from llama_index.core import VectorStoreIndex
from llama_index.core.retrievers import VectorIndexRetriever
from llama_index.core.schema import BaseNode
from llama_index.core.vector_stores.types import VectorStoreQuery, VectorStoreQueryResult
from llama_index.vector_stores.postgres.base import DBEmbeddingRow, PGVectorStore
from sqlalchemy import Connection, Row, Text, cast, delete, select
from sqlalchemy.orm import sessionmaker

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition, Filter, pushdown
from bm25_hybrid.stores.postgres import (
    EXTRAS,
    WIDEST_HNSW,
    Clause,
    Database,
    among,
    check_storable,
    in_json,
    nearest,
    pages,
    state_of,
    storable_id,
    where,
)
from bm25_hybrid.stores.probing import overrides
from bm25_hybrid.stores.protocol import StoreState

from ..filters import by_source, portable
from .base import LlamaIndexStore

_SEARCHES = ("query", "aquery", "_query_with_score", "_build_query", "_apply_filters_and_limit")


class PostgresStore(LlamaIndexStore):
    """One table of nodes, searched in SQL unless the user has changed the store's query."""

    depth = 10_000
    is_distance = False  # One minus the cosine distance, the store's only measure.
    obeys_node_ids = False
    replaces_by_id = True

    def __init__(self, index: VectorStoreIndex) -> None:
        super().__init__(index)
        # The async engine works on one loop only, so the sync one is used in a thread.
        self.is_async = False
        self._table = self.store._table_class
        self.is_stock = self.store._customize_query_fn is None and not any(
            overrides(self.store, PGVectorStore, name) for name in _SEARCHES
        )

    @property
    def database(self) -> Database:
        self.store._initialize()
        return Database(self.store.client)

    @property
    def collection(self) -> str:  # type: ignore[override]
        if not self.is_stock:
            raise ValueError(
                f"This {self.name} has a customize_query_fn or a query of its own, which may "
                "restrict it in ways that BM25 cannot follow. Use from_retriever."
            )
        return self.database.describe(f"table {self.store.schema_name}.{self._table.__tablename__}")

    def pushes(self, condition: Condition) -> Filter | None:
        return portable(condition, EXTRAS) if self.is_stock else None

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
        statement = statement.where(self._where(pushed))
        rows = self.database.run(lambda connection: nearest(connection, statement, k, settings))
        return self._result((row, 1 - row.distance) for row in rows if row.distance is not None)

    def _where(self, filter: Filter | None) -> Clause:
        return where(filter, lambda condition: in_json(self._table.metadata_, condition))

    def _result(self, scored: Iterable[tuple[Row[Any], float]]) -> VectorStoreQueryResult:
        rows = [
            DBEmbeddingRow(row.node_id, row.text, row.metadata_ or {}, {}, score)
            for row, score in scored
        ]
        result: VectorStoreQueryResult = self.store._db_rows_to_query_result(rows)
        return result

    def passages(self) -> Iterable[Passage]:
        table = self._table
        query = select(table.id, table.node_id, table.text, table.metadata_)
        for rows in pages(self.database.run, lambda _: query):
            for row in rows:
                yield from self._own(self._result([(row, 0)]).nodes or [])

    def state(self) -> StoreState | None:
        return self.database.run(lambda connection: state_of(connection, select(self._table.id)))

    def stored_nodes(self, clause: Clause) -> Iterable[BaseNode]:
        """The nodes in the rows that match the clause, oldest first."""
        table = self._table
        # Adding an id again adds a row. In this order, the newest one counts.
        query = select(table.node_id, table.text, table.metadata_).order_by(table.id)
        query = query.where(clause)
        rows = self.database.run(lambda connection: connection.execute(query).all())
        return self._result((row, 0) for row in rows).nodes or []

    def find(self, filter: Filter) -> Iterable[Passage]:
        return self._own(self.stored_nodes(self._where(pushdown.weaken(filter, by_source))))

    def get_nodes(self, ids: list[str]) -> Iterable[BaseNode]:
        # The store's own `get_nodes` brings every vector along.
        return self.stored_nodes(self._among(ids))

    def vectors(self, ids: list[str]) -> dict[str, list[float]]:
        table = self._table
        query = select(table.node_id, cast(table.embedding, Text)).order_by(table.id)
        rows = self.database.run(
            lambda connection: connection.execute(query.where(self._among(ids))).all()
        )
        return {id: json.loads(vector) for id, vector in rows if vector}

    def _among(self, ids: list[str]) -> Clause:
        return among(self._table.node_id, ids)

    def canonical(self, id: str) -> str:
        return storable_id(id)

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        super().check_write(passages, replaces)
        check_storable(self.name, passages)

    def insert(self, nodes: list[BaseNode]) -> list[str]:
        """Replace the nodes' rows in one transaction, so a write that fails loses nothing."""
        ids = [node.node_id for node in nodes]

        def replace(connection: Connection) -> None:
            connection.execute(delete(self._table).where(self._among(ids)))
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
