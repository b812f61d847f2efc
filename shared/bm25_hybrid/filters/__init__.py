"""One filter dialect, evaluated one way. docs/filters.md has its truth table."""

from .conditions import All, AnyOf, Condition, Filter, both, confining
from .dialect import FilterSpec, parse_filter, parse_scope

__all__ = [
    "All",
    "AnyOf",
    "Condition",
    "Filter",
    "FilterSpec",
    "both",
    "confining",
    "parse_filter",
    "parse_scope",
]
