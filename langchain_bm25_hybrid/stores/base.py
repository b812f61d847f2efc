"""Any LangChain vector store, through the methods that they all have."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition, Filter
from bm25_hybrid.stores.probing import awaits, off_the_loop, overrides
from bm25_hybrid.stores.protocol import VectorHit, VectorQuery, VectorResult, restricted_by
from bm25_hybrid.stores.staging import NEAREST, StagedStore

from ..convert import to_document, to_passage
from ..tracing import atraced, traced

Scored = Sequence[tuple[Document, float | None]]


class LangChainStore(StagedStore):
    """A `PassageStore` over a `VectorStore`, and the base class for each known store.

    To have the store apply filters, override `supported` and `native_filter`.
    """

    def __init__(self, store: VectorStore, search_kwargs: dict[str, Any]) -> None:
        if "k" in search_kwargs:
            raise ValueError(
                "Pass fetch_k= for the size of the vector search, not k in search_kwargs."
            )
        super().__init__()
        self.store: Any = store
        self.name = type(store).__name__
        self.can_look_up = overrides(store, VectorStore, "get_by_ids")
        self.search_kwargs = {
            name: value for name, value in search_kwargs.items() if value is not None
        }
        self.restriction = restricted_by(self.search_kwargs)
        self.has_scores = _has_scores(store)
        self._is_known = type(self) is not LangChainStore
        if self._is_known and not self.has_scores:
            self.restriction = (
                f"{self.name} has a similarity_search of its own, which may restrict it"
            )
        if not self._is_known and self._is_async("aget_by_ids"):
            self.alookup = self._alookup

    def locked(self) -> Any:
        """The store, or a view of it whose searches keep clear of our writes."""
        return self.store

    def pushes(self, condition: Condition) -> Filter | None:
        # A pushed filter would replace the user's own.
        return None if self.search_kwargs or not self.has_scores else self.supported(condition)

    def supported(self, condition: Condition) -> Filter | None:
        """What `pushes` returns when the user has no search arguments of their own."""
        return None

    def native_filter(self, filter: Filter) -> Any:
        """A filter built of what `supported` returned, as the store's `filter=` argument."""
        raise NotImplementedError

    def widened(self, kwargs: dict[str, Any], k: int) -> dict[str, Any]:
        """The arguments that make a search return `k` hits."""
        return kwargs | {"k": k}

    def search(self, query: VectorQuery) -> VectorResult:
        return traced(lambda: self.search_untraced(query), query, self.name)

    async def asearch(self, query: VectorQuery) -> VectorResult:
        return await atraced(lambda: self.asearch_untraced(query), query, self.name)

    def search_untraced(self, query: VectorQuery) -> VectorResult:
        """`search` without a run of its own, for a caller that reports one."""
        return self._result(self.scored(query.text, self._kwargs(query)), query)

    async def asearch_untraced(self, query: VectorQuery) -> VectorResult:
        if (scored := await self.ascored(query, self._kwargs(query))) is None:
            return await query.threads.run(lambda: self.search_untraced(query), query.inline)
        return self._result(scored, query)

    def scored(self, text: str, kwargs: dict[str, Any]) -> Scored:
        """The store's hits for a text, with scores if it gives them."""
        store = self.locked()
        if self.has_scores:
            with suppress(NotImplementedError):
                return list(store.similarity_search_with_score(text, **kwargs))
        return [(document, None) for document in store.similarity_search(text, **kwargs)]

    async def ascored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored | None:
        """`scored` without blocking, or None if the sync search must run in a thread instead."""
        if self.has_scores and self._is_async("asimilarity_search_with_score"):
            with suppress(NotImplementedError):
                return list(await self.locked().asimilarity_search_with_score(query.text, **kwargs))
        if not (self._is_known or self.has_scores) and self._is_async("asimilarity_search"):
            documents = await self.store.asimilarity_search(query.text, **kwargs)
            return [(document, None) for document in documents]
        return None

    def _is_async(self, method: str) -> bool:
        """Whether the store has a version of this method that really awaits."""
        return overrides(self.store, VectorStore, method) and awaits(getattr(self.store, method))

    def _kwargs(self, query: VectorQuery) -> dict[str, Any]:
        pushed = {} if query.pushed is None else {"filter": self.native_filter(query.pushed)}
        return self.widened(self.search_kwargs | pushed, query.k)

    def _result(self, scored: Scored, query: VectorQuery) -> VectorResult:
        hits = [
            VectorHit(self.passage(document), None if score is None else float(score))
            for document, score in scored
        ]
        return VectorResult(hits, len(hits) >= query.k)

    def passage(self, document: Document) -> Passage:
        """The passage for a document that the store returned."""
        return to_passage(document)

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        return map(self.passage, self.store.get_by_ids(ids))

    async def _alookup(self, ids: list[str]) -> Iterable[Passage]:
        return map(self.passage, await self.store.aget_by_ids(ids))

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        if not any(
            overrides(self.store, VectorStore, name) for name in ("add_documents", "add_texts")
        ):
            raise TypeError(f"{self.name} cannot add documents. Nothing was written.")
        if passages and getattr(self.store, "mode", None) == "overwrite":
            raise ValueError(
                f"{self.name} has mode='overwrite', so adding would erase all that it holds. "
                "Nothing was written. Open the store with mode='append'."
            )
        self.check_ids()
        if replaces:
            self.check_removal()

    def check_ids(self) -> None:
        # Milvus turns this on by itself, when documents first come without ids.
        self.assigns_ids |= getattr(self.store, "auto_id", None) is True
        super().check_ids()

    def can_delete(self) -> bool:
        return overrides(self.store, VectorStore, "delete") and (
            self._is_known or self.implements_delete()
        )

    def nearest(self, passage: Passage) -> Iterable[Passage]:
        scored = self.scored(passage.text, self.search_kwargs | {"k": NEAREST})
        return [self.passage(document) for document, _ in scored]

    def write(self, passages: list[Passage], old: Mapping[str, Passage]) -> None:
        by_id = {passage.id: passage for passage in passages}
        self.write_staged(
            passages, old, lambda ids: self.add([by_id[id].copy(ids[id]) for id in ids])
        )

    def add(self, passages: list[Passage]) -> list[str]:
        """Call the store's own add, and return the ids that it reports."""
        ids = [passage.id for passage in passages]
        return list(self.store.add_documents(self.documents(passages), ids=ids) or ())

    def documents(self, passages: list[Passage]) -> list[Document]:
        """The documents to write, without the keys that the store adds by itself."""
        documents = [to_document(passage.copy()) for passage in passages]
        for document, passage in zip(documents, passages, strict=True):
            document.id = passage.id
            for key in self.added_keys:
                document.metadata.pop(key, None)
        return documents

    def delete(self, ids: list[str]) -> None:
        if self.store.delete(ids) is False:
            raise LookupError(f"{self.name} did not delete")


async def embed_query(embeddings: Embeddings, query: VectorQuery) -> list[float]:
    """The query's vector, without blocking the loop or leaving a hung call in its executor."""
    if not overrides(embeddings, Embeddings, "aembed_query"):
        return await query.threads.run(lambda: embeddings.embed_query(query.text))
    return await off_the_loop(embeddings.aembed_query, query.threads, query.text)


def _has_scores(store: VectorStore) -> bool:
    """Whether the scored search can stand in for the plain one.

    It cannot if a subclass changed the plain search alone, perhaps to restrict it.
    """
    for cls in type(store).__mro__:
        if "similarity_search_with_score" in vars(cls):
            return cls is not VectorStore
        if "similarity_search" in vars(cls):
            return False
    return False
