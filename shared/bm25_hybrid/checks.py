"""Argument checks whose errors name the argument and what it may be."""

import inspect
import math
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from numbers import Integral, Real
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

# The largest inputs, each far above real use. Beyond them, input is refused before any work.

QUERY_CHARACTERS = 200_000
PASSAGE_CHARACTERS = 20_000_000
FILTER_DEPTH = 64


def count(name: str, value: object) -> int:
    """The value as an int, if it is a whole number of at least 1."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return int(value)


def number(name: str, value: object, most: float = math.inf) -> float:
    """The value as a float, if it is a finite number from 0 to `most`."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    real = float(cast(Real, value)) if is_number else math.nan
    if not (math.isfinite(real) and 0 <= real <= most):
        allowed = "of 0 or more" if most == math.inf else f"from 0 to {most:g}"
        raise ValueError(f"{name} must be a number {allowed}, not {value!r}.")
    return real


def positive(name: str, value: object) -> float:
    """The value as a float, if it is a finite number above 0."""
    if number(name, value) == 0:
        raise ValueError(f"{name} must be above 0.")
    return number(name, value)


def choice(name: str, value: object, allowed: Collection[object]) -> None:
    """Raise unless the value is one of those allowed."""
    if value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")


def known(names: Iterable[str], allowed: Collection[str]) -> None:
    """Raise for the first argument name that is not allowed, and suggest the closest that is."""
    for name in names:
        if name not in allowed:
            from difflib import get_close_matches

            close = get_close_matches(name, allowed, n=1)
            hint = f"Did you mean {close[0]!r}? " if close else ""
            raise TypeError(
                f"Unknown argument {name!r}. {hint}Known: {', '.join(sorted(allowed)) or 'none'}."
            )


def keywords(method: F, also: Collection[str] = ()) -> F:
    """Make a method refuse an unknown keyword, with an error that suggests the closest name.

    The names in `also` are let through, for a method that has a better error for them.
    """
    names = list(inspect.signature(method).parameters)[1:]

    def call(*values: Any, **given: Any) -> Any:
        if given:
            known((name for name in given if name not in also), names)
        return method(*values, **given)

    async def acall(*values: Any, **given: Any) -> Any:
        return await call(*values, **given)

    return cast(F, wraps(method)(acall if inspect.iscoroutinefunction(method) else call))


def query(value: object) -> str:
    """The value, if it is a string that is short enough to search for."""
    if not isinstance(value, str):
        raise TypeError(f"The query must be a string, not {type(value).__name__}.")
    if len(value) > QUERY_CHARACTERS:
        raise ValueError(
            f"The query has {len(value):,} characters; the limit is {QUERY_CHARACTERS:,}. "
            "Shorten it."
        )
    return value


def ids(values: Iterable[str]) -> list[str]:
    """The ids as a list. A bare string is refused, since it would be read letter by letter."""
    if isinstance(values, str):
        raise TypeError(f"Give a list of ids: [{values!r}].")
    listed = list(values)
    for id in listed:
        if not isinstance(id, str):
            raise TypeError(f"An id must be a string, not {id!r}.")
    return listed


def keys(name: str, value: object) -> tuple[str, ...]:
    """The metadata keys of an option that takes one key or a list of them."""
    names = tuple(value) if isinstance(value, list | tuple | set | frozenset) else (value,)
    if not all(isinstance(key, str) and key for key in names):
        raise TypeError(
            f'{name} takes a metadata key such as "tenant", or a list of keys, not {value!r}. '
            "Give only the keys, without their values."
        )
    return names
