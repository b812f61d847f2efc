"""The settings that every index takes by name."""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from inspect import signature
from typing import Any, Literal, ParamSpec, TypeVar

from .. import checks
from ..analyzer import Analyzer
from ..filters import FilterSpec

P = ParamSpec("P")
T = TypeVar("T")


def given(
    analyzer: Analyzer | None,
    k1: float | None,
    b: float | None,
    idf: Literal["lucene", "okapi"] | None,
    epsilon: float | None,
    fields: Mapping[str, float] | None,
    metadata_boosts: Iterable[tuple[FilterSpec, float]] | None,
) -> dict[str, Any]:
    """The settings that are not None, by name, in a form that can be read more than once."""
    options = {
        "analyzer": analyzer,
        "k1": k1,
        "b": b,
        "idf": idf,
        "epsilon": epsilon,
        "fields": fields,
        "metadata_boosts": None if metadata_boosts is None else list(metadata_boosts),
    }
    return {name: value for name, value in options.items() if value is not None}


def suggesting_names(method: Callable[P, T]) -> Callable[P, T]:
    """Make the error for a misspelt keyword name the closest one, as Python does from 3.13."""
    names = list(signature(method).parameters)[1:]

    @wraps(method)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        checks.known(kwargs, names)
        return method(*args, **kwargs)

    return checked
