"""What LlamaIndex's Milvus and LanceDB stores share."""

import copy
from collections.abc import Iterable
from typing import Any

from llama_index.core.schema import BaseNode

from bm25_hybrid.stores.backends.tables import Overlay, TableReader

from .base import LlamaIndexStore


class TableStore(TableReader, LlamaIndexStore):
    """A store whose own add keeps both versions of a node, and whose delete misquotes ids."""

    def prepare(self) -> None:
        self.is_async, self.text_column = False, self.store.text_key
        self.has_own_search = self.is_changed("query", "get_nodes")
        # The index still keeps its docstore in step, but its writes come here.
        self.index = copy.copy(self.index)
        self.index._vector_store = Overlay(  # type: ignore[assignment]
            self.store,
            add=lambda nodes, **_: self.add(nodes),
            delete_nodes=lambda ids, **_: self.delete_rows(ids),
        )

    def add(self, nodes: list[BaseNode]) -> Iterable[str]:
        """Add or replace embedded nodes, and return their ids."""
        raise NotImplementedError

    def view(self, **attributes: Any) -> Any:
        """A copy of the store with other attributes or methods."""
        view = self.store.model_copy()
        for name, value in attributes.items():
            is_private = name in view.__pydantic_private__
            (view.__pydantic_private__ if is_private else vars(view))[name] = value
        return view
