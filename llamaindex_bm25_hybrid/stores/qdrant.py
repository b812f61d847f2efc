"""llama-index-vector-stores-qdrant's QdrantVectorStore."""

from collections.abc import Iterable, Iterator
from typing import Any

from llama_index.core import VectorStoreIndex
from llama_index.core.schema import BaseNode

from bm25_hybrid import Passage
from bm25_hybrid.concurrency.locks import ReadWriteLock
from bm25_hybrid.filters import Condition, Filter, pushdown
from bm25_hybrid.stores.backends import (
    qdrant_filter,
    qdrant_id,
    qdrant_lock,
    qdrant_name,
    qdrant_points,
    qdrant_state,
)
from bm25_hybrid.stores.protocol import StoreState

from ..filters import by_source, portable
from .base import LlamaIndexStore


class QdrantStore(LlamaIndexStore):
    """Qdrant applies filters and replaces in one step, but takes only some ids."""

    depth = 10_000
    replaces_by_id = True

    def __init__(self, index: VectorStoreIndex) -> None:
        super().__init__(index)
        # Its async methods need a second client, so the sync one is used in a thread.
        self.is_async = self.store.client is None
        self.collection = qdrant_name(self.store.collection_name)
        self._exists = False

    def lock(self) -> ReadWriteLock | None:
        return qdrant_lock(self.store.client)

    def is_empty(self) -> bool:
        # The collection is made with the first node.
        if self.is_async:
            return False
        self._exists = self._exists or self.store.client.collection_exists(
            self.store.collection_name
        )
        return not self._exists

    def passages(self, native: Any = None) -> Iterator[Passage]:
        if self.is_async:
            raise ValueError(
                "Reading a QdrantVectorStore needs client= too. Add it, or use from_retriever."
            )
        if not self.is_empty():
            for points in qdrant_points(self.store.client, self.store.collection_name, native):
                yield from self._own(self._nodes(points))

    def state(self) -> StoreState | None:
        if self.is_empty():
            return StoreState(0)
        return qdrant_state(self.store.client, self.store.collection_name)

    def find(self, filter: Filter) -> Iterable[Passage]:
        pushed = pushdown.weaken(filter, by_source)
        return self.passages(pushed and qdrant_filter(pushed))

    def canonical(self, id: str) -> str:
        # A node keeps its id as it was written.
        qdrant_id(id)
        return id

    def get_nodes(self, ids: list[str]) -> Iterable[BaseNode]:
        # The store's own `get_nodes` scans, and brings every vector along.
        if self.is_empty():
            return []
        return self._nodes(
            self.store.client.retrieve(self.store.collection_name, list(map(qdrant_id, ids)))
        )

    def _nodes(self, points: Any) -> list[BaseNode]:
        return list(self.store.parse_to_query_result(points).nodes)

    def pushes(self, condition: Condition) -> Filter | None:
        return portable(condition)

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        for passage in passages:
            if isinstance(qdrant_id(passage.id), int):
                raise ValueError(
                    f"LlamaIndex cannot write the integer id {passage.id} to Qdrant. Nothing was "
                    "written; give the node a UUID."
                )
        super().check_write(passages, replaces)

    def delete(self, ids: list[str]) -> None:
        # LlamaIndex would send an integer id as text, which matches no point.
        numbers = {id: number for id in ids if isinstance(number := qdrant_id(id), int)}
        if numbers:
            self.store.delete_nodes(list(numbers.values()))
        super().delete([id for id in ids if id not in numbers])
