"""Metadata by column, so that a filter is evaluated once for each distinct value in a segment."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from itertools import count
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ..cache import Cache, cached_property
from ..filters.conditions import ORDERINGS, SCALARS, All, Condition, Filter, comparable

Mask = NDArray[np.bool_]

# The caches count entries, so each has a size of 1.
_MOST_CACHED = 32

_UNREAD = object()

_Metadata = Iterable[Mapping[str, Any] | None]
_Sorted = tuple[list[Any], NDArray[np.intp], dict[Any, int]]


class MissingRowError(LookupError):
    """A live row has no metadata to read."""


class _Column:
    """One key's values, dictionary-encoded: each row has the code of a distinct value."""

    def __init__(self, key: str, rows: _Metadata) -> None:
        values = [_UNREAD if row is None else row.get(key) for row in rows]
        if not SCALARS.issuperset(map(type, values)):
            values = list(map(comparable, values))
        codes: dict[Any, int] = defaultdict(count().__next__, {_UNREAD: -1})
        self._codes = np.fromiter(map(codes.__getitem__, values), np.int32, len(values))
        del codes[_UNREAD]
        self._distinct = dict(codes)
        self._masks: Cache[Condition, Mask] = Cache(_MOST_CACHED)
        self._orders: dict[type, _Sorted] = {}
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
        admitted = self._admitted(condition)
        # One value, as of a tenant, is much quicker to compare with than to look up.
        if np.count_nonzero(admitted) == 1:
            mask = cast(Mask, self._codes == int(admitted.argmax()))
        else:
            mask = np.append(admitted, False).take(self._codes)
        self._masks.add({condition: mask}, 1)
        return mask

    def _admitted(self, condition: Condition) -> Mask:
        """Which distinct values a condition admits, without testing each where that is possible."""
        distinct, wanted = self._distinct, condition.value
        admitted = np.full(len(distinct), condition.negated)
        if condition.operator == "$in":
            admitted[[distinct[value] for value in wanted if value in distinct]] ^= True
        elif condition.operator == "$contains":
            members, lists, numbers = self._members
            admitted[lists[numbers == members.get(wanted, -1)]] = not condition.negated
        elif condition.operator in ORDERINGS and (kind := _ordered_kind(wanted)):
            values, codes, others = self._sorted(kind)
            is_equal_below = condition.operator in ("$gt", "$lte")
            cut = (bisect_right if is_equal_below else bisect_left)(values, wanted)
            admitted[codes[cut:] if "g" in condition.operator else codes[:cut]] ^= True
            admitted[list(others.values())] = list(map(condition.admits_value, others))
        else:
            admitted = np.fromiter(map(condition.admits_value, distinct), dtype=bool)
        return admitted

    @cached_property
    def _members(self) -> tuple[dict[Any, int], NDArray[np.int32], NDArray[np.int32]]:
        """A number for each member of a list, and every pair of a list's code and such a number."""
        members: dict[Any, int] = {}
        pairs = (
            (code, members.setdefault(member, len(members)))
            for value, code in self._distinct.items()
            if isinstance(value, tuple)
            for member in value
        )
        lists, numbers = np.fromiter(pairs, np.dtype((np.int32, 2))).T.copy()
        return members, lists, numbers

    def _sorted(self, kind: type) -> _Sorted:
        """The values of one kind in order, their codes, and the codes of all other values."""
        if kind not in self._orders:
            distinct = self._distinct
            values = sorted(value for value in distinct if _ordered_kind(value) is kind)
            others = {it: code for it, code in distinct.items() if _ordered_kind(it) is not kind}
            self._orders[kind] = values, np.array([distinct[it] for it in values], np.intp), others
        return self._orders[kind]


def _ordered_kind(value: Any) -> type | None:
    """The group within which a value can be sorted, if it is a number, a string or a date."""
    kind = type(value)
    if kind is int or kind is float:
        return float if value == value else None
    return kind if kind is str or kind is date else None


class Columns:
    """A segment's columns, each built from a new pass over `rows` when a filter first needs it."""

    def __init__(self, rows: _Metadata) -> None:
        self._rows = rows
        self._columns: Cache[str, _Column] = Cache(_MOST_CACHED)

    def __reduce__(self) -> tuple[Any, ...]:
        return Columns, (self._rows,)

    def mask(self, filter: Filter, live: Mask, may_lack: bool = False) -> Mask:
        """Which rows the filter admits. The array is shared, so it must not be changed.

        A live row without metadata is an error, or with `may_lack` is not admitted.
        """
        if isinstance(filter, Condition):
            column = self._columns.get(filter.key)
            if column is None or (column.lacks(live) and not (may_lack and column.excused is live)):
                column = _Column(filter.key, self._rows)
                self._columns.add({filter.key: column}, 1)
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
