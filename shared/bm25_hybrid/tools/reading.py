"""The `read`, `read_page` and `neighbors` tools."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from ..cache import Cache, cached_property
from ..hybrid.driver import Steps
from ..passage import Passage
from .call import Entry, ToolCall, ToolInputError
from .labels import NO_SOURCE, bare, line, locator_in
from .order import stretches

_BATCH = 32
_EITHER_SIDE = 2
_MOST_LAID_OUT = 50_000
"""How many passages' places are kept, over all sources."""


class _Place(NamedTuple):
    """A passage in its source. The order is known only within each stretch."""

    id: str
    stretch: int
    page: str | None
    parts: int


class _Layout:
    """A source or a page in reading order. It is kept, so that a piece costs only its own size."""

    def __init__(self, places: list[_Place]) -> None:
        self.places = places
        self.ids = [place.id for place in places]
        self.slots = [(place, part) for place in places for part in range(place.parts)]
        """What an offset counts: a passage, or one part of a long one."""

    @property
    def is_ordered(self) -> bool:
        return self.places[0].stretch == self.places[-1].stretch

    @cached_property
    def offsets(self) -> dict[str, int]:
        return {place.id: offset for offset, (place, part) in enumerate(self.slots) if not part}

    @cached_property
    def stretches(self) -> dict[str, tuple[list[str], int]]:
        """The ids of each passage's stretch, and its position among them."""
        ids: dict[int, list[str]] = defaultdict(list)
        for place in self.places:
            ids[place.stretch].append(place.id)
        return {id: (run, position) for run in ids.values() for position, id in enumerate(run)}

    @cached_property
    def pages(self) -> dict[str | None, "_Layout"]:
        places = defaultdict(list)
        for place in self.places:
            places[place.page].append(place)
        return {page: _Layout(on_page) for page, on_page in places.items()}


_LAYOUTS: Cache[Hashable, _Layout] = Cache(_MOST_LAID_OUT)


def _layout(call: ToolCall, source: str) -> _Layout:
    """The layout of a source, as the index has it within the call's filter."""
    catalog, labeller, budget = call.view.catalog, call.view.labeller, call.budget
    key = (stamp := catalog.stamp(source)), budget.part_size
    if (layout := _LAYOUTS.get(key)) is None:
        layout = _Layout(
            [
                _Place(passage.id, number, labeller.page(passage), len(budget.parts(passage.text)))
                for number, stretch in enumerate(stretches(catalog.of_source(source), labeller))
                for passage in stretch
            ]
        )
        if layout.ids and catalog.stamp(source) == stamp:
            _LAYOUTS.add({key: layout}, min(len(layout.ids), _MOST_LAID_OUT))
    return layout


def read(call: ToolCall, source: str, offset: int = 0) -> Steps[dict[str, Any]]:
    """The `read` tool: as much of a source as fits, from this offset on."""
    source, layout = _named(call, source)
    return (yield from _piece(call, source, layout, offset))


def read_page(call: ToolCall, source: str, page: str, offset: int = 0) -> Steps[dict[str, Any]]:
    """The `read_page` tool: as much of one page as fits, from this offset on."""
    source, layout = _named(call, source)
    label, page = call.view.labeller.label, page.strip()
    if (on_page := layout.pages.get(page)) and (
        yield from _first_held(call, source, on_page.ids, 1, page)
    ):
        return (yield from _piece(call, source, on_page, offset, page))
    if not (yield from _first_held(call, source, layout.ids, 1)):
        raise _no_source(call)
    paged = [place.id for place in layout.places if place.page]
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
    source = call.view.labeller.source(centre)
    layout = _layout(call, source)
    stretch, middle = layout.stretches.get(centre.id, ([centre.id], 0))
    if source == NO_SOURCE:
        stretch, middle = [centre.id], 0  # Its offsets would interleave unrelated documents.
    before = yield from _first_held(call, source, stretch[:middle][::-1], _EITHER_SIDE)
    after = yield from _first_held(call, source, stretch[middle + 1 :], _EITHER_SIDE)

    shown: dict[int, tuple[Entry, Passage]] = {}
    places = {0: centre} | {-n: p for n, p in enumerate(before, 1)} | dict(enumerate(after, 1))
    for place in sorted(places, key=abs):
        passage = places[place]
        parts = call.budget.parts(passage.text)
        made = {"position": place, "offset": layout.offsets.get(passage.id)}
        made |= call.entry(passage, parts, len(parts) - 1 if place < 0 else 0)
        if not call.budget.takes(made):
            call.notes.append("The farther passages did not fit.")
            break
        shown[place] = made, passage
    if centre.id not in layout.offsets:
        call.notes.append("This passage is not indexed yet, so its neighbors are not known.")
    elif len(stretch) < len(layout.ids) and min(len(before), len(after)) < _EITHER_SIDE:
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
    located = [known.passage] if known else view.catalog.located(locator)
    held = yield from view.current([passage.id for passage in located])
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


def _named(call: ToolCall, source: str) -> tuple[str, _Layout]:
    """The source's whole name, and its layout."""
    if (layout := _layout(call, source)).ids:
        return source, layout
    # Models shorten a long path to its end.
    ends = tuple(slash + source.strip() for slash in "/\\")
    names = [n for n in call.view.catalog.sources() if n == source.strip() or n.endswith(ends)]
    if len(names) != 1:
        raise _no_source(call)
    return names[0], _layout(call, names[0])


def _no_source(call: ToolCall) -> ToolInputError:
    return ToolInputError(
        f"Source not found, or ambiguous. Copy its whole name from {call.prefix}list's results."
    )


def _first_held(
    call: ToolCall, source: str, ids: Sequence[str], count: int, page: str | None = None
) -> Steps[list[Passage]]:
    """The first `count` of these passages that the store still holds."""
    found: list[Passage] = []
    start, stop = 0, 2 * count
    while len(found) < count and (batch := ids[start:stop]):
        held = yield from _held(call, source, batch, page)
        found += [held[id] for id in batch if id in held]
        start, stop = stop, 16 * stop
    return found[:count]


def _held(
    call: ToolCall, source: str, ids: Sequence[str], page: str | None
) -> Steps[dict[str, Passage]]:
    """The passages that the store still files under this source and page, by id."""
    labeller, held = call.view.labeller, (yield from call.view.current(ids))
    return {
        id: passage
        for id, passage in held.items()
        if labeller.source(passage) == source and (page is None or page == labeller.page(passage))
    }


def _piece(
    call: ToolCall, source: str, layout: _Layout, offset: int, page: str | None = None
) -> Steps[dict[str, Any]]:
    """The reply of `read` or `read_page`, with the offset at which to go on."""
    shown, end = yield from _filled(call, source, layout, offset, page)
    if not shown:
        if not (yield from _first_held(call, source, layout.ids, 1)):
            raise _no_source(call)
        raise ToolInputError(
            f"There is nothing from offset {offset} on. Start at 0, and follow next_offset."
        )
    if not layout.is_ordered:
        call.notes.append(
            "This source does not record its full order, so passages may be out of it."
        )
    call.show(shown)
    return {
        "source": source,
        "passages": [made for made, _ in shown],
        "next_offset": end if end < len(layout.slots) else None,
    }


def _filled(
    call: ToolCall, source: str, layout: _Layout, offset: int, page: str | None
) -> Steps[tuple[list[tuple[Entry, Passage]], int]]:
    """The entries that fit from this offset on, and the offset after them.

    Slots are laid out from the index and filled from the store. An emptied one is skipped.
    """
    shown: list[tuple[Entry, Passage]] = []
    while batch := layout.slots[offset : offset + _BATCH]:
        held = yield from _held(call, source, [place.id for place, _ in batch], page)
        for place, part in batch:
            passage = held.get(place.id)
            if passage and part < len(parts := call.budget.parts(passage.text)):
                made = call.entry(passage, parts, part)
                del made["source"]
                if not call.budget.takes(made):
                    return shown, offset
                shown.append((made, passage))
                if part + 1 == place.parts < len(parts):
                    call.notes.append("A passage has grown since it was indexed, and is cut short.")
            offset += 1
    return shown, offset
