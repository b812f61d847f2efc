"""Evaluate a filter over a whole segment, once for each distinct value rather than each passage."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..filters.conditions import All, Condition, Filter, comparable
from ..passage import Passage
from .postings import Mask

_MOST_CACHED = 64

K = TypeVar("K")
V = TypeVar("V")


class Columns:
    def __init__(self, passages: Sequence[Passage]) -> None:
        self._passages = passages
        self._columns: dict[str, tuple[dict[Any, int], NDArray[np.int32]]] = {}
        self._masks: dict[Condition, Mask] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Columns, (self._passages,)

    def mask(self, filter: Filter) -> Mask:
        """Which rows the filter admits. The array is shared, so it must not be changed."""
        if isinstance(filter, Condition):
            if (mask := self._masks.get(filter)) is None:
                mask = _remember(self._masks, filter, self._evaluate(filter))
            return mask
        is_all = isinstance(filter, All)
        mask = np.full(len(self._passages), is_all)
        for part in filter.parts:
            (np.logical_and if is_all else np.logical_or)(mask, self.mask(part), out=mask)
        return mask

    def _evaluate(self, condition: Condition) -> Mask:
        distinct, codes = self._columns.get(condition.key) or self._encode(condition.key)
        if condition.operator == "$in":
            admitted = np.full(len(distinct), condition.negated)
            admitted[[distinct[each] for each in condition.value if each in distinct]] ^= True
        else:
            admitted = np.fromiter(map(condition.admits_value, distinct), dtype=bool)
        return admitted[codes]

    def _encode(self, key: str) -> tuple[dict[Any, int], NDArray[np.int32]]:
        distinct: dict[Any, int] = {}
        values = (comparable(passage.metadata.get(key)) for passage in self._passages)
        codes = np.fromiter((distinct.setdefault(each, len(distinct)) for each in values), np.int32)
        return _remember(self._columns, key, (distinct, codes))


def _remember(cache: dict[K, V], key: K, value: V) -> V:
    if len(cache) >= _MOST_CACHED:
        cache.clear()
    cache[key] = value
    return value
