"""Any LangChain vector store, through the methods that they all have."""

import copy
import inspect
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from langchain_core.documents import Document
from langchain_core.vectorstores import VectorStore

from bm25_hybrid import Passage
from bm25_hybrid.concurrency.threads import Threads
from bm25_hybrid.stores.overrides import defines, replaced_searches, restriction
from bm25_hybrid.stores.probing import awaits, is_custom, overrides, runs_a_loop
from bm25_hybrid.stores.protocol import (
    VectorHit,
    VectorQuery,
    VectorResult,
    VectorSource,
    restricted_by,
)
from bm25_hybrid.stores.staging import NEAREST, StagedStore

from ..convert import to_document, to_passage
from ..tracing import atraced, traced
from .embedding import Memo, memo_of, remembering

Scored = Sequence[tuple[Document, float | None]]


class LangChainStore(StagedStore, VectorSource):
    """A `VectorStore` as a source, a reader and a writer, and the base class for each known one."""

    has_raw_threshold = False
    """Whether its search reads `score_threshold` on the scale of its scores, not as relevance."""

    def __init__(self, store: VectorStore) -> None:
        super().__init__()
        self.store: Any = store
        self.name = type(store).__name__
        self.changed_search = replaced_searches(store, "similarity_search")
        self.has_scores = _has_scores(store, self.changed_search)
        self._is_known = type(self) is not LangChainStore
        self.can_look_up = overrides(store, VectorStore, "get_by_ids") or overrides(
            self, LangChainStore, "lookup"
        )
        self.needs_ids = overrides(store, VectorStore, "get_by_ids")
        if not self._is_known and self._is_async("aget_by_ids"):
            self.alookup = self._alookup
        searches = (store.similarity_search, store.similarity_search_with_score)
        self.is_bound_to_loop = any(map(runs_a_loop, searches))
        self.prepare()

    def prepare(self) -> None:
        """Read the store's settings, without calling its server."""

    def is_changed(self, *names: str) -> bool:
        """Whether a subclass has replaced any of these methods, perhaps to restrict it."""
        methods = filter(None, (getattr(self.store, name, None) for name in names))
        return any(is_custom(method, "langchain_") for method in methods)

    def allow_own_search(self) -> None:
        """Treat the store as one without a reader if a subclass has changed its search."""
        self.has_own_search = bool(self.changed_search)
        if self.has_own_search:
            self.can_look_up = overrides(self.store, VectorStore, "get_by_ids")
            self._is_known = False

    def search_with(self, kwargs: dict[str, Any], by_relevance: bool = False) -> None:
        """Take the user's arguments. `by_relevance` says that their threshold is a relevance."""
        if "k" in kwargs:
            raise ValueError(
                "Pass fetch_k= for the size of the vector search, not k in search_kwargs."
            )
        self.search_kwargs = {name: value for name, value in kwargs.items() if value is not None}
        # Where `documents=` is needed, the user chooses what BM25 may find.
        is_listed = self._reader is not None or (self._is_known and not self.has_own_search)
        own = restriction(self.name, self.changed_search) if is_listed else None
        self.restriction = own or restricted_by(self.search_kwargs)
        # It is applied here where its meaning is known, so that keyword matches can be kept.
        self._by_relevance = by_relevance or not self.has_raw_threshold
        is_ours = self.has_scores and (by_relevance or self._is_known or not self._takes_threshold)
        self._threshold: Any = self.search_kwargs.pop("score_threshold", None) if is_ours else None

    def searching_with(self, kwargs: dict[str, Any], by_relevance: bool) -> Self:
        """A copy with other arguments, which shares what the reader has learnt."""
        other = copy.copy(self)
        other.search_with(kwargs, by_relevance)
        other._reader = self.reader
        return other

    @property
    def _takes_threshold(self) -> bool:
        search = inspect.signature(self.store.similarity_search_with_score)
        return any(
            name == "score_threshold" or parameter.kind is parameter.VAR_KEYWORD
            for name, parameter in search.parameters.items()
        )

    def relevance(self, score: float) -> float:
        """A score on the store's own scale of relevance, where higher is better."""
        return float(self.store._select_relevance_score_fn()(score))

    def _is_near(self, score: float) -> bool:
        if self._by_relevance:
            return bool(self.relevance(score) >= self._threshold)
        return bool(score <= self._threshold if self.is_distance else score >= self._threshold)

    def locked(self) -> Any:
        """The store, or a view of it whose searches keep clear of our writes."""
        return self.store

    @property
    def is_known_class(self) -> bool:
        """Whether it is a class that we know, and not a user's subclass of one."""
        return self._is_known and not is_custom(type(self.store), "langchain_")

    def memo(self, query: VectorQuery) -> Memo | None:
        """The memo for a view of the store, or None if the store itself is to be searched.

        Another class may set its own attributes in a search, which a view would lose. So it gets a
        view only if several rounds are likely.
        """
        return memo_of(query) if self.is_known_class or query.memo is not None else None

    def reads(self, filter: dict[str, Any]) -> bool:
        """Whether the store's own search may understand this dict as its filter."""
        return True

    def may_push(self, key: str) -> bool:
        # A pushed filter would replace the user's own.
        return self.has_scores and not self.restriction and self.keeps(key)

    def widened(self, kwargs: dict[str, Any], k: int) -> dict[str, Any]:
        """The arguments that make a search return `k` hits."""
        return kwargs | {"k": k}

    def search(self, query: VectorQuery) -> VectorResult:
        return traced(lambda: self.search_untraced(query), query, self.name)

    async def asearch(self, query: VectorQuery) -> VectorResult:
        return await atraced(lambda: self.asearch_untraced(query), query, self.name)

    def search_untraced(self, query: VectorQuery) -> VectorResult:
        """`search` without a run of its own, for a caller that reports one."""
        return self._result(self.scored(query, self._kwargs(query)), query)

    async def asearch_untraced(self, query: VectorQuery) -> VectorResult:
        if (scored := await self.ascored(query, self._kwargs(query))) is None:
            return await query.threads.run(lambda: self.search_untraced(query), query.inline)
        return self._result(scored, query)

    def scored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored:
        """The store's hits, with scores if it gives them."""
        store = remembering(self.locked(), self.memo(query))
        if self.has_scores:
            with suppress(NotImplementedError):
                return list(store.similarity_search_with_score(query.text, **kwargs))
        return [(document, None) for document in store.similarity_search(query.text, **kwargs)]

    async def ascored(self, query: VectorQuery, kwargs: dict[str, Any]) -> Scored | None:
        """`scored` without blocking, or None if the sync search must run in a thread instead."""
        store = remembering(self.locked(), self.memo(query))
        if self.has_scores and self._is_async("asimilarity_search_with_score"):
            with suppress(NotImplementedError):
                return list(await store.asimilarity_search_with_score(query.text, **kwargs))
        if not (self._is_known or self.has_scores) and self._is_async("asimilarity_search"):
            documents = await store.asimilarity_search(query.text, **kwargs)
            return [(document, None) for document in documents]
        return None

    def _is_async(self, method: str) -> bool:
        """Whether the store has a version of this method that really awaits."""
        return overrides(self.store, VectorStore, method) and awaits(getattr(self.store, method))

    def _kwargs(self, query: VectorQuery) -> dict[str, Any]:
        # A wrapped retriever may have gained a filter of its own since this one was planned.
        pushed = None if restricted_by(self.search_kwargs) else query.pushed
        arguments = self.reader.search_arguments(pushed) if pushed else {}
        return self.widened(self.search_kwargs | arguments, query.k)

    def _result(self, scored: Scored, query: VectorQuery) -> VectorResult:
        convert = self.hit if self.renames_hits else self.passage
        hits = [
            VectorHit(convert(document), None if score is None else float(score))
            for document, score in scored
        ]
        is_near = None if self._threshold is None else self._is_near
        return VectorResult(hits, len(hits) >= query.k, is_near)

    def hit(self, document: Document) -> Passage:
        """The passage for a document that a search returned."""
        return self.identified(self.passage(document))

    def converted(self, records: Iterable[Any]) -> Iterable[Passage]:
        """The passages for records of (id, text, metadata), without those that have no text."""
        return [
            self.passage(Document(text, id=id, metadata=metadata or {}))
            for id, text, metadata in records
            if text is not None
        ]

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
        self.assigns_ids |= getattr(self.store, "auto_id", None) is True
        super().check_ids()

    def can_delete(self) -> bool:
        return overrides(self.store, VectorStore, "delete") and (
            self._is_known or self.implements_delete()
        )

    def nearest(self, passage: Passage) -> Iterable[Passage]:
        query = VectorQuery(passage.text, NEAREST, {}, Threads())
        return [hit.passage for hit in self.search_untraced(query).hits]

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


def _has_scores(store: VectorStore, replaced: dict[str, bool]) -> bool:
    """Whether the scored search can stand in for the plain one, which may alone be restricted."""
    if replaced.get("similarity_search") and not replaced.get("similarity_search_with_score"):
        return False
    for cls in type(store).__mro__:
        if "similarity_search_with_score" in vars(cls):
            return cls is not VectorStore
        if defines(cls, "similarity_search"):
            return False
    return False
