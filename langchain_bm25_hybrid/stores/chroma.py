"""langchain-chroma's Chroma."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from langchain_core.documents import Document

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition, Filter, pushdown
from bm25_hybrid.stores.backends import chroma_state, chroma_where
from bm25_hybrid.stores.protocol import StoreState, check_each, in_pages

from .base import StoreSource


class ChromaSource(StoreSource):
    depth = 10_000
    is_distance = True

    @property
    def collection(self) -> str:  # type: ignore[override]
        return f"Chroma collection {self.store._collection.name!r}"

    def passages(self, where: Any = None) -> Iterator[Passage]:
        # By id, because a deletion would shift the rows under an offset.
        return in_pages(self, self.store.get(where=where, include=[])["ids"])

    def state(self) -> StoreState | None:
        return chroma_state(self.store._collection)

    def find(self, filter: Filter) -> Iterable[Passage]:
        pushed = pushdown.weaken(filter, self.supported)
        return self.passages(pushed and self.native_filter(pushed))

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        # `get_by_ids` fails on a passage that has no metadata.
        return self._read(self.store.get(ids=ids))

    def _read(self, rows: dict[str, Any]) -> Iterator[Passage]:
        for id, text, metadata in zip(
            rows["ids"], rows["documents"], rows["metadatas"], strict=True
        ):
            if text is not None:
                yield self.passage(Document(text, id=id, metadata=metadata or {}))

    def supported(self, condition: Condition) -> Filter | None:
        extras = ("bool", "$contains") if _can_search_lists() else ("bool",)
        return pushdown.portable(condition, extras)

    def native_filter(self, filter: Filter) -> Any:
        return chroma_where(filter)

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        from chromadb.api.types import validate_metadata

        check_each(self.name, passages, lambda key, value: validate_metadata({key: value}))

    def write(self, passages: list[Passage], old: Mapping[str, Passage]) -> None:
        # Chroma merges new metadata into the old; None takes a key out.
        stale = (
            dict.fromkeys(old[each.id].metadata) if each.id in old else {} for each in passages
        )
        self.add(
            [
                replace(each, metadata=gone | each.metadata)
                for each, gone in zip(passages, stale, strict=True)
            ]
        )

    def remove(self, ids: list[str]) -> None:
        self.delete(ids)


def _can_search_lists() -> bool:
    """Whether the installed chromadb takes `$contains` on metadata, which 1.3.5 does not."""
    from chromadb.api.types import validate_where

    try:
        validate_where(chroma_where(Condition("key", "$contains", "value")))
    except ValueError:
        return False
    return True
