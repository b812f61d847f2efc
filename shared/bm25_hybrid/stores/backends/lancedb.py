"""LanceDB, whose tables keep metadata in a struct. Every call reads the newest version."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from ...errors import SyncError
from ...filters import Condition, Filter, pushdown
from ...passage import Passage, digest
from ..protocol import check_passages
from ..reader import StoreState
from .tables import TableReader, as_integer, comparison, expression, kind_of

Row = dict[str, Any]

_KINDS = {"string": "text", "large_string": "text", "bool": "bool"} | dict.fromkeys(
    ("int64", "double"), "number"
)


class LanceReader(TableReader):
    """A table, whose rows are `converted` from (id, text, metadata)."""

    depth: int | None = 10_000
    is_distance: bool | None = True
    store: Any
    shows_struct = True
    """Whether passages show the struct's own values, and not a copy that escaped its casts."""

    @property
    def client(self) -> Any:
        """The connection."""
        return self.store._connection

    @property
    def collection(self) -> str:  # type: ignore[override]
        return f"LanceDB table {self.store._table_name!r}"

    def table(self) -> Any:
        """The table, or None if it is missing. An old handle would not see others' writes."""
        try:
            return self.client.open_table(self.store._table_name)
        except (ValueError, FileNotFoundError) as error:
            if "not found" in str(error) or "does not exist" in str(error):
                return None
            raise

    def is_empty(self) -> bool:
        """Whether the table has yet to be made."""
        return self.table() is None

    def state(self) -> StoreState:
        if (table := self.table()) is None:
            return StoreState(0)
        return StoreState(table.count_rows(), table.version, sees_edits=True)

    def scan(self, pushed: Filter | None) -> Iterator[Passage]:
        if (table := self.table()) is None:
            return
        where, listed = self.where(table, pushed) or None, 0
        size = table.count_rows(where)
        for batch in self._select(table, where).to_batches():
            listed += len(batch)
            yield from self.converted(self.records(batch))
        if listed < size:
            raise SyncError(f"{self.collection} listed {listed} of {size} rows. Try again.")

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        if (table := self.table()) is None:
            return []
        return self.converted(self.records(self._select(table, self.among(table, ids)).to_arrow()))

    def _select(self, table: Any, where: str | None) -> Any:
        self._id_type(table)
        return table.search().where(where).select(self.columns(table)).limit(None)

    def columns(self, table: Any) -> list[str]:
        """The columns that passages are made from."""
        wanted = self.id_column, self.text_column, "metadata"
        return [name for name in table.schema.names if name in wanted]

    def records(self, rows: Any) -> list[tuple[str | None, str | None, Row]]:
        """The id, text and metadata of each of Arrow's rows."""
        return [
            (
                None if (id := row.get(self.id_column)) is None else str(id),
                row[self.text_column],
                _present(row.get("metadata") or {}),
            )
            for row in rows.select(self.columns(rows)).to_pylist()
        ]

    def _id_type(self, table: Any) -> Any:
        if self.id_column not in table.schema.names:
            raise NotImplementedError(f"{self.collection} has no column {self.id_column!r}.")
        return table.schema.field(self.id_column).type

    def among(self, table: Any, ids: list[str]) -> str:
        """The SQL for the rows with these ids."""
        is_integer = pa.types.is_integer(self._id_type(table))
        keys = [id for id in ids if as_integer(id) is not None] if is_integer else map(_quoted, ids)
        return f"`{self.id_column}` IN ({listed})" if (listed := ", ".join(keys)) else "false"

    def where(self, table: Any, pushed: Filter | None) -> str:
        """A pushed filter as SQL."""
        types = _struct(table)

        def leaf(condition: Condition) -> str | None:
            path, kind = f"metadata.`{condition.key}`", kind_of(condition)
            stored = types.get(condition.key, pa.null())
            if kind == "list" and pa.types.is_list(stored) and stored.value_type == pa.string():
                return f"array_has({path}, {_quoted(condition.value)})"
            if kind == "number" and str(stored) in ("int8", "int16", "int32", "float"):
                return comparison(f"CAST({path} AS DOUBLE)", condition)
            if (held := _KINDS.get(str(stored))) != kind:
                is_sure = (held or stored == pa.null()) if self.shows_struct else held
                return "false" if is_sure and (self.shows_struct or kind == "list") else None
            if kind == "text":
                return f"{path} IN ({', '.join(map(_quoted, pushdown.values(condition)))})"
            return comparison(path, condition)

        return expression(pushed, leaf)

    def check_rows(self, passages: list[Passage]) -> None:
        """Raise for metadata that the struct would refuse or change."""
        types = _struct(self.table())

        def validate(key: str, value: Any) -> None:
            if types.get(key, pa.null()) == pa.null():
                types[key] = pa.array([value]).type
            if type(value) is not str or types[key] != pa.string():
                _fitted([value], types[key])

        check_passages(self.name, passages, validate)

    def put(self, rows: list[Row]) -> None:
        """Add or replace the rows in one commit, whatever the store's `mode` is."""
        if (table := self.table()) is None:
            self.client.create_table(self.store._table_name, rows)
            return
        if pa.types.is_integer(self._id_type(table)):
            rows = [row | {self.id_column: int(row[self.id_column])} for row in rows]
        _widen(table, rows)
        schema = pa.schema(field for field in table.schema if field.name in rows[0])
        if "metadata" in schema.names:
            _fitted([row["metadata"] for row in rows], schema.field("metadata").type)
        merge = table.merge_insert(self.id_column).when_matched_update_all()
        merge.when_not_matched_insert_all().execute(pa.Table.from_pylist(rows, schema))

    def delete_rows(self, ids: list[str]) -> None:
        table = self.table()
        table.delete(self.among(table, ids))


def _struct(table: Any) -> dict[str, Any]:
    """The type of each metadata key."""
    if table is None or "metadata" not in table.schema.names:
        return {}
    return {field.name: field.type for field in table.schema.field("metadata").type}


def _widen(table: Any, rows: list[Row]) -> None:
    """Give the table a field for each new metadata key, and a type where it has had only nulls."""
    types, given = _struct(table), [_present(row["metadata"]) for row in rows]
    keys = dict.fromkeys(key for metadata in given for key in metadata)
    new = [key for key in keys if types.get(key, pa.null()) == pa.null()]
    for field in table.schema:
        if field.type == pa.null() and any(row.get(field.name) for row in rows):
            table.drop_columns([field.name])
            table.add_columns(pa.field(field.name, pa.string()))
    if not new:
        return
    if all(stored == pa.null() for stored in types.values()):
        # Such a struct holds nothing, and is made anew, as it cannot be given a first real field.
        if "metadata" in table.schema.names:
            table.drop_columns(["metadata"])
        table.add_columns({"metadata": "named_struct('_', CAST(NULL AS STRING))"})
    elif untyped := [f"metadata.`{key}`" for key in new if key in types]:
        table.drop_columns(untyped)
    struct = pa.array([{key: metadata.get(key) for key in new} for metadata in given]).type
    table.add_columns(pa.field("metadata", struct))


def _fitted(values: list[Any], stored: Any) -> None:
    """Raise unless a column of this type gives the values back."""
    kept = pa.array(values, stored).to_pylist()
    before, after = (digest(Passage("-", "", {"": _present(side)})) for side in (values, kept))
    if before != after:
        raise ValueError(f"the table's type for it is {stored}")


def _present(value: Any) -> Any:
    """The value without the nulls that a struct has for the keys of other rows."""
    if isinstance(value, dict):
        return {key: _present(member) for key, member in value.items() if member is not None}
    return list(map(_present, value)) if isinstance(value, list) else value


def _quoted(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"
