"""LangChain's InMemoryVectorStore."""

import asyncio
import sys
from collections.abc import Iterable
from typing import Any

from langchain_core.vectorstores import InMemoryVectorStore

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition, Filter
from bm25_hybrid.vector.source import overrides

from .base import Scored, StoreSource


class InMemorySource(StoreSource):
    depth = sys.maxsize
    is_distance = False

    def passages(self) -> Iterable[Passage]:
        return self.lookup(list(self.store.store))

    def supported(self, condition: Condition) -> Filter | None:
        return condition

    def native_filter(self, filter: Filter) -> Any:
        return lambda document: filter.admits(document.metadata)

    async def ascored(self, text: str, kwargs: dict[str, Any]) -> Scored:
        if overrides(self.store, InMemoryVectorStore, "asimilarity_search_with_score"):
            return await super().ascored(text, kwargs)
        if not self.has_scores or overrides(
            self.store, InMemoryVectorStore, "similarity_search_with_score"
        ):
            return await asyncio.to_thread(self.scored, text, kwargs)
        # The store's own async search compares every vector on the event loop.
        vector = await self.store.embedding.aembed_query(text)
        search = self.store.similarity_search_with_score_by_vector
        return list(await asyncio.to_thread(search, vector, **kwargs))
