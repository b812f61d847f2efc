"""langchain-community's FAISS."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings

from bm25_hybrid import Passage
from bm25_hybrid.vector.guard import guard_of
from bm25_hybrid.vector.known import faiss_is_distance
from bm25_hybrid.vector.probing import is_a
from bm25_hybrid.vector.source import VectorQuery

from ..convert import to_passage
from .base import Scored, StoreSource, embed_query


class FaissSource(StoreSource):
    depth = sys.maxsize
    _keys: Mapping[int, tuple[Document, str]] = {}

    @property
    def is_distance(self) -> bool:  # type: ignore[override]
        # Not `distance_strategy`, which is lost when a store is loaded.
        return faiss_is_distance(self.store.index)

    @property
    def _is_stock(self) -> bool:
        """Then the query can be embedded apart, and a slow service holds up no write."""
        method = self.store.similarity_search_with_score
        return self.has_scores and method.__module__.startswith("langchain_community.")

    def widened(self, kwargs: dict[str, Any], k: int) -> dict[str, Any]:
        size = max(self.store.index.ntotal, 1)
        # FAISS applies its own filter to the nearest `fetch_k` only, 20 by default. It also
        # allocates room for all k hits, however few vectors it has.
        return kwargs | ({"fetch_k": size} if kwargs.get("filter") else {}) | {"k": min(k, size)}

    def scored(self, text: str, kwargs: dict[str, Any]) -> Scored:
        if not self._is_stock:
            return super().scored(text, kwargs)
        return self._by_vector(self.store._embed_query(text), kwargs)

    async def ascored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored | None:
        if not (self._is_stock and isinstance(self.store.embedding_function, Embeddings)):
            return None
        vector = await embed_query(self.store.embedding_function, query)
        return await query.threads.run(lambda: self._by_vector(vector, kwargs))

    def _by_vector(self, vector: list[float], kwargs: dict[str, Any]) -> Scored:
        with guard_of(self.store).searching():
            return list(self.store.similarity_search_with_score_by_vector(vector, **kwargs))

    def passage(self, document: Document) -> Passage:
        # Documents saved by older versions have no id, but a hit is the docstore's own object.
        if document.id is None and id(document) not in self._keys:
            stored = ((self.store.docstore.search(key), key) for key in self._ids())
            self._keys = {id(each): (each, key) for each, key in stored}
        held, key = self._keys.get(id(document), (None, None))
        return to_passage(document, key if held is document else None)

    def _ids(self) -> list[Any]:
        return list(self.store.index_to_docstore_id.values())

    def passages(self) -> Iterable[Passage]:
        return self.lookup(self._ids())

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        # A passage that is being replaced is absent for a moment.
        with guard_of(self.store).searching():
            return self._read(ids)

    def _read(self, ids: list[str]) -> list[Passage]:
        found = ((self.store.docstore.search(id), id) for id in ids)
        return [to_passage(each, id) for each, id in found if isinstance(each, Document)]

    def check_removal(self) -> None:
        if not is_a(self.store.index, "faiss", "IndexFlatCodes"):
            raise TypeError(
                f"LangChain cannot delete safely from FAISS's {type(self.store.index).__name__}, "
                "so nothing can be replaced or removed. Use a flat index, or rebuild the store."
            )

    def write(self, passages: list[Passage], old: Mapping[str, Passage]) -> None:
        texts, ids = [each.text for each in passages], [each.id for each in passages]
        vectors = self.store._embed_documents(texts)
        if any(len(each) != self.store.index.d for each in vectors):
            raise ValueError(
                f"The embeddings do not have the store's {self.store.index.d} dimensions"
            )
        metadatas = [each.metadata for each in self.documents(passages)]
        with guard_of(self.store).writing():
            # Adding an id again would corrupt the store.
            if replaced := [each.id for each in self._read(ids)]:
                self.store.delete(replaced)
            self.store.add_embeddings(zip(texts, vectors, strict=True), metadatas, ids)

    def remove(self, ids: list[str]) -> None:
        with guard_of(self.store).writing():
            self.store.delete(ids)
