"""The order in which a source's passages are read.

An index does not know it, so it is worked out from what loaders and splitters record: pages, links,
chunk numbers and offsets.
"""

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
    """A passage with what is known of its place: its chunk number and its offset."""

    passage: Passage
    extras: Extras
    number: float | None
    start: float | None


def stretches(passages: Iterable[Passage], labeller: Labeller) -> list[list[Passage]]:
    """The passages in reading order, as lists whose inner order is known.

    There is just one list if the whole order is known. Where nothing says which of two passages
    comes first, they stay as they were given.
    """
    placed = [_placed(passage, labeller.extras(passage)) for passage in passages]
    pages = _grouped(placed, lambda item: _page(item.passage.metadata))
    found: list[list[Passage]] = []
    follows = False
    for page in sorted(pages):
        on_page = [[item.passage for item in part] for part in _within(pages[page], labeller)]
        is_whole = len(on_page) == 1 and bool(page)
        if follows and is_whole:
            found[-1] += on_page[0]
        else:
            found += on_page
        follows = is_whole
    return found


def _placed(passage: Passage, extras: Extras) -> _Placed:
    start = _number(passage.metadata, ["start_index"]) if extras.start is None else extras.start
    return _Placed(passage, extras, _number(passage.metadata, _NUMBER_KEYS), start)


def _within(group: list[_Placed], labeller: Labeller) -> list[list[_Placed]]:
    """The stretches of one page, by the best evidence that covers all of its passages."""
    # Links come before offsets, which splitters find by searching, and miss in repetitive text.
    if len(chains := _chains(group)) == 1:
        return chains
    documents = _grouped(group, lambda item: item.extras.document)
    if ordered := _by(group, lambda item: item.number):
        return [ordered]
    if len(documents) == 1 and (ordered := _by(group, lambda item: item.start)):
        return [ordered]
    # Offsets start again in each text that was split: a loader's document, or a section.
    parts = documents
    if len(parts) == 1 and any(item.start is not None for item in group):
        parts = _grouped(group, lambda item: labeller.label(item.passage).heading)
    if len(parts) == 1:
        return chains
    return [stretch for part in parts.values() for stretch in _within(part, labeller)]


def _by(group: list[_Placed], key: Callable[[_Placed], Any]) -> list[_Placed] | None:
    """The group sorted by this key, or None unless each passage has a value of its own."""
    keys = set(map(key, group))
    return sorted(group, key=key) if len(keys) == len(group) and None not in keys else None


def _chains(group: list[_Placed]) -> list[list[_Placed]]:
    """The runs of passages that LlamaIndex's previous and next links join."""
    left = {item.passage.id: item for item in group}
    after = {item.extras.previous: id for id, item in left.items() if item.extras.previous in left}
    after |= {id: item.extras.next for id, item in left.items() if item.extras.next in left}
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
    """A key that sorts page iv before 2, 2 before 10, and 10 before A-1; empty for no page."""
    if (number := _number(metadata, ["page", "page_number", "page_label"])) is not None:
        return 1, number
    label = str(metadata.get("page_label") or metadata.get("page") or "").strip().lower()
    if not label:
        return ()
    if set(label) <= _ROMAN.keys():
        values = [_ROMAN[numeral] for numeral in label]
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
    for item in group:
        groups[key(item)].append(item)
    return groups
