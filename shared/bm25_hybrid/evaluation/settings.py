"""The settings that shape a ranking, under the names that `with_options` takes."""

from collections.abc import Mapping
from typing import Any

from ..hybrid.pipeline import Pipeline
from ..hybrid.routing import ByIdentifier

_SEARCH = ("vector_weight", "fusion", "rrf_k", "fetch_k", "candidates", "min_strength")


def settings_of(pipeline: Pipeline) -> dict[str, Any]:
    options, scoring = pipeline.options, pipeline.index.settings.scoring
    settings = {name: getattr(options, name) for name in _SEARCH}
    settings |= {"k1": scoring.k1, "b": scoring.b, "fields": dict(scoring.fields)}
    if options.reranker is not None:
        settings |= {"reranker": options.reranker, "rerank_k": options.rerank_k}
    return settings


def described(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Only values that JSON can hold."""
    return {name: _described(value) for name, value in settings.items()}


def _described(value: Any) -> Any:
    if isinstance(value, ByIdentifier):
        return repr(value)
    if hasattr(value, "item"):  # A NumPy number.
        return value.item()
    if isinstance(value, str | int | float | dict):
        return value
    # Only the name: a client's repr may hold its key.
    return getattr(value, "__name__", type(value).__name__)
