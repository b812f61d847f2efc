"""langchain-qdrant's QdrantVectorStore."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from langchain_core.documents import Document
from pydantic_core import to_jsonable_python

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition, Filter, pushdown
from bm25_hybrid.stores.backends import (
    LockedQdrant,
    qdrant_filter,
    qdrant_id,
    qdrant_lock,
    qdrant_name,
    qdrant_points,
    qdrant_state,
)
from bm25_hybrid.stores.protocol import StoreState, check_passages

from ..convert import to_passage
from .base import LangChainStore


class QdrantStore(LangChainStore):
    """Qdrant applies filters and replaces in one step, but takes only some ids."""

    depth = 10_000
    added_keys = ("_id", "_collection_name")

    @property
    def collection(self) -> str:  # type: ignore[override]
        return qdrant_name(self.store.collection_name)

    @property
    def is_distance(self) -> bool:  # type: ignore[override]
        return self.store.retrieval_mode == "dense" and self.store.distance in (
            "Euclid",
            "Manhattan",
        )

    def locked(self) -> Any:
        if qdrant_lock(self.store.client) is None:
            return self.store
        # Only the client's calls hold the lock, so a slow embedding holds up nobody.
        view = copy.copy(self.store)
        view._client = LockedQdrant(self.store.client)
        return view

    def passage(self, document: Document) -> Passage:
        return to_passage(document, str(document.metadata["_id"]))

    def passages(self, native: Any = None) -> Iterator[Passage]:
        store = self.store
        keys = store.collection_name, store.content_payload_key, store.metadata_payload_key
        for points in qdrant_points(store.client, store.collection_name, native):
            yield from (self.passage(store._document_from_point(point, *keys)) for point in points)

    def state(self) -> StoreState | None:
        return qdrant_state(self.store.client, self.store.collection_name)

    def find(self, filter: Filter) -> Iterable[Passage]:
        pushed = pushdown.weaken(filter, self.supported)
        return self.passages(pushed and self.native_filter(pushed))

    def canonical(self, id: str) -> str:
        return str(qdrant_id(id))

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        return map(self.passage, self.locked().get_by_ids(list(map(qdrant_id, ids))))

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        check_passages(self.name, passages, lambda key, value: to_jsonable_python(value))

    def write(self, passages: list[Passage], old: Mapping[str, Passage]) -> None:
        self.locked().add_documents(
            self.documents(passages), ids=[qdrant_id(passage.id) for passage in passages]
        )

    def remove(self, ids: list[str]) -> None:
        self.locked().delete(list(map(qdrant_id, ids)))

    def supported(self, condition: Condition) -> Filter | None:
        if condition.key in self.added_keys:  # They are not in the payload.
            return None
        return pushdown.portable(condition, extras=("bool", "$contains"))

    def native_filter(self, filter: Filter) -> Any:
        return qdrant_filter(filter, f"{self.store.metadata_payload_key}.")
