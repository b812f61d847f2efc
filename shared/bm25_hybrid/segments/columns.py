"""Metadata by column, so that a filter is evaluated once for each distinct value in a segment."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..filters.conditions import All, Condition, Filter, comparable

Mask = NDArray[np.bool_]

_MOST_CACHED = 32

K = TypeVar("K")
V = TypeVar("V")

_Metadata = Iterable[Mapping[str, Any] | None]


class MissingRowError(LookupError):
    """A live row has no metadata to read."""


class _Column:
    """One key's values, dictionary-encoded: each row has the code of a distinct value."""

    def __init__(self, key: str, rows: _Metadata) -> None:
        distinct: dict[Any, int] = {}
        codes = (
            -1 if row is None else distinct.setdefault(comparable(row.get(key)), len(distinct))
            for row in rows
        )
        self._codes = np.fromiter(codes, np.int32)
        self._distinct = distinct
        self._masks: dict[Condition, Mask] = {}
        self.unread = np.flatnonzero(self._codes < 0)
        """The rows that had already left the file. An older snapshot may still have them."""
        self.excused: Mask | None = None
        """The pinned rows that it was read for. Reading it again for those would find no more."""

    def lacks(self, live: Mask) -> bool:
        """Whether any of these rows had no metadata when the column was read."""
        return bool(len(self.unread) and live[self.unread].any())

    def mask(self, condition: Condition) -> Mask:
        """Which rows the condition admits. An unread row is never among them."""
        if (mask := self._masks.get(condition)) is not None:
            return mask
        distinct = self._distinct
        if condition.operator == "$in":
            admitted = np.full(len(distinct), condition.negated)
            admitted[[distinct[value] for value in condition.value if value in distinct]] ^= True
        else:
            admitted = np.fromiter(map(condition.admits_value, distinct), dtype=bool)
        return _remember(self._masks, condition, np.append(admitted, False)[self._codes])


class Columns:
    """A segment's columns, each built from a new pass over `rows` when a filter first needs it."""

    def __init__(self, rows: _Metadata) -> None:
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
    """Put a value in a bounded cache, and return it."""
    if len(cache) >= _MOST_CACHED:
        cache.clear()
    cache[key] = value
    return value
