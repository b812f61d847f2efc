"""Any VectorStoreIndex, through what its docstore and every vector store offer."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from llama_index.core import VectorStoreIndex
from llama_index.core.retrievers import VectorIndexRetriever
from llama_index.core.schema import BaseNode
from llama_index.core.vector_stores.types import BasePydanticVectorStore

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition, Filter
from bm25_hybrid.vector.source import PassageStore, VectorHit, VectorSource, overrides

from ..convert import to_passage
from ..filters import to_metadata_filters
from .docstore import stored_nodes


class StoreReader(PassageStore):
    depth = VectorSource.depth
    is_distance: bool | None = None

    def __init__(self, index: VectorStoreIndex) -> None:
        self.index = index
        self.store: Any = index.vector_store
        self.name = type(self.store).__name__
        self.has_get_nodes = overrides(self.store, BasePydanticVectorStore, "get_nodes")
        self.can_look_up = self.has_get_nodes or self._uses_docstore
        # The default async query runs the sync one on the event loop.
        self.is_async = overrides(self.store, BasePydanticVectorStore, "aquery")

    @property
    def _uses_docstore(self) -> bool:
        """Then `nodes_dict` says which nodes are this index's: others may share its storage."""
        is_mirrored = self.index._store_nodes_override and self.index.index_struct.nodes_dict
        return bool(not self.store.stores_text or is_mirrored)

    def own_ids(self, ids: Iterable[str] | None = None) -> list[str]:
        """The index's node ids that the store still holds, or those among `ids`."""
        nodes = self.index.index_struct.nodes_dict
        if ids is None:
            return list(dict.fromkeys(nodes.values()))
        ids = list(ids)
        # Most stores key a node by its own id; FAISS, by its position.
        own = nodes if all(id in nodes and nodes[id] == id for id in ids) else set(nodes.values())
        return [id for id in ids if id in own]

    def passages(self) -> Iterable[Passage]:
        if self.store.stores_text:
            with suppress(NotImplementedError):
                return self._own(self.stored_nodes())
        if not self._uses_docstore:
            raise NotImplementedError
        return map(to_passage, stored_nodes(self.index.docstore, self.own_ids()))

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        if self.store.stores_text and self.has_get_nodes:
            return self._own(self.get_nodes(ids))
        return map(to_passage, stored_nodes(self.index.docstore, self.own_ids(ids)))

    def _own(self, nodes: Iterable[BaseNode]) -> list[Passage]:
        passages = {node.node_id: to_passage(node) for node in nodes}
        return [
            passages[id] for id in (self.own_ids(passages) if self._uses_docstore else passages)
        ]

    def stored_nodes(self) -> Iterable[BaseNode]:
        # `get_nodes()` with no ids silently stops early in several stores.
        raise NotImplementedError

    def get_nodes(self, ids: list[str]) -> Iterable[BaseNode]:
        return list(self.store.get_nodes(node_ids=ids))

    def is_empty(self) -> bool:
        """For stores that fail when they are searched before anything is added."""
        return False

    def supported(self, condition: Condition) -> Filter | None:
        return None

    def narrow(self, retriever: VectorIndexRetriever, pushed: Filter | None) -> None:
        if pushed is not None:
            retriever._filters = to_metadata_filters(pushed)

    def corrected(self, hits: list[VectorHit]) -> list[VectorHit]:
        if not (self.store.stores_text and self._uses_docstore):
            return hits
        own = set(self.own_ids(hit.passage.id for hit in hits))
        return [hit for hit in hits if hit.passage.id in own]
