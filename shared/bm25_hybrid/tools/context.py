"""The filter that a tool call takes from its framework's run-time context.

Whatever goes wrong refuses the call. No message repeats a value, since LlamaIndex's agents pass a
tool's exception on to the model.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import checks
from ..filters import Filter, parse_scope

_LISTS = (list, tuple, set, frozenset)


class ContextValues:
    """The values that the application gave the framework for one request, by name.

    Each source is a mapping, or an object with attributes. An empty value counts as missing.
    """

    def __init__(self, sources: Sequence[object]) -> None:
        self._sources = sources

    def __getitem__(self, name: str) -> Any:
        if (value := self.get(name)) is None:
            raise PermissionError(
                f"These tools take their filter from the run-time context, where {name!r} is "
                "missing or empty. The application must set it for every request."
            )
        return value

    def get(self, name: str, default: Any = None) -> Any:
        """The value of this name, or `default` if it is missing."""
        found = [value for source in self._sources if (value := field_of(source, name)) is not None]
        if any(value != found[0] for value in found):
            raise PermissionError(f"The context and the config differ on {name!r}. Set it once.")
        if not found or (isinstance(found[0], str) and not found[0].strip()):
            return default
        return default if isinstance(found[0], (*_LISTS, Mapping)) and not found[0] else found[0]


ContextFilter = str | Sequence[str] | Callable[[ContextValues], Any]
"""The metadata keys that must equal the context's values, or a function that makes the filter."""


def field_of(source: object, name: str) -> Any:
    """A mapping's item or an object's attribute, or None."""
    return source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)


def as_function(context_filter: ContextFilter) -> Callable[[ContextValues], Any]:
    """The function that makes a request's filter."""
    if callable(context_filter):
        return context_filter
    if not (keys := checks.keys("context_filter", context_filter)):
        raise ValueError('context_filter is empty. Name a key, such as "tenant".')
    return lambda values: {key: _one_of(values[key]) for key in keys}


def _one_of(value: object) -> dict[str, Any]:
    # Never the bare value, as a dict from a request's body would be read as an operator.
    return {"$in": list(value) if isinstance(value, _LISTS) else [value]}


def scope_from(make: Callable[[ContextValues], Any], sources: Sequence[object]) -> Filter:
    """The filter for a request with this context, or a PermissionError."""
    try:
        return parse_scope(make(ContextValues(sources)))
    except PermissionError:
        raise
    except Exception as error:
        raise PermissionError(
            "context_filter made no valid filter from the run-time context. It must return one "
            'that is not empty, such as {"tenant": context["tenant"]}.'
        ) from error
