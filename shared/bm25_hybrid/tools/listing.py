"""The `list` tool."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..hybrid.driver import Steps
from . import tiers
from .call import ToolCall
from .output import Entry

_PAGE = 20
_SEARCHED = 200


def list_sources(call: ToolCall, query: str = "", offset: int = 0) -> Steps[dict[str, Any]]:
    counts, key = call.view.catalog.sources(), ("list", query)
    names = call.memory.frozen(key) if offset else None
    if names is None:
        names = (yield from _matching(call, query, counts)) if query.strip() else sorted(counts)
        call.memory.freeze(key, names)
    sources, end = yield from confirmed_sources(call, names, counts, offset, _PAGE)
    if not sources:
        call.notes.append(
            f"No sources from offset {offset} on. Start again at 0."
            if offset
            else "No source matched. Leave out the query to see them all."
            if query.strip()
            else "There are no sources."
        )
    return {"sources": sources, "next_offset": end if end < len(names) else None}


def _matching(call: ToolCall, query: str, counts: Mapping[str, int]) -> Steps[list[str]]:
    """Those whose name holds the query, then the others by their best passage."""
    wanted = query.strip().casefold()
    named = sorted(name for name in counts if wanted in name.casefold())
    result = yield from tiers.wide_search(call, query, _SEARCHED)
    found = (call.view.labeller.source(hit.passage) for hit in result)
    return list(dict.fromkeys([*named, *(name for name in found if name in counts)]))


def confirmed_sources(
    call: ToolCall, names: Sequence[str], counts: Mapping[str, int], at: int, most: int
) -> Steps[tuple[list[Entry], int]]:
    """Up to `most` of the names from `at` on, and where the next page starts."""
    entries: list[Entry] = []
    while at < len(names) and len(entries) < most:
        batch = names[at : at + most - len(entries)]
        held = yield from _held(call, batch)
        for name in batch:
            if name in held and name in counts:
                entry = {"source": name, "passages": counts[name]}
                if not call.budget.takes(entry):
                    return entries, at
                entries.append(entry)
            at += 1
    return entries, at


def _held(call: ToolCall, names: Sequence[str]) -> Steps[set[str]]:
    """One passage proves a source, so most pages cost one look-up of one id for each."""
    view, start, stop = call.view, 0, 1
    held: set[str] = set()
    while witnesses := [
        each
        for name in names
        if name not in held
        for each in view.catalog.of_source(name, start, stop)
    ]:
        held.update(map(view.labeller.source, (yield from view.current(witnesses)).values()))
        start, stop = stop, 16 * stop
    return held
