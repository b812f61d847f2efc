"""What Milvus and LanceDB share: typed columns, and filters that are written as text."""

from collections.abc import Callable, Iterable
from typing import Literal

from ...filters import Condition, Filter, pushdown
from ...passage import Passage
from ..protocol import PassageStore

Kind = Literal["text", "number", "bool", "list"]


class TableReader(PassageStore):
    """A table of rows, which may not exist yet. It is read and written through the client."""

    replaces_by_id = is_extended = True
    id_column: str
    text_column: str

    def passages(self) -> Iterable[Passage]:
        return self.find(None)

    def find(self, pushed: Filter | None) -> Iterable[Passage]:
        if self.has_own_search:
            raise NotImplementedError
        return self.scan(pushed)

    def scan(self, pushed: Filter | None) -> Iterable[Passage]:
        """At least the passages that a pushed filter admits."""
        raise NotImplementedError

    def delete_rows(self, ids: list[str]) -> None:
        """Delete the rows with these ids."""
        raise NotImplementedError


def expression(pushed: Filter | None, leaf: Callable[[Condition], str | None]) -> str:
    """The filter as text, without the conditions that `leaf` cannot write. It may be empty."""
    kept = pushed and pushdown.weaken(pushed, lambda part: part if leaf(part) else None)
    if not kept:
        return ""
    return pushdown.translate(kept, lambda part: leaf(part) or "", all_of, any_of)


def all_of(parts: Iterable[str | None]) -> str:
    """The expression that needs every part that is not empty."""
    return " and ".join(f"({part})" for part in parts if part)


def any_of(parts: list[str]) -> str:
    """The expression that needs one part. It is nested by halves, as parsers limit the depth."""
    half = len(parts) // 2
    return f"({any_of(parts[:half])}) or ({any_of(parts[half:])})" if half else parts[0]


def kind_of(condition: Condition) -> Kind:
    """The only kind of value that a portable condition admits."""
    if condition.operator == "$in":
        return "bool" if isinstance(pushdown.values(condition)[0], bool) else "text"
    return "list" if condition.operator == "$contains" else "number"


def comparison(path: str, condition: Condition) -> str:
    """A portable condition on a number or a truth value, which both dialects write alike."""
    if condition.operator == "$in":
        return f"{path} == {str(pushdown.values(condition)[0]).lower()}"
    return f"{path} {'>=' if condition.operator == '$gte' else '<='} {condition.value:d}"


def as_integer(id: str) -> int | None:
    """The 64-bit integer that an id spells, if it spells one."""
    is_number = id.removeprefix("-").isdecimal() and len(id) <= 20 and str(int(id)) == id
    return int(id) if is_number and -(2**63) <= int(id) < 2**63 else None
