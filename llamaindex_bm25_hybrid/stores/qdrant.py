"""llama-index-vector-stores-qdrant's QdrantVectorStore."""

from collections.abc import Iterable, Iterator
from typing import Any

from llama_index.core.retrievers import VectorIndexRetriever

from bm25_hybrid import Passage
from bm25_hybrid.concurrency.locks import ReadWriteLock
from bm25_hybrid.filters import Condition, Filter, pushdown
from bm25_hybrid.stores.backends.qdrant import GuardedClient, QdrantReader, point_id
from bm25_hybrid.stores.views import view_of

from .base import LlamaIndexStore


class QdrantStore(QdrantReader, LlamaIndexStore):
    """A payload holds a node's metadata and the node itself, or else a text."""

    def prepare(self) -> None:
        # Its async methods need a second client, so the sync one is used in a thread.
        self.is_async = self.store.client is None
        self.collection_name = self.store.collection_name

    @property
    def vector_name(self) -> str | None:  # type: ignore[override]
        return getattr(self.store, "dense_vector_name", None)

    @property
    def client(self) -> GuardedClient:
        key = self.store.text_key
        return GuardedClient(
            self.store.client,
            key,
            lambda payload: payload.get(key) is None and not payload.get("_node_content"),
        )

    def lock(self) -> ReadWriteLock | None:
        return self.client.lock

    def is_empty(self) -> bool:
        return not self.is_async and super().is_empty()

    def find(self, pushed: Filter | None) -> Iterator[Passage]:
        if self.is_async:
            raise ValueError(
                "Reading a QdrantVectorStore needs client= too. Add it, or use from_retriever."
            )
        return super().find(pushed)

    def converted(self, records: Iterable[Any]) -> Iterable[Passage]:
        return self.own(self.store.parse_to_query_result(records).nodes)

    def vectors(self, ids: list[str]) -> dict[str, list[float]]:
        # The store's own `get_nodes` asks for 9,999 points, which strict mode may refuse.
        wanted = list(map(point_id, ids))
        points = self.client.retrieve(self.collection_name, wanted, with_vectors=True)
        nodes = self.store.parse_to_query_result(points).nodes
        return {node.node_id: node.embedding for node in nodes if node.embedding}

    def canonical(self, id: str) -> str:
        point_id(id)
        return id  # A node keeps its id as it was written.

    def path(self, key: str) -> str:
        return "doc_id" if key == "ref_doc_id" else key  # The copy that the store indexes.

    def pushes(self, condition: Condition) -> Filter | None:
        # MetadataFilters cannot say more.
        return super().pushes(condition) and pushdown.portable(condition)

    def narrow(self, retriever: VectorIndexRetriever, pushed: Filter | None) -> None:
        super().narrow(retriever, pushed)
        if not self.is_async:
            retriever._vector_store = view_of(self.store, _client=self.client)

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        for passage in passages:
            if isinstance(point_id(passage.id), int):
                raise ValueError(
                    f"LlamaIndex cannot write the integer id {passage.id} to Qdrant. Nothing was "
                    "written; give the node a UUID."
                )
        super().check_write(passages, replaces)

    def delete(self, ids: list[str]) -> None:
        # LlamaIndex would send an integer id as text, which matches no point.
        numbers = {id: number for id in ids if isinstance(number := point_id(id), int)}
        if numbers:
            self.store.delete_nodes(list(numbers.values()))
        super().delete([id for id in ids if id not in numbers])
