"""llama-index-vector-stores-lancedb's LanceDBVectorStore."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from llama_index.core.retrievers import VectorIndexRetriever
from llama_index.core.schema import BaseNode
from llama_index.core.vector_stores import VectorStoreQuery, VectorStoreQueryResult

from bm25_hybrid import Passage
from bm25_hybrid.filters import Filter
from bm25_hybrid.stores.backends.lancedb import LanceReader
from bm25_hybrid.stores.protocol import NO_TEXT, batches
from bm25_hybrid.stores.views import Overlay, view_of

from .base import stored_node
from .tables import TableStore


class LanceStore(LanceReader, TableStore):
    """A row's struct holds a node's metadata and the node itself."""

    id_column = "id"
    shows_struct = obeys_node_ids = False

    def prepare(self) -> None:
        super().prepare()
        self.is_distance = self.store.query_type == "vector"

    @property
    def client(self) -> Any:
        # A table that was given to the store may come from another connection.
        return getattr(self.store._table, "_conn", self.store._connection)

    def converted(self, records: Iterable[Any]) -> Iterable[Passage]:
        return super().converted(record for record in records if None not in record)

    def vectors(self, ids: list[str]) -> dict[str, list[float]]:
        table, column = self.table(), self.store.vector_column_name
        pages = (table.search().where(self.among(table, page)) for page in batches(self, ids))
        rows = (row for page in pages for row in page.select(["id", column]).limit(None).to_list())
        return {str(row["id"]): row[column] for row in rows}

    def narrow(self, retriever: VectorIndexRetriever, pushed: Filter | None) -> None:
        if self.reader is not self:
            super().narrow(retriever, pushed)
        elif where := self.where(self.table(), pushed):
            retriever._kwargs = retriever._kwargs | {"where": where}
        retriever._vector_store = Overlay(self.store, query=self._query)  # type: ignore[assignment]

    def _query(self, query: VectorStoreQuery, **options: Any) -> VectorStoreQueryResult:
        """The store's search in the newest version, with distances for scores."""
        store, table = self.store, self.table()
        is_plain = self.is_distance and not query.filters and options.keys() <= {"where"}
        if self.has_own_search or not is_plain:
            return self._own_query(table, query, options)
        search = table.search(query.query_embedding, vector_column_name=store.vector_column_name)
        search = search.where(options.get("where"), prefilter=True).nprobes(store.nprobes)
        if store.refine_factor:
            search = search.refine_factor(store.refine_factor)
        columns = [*self.columns(table), "_distance"]
        rows = search.select(columns).limit(query.similarity_top_k).to_arrow()
        nodes = [
            stored_node(str(id), NO_TEXT if text is None else text, metadata)
            for id, text, metadata in self.records(rows)
        ]
        return VectorStoreQueryResult(nodes, rows["_distance"].to_pylist())

    def _own_query(
        self, table: Any, query: VectorStoreQuery, options: dict[str, Any]
    ) -> VectorStoreQueryResult:
        view = view_of(self.store, _table=table)
        try:
            result: VectorStoreQueryResult = view.query(query, **options)
        except Warning as warning:
            if "empty" not in str(warning):
                raise
            return VectorStoreQueryResult([], [], [])
        finally:
            self.store._fts_index_ready = view._fts_index_ready
        if self.is_distance:  # The store reports exp(-distance).
            scores = result.similarities or ()
            result.similarities = [-math.log(max(score, math.ulp(0))) for score in scores]
        return result

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        super().check_write(passages, replaces)
        self.check_rows(passages)

    def add(self, nodes: list[BaseNode]) -> Iterable[str]:
        return list(view_of(self.store, _table=Overlay(None, add=self.put)).add(nodes))

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        finally:
            # The store keeps to its old version, and without one its next add would overwrite.
            self.store._table, self.store._fts_index_ready = self.table(), False
