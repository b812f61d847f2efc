"""langchain-chroma's Chroma."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import count
from typing import Any

from langchain_core.documents import Document

from bm25_hybrid import Passage
from bm25_hybrid.filters import Condition, Filter, pushdown

from .base import StoreSource

_PAGE = 5000


class ChromaSource(StoreSource):
    depth = 10_000
    is_distance = True

    def passages(self) -> Iterator[Passage]:
        for offset in count(0, _PAGE):
            rows = self.store.get(limit=_PAGE, offset=offset)
            yield from self._read(rows)
            if len(rows["ids"]) < _PAGE:
                return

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
        return pushdown.portable(condition, extras=("bool", "$contains"))

    def native_filter(self, filter: Filter) -> Any:
        return pushdown.translate(filter, _where, partial(_group, "$and"), partial(_group, "$or"))


def _group(operator: str, parts: list[dict[str, Any]]) -> dict[str, Any]:
    return {operator: parts}


def _where(condition: Condition) -> dict[str, Any]:
    value = pushdown.values(condition) if condition.operator == "$in" else condition.value
    return {condition.key: {condition.operator: value}}
