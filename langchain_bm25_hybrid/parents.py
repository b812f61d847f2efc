"""The children of a `ParentDocumentRetriever` or `MultiVectorRetriever`, as both sides' source."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from langchain_core.documents import Document
from langchain_core.vectorstores import VectorStoreRetriever

from bm25_hybrid import Passage, StoreReader, StoreState
from bm25_hybrid.hybrid.parents import PARENT_PREFIX, ChildSource, as_child
from bm25_hybrid.stores.probing import is_custom
from bm25_hybrid.stores.protocol import (
    NO_TEXT,
    PAGE,
    PassageStore,
    VectorQuery,
    VectorResult,
    in_pages,
    restricted_by,
)
from bm25_hybrid.stores.sync import whole

from .convert import Parent, own_metadata
from .stores import passage_store
from .stores.embedding import memo_of
from .tracing import atraced, traced
from .widening import is_classic
from .wrapped import RetrieverSource

_NO_RESTRICTIONS = ("k", "fetch_k", "lambda_mult")


def has_children(retriever: Any) -> bool:
    """Whether it finds parents in the stock way. A subclass's own search may restrict them."""
    return is_classic(retriever, "MultiVectorRetriever") and not any(
        is_custom(getattr(retriever, name), "langchain_")
        for name in ("invoke", "ainvoke", "_get_relevant_documents", "_aget_relevant_documents")
    )


class ChildStore(PassageStore):
    """The vector store's passages whose parents are in the docstore."""

    def __init__(self, retriever: Any, children: StoreReader) -> None:
        self._retriever, self._children = retriever, children
        self.name, self.collection = children.name, children.collection
        self.max_batch = children.max_batch
        if children.alookup:
            self.alookup = self._alookup
        self._awaited: deque[Any] = deque(maxlen=100)
        """Some parents that were missing. They are stored after their children, so may yet come."""
        self._arrivals = 0

    def passages(self) -> Iterator[Passage]:
        listed = iter(whole(self._children))
        while page := list(islice(listed, PAGE)):
            yield from filter(None, self.joined(page, keep_parents=False))

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        children, keys = _told_apart(ids)
        found = self.joined(list(in_pages(self._children, children)))
        parents = self._retriever.docstore.mget(keys) if keys else []
        return filter(None, [*found, *_prefixed(keys, parents)])

    async def _alookup(self, ids: list[str]) -> Iterable[Passage]:
        assert self._children.alookup is not None
        children, keys = _told_apart(ids)
        found = await self.ajoined(list(await self._children.alookup(children)) if children else [])
        parents = await self._retriever.docstore.amget(keys) if keys else []
        return filter(None, [*found, *_prefixed(keys, parents)])

    def canonical(self, id: str) -> str:
        return self._children.canonical(id)

    def state(self) -> StoreState | None:
        if (awaited := list(self._awaited)) and any(self._retriever.docstore.mget(awaited)):
            self._awaited.clear()
            self._arrivals += 1
        state = self._children.state()
        # An edit to a parent leaves no trace in the vector store.
        return state and state._replace(stamp=(state.stamp, self._arrivals), sees_edits=False)

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        raise TypeError(
            f"Write through the {type(self._retriever).__name__}'s add_documents, or to its "
            "vectorstore and docstore. The index follows them."
        )

    def joined(
        self, children: Sequence[Passage], keep_parents: bool = True
    ) -> list[Passage | None]:
        """Each child with its parent's metadata, or None if it has no parent."""
        keys = self._keys(children)
        parents = self._retriever.docstore.mget(keys) if keys else []
        return self._joined(children, keys, parents, keep_parents)

    async def ajoined(self, children: Sequence[Passage]) -> list[Passage | None]:
        keys = self._keys(children)
        parents = await self._retriever.docstore.amget(keys) if keys else []
        return self._joined(children, keys, parents, keep_parents=True)

    def _keys(self, children: Sequence[Passage]) -> list[Any]:
        keys = dict.fromkeys(child.metadata.get(self._retriever.id_key) for child in children)
        return [key for key in keys if key is not None]

    def _joined(
        self, children: Sequence[Passage], keys: list[Any], found: list[Any], keep_parents: bool
    ) -> list[Passage | None]:
        stored = zip(keys, found, strict=True)
        parents = {key: _parent(key, value) for key, value in stored if value is not None}
        self._awaited.extend(key for key in keys if key not in parents and key not in self._awaited)
        return [
            (parent := parents.get(child.metadata.get(self._retriever.id_key)))
            and as_child(child, parent, keep_parents)
            for child in children
        ]


def _told_apart(ids: list[str]) -> tuple[list[str], list[str]]:
    """The children's ids among these, and the parents' keys."""
    keys = [id.removeprefix(PARENT_PREFIX) for id in ids if id.startswith(PARENT_PREFIX)]
    return [id for id in ids if not id.startswith(PARENT_PREFIX)], keys


def _prefixed(keys: list[str], found: list[Any]) -> Iterator[Passage]:
    pairs = zip(keys, found, strict=True)
    return (_parent(PARENT_PREFIX + key, value) for key, value in pairs if value is not None)


def _parent(key: Any, value: Any) -> Passage:
    if not isinstance(value, Document):
        raise TypeError(
            f"The docstore holds a {type(value).__name__} under {key!r}. Store each parent as a "
            "Document, and give a store of bytes to the retriever as byte_store=."
        )
    return Passage(str(key), value.page_content, own_metadata(value.metadata), origin=Parent(value))


class ChildrenSource(ChildSource):
    """The retriever's search of its children. Its settings are read afresh for each search."""

    def __init__(self, retriever: Any) -> None:
        self._retriever = retriever
        self._plain = VectorStoreRetriever(vectorstore=retriever.vectorstore)
        self._source = RetrieverSource(self._plain)
        self.depth, self.retriever_k = self._source.depth, retriever.search_kwargs.get("k") or 0
        self.store = ChildStore(retriever, self.reader)
        self._lasting_restriction = passage_store(retriever.vectorstore).restriction
        self._lasting_restriction = self.restriction or self._why_no_index()

    def _why_no_index(self) -> str | None:
        if getattr(self._retriever.docstore, "async_mode", False):
            return "the docstore is async only"
        try:
            next(iter(self.reader.passages()), None)
        except NotImplementedError:
            return f"{self.reader.name} cannot be listed"
        return None

    @property
    def restriction(self) -> str | None:  # type: ignore[override]
        given = self._retriever.search_kwargs
        names = [name for name in given if given[name] is not None and name not in _NO_RESTRICTIONS]
        return self._lasting_restriction or restricted_by(names)

    @property
    def reader(self) -> StoreReader:
        return self._source.reader

    @property
    def is_distance(self) -> bool | None:  # type: ignore[override]
        return self._current.is_distance

    @property
    def _current(self) -> RetrieverSource:
        self._plain.search_kwargs = self._retriever.search_kwargs
        self._plain.search_type = self._retriever.search_type
        return self._source

    def may_push(self, key: str) -> bool:
        # Only a ParentDocumentRetriever is known to copy a parent's keys to its children.
        copied = getattr(self._retriever, "child_metadata_fields", ())
        is_copied = (copied is None or key in copied) and key != self._retriever.id_key
        return is_copied and key != "ref_doc_id" and self._current.may_push(key)

    def search(self, query: VectorQuery) -> VectorResult:
        def search() -> VectorResult:
            result = self._current.search(_untraced(query))
            return _with(result, self.store.joined([hit.passage for hit in result.hits]), query)

        return traced(search, query, self._retriever.get_name(), self._retriever)

    async def asearch(self, query: VectorQuery) -> VectorResult:
        async def search() -> VectorResult:
            result = await self._current.asearch(_untraced(query))
            children = await self.store.ajoined([hit.passage for hit in result.hits])
            return _with(result, children, query)

        return await atraced(search, query, self._retriever.get_name(), self._retriever)


def _untraced(query: VectorQuery) -> VectorQuery:
    """The query without callbacks, since a scope can judge a child only once it has its parent."""
    return query._replace(context=query.context | {"callbacks": []}, memo=memo_of(query))


def _with(result: VectorResult, children: list[Passage | None], query: VectorQuery) -> VectorResult:
    """The result with these passages. An orphan still counts towards k, and is then dropped."""
    hits = [
        hit._replace(passage=child or Passage(hit.passage.id, NO_TEXT))
        for hit, child in zip(result.hits, children, strict=True)
    ]
    return result._replace(hits=hits, has_more=len(hits) >= query.k)
