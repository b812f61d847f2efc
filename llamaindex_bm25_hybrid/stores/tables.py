"""What LlamaIndex's Milvus and LanceDB stores share."""

from collections.abc import Iterable

from llama_index.core.schema import BaseNode

from bm25_hybrid.stores.backends.tables import TableReader
from bm25_hybrid.stores.views import Overlay, view_of

from .base import LlamaIndexStore


class TableStore(TableReader, LlamaIndexStore):
    """A store whose own add keeps both versions of a node, and whose delete misquotes ids."""

    def prepare(self) -> None:
        self.is_async, self.text_column = False, self.store.text_key
        self.has_own_search = bool(self.changed_search) or self.is_changed("get_nodes")
        # The index still keeps its docstore in step, but its writes come here.
        writer = Overlay(
            self.store,
            add=lambda nodes, **_: self.add(nodes),
            delete_nodes=lambda ids, **_: self.delete_rows(ids),
        )
        self.index = view_of(self.index, _vector_store=writer)

    def add(self, nodes: list[BaseNode]) -> Iterable[str]:
        """Add or replace embedded nodes, and return their ids."""
        raise NotImplementedError
