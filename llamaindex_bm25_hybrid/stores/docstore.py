"""A docstore on its own, behind a keyword retriever."""

from collections.abc import Iterable, Iterator
from typing import Any

from llama_index.core.data_structs import IndexGraph, IndexList, KeywordTable
from llama_index.core.data_structs.document_summary import IndexDocumentSummary
from llama_index.core.indices.base import BaseIndex
from llama_index.core.schema import BaseNode
from llama_index.core.storage.docstore import BaseDocumentStore, SimpleDocumentStore
from llama_index.core.storage.docstore.keyval_docstore import KVDocumentStore
from llama_index.core.storage.docstore.utils import json_to_doc

from bm25_hybrid import Passage, StoreState
from bm25_hybrid.stores.protocol import PassageStore

from ..convert import to_passage
from ..tracing import muted


def stored_nodes(docstore: BaseDocumentStore, ids: Iterable[str]) -> Iterator[BaseNode]:
    """The nodes that the docstore holds under these ids."""
    return filter(None, (docstore.get_document(id, raise_error=False) for id in ids))


def docstore_state(docstore: BaseDocumentStore, size: int | None) -> StoreState | None:
    """The state of a docstore in this process. Of any other, only the given size is known."""
    if isinstance(docstore, SimpleDocumentStore):
        rows = docstore._kvstore.get_all(collection=docstore._node_collection)
        return StoreState.of_records(rows.values(), size)
    return None if size is None else StoreState(size)


class Docstore(PassageStore):
    """A read-only `PassageStore` that has no vectors, and so is never searched."""

    name = "the docstore"

    def __init__(self, docstore: BaseDocumentStore, index: BaseIndex[Any] | None = None) -> None:
        """With an index, only its own nodes count: the docstore may hold others too."""
        self._docstore = docstore
        self._index = index

    def passages(self) -> Iterable[Passage]:
        docstore, node_ids = self._docstore, self._own_ids()
        if node_ids is not None:
            return map(to_passage, stored_nodes(docstore, list(node_ids)))
        if type(docstore).docs is not KVDocumentStore.docs:
            return map(to_passage, list(docstore.docs.values()))
        # `docs` would build every node before giving the first.
        assert isinstance(docstore, KVDocumentStore)
        rows = docstore._kvstore.get_all(collection=docstore._node_collection)
        return map(to_passage, map(json_to_doc, list(rows.values())))

    def state(self) -> StoreState | None:
        node_ids = self._own_ids()
        return docstore_state(self._docstore, None if node_ids is None else len(list(node_ids)))

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        node_ids = self._own_ids()
        wanted = ids if node_ids is None else set(node_ids).intersection(ids)
        with muted():  # They may be outside a scope.
            return list(map(to_passage, stored_nodes(self._docstore, wanted)))

    def _own_ids(self) -> Iterable[str] | None:
        """The ids of the index's nodes, or None if there is no index and every node counts."""
        if self._index is None:
            return None
        match struct := self._index.index_struct:
            case IndexList():
                return struct.nodes
            case KeywordTable():
                return struct.node_ids
            case IndexGraph():
                return struct.all_nodes.values()
            case IndexDocumentSummary():
                return struct.node_id_to_summary_id
        raise TypeError(
            f"The nodes of a {type(self._index).__name__} cannot be listed. Pass them as nodes=."
        )
