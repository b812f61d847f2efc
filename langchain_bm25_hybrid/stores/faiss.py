"""langchain-community's FAISS."""

import sys
from collections.abc import Iterable
from typing import Any

from bm25_hybrid import Passage
from bm25_hybrid.vector.source import VectorQuery

from .base import StoreSource

# FAISS applies its own filter to the nearest `fetch_k` only, 20 by default.
_POOL = 100


class FaissSource(StoreSource):
    depth = sys.maxsize

    @property
    def is_distance(self) -> bool:  # type: ignore[override]
        # Not `distance_strategy`, which is lost when a store is loaded. 0 is inner product.
        return bool(self.store.index.metric_type != 0)

    def passages(self) -> Iterable[Passage]:
        return self.lookup(list(self.store.index_to_docstore_id.values()))

    def widened(self, kwargs: dict[str, Any], k: int) -> dict[str, Any]:
        # FAISS allocates room for all k hits, however few vectors it has.
        size = max(self.store.index.ntotal, 1)
        pool = (
            {"fetch_k": min(max(kwargs.get("fetch_k", 0), _POOL * k), size)}
            if kwargs.get("filter")
            else {}
        )
        return kwargs | pool | {"k": min(k, size)}

    def has_more(self, query: VectorQuery, count: int) -> bool:
        size: int = self.store.index.ntotal
        return query.k < size and (
            count >= query.k or ("filter" in self.own_kwargs and _POOL * query.k < size)
        )
