"""Argument checks whose errors name the argument and what it may be."""

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real

# The largest inputs, each far above real use. Beyond them, input is refused before any work.

QUERY_CHARACTERS = 200_000
PASSAGE_CHARACTERS = 20_000_000
FILTER_DEPTH = 64


def count(name: str, value: object) -> int:
    if type(value) is int and value > 0:  # Asking an abstract class is slow.
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return int(value)


def number(name: str, value: object, most: float = math.inf) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and math.isfinite(value) and 0 <= float(value) <= most):  # type: ignore[arg-type]
        allowed = "of 0 or more" if most == math.inf else f"from 0 to {most:g}"
        raise ValueError(f"{name} must be a number {allowed}, not {value!r}.")
    return float(value)  # type: ignore[arg-type]


def positive(name: str, value: object) -> float:
    if number(name, value) == 0:
        raise ValueError(f"{name} must be above 0.")
    return number(name, value)


def choice(name: str, value: object, allowed: Collection[object]) -> None:
    if value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")


def known(names: Iterable[str], allowed: Collection[str]) -> None:
    for name in names:
        if name not in allowed:
            from difflib import get_close_matches

            close = get_close_matches(name, allowed, n=1)
            hint = f"Did you mean {close[0]!r}? " if close else ""
            raise TypeError(
                f"Unknown argument {name!r}. {hint}Known: {', '.join(sorted(allowed)) or 'none'}."
            )


def query(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"The query must be a string, not {type(value).__name__}.")
    if len(value) > QUERY_CHARACTERS:
        raise ValueError(
            f"The query has {len(value):,} characters; the limit is {QUERY_CHARACTERS:,}. "
            "Shorten it."
        )
    return value


def ids(values: Iterable[str]) -> list[str]:
    if isinstance(values, str):
        raise TypeError(f"Give a list of ids: [{values!r}].")
    listed = list(values)
    for id in listed:
        if not isinstance(id, str):
            raise TypeError(f"An id must be a string, not {id!r}.")
    return listed
