"""LangChain's InMemoryVectorStore."""

import sys
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from bm25_hybrid import Passage, StoreState
from bm25_hybrid.filters import Condition, Filter
from bm25_hybrid.stores.in_process import admitted
from bm25_hybrid.stores.protocol import VectorQuery, in_pages
from bm25_hybrid.stores.views import view_of

from .base import LangChainStore, Scored
from .embedding import aembed, embed

_METADATA = itemgetter("metadata")


class InMemoryStore(LangChainStore):
    """The in-memory store takes a function as its filter, so it can apply any condition."""

    depth = sys.maxsize
    is_distance = False
    replaces_by_id = True

    def pushes(self, condition: Condition) -> Filter | None:
        return condition

    def reads(self, filter: dict[str, Any]) -> bool:
        return False

    def search_arguments(self, pushed: Filter) -> dict[str, Any]:
        return {"filter": lambda document: pushed.admits(document.metadata)}

    def relevance(self, score: float) -> float:
        try:
            return super().relevance(score)
        except NotImplementedError:  # It has no scale but the cosine.
            return score

    def scored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored:
        if self.changed_search or not query.pushed:
            return super().scored(query, kwargs)
        return self._by_vector(embed(self.store.embedding.embed_query, query), query, kwargs)

    async def ascored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored | None:
        if self.changed_search:
            is_own = "asimilarity_search_with_score" in self.changed_search
            return await super().ascored(query, kwargs) if is_own else None
        # The store's own async search compares every vector on the event loop.
        vector = await aembed(self.store.embedding, query)
        return await query.threads.run(lambda: self._by_vector(vector, query, kwargs))

    def _by_vector(self, vector: list[float], query: VectorQuery, kwargs: dict[str, Any]) -> Scored:
        store = self.store
        if query.pushed:  # The store would build a Document of each record, to test it.
            ids = admitted(records := store.store, _METADATA, query.pushed)
            store = view_of(store, store={id: row for id in ids if (row := records.get(id))})
        return list(store.similarity_search_with_score_by_vector(vector, **kwargs))

    def find(self, pushed: Filter) -> Iterable[Passage]:
        return in_pages(self, list(admitted(self.store.store, _METADATA, pushed)))

    def passages(self) -> Iterable[Passage]:
        return in_pages(self, list(self.store.store))

    def state(self) -> StoreState | None:
        return StoreState.of_records(self.store.store.values())
