"""llama-index-vector-stores-qdrant's QdrantVectorStore."""

from collections.abc import Iterable, Iterator
from typing import Any

from llama_index.core import VectorStoreIndex
from llama_index.core.schema import BaseNode

from bm25_hybrid.filters import Condition, Filter

from ..filters import portable
from .base import StoreReader

_PAGE = 2000


class QdrantReader(StoreReader):
    depth = 10_000

    def __init__(self, index: VectorStoreIndex) -> None:
        super().__init__(index)
        # Its async methods need a second client, so the sync one is used in a thread.
        self.is_async = self.store.client is None
        self._exists = False

    def is_empty(self) -> bool:
        # The collection is made with the first node.
        self._exists = self._exists or self.store.client.collection_exists(
            self.store.collection_name
        )
        return not self._exists

    def stored_nodes(self) -> Iterator[BaseNode]:
        if self.is_async:
            raise ValueError(
                "Reading a QdrantVectorStore needs client= too. Add it, or use from_retriever."
            )
        offset = None
        while not self.is_empty():
            points, offset = self.store.client.scroll(
                self.store.collection_name, limit=_PAGE, offset=offset
            )
            yield from self._nodes(points)
            if offset is None:
                return

    def get_nodes(self, ids: list[str]) -> Iterable[BaseNode]:
        # The store's own `get_nodes` scans, and brings every vector along.
        typed = [int(id) if id.isdigit() and len(id) < 32 else id for id in ids]
        return self._nodes(self.store.client.retrieve(self.store.collection_name, typed))

    def _nodes(self, points: Any) -> list[BaseNode]:
        return list(self.store.parse_to_query_result(points).nodes)

    def supported(self, condition: Condition) -> Filter | None:
        return portable(condition)
