"""llama-index-vector-stores-elasticsearch's ElasticsearchStore."""

from collections.abc import Iterable
from typing import Any

from llama_index.core.retrievers import VectorIndexRetriever
from llama_index.vector_stores.elasticsearch.utils import convert_es_hit_to_node

from bm25_hybrid import Passage
from bm25_hybrid.filters import Filter
from bm25_hybrid.stores.backends.elasticsearch import ElasticsearchReader
from bm25_hybrid.stores.backends.elasticsearch_client import guarded
from bm25_hybrid.stores.protocol import batches
from bm25_hybrid.stores.views import Overlay, view_of

from .base import LlamaIndexStore


class ElasticsearchStore(ElasticsearchReader, LlamaIndexStore):
    """Every call goes to a copy of the store, whose client is bound to no event loop."""

    obeys_node_ids = False

    def prepare(self) -> None:
        self.client = guarded(self.store.client)
        self.index_name, self.text_field = self.store.index_name, self.store.text_field
        self.use_copy(self._with_helper(client=self.client))
        self.has_own_search = bool(self.changed_search)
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
        retriever._vector_store = Overlay(self.store, query=self._query)  # type: ignore[assignment]
        super().narrow(retriever, pushed)

    def _query(self, query: Any, **options: Any) -> Any:
        """The store's search with the server's scores, which it would stretch to a best of 1."""
        scores: dict[str, float | None] = {}

        async def search(**arguments: Any) -> Any:
            hits = await self.store._store.search(**arguments)
            scores.update((hit["_id"], hit["_score"]) for hit in hits)
            return hits

        result = self._with_helper(search=search).query(query, **options)
        if result.ids and not self.has_own_search:
            result.similarities = list(map(scores.get, result.ids))
        return result

    def _with_helper(self, **attributes: Any) -> Any:
        """A view of the store, whose helper from the client's package has other attributes."""
        return view_of(self.store, _store=view_of(self.store._store, **attributes))
