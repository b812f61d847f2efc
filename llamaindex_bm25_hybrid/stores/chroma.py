"""llama-index-vector-stores-chroma's ChromaVectorStore."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from llama_index.core.schema import BaseNode, MetadataMode
from llama_index.core.vector_stores.utils import node_to_metadata_dict

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition, Filter, pushdown
from bm25_hybrid.stores.backends import chroma_ids, chroma_name, chroma_replacement, chroma_state
from bm25_hybrid.stores.protocol import StoreState, VectorHit, in_pages

from ..filters import by_source, portable
from .base import LlamaIndexStore


class ChromaStore(LlamaIndexStore):
    """Chroma applies filters. Its client is used to list nodes and to replace them."""

    depth = 10_000
    is_distance = True
    obeys_node_ids = False
    replaces_by_id = True

    @property
    def collection(self) -> str:  # type: ignore[override]
        return chroma_name(self.store.client)

    def passages(self, pushed: Filter | None = None) -> Iterator[Passage]:
        return in_pages(self, chroma_ids(self.store.client, pushed))

    def state(self) -> StoreState | None:
        return chroma_state(self.store.client)

    def find(self, filter: Filter) -> Iterable[Passage]:
        return self.passages(pushdown.weaken(filter, by_source))

    def vectors(self, ids: list[str]) -> dict[str, list[float]]:
        rows = self.store.client.get(ids=ids, include=["embeddings"])
        return {
            id: vector.tolist() for id, vector in zip(rows["ids"], rows["embeddings"], strict=True)
        }

    def insert(self, nodes: list[BaseNode]) -> list[str]:
        # Adding an id again keeps the old text, and deleting first would leave a gap for searches.
        rows = self.store.client.get(ids=[node.node_id for node in nodes], include=["metadatas"])
        old = dict(zip(rows["ids"], rows["metadatas"], strict=True))
        if replacing := [node for node in nodes if node.node_id in old]:
            self.store.client.update(
                ids=[node.node_id for node in replacing],
                embeddings=[node.embedding for node in replacing],
                documents=[node.get_content(MetadataMode.NONE) for node in replacing],
                metadatas=[
                    chroma_replacement(old[node.node_id], self._metadata(node))
                    for node in replacing
                ],
            )
        return super().insert(nodes)

    def _metadata(self, node: BaseNode) -> dict[str, Any]:
        """The node's metadata as the store's own `add` writes it."""
        flat = node_to_metadata_dict(node, remove_text=True, flat_metadata=self.store.flat_metadata)
        return {key: "" if value is None else value for key, value in flat.items()}

    def pushes(self, condition: Condition) -> Filter | None:
        return portable(condition)

    def corrected(self, hits: list[VectorHit]) -> list[VectorHit]:
        # The store reports exp(-distance), which would fuse differently than the distance does.
        return [
            hit._replace(score=-math.log(hit.score) if hit.score and hit.score > 0 else None)
            for hit in super().corrected(hits)
        ]
