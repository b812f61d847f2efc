"""langchain-chroma's Chroma."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from langchain_core.documents import Document

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition, Filter, pushdown
from bm25_hybrid.stores.backends import (
    chroma_can_search_lists,
    chroma_ids,
    chroma_name,
    chroma_replacement,
    chroma_state,
    chroma_where,
)
from bm25_hybrid.stores.protocol import StoreState, check_passages, in_pages

from .base import LangChainStore


class ChromaStore(LangChainStore):
    """Chroma applies filters, and replaces a passage in one step."""

    depth = 10_000
    is_distance = True
    replaces_by_id = True

    @property
    def collection(self) -> str:  # type: ignore[override]
        return chroma_name(self.store._collection)

    def passages(self, pushed: Filter | None = None) -> Iterator[Passage]:
        return in_pages(self, chroma_ids(self.store, pushed))

    def state(self) -> StoreState | None:
        return chroma_state(self.store._collection)

    def find(self, filter: Filter) -> Iterable[Passage]:
        return self.passages(pushdown.weaken(filter, self.supported))

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        rows = self.store.get(ids=ids)  # `get_by_ids` fails on a passage that has no metadata.
        return [
            self.passage(Document(text, id=id, metadata=metadata or {}))
            for id, text, metadata in zip(
                rows["ids"], rows["documents"], rows["metadatas"], strict=True
            )
            if text is not None
        ]

    def supported(self, condition: Condition) -> Filter | None:
        extras = ("bool", "$contains") if chroma_can_search_lists() else ("bool",)
        return pushdown.portable(condition, extras)

    def native_filter(self, filter: Filter) -> Any:
        return chroma_where(filter)

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        from chromadb.api.types import validate_metadata

        check_passages(self.name, passages, lambda key, value: validate_metadata({key: value}))

    def write(self, passages: list[Passage], old: Mapping[str, Passage]) -> None:
        stored = {id: passage.metadata for id, passage in old.items()}
        self.add(
            [
                replace(new, metadata=chroma_replacement(stored.get(new.id), new.metadata))
                for new in passages
            ]
        )
