"""The unit of retrieval, and its identity."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

# Marks an id that was made up here, and so must never be sent to a store.
_FINGERPRINT = "fingerprint:"
_IMMUTABLE = (str, int, float, bool, type(None))


@dataclass(frozen=True, slots=True)
class Passage:
    id: str
    text: str
    metadata: dict[str, Any] = field(default_factory=dict)
    origin: Any = field(default=None, compare=False, repr=False, kw_only=True)
    """The framework's object behind this passage. Adapters set it, and return copies of it."""

    def __post_init__(self) -> None:
        if not isinstance(self.id, str) or not self.id:
            raise TypeError(f"A passage's id must be a non-empty string, not {self.id!r}.")
        if not isinstance(self.text, str):
            raise TypeError(f"Passage {self.id!r}: text must be a string, not {type(self.text)}.")
        if not isinstance(self.metadata, dict):
            raise TypeError(
                f"Passage {self.id!r}: metadata must be a dict, not {type(self.metadata)}."
            )

    def copy(self, id: str | None = None) -> "Passage":
        return Passage(id or self.id, self.text, copy_value(self.metadata), origin=self.origin)


def copy_value(value: Any) -> Any:
    """A deep copy that shares only what cannot be copied, such as a client or a lock."""
    kind = type(value)
    if kind is dict:
        return {k: v if type(v) in _IMMUTABLE else copy_value(v) for k, v in value.items()}
    if kind is list:
        return [v if type(v) in _IMMUTABLE else copy_value(v) for v in value]
    try:
        return copy.deepcopy(value)
    except TypeError:
        return value


def fingerprint(text: str, metadata: Mapping[str, Any]) -> str:
    """An id for a passage that came without one."""
    present = sorted(repr(item) for item in metadata.items() if item[1] is not None)
    content = f"{present}{text}".encode("utf-8", "surrogatepass")
    return _FINGERPRINT + sha256(content).hexdigest()[:24]


def has_store_id(passage: Passage) -> bool:
    return not passage.id.startswith(_FINGERPRINT)


def describes(given: Passage, stored: Passage) -> bool:
    """Whether a caller's passage is this stored one. Stores add keys, and drop null ones."""
    return given.text == stored.text and all(
        same_value(value, stored.metadata.get(key))
        for key, value in given.metadata.items()
        if value is not None
    )


def same_value(left: Any, right: Any) -> bool:
    """Equality that survives a store's trip through JSON: tuples, arrays, dates, UUIDs, NaN."""
    left, right = (each.tolist() if hasattr(each, "tolist") else each for each in (left, right))
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(same_value, left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same_value(left[k], right[k]) for k in left)
    if isinstance(right, str) and not isinstance(left, _IMMUTABLE):
        return right == (left.isoformat() if hasattr(left, "isoformat") else str(left))
    return bool(left == right) or (left != left and right != right)


def kept_apart(passages: Iterable[Passage]) -> Iterator[Passage]:
    """Give repeated ids a suffix, for a caller's list in which every entry counts."""
    seen: dict[str, int] = {}
    for passage in passages:
        repeats = seen[passage.id] = seen.get(passage.id, -1) + 1
        yield passage.copy(f"{passage.id}#{repeats}") if repeats else passage
