"""langchain-qdrant's QdrantVectorStore."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from langchain_core.documents import Document
from pydantic_core import to_jsonable_python

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition, Filter, pushdown
from bm25_hybrid.stores.backends import (
    GuardedQdrant,
    qdrant_guard,
    qdrant_id,
    qdrant_points,
    qdrant_state,
)
from bm25_hybrid.stores.protocol import StoreState, check_each

from ..convert import to_passage
from .base import StoreSource


class QdrantSource(StoreSource):
    depth = 10_000
    added_keys = ("_id", "_collection_name")

    @property
    def collection(self) -> str:  # type: ignore[override]
        return f"Qdrant collection {self.store.collection_name!r}"

    @property
    def is_distance(self) -> bool:  # type: ignore[override]
        return self.store.retrieval_mode == "dense" and self.store.distance in (
            "Euclid",
            "Manhattan",
        )

    def guarded(self) -> Any:
        if qdrant_guard(self.store.client) is None:
            return self.store
        # Only the client's calls are guarded, so a slow embedding holds up nobody.
        view = copy.copy(self.store)
        view._client = GuardedQdrant(self.store.client)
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
        return map(self.passage, self.guarded().get_by_ids(list(map(qdrant_id, ids))))

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        check_each(self.name, passages, lambda key, value: to_jsonable_python(value))

    def write(self, passages: list[Passage], old: Mapping[str, Passage]) -> None:
        self.guarded().add_documents(
            self.documents(passages), ids=[qdrant_id(each.id) for each in passages]
        )

    def remove(self, ids: list[str]) -> None:
        self.guarded().delete(list(map(qdrant_id, ids)))

    def supported(self, condition: Condition) -> Filter | None:
        if condition.key in self.added_keys:  # They are not in the payload.
            return None
        return pushdown.portable(condition, extras=("bool", "$contains"))

    def native_filter(self, filter: Filter) -> Any:
        from qdrant_client import models

        def leaf(condition: Condition) -> Any:
            key = f"{self.store.metadata_payload_key}.{condition.key}"
            if condition.operator in ("$gte", "$lte"):
                bound = {condition.operator[1:]: condition.value}
                return models.FieldCondition(key=key, range=models.Range(**bound))
            values: Any = (
                pushdown.values(condition) if condition.operator == "$in" else [condition.value]
            )
            match = (
                models.MatchAny(any=values) if values[1:] else models.MatchValue(value=values[0])
            )
            return models.FieldCondition(key=key, match=match)

        tree = pushdown.translate(
            filter,
            leaf,
            lambda parts: models.Filter(must=parts),
            lambda parts: models.Filter(should=parts),
        )
        return models.Filter(must=[tree])
