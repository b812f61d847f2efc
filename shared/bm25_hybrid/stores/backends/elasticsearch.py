"""Elasticsearch, through a sync or an async client."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from time import monotonic
from typing import Any

from ...errors import SyncError
from ...filters import Condition, Filter, pushdown
from ...filters.conditions import plain
from ...passage import Passage
from ..fetch import is_outage, listing_or_refusal
from ..protocol import PAGE, PassageStore
from ..reader import StoreState
from .elasticsearch_client import WINDOW, wait

_MAPPING_SECONDS = 5.0
_LONGEST_TERM = 8191
_EVERYTHING: dict[str, Any] = {"match_all": {}}


class ElasticsearchReader(PassageStore):
    """An index or an alias, whose records are `converted` from hits."""

    depth: int | None = WINDOW
    max_k = WINDOW
    is_distance: bool | None = False
    replaces_by_id = is_extended = True

    client: Any
    """The store's client, `guarded`."""
    index_name: str
    text_field: str
    _can_get = True
    _mappings: tuple[float, list[dict[str, Any]]] = (-math.inf, [])

    @property
    def collection(self) -> str:  # type: ignore[override]
        return f"Elasticsearch index {self.index_name!r}"

    def passages(self) -> Iterable[Passage]:
        return self._scroll(_EVERYTHING)

    def find(self, pushed: Filter) -> Iterable[Passage]:
        return self._scroll({"bool": {"filter": self.clauses(pushed)}})

    def _scroll(self, query: dict[str, Any]) -> Iterator[Passage]:
        with listing_or_refusal(self):
            reply = self.search_index(query, self._fields, size=PAGE, scroll="5m", sort="_doc")
        total, listed = reply["hits"].get("total", {}).get("value", 0), 0
        try:
            while hits := reply["hits"]["hits"]:
                listed += len(hits)
                self._can_get &= not any("_routing" in hit for hit in hits)
                yield from self._with_text(hits)
                if not reply.get("_scroll_id"):
                    break
                reply = wait(self.client.scroll(scroll_id=reply["_scroll_id"], scroll="5m")).body
        except Exception as error:  # A scroll that has expired is a 404, but no mistake.
            raise SyncError(f"Listing {self.collection} failed ({error}). Try again.") from error
        finally:
            with suppress(Exception):
                wait(self.client.clear_scroll(scroll_id=reply["_scroll_id"]))
        if listed < total:
            raise SyncError(f"{self.collection} listed {listed} of {total} records. Try again.")

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        # A get sees writes before a refresh. But it ignores an alias's filter, and custom routing.
        if self._can_get:
            try:
                docs = wait(
                    self.client.mget(index=self.index_name, ids=ids, source_includes=self._fields)
                )["docs"]
            except Exception as error:
                if is_outage(error):
                    raise
            else:
                self._can_get &= all(doc.get("_index") in (None, self.index_name) for doc in docs)
                if self._can_get and not any("error" in doc for doc in docs):
                    return self._with_text(docs)
        reply = self.search_index({"ids": {"values": ids}}, self._fields, size=len(ids))
        return self._with_text(reply["hits"]["hits"])

    def _with_text(self, hits: list[Any]) -> Iterable[Passage]:
        return self.converted(hit for hit in hits if self.text(hit) is not None)

    def text(self, hit: dict[str, Any]) -> str | None:
        """The hit's text, if it has one."""
        text = hit.get("_source", {}).get(self.text_field)
        return text if isinstance(text, str) else None

    @property
    def _fields(self) -> list[str]:
        return [self.text_field, "metadata"]

    def search_index(self, query: dict[str, Any], fields: list[str], **options: Any) -> Any:
        """The reply to a search for these fields of the matching records."""
        options |= {"index": self.index_name, "query": query, "source_includes": fields}
        return wait(self.client.search(**options)).body

    def state(self) -> StoreState:
        return StoreState(wait(self.client.count(index=self.index_name))["count"])

    def is_too_large(self, error: Exception) -> bool:
        return "window is too large" in str(error)

    def clauses(self, pushed: Filter) -> list[dict[str, Any]]:
        """As much of a pushed filter as the index's mapping can answer, as query clauses.

        It is not for `pushes` to read the mapping, as that would block an event loop.
        """
        mappings = self._metadata_mappings()

        def leaf(condition: Condition) -> dict[str, Any] | None:
            clauses = [_clause(condition, mapping) for mapping in mappings] or [_blind(condition)]
            return clauses[0] if clauses.count(clauses[0]) == len(clauses) else None

        kept = pushdown.weaken(pushed, lambda condition: condition if leaf(condition) else None)
        if kept is None:
            return []
        return [pushdown.translate(kept, lambda part: leaf(part) or _EVERYTHING, _all_of, _any_of)]

    def _metadata_mappings(self) -> list[dict[str, Any]]:
        """How each index behind the name maps its metadata, or nothing if that may not be read."""
        read_at, mappings = self._mappings
        if monotonic() - read_at > _MAPPING_SECONDS:
            mappings = []
            with suppress(Exception):
                reply = wait(self.client.indices.get_mapping(index=self.index_name)).body
                fields = [index["mappings"].get("properties", {}) for index in reply.values()]
                mappings = [field.get("metadata", {}) for field in fields]
            self._mappings, self.doubts_filters = (monotonic(), mappings), not mappings
        return mappings


def _clause(condition: Condition, mapping: dict[str, Any]) -> dict[str, Any] | None:
    """The condition on the field, or the subfield, that indexes its values exactly, if any does."""
    if mapping.get("type", "object") != "object":
        return None
    path, field = f"metadata.{condition.key}", mapping.get("properties", {}).get(condition.key, {})
    subfields = {f"{path}.{name}": value for name, value in field.get("fields", {}).items()}
    for name, settings in ({path: field} | subfields).items():
        kind = settings.get("type") if settings.get("index", True) else None
        if condition.operator in ("$gte", "$lte"):
            fits = kind == "integer" and abs(condition.value) < 2**31
            if fits or kind in ("long", "float", "double"):
                return {"range": {name: {condition.operator[1:]: condition.value}}}
        elif isinstance((values := _values(condition))[0], bool):
            if kind == "boolean":
                return {"terms": {name: values}}
        elif kind == "keyword":
            longest = max(len(value.encode("utf-16-le")) // 2 for value in values)
            if longest <= settings.get("ignore_above", _LONGEST_TERM):
                return {"terms": {name: values}}
    return None


def _blind(condition: Condition) -> dict[str, Any] | None:
    """A clause for the default mapping of strings, which admits whatever is mapped otherwise."""
    if condition.operator in ("$gte", "$lte") or isinstance(_values(condition)[0], bool):
        return None
    name = f"metadata.{condition.key}.keyword"
    is_unmapped = {"bool": {"must_not": [{"exists": {"field": name}}]}}
    # Beside a short value in a list, a long one is unindexed although the field exists.
    is_short = all(len(value) <= 128 for value in _values(condition))
    return _any_of([{"terms": {name: _values(condition)}}, is_unmapped]) if is_short else None


def _values(condition: Condition) -> list[Any]:
    return pushdown.values(condition) if condition.operator == "$in" else [plain(condition.value)]


def _all_of(parts: list[dict[str, Any]]) -> dict[str, Any]:
    return {"bool": {"filter": parts}}


def _any_of(parts: list[dict[str, Any]]) -> dict[str, Any]:
    return {"bool": {"should": parts, "minimum_should_match": 1}}
