"""LlamaIndex's in-memory SimpleVectorStore."""

import sys
from collections.abc import Iterable

from llama_index.core.retrievers import VectorIndexRetriever

from bm25_hybrid.filters import Condition, Filter, pushdown

from .base import LlamaIndexStore


class SimpleStore(LlamaIndexStore):
    """The simple store holds vectors and metadata, and the docstore holds the nodes."""

    depth = sys.maxsize
    is_distance = False
    is_in_process = True

    def own_ids(self, ids: Iterable[str] | None = None) -> list[str]:
        # `delete_nodes` leaves a node in the docstore and in `nodes_dict`.
        return [id for id in super().own_ids(ids) if id in self.store.data.embedding_dict]

    def size(self) -> int:
        return len(self.store.data.embedding_dict)

    def vectors(self, ids: list[str]) -> dict[str, list[float]]:
        stored = self.store.data.embedding_dict
        return {id: stored[id] for id in ids if id in stored}

    def pushes(self, condition: Condition) -> Filter | None:
        return pushdown.portable(condition, extras=("bool", "$contains"))

    def narrow(self, retriever: VectorIndexRetriever, pushed: Filter | None) -> None:
        # The filter becomes a list of ids, as this store fails on nesting and on mixed types.
        ids = retriever._node_ids
        ids = list(self.index.index_struct.nodes_dict.values()) if ids is None else ids
        if pushed is not None:
            metadata = self.store.data.metadata_dict or {}
            ids = [id for id in ids if id not in metadata or pushed.admits(metadata[id])]
        retriever._node_ids = ids
