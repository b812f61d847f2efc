"""The `read`, `read_page` and `neighbors` tools, and the reading order that they follow.

An index does not know the order of a source's passages, so it is worked out from what loaders and
splitters record: pages, links, chunk numbers and offsets.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate, chain
from numbers import Real
from typing import Any, NamedTuple

from ..hybrid.driver import Steps
from ..passage import Passage
from .call import Entry, ToolCall, ToolInputError
from .labels import NO_SOURCE, Extras, Labeller, bare, line, locator_in

_BATCH = 32
_EITHER_SIDE = 2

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


class _Slot(NamedTuple):
    """What an offset counts: a passage, or one part of a long one."""

    passage: Passage
    part: int
    is_last: bool


def read(call: ToolCall, source: str, offset: int = 0) -> Steps[dict[str, Any]]:
    """The `read` tool: as much of a source as fits, from this offset on."""
    source, ordered = _ordered(call, source)
    return (yield from _piece(call, source, ordered, offset))


def read_page(call: ToolCall, source: str, page: str, offset: int = 0) -> Steps[dict[str, Any]]:
    """The `read_page` tool: as much of one page as fits, from this offset on."""
    source, ordered = _ordered(call, source)
    label, page = call.view.labeller.label, page.strip()
    on_page = [
        [passage for passage in stretch if label(passage).page == page] for stretch in ordered
    ]
    if (yield from _first_held(call, source, list(chain(*on_page)), 1, page)):
        return (yield from _piece(call, source, list(filter(None, on_page)), offset, page))
    passages = list(chain(*ordered))
    if not (yield from _first_held(call, source, passages, 1)):
        raise _no_source(call)
    paged = [passage for passage in passages if label(passage).page]
    ends = yield from _first_held(call, source, paged, 1)
    ends += yield from _first_held(call, source, paged[::-1], 1)
    if not ends:
        raise ToolInputError(f"This source records no pages. Use {call.prefix}read.")
    raise ToolInputError(
        f"There is no text on page {line(page, 20)!r}. This source's pages run from "
        f"{label(ends[0]).page} to {label(ends[-1]).page}."
    )


def neighbors(call: ToolCall, id: str) -> Steps[dict[str, Any]]:
    """The `neighbors` tool: a passage with those on either side of it, nearest first."""
    centre = yield from _resolve(call, bare(id))
    labeller = call.view.labeller
    source = labeller.source(centre)
    # As `read` has them, so that the offsets agree.
    ordered = stretches(call.view.catalog.of_source(source), labeller)
    indexed = list(chain(*ordered))
    sizes = (len(call.budget.parts(passage.text)) for passage in indexed)
    offsets = dict(zip((p.id for p in indexed), accumulate(sizes, initial=0), strict=False))
    stretch = next((part for part in ordered if any(p.id == centre.id for p in part)), [centre])
    if source == NO_SOURCE:
        stretch = [centre]  # Its offsets would interleave unrelated documents.
    middle = [passage.id for passage in stretch].index(centre.id)
    before = yield from _first_held(call, source, stretch[:middle][::-1], _EITHER_SIDE)
    after = yield from _first_held(call, source, stretch[middle + 1 :], _EITHER_SIDE)

    shown: dict[int, tuple[Entry, Passage]] = {}
    places = {0: centre} | {-n: p for n, p in enumerate(before, 1)} | dict(enumerate(after, 1))
    for place in sorted(places, key=abs):
        passage = places[place]
        parts = call.budget.parts(passage.text)
        made = {"position": place, "offset": offsets.get(passage.id)}
        made |= call.entry(passage, parts, len(parts) - 1 if place < 0 else 0)
        if not call.budget.takes(made):
            call.notes.append("The farther passages did not fit.")
            break
        shown[place] = made, passage
    if centre.id not in offsets:
        call.notes.append("This passage is not indexed yet, so its neighbors are not known.")
    elif len(stretch) < len(indexed) and min(len(before), len(after)) < _EITHER_SIDE:
        call.notes.append(
            f"This source does not record what else is next to it. {call.prefix}read shows it all."
        )
    if len(shown) < len(places) or any("part" in made for made, _ in shown.values()):
        call.notes.append(f"For all of a passage, {call.prefix}read its source from its offset.")
    in_order = [shown[place] for place in sorted(shown)]
    call.show(in_order)
    return {"passages": [made for made, _ in in_order]}


def _resolve(call: ToolCall, id: str) -> Steps[Passage]:
    """The passage that a citation id names, or a ToolInputError if it is stale or unknown."""
    if (locator := locator_in(id)) is None:
        raise ToolInputError(
            f"That is not a passage's id. Copy one from {call.prefix}search's results."
        )
    view, known = call.view, call.memory.among(call.view, [id]).get(id)
    if known and not known.is_traceable:
        view.unconfirmed.add(known.passage.id)
        return known.passage
    held = yield from view.current([known.passage] if known else view.catalog.located(locator))
    for passage in held.values():
        if view.labeller.label(passage).id == id:
            return passage
    if known or held or id in call.memory.recalled:
        raise ToolInputError(
            "This id is stale: its passage has since changed or been removed. Do not cite it; "
            f"{call.prefix}search again."
        )
    # The same for an id outside the filter as for one that never existed.
    raise ToolInputError(f"Passage not found. Copy an id from {call.prefix}search's results.")


def _ordered(call: ToolCall, source: str) -> tuple[str, list[list[Passage]]]:
    """The source's whole name, and its passages in reading order."""
    catalog = call.view.catalog
    if not (passages := catalog.of_source(source)):
        # Models shorten a long path to its end.
        ends = tuple(slash + source.strip() for slash in "/\\")
        names = [n for n in catalog.sources() if n == source.strip() or n.endswith(ends)]
        if len(names) != 1:
            raise _no_source(call)
        source, passages = names[0], catalog.of_source(names[0])
    return source, stretches(passages, call.view.labeller)


def _no_source(call: ToolCall) -> ToolInputError:
    return ToolInputError(
        f"Source not found, or ambiguous. Copy its whole name from {call.prefix}list's results."
    )


def _first_held(
    call: ToolCall, source: str, passages: Sequence[Passage], count: int, page: str | None = None
) -> Steps[list[Passage]]:
    """The first `count` of these passages that the store still holds."""
    found: list[Passage] = []
    start, stop = 0, 2 * count
    while len(found) < count and (batch := passages[start:stop]):
        held = yield from _held(call, source, batch, page)
        found += [held[passage.id] for passage in batch if passage.id in held]
        start, stop = stop, 16 * stop
    return found[:count]


def _held(
    call: ToolCall, source: str, passages: Sequence[Passage], page: str | None
) -> Steps[dict[str, Passage]]:
    """The passages that the store still files under this source and page, by id."""
    held = yield from call.view.current(passages)
    labels = {id: call.view.labeller.label(passage) for id, passage in held.items()}
    return {
        id: held[id]
        for id, label in labels.items()
        if label.source == source and page in (None, label.page)
    }


def _piece(
    call: ToolCall, source: str, ordered: list[list[Passage]], offset: int, page: str | None = None
) -> Steps[dict[str, Any]]:
    """The reply of `read` or `read_page`, with the offset at which to go on."""
    passages = list(chain(*ordered))
    slots = [
        _Slot(passage, part, part == count - 1)
        for passage in passages
        for count in [len(call.budget.parts(passage.text))]
        for part in range(count)
    ]
    shown, end = yield from _filled(call, source, slots, offset, page)
    if not shown:
        if not (yield from _first_held(call, source, passages, 1)):
            raise _no_source(call)
        raise ToolInputError(
            f"There is nothing from offset {offset} on. Start at 0, and follow next_offset."
        )
    if len(ordered) > 1:
        call.notes.append(
            "This source does not record its full order, so passages may be out of it."
        )
    call.show(shown)
    return {
        "source": source,
        "passages": [made for made, _ in shown],
        "next_offset": end if end < len(slots) else None,
    }


def _filled(
    call: ToolCall, source: str, slots: list[_Slot], offset: int, page: str | None
) -> Steps[tuple[list[tuple[Entry, Passage]], int]]:
    """The entries that fit from this offset on, and the offset after them.

    Slots are laid out from the index and filled from the store. An emptied one is skipped.
    """
    shown: list[tuple[Entry, Passage]] = []
    while batch := slots[offset : offset + _BATCH]:
        held = yield from _held(call, source, [slot.passage for slot in batch], page)
        for slot in batch:
            passage = held.get(slot.passage.id)
            if passage and slot.part < len(parts := call.budget.parts(passage.text)):
                made = call.entry(passage, parts, slot.part)
                del made["source"]
                if not call.budget.takes(made):
                    return shown, offset
                shown.append((made, passage))
                if slot.is_last and slot.part + 1 < len(parts):
                    call.notes.append("A passage has grown since it was indexed, and is cut short.")
            offset += 1
    return shown, offset
