"""What PostgreSQL cannot store."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..passage import Passage
from .protocol import check_each


def storable_id(id: str) -> str:
    if not is_storable(id):
        raise ValueError(f"PostgreSQL cannot store the NUL or lone surrogate in the id {id!r}.")
    return id


def check_storable(
    store: str, passages: list[Passage], validate: Callable[[str, Any], object] | None = None
) -> None:
    """`validate` raises for a metadata entry that the store could not encode."""

    def check(key: str, value: Any) -> None:
        if validate:
            validate(key, value)
        if not is_storable([key, value]):
            raise ValueError("it has a NUL or a lone surrogate")

    for passage in passages:
        if "\0" in passage.text:
            raise ValueError(
                f"Passage {passage.id!r} has a NUL character, which PostgreSQL cannot store. "
                "Nothing was written; remove it."
            )
    check_each(store, passages, check)


def is_storable(value: object) -> bool:
    if isinstance(value, str):
        return "\0" not in value and value.encode(errors="ignore").decode() == value
    parts: Iterable[object] = ()
    if isinstance(value, Mapping):
        parts = value.items()
    elif isinstance(value, list | tuple | set | frozenset):
        parts = value
    return all(map(is_storable, parts))
