"""llama-index-vector-stores-faiss's stores. They have no filters, so the core over-fetches."""

import sys
from collections.abc import Iterable

from llama_index.core import VectorStoreIndex
from llama_index.core.retrievers import VectorIndexRetriever

from bm25_hybrid.filters import Filter

from .base import StoreReader


class FaissReader(StoreReader):
    depth = sys.maxsize

    def __init__(self, index: VectorStoreIndex) -> None:
        super().__init__(index)
        self.is_distance = self.store.client.metric_type != 0  # 0 is inner product.

    def own_ids(self, ids: Iterable[str] | None = None) -> list[str]:
        # Only FaissMapVectorStore can delete, and it leaves the node in the docstore.
        held = getattr(self.store, "_node_id_to_faiss_id_map", None)
        return [id for id in super().own_ids(ids) if held is None or id in held]

    def is_empty(self) -> bool:
        return not self.store.client.ntotal

    def narrow(self, retriever: VectorIndexRetriever, pushed: Filter | None) -> None:
        # FAISS allocates room for all k hits, however few vectors it has.
        retriever.similarity_top_k = min(retriever.similarity_top_k, self.store.client.ntotal)
