"""The settings that every index takes by name."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from ..analyzer import Analyzer
from ..filters import FilterSpec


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
