"""langchain-elasticsearch's ElasticsearchStore and AsyncElasticsearchStore."""

import inspect
from asyncio import sleep
from collections.abc import Iterable
from typing import Any

from langchain_core.documents import Document

from bm25_hybrid import Passage
from bm25_hybrid.filters import Filter
from bm25_hybrid.stores.backends.elasticsearch import ElasticsearchReader
from bm25_hybrid.stores.backends.elasticsearch_client import guarded, wait
from bm25_hybrid.stores.protocol import NO_TEXT, VectorQuery, check_passages
from bm25_hybrid.stores.views import Overlay, view_of

from .base import LangChainStore, Scored
from .embedding import embed


class ElasticsearchStore(ElasticsearchReader, LangChainStore):
    """It is searched through the client's own helper, as the store's hits have no ids."""

    def prepare(self) -> None:
        helper = self.store._store
        self.client = guarded(helper.client)
        self.index_name, self.text_field = helper.index, helper.text_field
        self._is_async_only = inspect.iscoroutinefunction(helper.search)
        self.allow_own_search()
        self.has_scores |= not self.has_own_search

    def locked(self) -> Any:
        helper = view_of(self.store._store, client=self.client)
        return view_of(self.store, _store=helper, client=self.client)

    def _document(self, hit: dict[str, Any]) -> Document:
        text, metadata = self.text(hit), hit.get("_source", {}).get("metadata") or {}
        return Document(NO_TEXT if text is None else text, id=hit["_id"], metadata=metadata)

    def converted(self, records: Iterable[Any]) -> Iterable[Passage]:
        return [self.passage(self._document(hit)) for hit in records]

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        if self.is_changed("get_by_ids"):
            return LangChainStore.lookup(self, ids)
        return super().lookup(ids)

    def reads(self, filter: dict[str, Any]) -> bool:
        clauses = (body for body in filter.values() if isinstance(body, dict))
        return any(not name.startswith("$") for body in clauses for name in body)

    def search_arguments(self, pushed: Filter) -> dict[str, Any]:
        return {"filter": self.clauses(pushed)}

    def scored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored:
        if self.has_own_search:
            return super().scored(query, kwargs)
        model, build = self.store.embeddings, kwargs.get("doc_builder") or self._document
        search = self.locked()._store.search(
            query=query.text,
            query_vector=embed(model.embed_query, query) if model else None,
            k=kwargs["k"],
            num_candidates=kwargs.get("fetch_k", 2 * kwargs["k"]),
            filter=kwargs.get("filter"),
            custom_query=kwargs.get("custom_query"),
        )
        return [(build(hit), hit.get("_score")) for hit in wait(search)]

    async def ascored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored | None:
        return await super().ascored(query, kwargs) if self.has_own_search else None

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        serializer = self.client.transport.serializers.get_serializer("application/json")

        def validate(key: str, value: object) -> None:
            try:
                serializer.dumps({key: value})
            except Exception:
                raise TypeError("it does not fit in JSON") from None

        check_passages(self.name, passages, validate)

    def check_removal(self) -> None:
        """Both classes can delete."""

    def add(self, passages: list[Passage]) -> list[str]:
        if not self._is_async_only:
            return super().add(passages)
        # The model's async client may belong to the user's loop too, so its sync one embeds.
        store, model = self.locked(), self.store.embeddings
        texts, ids = [passage.text for passage in passages], [passage.id for passage in passages]
        vectors = model.embed_documents(texts) if model else None
        if vectors:
            store._store.num_dimensions = store._store.num_dimensions or len(vectors[0])
            store._store.embedding_service = Overlay(
                None, embed_documents=lambda _: sleep(0, vectors)
            )
        return list(wait(store.aadd_documents(self.documents(passages), ids=ids)))

    def delete(self, ids: list[str]) -> None:
        wait(self.locked().adelete(ids) if self._is_async_only else self.store.delete(ids))
