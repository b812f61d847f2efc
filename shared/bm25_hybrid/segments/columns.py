"""Evaluate a filter over a whole segment, once for each distinct value rather than each passage."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from ..filters.conditions import All, Condition, Filter, comparable
from .postings import Mask

_MOST_CACHED = 32

K = TypeVar("K")
V = TypeVar("V")

Rows = Iterable[Mapping[str, Any] | None]


class MissingRowError(LookupError):
    """A live row has no metadata to read."""


class _Column:
    def __init__(self, key: str, rows: Rows) -> None:
        distinct: dict[Any, int] = {}
        codes = (
            -1 if each is None else distinct.setdefault(comparable(each.get(key)), len(distinct))
            for each in rows
        )
        self._codes = np.fromiter(codes, np.int32)
        self._distinct = distinct
        self._masks: dict[Condition, Mask] = {}
        self.unread = np.flatnonzero(self._codes < 0)
        """Rows that had left the file by then, though an older snapshot may still have them."""
        self.excused: Mask | None = None
        """The pinned rows that it was read for, so that reading again would find no more."""

    def lacks(self, live: Mask) -> bool:
        return bool(len(self.unread) and live[self.unread].any())

    def mask(self, condition: Condition) -> Mask:
        if (mask := self._masks.get(condition)) is not None:
            return mask
        distinct = self._distinct
        if condition.operator == "$in":
            admitted = np.full(len(distinct), condition.negated)
            admitted[[distinct[each] for each in condition.value if each in distinct]] ^= True
        else:
            admitted = np.fromiter(map(condition.admits_value, distinct), dtype=bool)
        return _remember(self._masks, condition, np.append(admitted, False)[self._codes])


class Columns:
    def __init__(self, rows: Rows) -> None:
        """`rows` gives each row's metadata, as often as it is asked."""
        self._rows = rows
        self._columns: dict[str, _Column] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Columns, (self._rows,)

    def mask(self, filter: Filter, live: Mask, may_lack: bool = False) -> Mask:
        """Which rows the filter admits. The array is shared, so it must not be changed.

        A live row without metadata is an error, or with `may_lack` is not admitted.
        """
        if isinstance(filter, Condition):
            column = self._columns.get(filter.key)
            if column is None or (column.lacks(live) and not (may_lack and column.excused is live)):
                column = _remember(self._columns, filter.key, _Column(filter.key, self._rows))
                if may_lack:
                    column.excused = live
                elif column.lacks(live):
                    raise MissingRowError
            return column.mask(filter)
        is_all = isinstance(filter, All)
        mask = np.full(len(live), is_all)
        for part in filter.parts:
            admitted = self.mask(part, live, may_lack)
            (np.logical_and if is_all else np.logical_or)(mask, admitted, out=mask)
        return mask


def _remember(cache: dict[K, V], key: K, value: V) -> V:
    if len(cache) >= _MOST_CACHED:
        cache.clear()
    cache[key] = value
    return value
