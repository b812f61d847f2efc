"""Filters as SQL. Keys and values are bound, and nothing is cast that could fail to convert.

The stores' own dialects will not do: they cast text to numbers, which raises on mixed types, and
LlamaIndex's pastes values into the statement.
"""

from collections.abc import Callable
from typing import Any

from sqlalchemy import ColumnElement, Text, and_, case, cast, func, literal, or_, true
from sqlalchemy.dialects.postgresql import JSONB

from ..filters import Condition, Filter, pushdown

Clause = ColumnElement[bool]
EXTRAS = ("bool", "$contains")
"""What can be pushed besides the portable forms."""

_FEW = 20
_TEXT = ("text", "character varying")
_LIKE_JSON = (
    *("smallint", "integer", "bigint", "real", "double precision", "numeric", "boolean"),
    *("jsonb", "text[]", "character varying[]"),
)


def where(filter: Filter | None, leaf: Callable[[Condition], Clause]) -> Clause:
    """For what `pushdown.portable` returned."""
    if filter is None:
        return true()
    return pushdown.translate(filter, leaf, lambda parts: and_(*parts), lambda parts: or_(*parts))


def in_json(column: ColumnElement[Any], condition: Condition) -> Clause:
    key = literal(condition.key, Text)
    if condition.operator != "$in":
        return _compare(cast(column.op("->")(key), JSONB), condition)
    values = pushdown.values(condition)
    texts = [each if isinstance(each, str) else str(each).lower() for each in values]
    return column.op("->>", return_type=Text)(key).in_(texts)


def in_indexed_jsonb(column: ColumnElement[Any], condition: Condition) -> Clause:
    """By containment where it can, which is all that a jsonb_path_ops index serves."""
    if condition.operator == "$contains":
        return column.bool_op("@>")(_jsonb({condition.key: [condition.value]}))
    if condition.operator == "$in" and len(condition.value) <= _FEW:
        values = pushdown.values(condition)
        return or_(*(column.bool_op("@>")(_jsonb({condition.key: each})) for each in values))
    return in_json(column, condition)


def in_unchecked_json(column: ColumnElement[Any], condition: Condition) -> Clause:
    """A json column takes an escaped NUL, and then raises when any key of that row is read."""
    has_nul = func.strpos(cast(column, Text), "\\u0000") > 0
    return case((has_nul, true()), else_=in_json(column, condition))


def in_column(column: ColumnElement[Any], type: str, condition: Condition) -> Clause:
    """For metadata with a column of its own. Other types are left to the core."""
    if type in _TEXT and condition.operator == "$in":
        return column.in_([each for each in pushdown.values(condition) if isinstance(each, str)])
    if type not in _LIKE_JSON:
        return true()
    value = func.to_jsonb(column)
    if condition.operator == "$in":
        return value.in_([_jsonb(each) for each in pushdown.values(condition)])
    # JSON has no infinity, so it arrives as a string.
    return or_(_compare(value, condition), value.in_([_jsonb("Infinity"), _jsonb("-Infinity")]))


def _compare(value: ColumnElement[Any], condition: Condition) -> Clause:
    if condition.operator == "$contains":
        return value.bool_op("@>")(_jsonb([condition.value]))
    bound = value.bool_op(">=" if condition.operator == "$gte" else "<=")(_jsonb(condition.value))
    return and_(func.jsonb_typeof(value) == "number", bound)


def _jsonb(value: object) -> ColumnElement[Any]:
    return cast(literal(value, JSONB), JSONB)
