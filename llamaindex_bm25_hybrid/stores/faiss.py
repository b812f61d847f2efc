"""llama-index-vector-stores-faiss's stores. They have no filters, so the core over-fetches."""

import sys
from collections.abc import Iterable
from itertools import count

import numpy as np
from llama_index.core.retrievers import VectorIndexRetriever
from llama_index.core.schema import BaseNode

from bm25_hybrid.filters import Filter

from .base import LlamaIndexStore


class FaissStore(LlamaIndexStore):
    """FAISS holds only vectors, by position, and the docstore holds the nodes."""

    depth = sys.maxsize
    is_in_process = True

    def prepare(self) -> None:
        self.is_distance = self.store.client.metric_type != 0  # 0 is the inner product.

    def own_ids(self, ids: Iterable[str] | None = None) -> list[str]:
        # Only FaissMapVectorStore can delete, and it leaves the node in the docstore.
        held = getattr(self.store, "_node_id_to_faiss_id_map", None)
        return [id for id in super().own_ids(ids) if held is None or id in held]

    def size(self) -> int:
        return int(self.store.client.ntotal)

    def is_empty(self) -> bool:
        return not self.store.client.ntotal

    def narrow(self, retriever: VectorIndexRetriever, pushed: Filter | None) -> None:
        # FAISS allocates room for all k hits, however few vectors it has.
        retriever.similarity_top_k = min(retriever.similarity_top_k, self.store.client.ntotal)

    def vectors(self, ids: list[str]) -> dict[str, list[float]]:
        positions = getattr(self.store, "_node_id_to_faiss_id_map", {})
        try:
            return {
                id: self.store.client.reconstruct(positions[id]).tolist()
                for id in ids
                if id in positions
            }
        except RuntimeError:  # This kind of index cannot give its vectors back.
            return {}

    def can_delete(self) -> bool:
        if not super().can_delete():
            return False
        try:
            with self.writing():
                self.store.client.remove_ids(np.empty(0, dtype=np.int64))
        except RuntimeError:  # A graph index, such as HNSW.
            return False
        return True

    def insert(self, nodes: list[BaseNode]) -> list[str]:
        by_position = getattr(self.store, "_faiss_id_to_node_id_map", None)
        if by_position is None:
            return super().insert(nodes)
        # The map store numbers a new vector by the count of vectors, which after a deletion is a
        # number in use. So the gaps are filled here.
        free = (position for position in count() if position not in by_position)
        positions = [next(free) for _ in nodes]
        vectors = np.array([node.embedding for node in nodes], dtype=np.float32)
        self.store.client.add_with_ids(vectors, np.array(positions, dtype=np.int64))
        for node, position in zip(nodes, positions, strict=True):
            by_position[position], self.store._node_id_to_faiss_id_map[node.node_id] = (
                node.node_id,
                position,
            )
            node.embedding = None
            self.index.index_struct.add_node(node)
        self.index.docstore.add_documents(nodes)
        self.index.storage_context.index_store.add_index_struct(self.index.index_struct)
        return [node.node_id for node in nodes]
