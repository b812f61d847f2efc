"""Translate MetadataFilters to the core's dialect, and pushed filters back for the stores."""

from typing import Any

from llama_index.core.vector_stores import (
    FilterCondition,
    FilterOperator,
    MetadataFilter,
    MetadataFilters,
)

from bm25_hybrid.filters import Condition, Filter, pushdown

# Stores write a node's source document under these keys, over any metadata of the same name.
SOURCE_KEYS = ("ref_doc_id", "doc_id", "document_id")

_OPERATORS = {
    FilterOperator.EQ: "$eq",
    FilterOperator.NE: "$ne",
    FilterOperator.GT: "$gt",
    FilterOperator.GTE: "$gte",
    FilterOperator.LT: "$lt",
    FilterOperator.LTE: "$lte",
    FilterOperator.IN: "$in",
    FilterOperator.NIN: "$nin",
    FilterOperator.TEXT_MATCH: "$substring",
    FilterOperator.TEXT_MATCH_INSENSITIVE: "$isubstring",
}


def to_core_filter(filters: Any) -> Any:
    """LlamaIndex's filters in the core's dialect. Anything else is left for the core to check."""
    if isinstance(filters, MetadataFilter):
        return _condition(filters)
    if not isinstance(filters, MetadataFilters):
        return filters
    parts = [to_core_filter(part) for part in filters.filters]
    if not parts:
        return {}
    if filters.condition == FilterCondition.NOT:
        return {"$not": {"$or": parts}}
    return {"$or" if filters.condition == FilterCondition.OR else "$and": parts}


def _condition(filter: MetadataFilter) -> dict[str, Any]:
    key, operator, value = filter.key, filter.operator, filter.value
    if operator == FilterOperator.IS_EMPTY:
        return {key: {"$empty": True}}
    if operator == FilterOperator.CONTAINS:
        return _contains(key, value)
    if operator in (FilterOperator.ANY, FilterOperator.ALL):
        parts = [
            _contains(key, member) for member in (value if isinstance(value, list) else [value])
        ]
        if operator == FilterOperator.ANY:
            return {"$or": parts}
        return {"$and": parts or [{key: {"$empty": False}}]}
    if operator not in _OPERATORS:
        raise ValueError(f"Unknown filter operator {operator!r} on {key!r}.")
    return {key: {_OPERATORS[operator]: value}}


def _contains(key: str, value: Any) -> dict[str, Any]:
    """The filter for Python's `in`, as LlamaIndex means it: in a list, or part of a string."""
    member = {key: {"$contains": value}}
    return {"$or": [member, {key: {"$substring": value}}]} if isinstance(value, str) else member


def to_metadata_filters(filter: Filter) -> MetadataFilters:
    """A filter built of what `pushdown.portable` returned, as LlamaIndex's own."""

    def leaf(condition: Condition) -> Any:
        if pushdown.portable(condition) != condition:
            raise ValueError(
                f"MetadataFilters cannot say {condition}. Return portable(condition) from the "
                "reader's pushes(), or define its search_arguments()."
            )
        if condition.operator == "$in":
            values: Any = pushdown.values(condition)
            return MetadataFilter(key=condition.key, value=values, operator=FilterOperator.IN)
        operator = FilterOperator.GTE if condition.operator == "$gte" else FilterOperator.LTE
        return MetadataFilter(key=condition.key, value=condition.value, operator=operator)

    tree = pushdown.translate(
        filter,
        leaf,
        lambda parts: MetadataFilters(filters=parts),
        lambda parts: MetadataFilters(filters=parts, condition=FilterCondition.OR),
    )
    return MetadataFilters(filters=[tree])
