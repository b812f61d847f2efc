"""langchain-qdrant's QdrantVectorStore, and the older class named Qdrant."""

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.documents import Document
from pydantic_core import to_jsonable_python

from bm25_hybrid import Passage
from bm25_hybrid.filters import Filter
from bm25_hybrid.stores.backends.qdrant import GuardedClient, QdrantReader, point_id
from bm25_hybrid.stores.protocol import VectorQuery, check_passages
from bm25_hybrid.stores.views import view_of

from ..convert import to_passage
from .base import LangChainStore, Scored


class QdrantStore(QdrantReader, LangChainStore):
    """A payload holds a text and a dict of metadata, and a hit's id is in its metadata."""

    added_keys = ("_id", "_collection_name")
    has_raw_threshold = True

    def prepare(self) -> None:
        store = self.store
        self.collection_name, self.vector_name = store.collection_name, store.vector_name
        self.metadata_path = f"{store.metadata_payload_key}."
        self._is_older = not hasattr(store, "retrieval_mode")
        if not self._is_older:  # The older class may be wrong about its distance.
            is_dense = store.retrieval_mode == "dense"
            self.is_distance = is_dense and store.distance in ("Euclid", "Manhattan")

    @property
    def client(self) -> GuardedClient:
        key = self.store.content_payload_key
        return GuardedClient(self.store.client, key, lambda payload: payload.get(key, "") is None)

    def locked(self) -> Any:
        # Only the client's calls hold the lock, so a slow embedding holds up nobody.
        return view_of(self.store, **{"client" if self._is_older else "_client": self.client})

    def passage(self, document: Document) -> Passage:
        return to_passage(document, str(document.metadata["_id"]))

    def converted(self, records: Iterable[Any]) -> Iterable[Passage]:
        store = self.store
        build = store._document_from_scored_point if self._is_older else store._document_from_point
        keys = store.collection_name, store.content_payload_key, store.metadata_payload_key
        return (self.passage(build(point, *keys)) for point in records)

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        if self.is_changed("get_by_ids"):
            return map(self.passage, self.locked().get_by_ids(list(map(point_id, ids))))
        return super().lookup(ids)

    def canonical(self, id: str) -> str:
        return str(point_id(id))

    def reads(self, filter: dict[str, Any]) -> bool:
        return self._is_older or filter.keys() <= {"must", "must_not", "should", "min_should"}

    def search_arguments(self, pushed: Filter) -> dict[str, Any]:
        return {"filter": self.native_filter(pushed)}

    def relevance(self, score: float) -> float:
        return score if self._is_older else super().relevance(score)

    def scored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored:
        if self.is_distance is None:
            self.is_empty()  # This reads the collection's distance.
        return super().scored(query, kwargs)

    async def ascored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored | None:
        return None if self._is_older else await super().ascored(query, kwargs)

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        check_passages(self.name, passages, lambda key, value: to_jsonable_python(value))

    def write(self, passages: list[Passage], old: Mapping[str, Passage]) -> None:
        ids = [point_id(passage.id) for passage in passages]
        self.locked().add_documents(self.documents(passages), ids=ids)

    def remove(self, ids: list[str]) -> None:
        self.locked().delete(list(map(point_id, ids)))
