"""Metadata as tokens in one keyword field, and filters as queries on those.

Keys never become fields, so neither their number nor their types can upset the mapping.
"""

import json
import math
import struct
from collections.abc import Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from hashlib import blake2b
from typing import Any, NamedTuple
from uuid import UUID

from ..filters import All, Condition, Filter
from ..filters.conditions import ORDERINGS, comparable, plain
from ..segments.codec import to_bytes
from .cluster import Json

MOST_CLAUSES = 200
"""A filter's share of the clause limit."""
_MOST_VALUES = 65_536  # index.max_terms_count
_ORDERED_BYTES = 64


class Pushed(NamedTuple):
    """A filter as a query, which admits at least what the filter does."""

    query: Json
    is_exact: bool
    """Whether the query admits nothing more."""
    clauses: int = 1


EVERYTHING = Pushed({"match_all": {}}, True)
_NOTHING: Json = {"match_none": {}}


def filter_tokens(metadata: Mapping[str, Any]) -> list[str]:
    """A token for each thing that a filter can ask about this metadata."""
    found = set()
    for key, given in metadata.items():
        if not isinstance(key, str) or (value := comparable(given)) is None:
            continue
        found.add(_token(key, "present"))
        if value not in ("", ()):
            found.add(_token(key, "filled"))
        if (name := _name(value)) is not None:
            found.add(_token(key, "is", name))
        if isinstance(value, tuple):
            found.update(_token(key, "has", name) for name in map(_name, value) if name)
        if sort_key := _sort_key(value):
            found.add(_token(key, sort_key[0]) + sort_key[1])
    return sorted(found)


def push(filter: Filter | None) -> Pushed:
    """The closest query to a filter that fits under the clause limit."""
    pushed = EVERYTHING if filter is None else _push(filter)
    return pushed if pushed.clauses <= MOST_CLAUSES else EVERYTHING._replace(is_exact=False)


def certain(filter: Filter) -> Json:
    """A query for passages that the filter surely admits, so that they need not be read."""
    query, clauses = _certain(filter)
    return query if clauses <= MOST_CLAUSES else _NOTHING


def _certain(filter: Filter) -> tuple[Json, int]:
    if (pushed := _push(filter)).is_exact:
        return pushed.query, pushed.clauses
    if isinstance(filter, Condition):
        return _ordered(filter, with_close=False) or _NOTHING, pushed.clauses
    queries, clauses = zip(*map(_certain, filter.parts), strict=True)
    return {"bool": {"filter" if isinstance(filter, All) else "should": queries}}, sum(clauses)


def _push(filter: Filter) -> Pushed:
    if isinstance(filter, Condition):
        return _condition(filter)
    parts = list(map(_push, filter.parts))
    if isinstance(filter, All):
        # Leaving out a part only widens it, so a tenant's clause survives beside a huge $or.
        kept, room = [], MOST_CLAUSES
        for part in sorted(parts, key=lambda part: part.clauses):
            if (room := room - part.clauses) >= 0:
                kept.append(part)
        query: Json = {"bool": {"filter": [part.query for part in kept]}}
    else:
        kept = parts = _united(parts)
        query = {"bool": {"should": [part.query for part in kept]}} if kept else _NOTHING
    is_exact = len(kept) == len(parts) and all(part.is_exact for part in kept)
    return Pushed(query, is_exact, max(sum(part.clauses for part in kept), 1))


def _united(parts: list[Pushed]) -> list[Pushed]:
    """The parts of an $or, with lists of tokens joined and repeats dropped, to save clauses."""
    lists = [part for part in parts if part.is_exact and "terms" in part.query]
    tokens = [token for part in lists for token in part.query["terms"]["facts"]]
    if lists and len(tokens) <= _MOST_VALUES:
        others = [part for part in parts if not (part.is_exact and "terms" in part.query)]
        parts = [_any_of(tokens, False), *others]
    return list({repr(part): part for part in parts}.values())


def _condition(condition: Condition) -> Pushed:
    key, operator, negated = condition.key, condition.operator, condition.negated
    if operator == "$empty":
        return _any_of([_token(key, "filled")], not negated)
    if operator in ("$in", "$contains"):
        is_in = operator == "$in"
        names = list(map(_name, condition.value if is_in else [condition.value]))
        if None not in names and len(names) <= _MOST_VALUES:
            return _any_of([_token(key, "is" if is_in else "has", name) for name in names], negated)
    if query := _ordered(condition, with_close=True):
        return Pushed(query, False, 4 if negated else 2)
    if negated:
        return EVERYTHING._replace(is_exact=False)
    if operator in ("$substring", "$isubstring"):
        text = _token(key, "text")
        return Pushed({"range": {"facts": {"gte": text, "lte": f"{text}~"}}}, False)
    return _any_of([_token(key, "present")], False)._replace(is_exact=False)


def _ordered(condition: Condition, with_close: bool) -> Json | None:
    """The query for an ordering, or None if the condition is not one that has a sort key.

    Close values may share the bound's sort key, and `with_close` says whether to admit those.
    """
    key, operator, negated = condition.key, condition.operator, condition.negated
    if operator not in ORDERINGS or not (sort_key := _sort_key(condition.value)):
        return None
    prefix, closed = _token(key, sort_key[0]), "e" if with_close else ""
    # NaN sorts beyond the infinities, and passes no ordering.
    low, high = (_bits(-math.inf), _bits(math.inf)) if sort_key[0] == "number" else ("", "~")
    if operator.startswith("$g") != negated:
        bounds = {f"gt{closed}": prefix + sort_key[1], "lte": prefix + high}
    else:
        bounds = {"gte": prefix + low, f"lt{closed}": prefix + sort_key[1]}
    equal = _any_of([_token(key, "is", _name(condition.value))], False).query
    options: list[Json] = [{"range": {"facts": bounds}}]
    options += [_any_of([_token(key, "present")], True).query] if negated else []
    if operator.endswith("e") != negated:
        return {"bool": {"should": [*options, equal]}}
    return {"bool": {"should": options, "must_not": equal, "minimum_should_match": 1}}


def _any_of(tokens: list[str], negated: bool) -> Pushed:
    query = {"terms": {"facts": tokens}}
    return Pushed({"bool": {"must_not": query}}, True, 2) if negated else Pushed(query, True)


def _token(*parts: str | None) -> str:
    return blake2b(json.dumps(parts).encode(), digest_size=12).hexdigest()


def _name(value: Any) -> str | None:
    """A text that equal values, and only those, share. It is None where there is no such text."""
    if isinstance(value, str):
        return json.dumps(value)
    if isinstance(value, tuple):
        names = list(map(_name, value))
        return None if None in names else json.dumps(names)
    if isinstance(value, int | float | Decimal):
        try:
            return "{:x}/{:x}".format(*value.as_integer_ratio())
        except (OverflowError, ValueError):
            return None
    if isinstance(truth := plain(value), bool):
        return str(truth)
    if isinstance(value, UUID):
        return f"uuid {value}"
    return (
        " ".join(sort_key)
        if type(value) in (date, datetime) and (sort_key := _sort_key(value))
        else None
    )


def _sort_key(value: Any) -> tuple[str, str] | None:
    """The kind of values that this one is ordered among, and a text that keeps that order."""
    if isinstance(value, str):
        return "text", to_bytes(value[:_ORDERED_BYTES])[:_ORDERED_BYTES].hex()
    if isinstance(value, int | float | Decimal):
        try:
            number = float(value) + 0.0  # No negative zero.
        except OverflowError:
            number = math.inf if value > 0 else -math.inf
        except ValueError:
            return None
        return "number", _bits(number)
    if isinstance(value, datetime):
        is_naive = value.utcoffset() is None
        since = value - (datetime.min if is_naive else datetime.min.replace(tzinfo=UTC))
        moment = f"{since.days + 1:07}{since.seconds:05}{since.microseconds:06}"
        return "local time" if is_naive else "time", moment
    return ("date", value.isoformat()) if isinstance(value, date) else None


def _bits(number: float) -> str:
    """A float as text that sorts as the numbers do."""
    (bits,) = struct.unpack(">Q", struct.pack(">d", number))
    return f"{bits ^ (2**64 - 1 if bits >> 63 else 1 << 63):016x}"
