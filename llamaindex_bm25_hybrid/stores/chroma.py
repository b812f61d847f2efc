"""llama-index-vector-stores-chroma's ChromaVectorStore."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from llama_index.core.schema import BaseNode

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition, Filter, pushdown
from bm25_hybrid.vector.known import chroma_where
from bm25_hybrid.vector.source import VectorHit

from ..filters import by_source, portable
from .base import StoreReader

_PAGE = 5000


class ChromaReader(StoreReader):
    depth = 10_000
    is_distance = True
    obeys_node_ids = False

    @property
    def collection(self) -> str:  # type: ignore[override]
        return f"Chroma collection {self.store.client.name!r}"

    def stored_nodes(self, where: Any = None) -> Iterator[BaseNode]:
        ids = self.store.client.get(where=where, include=[])["ids"]
        for start in range(0, len(ids), _PAGE):
            yield from self.get_nodes(ids[start : start + _PAGE])

    def find(self, filter: Filter) -> Iterable[Passage]:
        pushed = pushdown.weaken(filter, by_source)
        return self._own(self.stored_nodes(pushed and chroma_where(pushed)))

    def vectors(self, ids: list[str]) -> dict[str, list[float]]:
        rows = self.store.client.get(ids=ids, include=["embeddings"])
        return {id: each.tolist() for id, each in zip(rows["ids"], rows["embeddings"], strict=True)}

    def supported(self, condition: Condition) -> Filter | None:
        return portable(condition)

    def corrected(self, hits: list[VectorHit]) -> list[VectorHit]:
        # The store reports exp(-distance), which would fuse differently than the distance does.
        return [
            hit._replace(score=-math.log(hit.score) if hit.score and hit.score > 0 else None)
            for hit in super().corrected(hits)
        ]
