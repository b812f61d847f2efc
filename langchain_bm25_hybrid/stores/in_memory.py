"""LangChain's InMemoryVectorStore."""

import sys
from collections.abc import Iterable
from typing import Any

from langchain_core.vectorstores import InMemoryVectorStore

from bm25_hybrid import Passage, StoreState
from bm25_hybrid.filters import Condition, Filter
from bm25_hybrid.stores.probing import overrides
from bm25_hybrid.stores.protocol import VectorQuery, in_pages

from .base import LangChainStore, Scored
from .embedding import aembed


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

    async def ascored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored | None:
        store = self.store
        if overrides(store, InMemoryVectorStore, "asimilarity_search_with_score"):
            return await super().ascored(query, kwargs)
        if not self.has_scores or overrides(
            store, InMemoryVectorStore, "similarity_search_with_score"
        ):
            return None
        # The store's own async search compares every vector on the event loop.
        vector = await aembed(store.embedding, query)
        search = store.similarity_search_with_score_by_vector
        return await query.threads.run(lambda: list(search(vector, **kwargs)))

    def passages(self) -> Iterable[Passage]:
        return in_pages(self, list(self.store.store))

    def state(self) -> StoreState | None:
        return StoreState.of_records(self.store.store.values())
