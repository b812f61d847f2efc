"""llama-index-vector-stores-elasticsearch's ElasticsearchStore."""

import copy
from collections.abc import Iterable
from typing import Any

from llama_index.core.retrievers import VectorIndexRetriever
from llama_index.vector_stores.elasticsearch.utils import convert_es_hit_to_node

from bm25_hybrid import Passage
from bm25_hybrid.filters import Filter
from bm25_hybrid.stores.backends.elasticsearch import ElasticsearchReader
from bm25_hybrid.stores.backends.elasticsearch_client import guarded
from bm25_hybrid.stores.probing import is_custom
from bm25_hybrid.stores.protocol import batches

from .base import LlamaIndexStore


class ElasticsearchStore(ElasticsearchReader, LlamaIndexStore):
    """Every call goes to a copy of the store, whose client is bound to no event loop."""

    obeys_node_ids = False

    def prepare(self) -> None:
        self.client = guarded(self.store.client)
        self.index_name, self.text_field = self.store.index_name, self.store.text_field
        self.use_copy(_with_helper(self.store, client=self.client))
        self.has_own_search = self.is_changed("query", "aquery")
        self.is_async = self.is_bound_to_loop = False

    def converted(self, records: Iterable[Any]) -> Iterable[Passage]:
        return self.own(convert_es_hit_to_node(hit, self.text_field) for hit in records)

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        if self.is_changed("get_nodes", "aget_nodes"):
            return LlamaIndexStore.lookup(self, ids)
        return super().lookup(ids)

    def vectors(self, ids: list[str]) -> dict[str, list[float]]:
        field = self.store.vector_field
        replies = (
            self.search_index({"ids": {"values": page}}, [field], size=len(page))
            for page in batches(self, ids)
        )
        hits = (hit for reply in replies for hit in reply["hits"]["hits"])
        return {hit["_id"]: hit["_source"][field] for hit in hits if hit["_source"].get(field)}

    def search_arguments(self, pushed: Filter) -> dict[str, Any]:
        return {"es_filter": self.clauses(pushed)}

    def narrow(self, retriever: VectorIndexRetriever, pushed: Filter | None) -> None:
        retriever._vector_store = _Unscaled(self.store)  # type: ignore[assignment]
        super().narrow(retriever, pushed)


def _with_helper(store: Any, **attributes: Any) -> Any:
    """A copy of the store, whose helper from the client's package has other attributes."""
    store, helper = store.model_copy(), copy.copy(store._store)
    vars(helper).update(attributes)
    store._store = helper
    return store


class _Unscaled:
    """A store whose scores are the server's. Its own are stretched so that the best is always 1."""

    def __init__(self, store: Any) -> None:
        self._store = store

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def query(self, query: Any, **options: Any) -> Any:
        scores: dict[str, float | None] = {}

        async def search(**arguments: Any) -> Any:
            hits = await self._store._store.search(**arguments)
            scores.update((hit["_id"], hit["_score"]) for hit in hits)
            return hits

        result = _with_helper(self._store, search=search).query(query, **options)
        if result.ids and not is_custom(self._store.query, "llama_index"):
            result.similarities = list(map(scores.get, result.ids))
        return result
