"""langchain-qdrant's QdrantVectorStore."""

from collections.abc import Iterable, Iterator
from typing import Any

from langchain_core.documents import Document

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition, Filter, pushdown

from ..convert import to_passage
from .base import StoreSource

_PAGE = 2000


class QdrantSource(StoreSource):
    depth = 10_000

    @property
    def is_distance(self) -> bool:  # type: ignore[override]
        return self.store.retrieval_mode == "dense" and self.store.distance in (
            "Euclid",
            "Manhattan",
        )

    def passage(self, document: Document) -> Passage:
        return to_passage(document, str(document.metadata["_id"]))

    def passages(self) -> Iterator[Passage]:
        store, offset = self.store, None
        while True:
            points, offset = store.client.scroll(store.collection_name, limit=_PAGE, offset=offset)
            keys = store.collection_name, store.content_payload_key, store.metadata_payload_key
            yield from (self.passage(store._document_from_point(point, *keys)) for point in points)
            if offset is None:
                return

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        # A point's id is an integer or a UUID, which has 32 digits or more.
        typed = [int(id) if id.isdigit() and len(id) < 32 else id for id in ids]
        return map(self.passage, self.store.get_by_ids(typed))

    def supported(self, condition: Condition) -> Filter | None:
        # These two are added to each result, and are not in the payload.
        if condition.key in ("_id", "_collection_name"):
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
