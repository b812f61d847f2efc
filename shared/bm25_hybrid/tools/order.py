"""Put a source's passages in reading order, from what loaders and splitters record."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from numbers import Real
from typing import Any, NamedTuple

from ..passage import Passage
from .labels import Extras, Labeller

_NUMBER_KEYS = ("chunk_index", "chunk_number", "seq_num", "row")
_ROMAN = {"i": 1, "v": 5, "x": 10, "l": 50}


class _Placed(NamedTuple):
    passage: Passage
    extras: Extras
    number: float | None
    start: float | None


def stretches(passages: Iterable[Passage], labeller: Labeller) -> list[list[Passage]]:
    """Lists whose inner order is known; just one if the whole order is.

    Where nothing says which of two comes first, they stay as they were given.
    """
    placed = [_placed(each, labeller.extras(each)) for each in passages]
    pages = _grouped(placed, lambda each: _page(each.passage.metadata))
    found: list[list[Passage]] = []
    follows = False
    for page in sorted(pages):
        own = [[each.passage for each in part] for part in _within(pages[page], labeller)]
        is_whole = len(own) == 1 and bool(page)
        if follows and is_whole:
            found[-1] += own[0]
        else:
            found += own
        follows = is_whole
    return found


def _placed(passage: Passage, extras: Extras) -> _Placed:
    start = _number(passage.metadata, ["start_index"]) if extras.start is None else extras.start
    return _Placed(passage, extras, _number(passage.metadata, _NUMBER_KEYS), start)


def _within(group: list[_Placed], labeller: Labeller) -> list[list[_Placed]]:
    # Links come before offsets, which splitters find by searching, and miss in repetitive text.
    if len(chains := _chains(group)) == 1:
        return chains
    documents = _grouped(group, lambda each: each.extras.document)
    if ordered := _by(group, lambda each: each.number):
        return [ordered]
    if len(documents) == 1 and (ordered := _by(group, lambda each: each.start)):
        return [ordered]
    # Offsets start again in each text that was split: a loader's document, or a section.
    parts = documents
    if len(parts) == 1 and any(each.start is not None for each in group):
        parts = _grouped(group, lambda each: labeller.label(each.passage).heading)
    if len(parts) == 1:
        return chains
    return [stretch for part in parts.values() for stretch in _within(part, labeller)]


def _by(group: list[_Placed], key: Callable[[_Placed], Any]) -> list[_Placed] | None:
    keys = set(map(key, group))
    return sorted(group, key=key) if len(keys) == len(group) and None not in keys else None


def _chains(group: list[_Placed]) -> list[list[_Placed]]:
    left = {each.passage.id: each for each in group}
    after = {each.extras.previous: id for id, each in left.items() if each.extras.previous in left}
    after |= {id: each.extras.next for id, each in left.items() if each.extras.next in left}
    followers = set(after.values())
    chains = []
    # Heads first; whatever remains after them is linked in a circle.
    for head in sorted(left, key=followers.__contains__):
        chain = []
        id: str | None = head
        while id in left:
            chain.append(left.pop(id))
            id = after.get(id)
        if chain:
            chains.append(chain)
    return chains


def _page(metadata: dict[str, Any]) -> tuple[Any, ...]:
    """Sorts iv before 2, 2 before 10, and 10 before A-1. Empty without a page."""
    if (number := _number(metadata, ["page", "page_number", "page_label"])) is not None:
        return 1, number
    label = str(metadata.get("page_label") or metadata.get("page") or "").strip().lower()
    if not label:
        return ()
    if set(label) <= _ROMAN.keys():
        values = [_ROMAN[each] for each in label]
        pairs = zip(values, [*values[1:], 0], strict=True)
        return 0, sum(-value if value < following else value for value, following in pairs)
    return 2, re.sub(r"\d+", lambda digits: digits[0].zfill(9), label)


def _number(metadata: dict[str, Any], keys: Iterable[str]) -> float | None:
    for key in keys:
        value = metadata.get(key)
        # LangChain records -1 where it could not find the offset.
        if (isinstance(value, Real) and float(value) >= 0) or (
            isinstance(value, str) and value.isdecimal()
        ):
            return float(value)
    return None


def _grouped(group: list[_Placed], key: Callable[[_Placed], Hashable]) -> dict[Any, list[_Placed]]:
    groups = defaultdict(list)
    for each in group:
        groups[key(each)].append(each)
    return groups
