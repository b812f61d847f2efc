"""Any VectorStoreIndex, through what its docstore and every vector store offer."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from llama_index.core import VectorStoreIndex
from llama_index.core.indices.utils import embed_nodes
from llama_index.core.retrievers import VectorIndexRetriever
from llama_index.core.schema import BaseNode, MetadataMode, TextNode
from llama_index.core.vector_stores.types import BasePydanticVectorStore
from llama_index.core.vector_stores.utils import node_to_metadata_dict

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition, Filter
from bm25_hybrid.mirror.store import PassageStore, check_each
from bm25_hybrid.vector.guard import guard_of
from bm25_hybrid.vector.probing import awaits, overrides
from bm25_hybrid.vector.source import VectorHit, VectorSource

from ..convert import to_node, to_passage
from ..filters import to_metadata_filters
from .docstore import stored_nodes


class StoreReader(PassageStore):
    depth = VectorSource.depth
    is_distance: bool | None = None
    is_in_process = False
    obeys_node_ids = True
    """Whether the index's own retriever keeps to the index's nodes in this store."""
    replaces_by_id = False
    """Whether `insert` replaces a node that has the same id."""

    def __init__(self, index: VectorStoreIndex) -> None:
        self.index = index
        self._keys: dict[str, str] = {}
        self.store: Any = index.vector_store
        self.name = type(self.store).__name__
        self.has_get_nodes = overrides(self.store, BasePydanticVectorStore, "get_nodes")
        self.can_look_up = self.has_get_nodes or self._uses_docstore
        self.is_async = awaits(self.store.aquery)

    @property
    def _uses_docstore(self) -> bool:
        """Then `nodes_dict` says which nodes are this index's: others may share its storage."""
        is_mirrored = self.index._store_nodes_override and self.index.index_struct.nodes_dict
        return bool(not self.store.stores_text or (is_mirrored and self.obeys_node_ids))

    def own_ids(self, ids: Iterable[str] | None = None) -> list[str]:
        """The index's node ids that the store still holds, or those among `ids`."""
        nodes = self.index.index_struct.nodes_dict
        if ids is None:
            return list(dict.fromkeys(nodes.values()))
        ids = list(ids)
        # Most stores key a node by its own id; FAISS, by its position.
        if any(nodes.get(self._keys.get(id, id)) != id for id in ids):
            self._keys = {id: key for key, id in list(nodes.items()) if id != key}
        return [id for id in ids if nodes.get(self._keys.get(id, id)) == id]

    def passages(self) -> Iterable[Passage]:
        if self.store.stores_text:
            with suppress(NotImplementedError):
                return self._own(self.stored_nodes())
        if not self._uses_docstore:
            raise NotImplementedError
        return map(to_passage, stored_nodes(self.index.docstore, self.own_ids()))

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        # A node that is being replaced is absent for a moment.
        with self.searching():
            if self.store.stores_text and self.has_get_nodes:
                return self._own(self.get_nodes(ids))
            return list(map(to_passage, stored_nodes(self.index.docstore, self.own_ids(ids))))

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

    def searching(self) -> AbstractContextManager[None]:
        return guard_of(self.store).searching() if self.is_in_process else nullcontext()

    def writing(self) -> AbstractContextManager[None]:
        return guard_of(self.store).writing() if self.is_in_process else nullcontext()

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

    def is_unchanged(self, given: Passage, stored: Passage) -> bool:
        """Also in what the LLM is shown, and in its links to other nodes."""
        new, old = to_node(given.copy()), to_node(stored.copy())
        return super().is_unchanged(given, stored) and all(
            getattr(new, name) == getattr(old, name)
            for name in (
                "excluded_embed_metadata_keys",
                "excluded_llm_metadata_keys",
                "relationships",
            )
        )

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        is_flat = getattr(self.store, "flat_metadata", False)
        blank = TextNode()

        def validate(key: str, value: Any) -> None:
            if not isinstance(value, str | int | float):
                node_to_metadata_dict(
                    blank.model_copy(update={"metadata": {key: value}}), flat_metadata=is_flat
                )

        check_each(self.name, passages, validate)
        if replaces and not self.replaces_by_id:
            self.check_removal()

    def check_removal(self) -> None:
        if not overrides(self.store, BasePydanticVectorStore, "delete_nodes"):
            raise TypeError(
                f"{self.name} cannot delete nodes, so none can be replaced or removed. "
                "Rebuild the store."
            )

    def write(self, passages: list[Passage], old: Mapping[str, Passage]) -> None:
        nodes = [to_node(each.copy()) for each in passages]
        replaced = [node.node_id for node in nodes if node.node_id in old]
        self._reuse_vectors(nodes, old)
        vectors = embed_nodes(nodes, self.index._embed_model)
        for node in nodes:
            node.embedding = vectors[node.node_id]
        # The store would refuse them only after the old nodes were gone.
        for stored in self.vectors(replaced[:1]).values() if replaced else ():
            if any(len(each) != len(stored) for each in vectors.values()):
                raise ValueError(f"The embeddings do not have the store's {len(stored)} dimensions")
        with self.writing():
            if replaced and not self.replaces_by_id:
                self._remove(replaced)
            self.insert(nodes)

    def _reuse_vectors(self, nodes: list[BaseNode], old: Mapping[str, Passage]) -> None:
        """A file that is split again gives its unchanged chunks new ids."""
        texts = {node.get_content(MetadataMode.NONE) for node in nodes}
        donors = {
            to_node(each.copy()).get_content(MetadataMode.EMBED): id
            for id, each in old.items()
            if each.text in texts
        }
        vectors = self.vectors(list(donors.values())) if donors else {}
        for node in nodes:
            content = node.get_content(MetadataMode.EMBED)
            # A node that was retrieved and then edited still carries the vector of its old text.
            is_stale = node.node_id in old and content not in donors and node.embedding is not None
            if is_stale and node.embedding == self.vectors([node.node_id]).get(node.node_id):
                node.embedding = None
            node.embedding = node.embedding or vectors.get(donors.get(content, ""))

    def vectors(self, ids: list[str]) -> dict[str, list[float]]:
        """The stored embeddings, where the store gives them."""
        nodes = (
            self.store.get_nodes(node_ids=ids)
            if self.store.stores_text and self.has_get_nodes
            else []
        )
        return {node.node_id: list(node.embedding) for node in nodes if node.embedding is not None}

    def insert(self, nodes: list[BaseNode]) -> None:
        self.index.insert_nodes(nodes)

    def remove(self, ids: list[str]) -> None:
        with self.writing():
            self._remove(ids)

    def _remove(self, ids: list[str]) -> None:
        # `delete_from_docstore` raises on a node that only the vector store has.
        listed = self.index.index_struct.nodes_dict
        for in_docstore in (True, False):
            if group := [id for id in ids if (id in listed) == in_docstore]:
                self.index.delete_nodes(group, delete_from_docstore=in_docstore)
