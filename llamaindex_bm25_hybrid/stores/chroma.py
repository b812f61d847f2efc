"""llama-index-vector-stores-chroma's ChromaVectorStore."""

import math
from collections.abc import Iterator

from llama_index.core.schema import BaseNode

from bm25_hybrid.filters import Condition, Filter
from bm25_hybrid.vector.source import VectorHit

from ..filters import portable
from .base import StoreReader

_PAGE = 5000


class ChromaReader(StoreReader):
    depth = 10_000
    is_distance = True

    def stored_nodes(self) -> Iterator[BaseNode]:
        ids = self.store.client.get(include=[])["ids"]
        for start in range(0, len(ids), _PAGE):
            yield from self.get_nodes(ids[start : start + _PAGE])

    def supported(self, condition: Condition) -> Filter | None:
        return portable(condition)

    def corrected(self, hits: list[VectorHit]) -> list[VectorHit]:
        # The store reports exp(-distance), which would fuse differently than the distance does.
        return [
            hit._replace(score=-math.log(hit.score) if hit.score and hit.score > 0 else None)
            for hit in super().corrected(hits)
        ]
