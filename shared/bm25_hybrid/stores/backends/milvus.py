"""Milvus, embedded or on a server.

Expressions are written here, since neither the client nor the frameworks escape every string.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any
from uuid import NAMESPACE_OID, uuid5

import numpy as np

from ...errors import SyncError
from ...filters import Condition, Filter, pushdown
from ...passage import Passage
from ..protocol import PAGE, batches, check_passages
from ..reader import StoreState
from ..staging import NamingStore
from .tables import TableReader, all_of, any_of, as_integer, comparison, expression, kind_of

Row = dict[str, Any]

LATEST = {"consistency_level": "Strong"}
"""At any other level, a request may still see a row that has been deleted."""
_KINDS = {"VARCHAR": "text", "BOOL": "bool", "ARRAY": "list"} | dict.fromkeys(
    ("INT8", "INT16", "INT32", "INT64", "FLOAT", "DOUBLE"), "number"
)
_TYPES = {"VARCHAR": str, "BOOL": bool, "FLOAT": int | float, "DOUBLE": int | float}
_BARE_NAME = re.compile(r"(?!(?i:and|or|not|in|is|like|exists|null|true|false)$)[A-Za-z]\w*", re.A)
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r"})


class MilvusReader(TableReader, NamingStore):
    """A collection, whose rows are `converted`."""

    depth: int | None = 10_000
    max_k: int | None = 16_384
    store: Any
    json_column: str | None = None
    """The field that holds all the metadata, if one does."""
    is_dynamic = True
    """Whether the framework reads and writes the keys that have no field of their own."""
    has_integer_keys = has_auto_id = False
    _schema: Row | None = None

    @property
    def client(self) -> Any:
        """The `MilvusClient`."""
        return self.store.client

    @property
    def collection(self) -> str:  # type: ignore[override]
        return f"Milvus collection {self.store.collection_name!r}"

    def is_empty(self) -> bool:
        """Whether the collection is missing. It is described anew, as it may have been remade."""
        if not self.client.has_collection(self.store.collection_name):
            return True
        if (schema := self.client.describe_collection(self.store.collection_name)) != self._schema:
            self.fields: dict[str, Row] = {field["name"]: field for field in schema["fields"]}
            key = next(field for field in schema["fields"] if field.get("is_primary"))
            self.id_column, self.has_integer_keys = key["name"], key["type"].name == "INT64"
            self.has_auto_id = bool(key.get("auto_id"))
            self._has_dynamic = self.is_dynamic and schema.get("enable_dynamic_field")
            if metric := self.opened():
                self.is_distance, self._schema = metric in ("L2", "HAMMING", "JACCARD"), schema
        return False

    def opened(self) -> str | None:
        """Get the store ready for a new collection, and return its metric if it has an index."""
        raise NotImplementedError

    @property
    def columns(self) -> list[str]:
        """The fields to read, which are all but the vectors."""
        names = [name for name, field in self.fields.items() if "VECTOR" not in field["type"].name]
        return [*names, "$meta"] if self._has_dynamic else names

    def query(self, where: str, columns: list[str], **options: Any) -> list[Row]:
        """The rows that an expression admits now."""
        name = self.store.collection_name
        return list(self.client.query(name, where, output_fields=columns, **LATEST, **options))

    def _pages(self, where: str) -> Iterator[Passage]:
        """The passages that an expression admits, in pages by key, as offsets end at 16,384."""
        after, options = "", {"limit": 4 * PAGE, "iterator": "True", "reduce_stop_for_best": "True"}
        while rows := self.query(all_of([where, after]), self.columns, **options):
            if (keys := [row[self.id_column] for row in rows]) != sorted(keys):
                raise SyncError(f"{self.collection} lists rows out of order. Upgrade Milvus.")
            after = f"{self.id_column} > {_literal(keys[-1])}"
            yield from self.converted(rows)

    def scan(self, pushed: Filter | None) -> Iterable[Passage]:
        return [] if self.is_empty() else self._pages(self.where(pushed))

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        return [] if self.is_empty() else self.converted(self.query(self.among(ids), self.columns))

    def with_texts(self, texts: list[str]) -> Iterator[Passage]:
        for page in [] if self.is_empty() else batches(self, texts, 100):
            yield from self._pages(_among(self.text_column, page))

    def state(self) -> StoreState:
        """The count of rows, which is all that Milvus tells cheaply."""
        return StoreState(0 if self.is_empty() else self.query("", ["count(*)"])[0]["count(*)"])

    def names_passages(self) -> bool:
        self.is_empty()
        return self.has_auto_id

    def as_stored(self, passage: Passage) -> Passage:
        rounded = {
            name: float(np.float32(value))
            for name, field in (self.fields if self._schema else {}).items()
            if field["type"].name == "FLOAT" and type(value := passage.metadata.get(name)) is float
        }
        return replace(passage, metadata=passage.metadata | rounded)

    def canonical(self, id: str) -> str:
        if self._schema is None:
            self.is_empty()
        return str(self._key(id))

    def _key(self, id: str) -> int | str:
        """The primary key for an id. Where keys are integers, any other id is hashed to one."""
        if not self.has_integer_keys:
            return id
        return uuid5(NAMESPACE_OID, ascii(id)).int >> 66 if as_integer(id) is None else int(id)

    def among(self, ids: list[str]) -> str:
        """The expression for the rows with these ids."""
        return _among(self.id_column, map(self._key, ids))

    def where(self, pushed: Filter | None) -> str:
        """A pushed filter as an expression."""
        return expression(pushed, self._leaf)

    def _leaf(self, condition: Condition) -> str | None:
        key, kind, never = condition.key, kind_of(condition), self.among([])
        if field := not self.json_column and self.fields.get(key):
            if key == self.id_column:  # LlamaIndex writes it over metadata of that name.
                return None
            path, held = key, _KINDS.get(field["type"].name)
            if held == "list" == kind and field["element_type"].name != "VARCHAR":
                return never
            if held != kind:  # Milvus refuses to compare values of two types.
                return held and never
        elif self.json_column or self._has_dynamic:
            path = f"{self.json_column or '$meta'}[{_literal(key)}]"
        else:
            return never
        if (field or (kind == "list" and not self.json_column)) and not _BARE_NAME.fullmatch(key):
            return None
        if kind == "list":  # Milvus Lite takes only a bare name for a dynamic field here.
            target = path if self.json_column else key
            return f"array_contains({target}, {_literal(condition.value)})"
        if kind != "text":
            return comparison(path, condition)
        if field:
            return _among(path, pushdown.values(condition))
        # Milvus Lite has no `in` for JSON.
        return any_of([f"{path} == {_literal(value)}" for value in pushdown.values(condition)])

    def check_rows(self, passages: list[Passage], filled: Collection[str]) -> None:
        """Raise for a passage that does not fit the schema. The framework writes `filled`."""
        fields = {} if (is_new := self.is_empty()) else self.fields

        def validate(key: str, value: Any) -> None:
            if key in filled and not self.json_column:
                return
            if field := not self.json_column and fields.get(key):
                _check_value(field, value)
            elif is_new or self.json_column or self._has_dynamic:
                json.dumps(value, allow_nan=False, default=_as_json)
            else:
                raise ValueError("the collection has no such field, and no dynamic ones")

        check_passages(self.name, passages, validate)
        for passage in passages if fields else ():
            values = passage.metadata | {self.text_column: passage.text}
            for name in (fields.keys() & self.columns) - {*filled, self.id_column}:
                try:
                    _check_value(fields[name], values.get(name))
                except ValueError as error:
                    raise ValueError(
                        f"Passage {passage.id!r} does not fit the field {name!r} of "
                        f"{self.collection} ({error}). Nothing was written."
                    ) from None

    def put(self, ids: list[str], rows: list[Row]) -> list[str]:
        """Store the rows under these ids, each in one step, and return the ids really used."""
        self.is_empty()
        name, column, used = self.store.collection_name, self.id_column, {}
        by_id = {id: row | {column: self._key(id)} for id, row in zip(ids, rows, strict=True)}
        if new := [id for id in ids if id in self.nameless]:
            rows = [{key: by_id[id][key] for key in by_id[id] if key != column} for id in new]
            used = dict(zip(new, self.client.insert(name, rows)["ids"], strict=True))
        if named := [id for id in ids if id not in used]:
            reply = self.client.upsert(name, [by_id[id] for id in named])
            # Under auto_id, a server gives even a replaced row a new key.
            used |= zip(named, reply["ids"] if self.has_auto_id else named, strict=True)
        self.assigned = {id: str(key) for id, key in used.items() if str(key) != id}
        return [str(used[id]) for id in ids]

    def delete_rows(self, ids: list[str]) -> None:
        self.client.delete(self.store.collection_name, filter=self.among(ids))


def deepened(parameters: Any, k: int) -> Any:
    """Search parameters whose HNSW `ef` is at least k, since a server refuses a smaller one."""
    if isinstance(parameters, list):
        return [deepened(member, k) for member in parameters]
    if not isinstance(parameters, dict):
        return parameters
    return {
        name: max(int(value), k) if name == "ef" else deepened(value, k)
        for name, value in parameters.items()
    }


def _check_value(field: Row, value: Any) -> None:
    """Raise for a value that the field cannot hold."""
    name, limit = field["type"].name, int(field["params"].get("max_length", 0))
    if value is None:
        if not (field.get("nullable") or "default_value" in field):
            raise ValueError("it needs a value")
        return
    value = value.tolist() if hasattr(value, "tolist") else value
    wanted = int if name.startswith("INT") else _TYPES.get(name)
    if wanted and not (isinstance(value, wanted) and isinstance(value, bool) == (name == "BOOL")):
        raise ValueError(f"its type is {name}")
    if limit and isinstance(value, str) and len(value.encode()) > limit:
        raise ValueError(f"it holds {limit:,} bytes")


def _as_json(value: Any) -> Any:
    """What the client stores for an array or a date, neither of which is JSON."""
    if convert := getattr(value, "tolist", getattr(value, "isoformat", None)):
        return convert()
    raise TypeError(f"{type(value).__name__} is not JSON")


def _among(path: str, values: Iterable[object]) -> str:
    return f"{path} in [{', '.join(map(_literal, values))}]"


def _literal(value: object) -> str:
    return f'"{value.translate(_ESCAPES)}"' if isinstance(value, str) else str(value)
