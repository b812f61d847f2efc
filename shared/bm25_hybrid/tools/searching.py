"""The `search` and `list` tools, and the paging of their rankings.

The first `fetch_k` results are the retriever's own ranking. Then come the new hits of searches 4
and 16 times as wide, up to 1,000 results, and last the copies of their texts. A reranker's results
come first, and any that it dropped come later. `max_per_source` holds across pages. Every ranked
result is confirmed in the store, so the look-up is larger than a retriever's.

Within a run, writes do not move a ranking until offset 0 is asked for again. Otherwise a page
leaves out what the agent's earlier pages held.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..hybrid.driver import Steps
from ..hybrid.pipeline import Pipeline
from ..hybrid.search import Search
from ..passage import Passage
from ..results import Hit, SearchResult
from .call import BEHIND, Entry, ToolCall
from .labels import NO_SOURCE, line

_MOST_MISSING = 8
_OFFERED_SOURCES = 10
_PAGE = 20
_SEARCHED = 200

DEEPEST = 1000
_GROWTH = 4


class Ranking(NamedTuple):
    """A ranking that can be extended without changing what came before.

    Fused scores shift when the fetch widens, so a deeper search cannot simply be sliced. The first
    tier is the retriever's own best `fetch_k`; each further one searches four times as wide, and
    adds only what is new. Tiers do not depend on the offset, so calls that share no run agree.
    Copies follow the last tier.
    """

    hits: tuple[Hit, ...]
    width: int
    """How wide the last tier searched, or 0 while it holds only the reranker's finalists."""
    latest: SearchResult
    """The search for the last tier."""
    is_exhausted: bool
    """Whether a wider search would find no more."""

    @property
    def can_grow(self) -> bool:
        return not self.is_exhausted and self.width < DEEPEST


def first_tier(call: ToolCall, query: str) -> Steps[Ranking]:
    """The ranking that the retriever's own search gives."""
    options = call.view.pipeline.options
    if options.reranker is None:
        return (yield from _tier(call, query, (), options.width))
    # It reads no more than in any other search. The rest follow in the fused order.
    search = Search(_pipeline(call, k=options.finalists), call.question(query))
    result = yield from search.observed()
    return Ranking(_joined(search, result, with_copies=False), 0, result, False)


def next_tier(call: ToolCall, query: str, ranking: Ranking) -> Steps[Ranking]:
    """The ranking extended by what a wider search adds."""
    width = min(_GROWTH * ranking.width, DEEPEST) or call.view.pipeline.options.width
    # Diversity is costly over many hits, and does its work on the first pages.
    return _tier(call, query, ranking.hits, width, diversity=0.0)


def _tier(
    call: ToolCall, query: str, earlier: Sequence[Hit], width: int, **options: object
) -> Steps[Ranking]:
    pipeline = _pipeline(call, fetch_k=width, reranker=None, **options)
    search = Search(pipeline, call.question(query), is_paged=True)
    result = yield from search.observed()
    ranking = Ranking((), width, result, len(search.eligible) < width)
    known = {hit.id for hit in earlier}
    hits = [*earlier, *(hit for hit in result if hit.id not in known)]
    return ranking._replace(hits=_joined(search, hits, with_copies=not ranking.can_grow))


def _joined(search: Search, hits: Sequence[Hit], with_copies: bool) -> tuple[Hit, ...]:
    """The hits of several tiers, under the rules for the hits of one search."""
    selector = search.pipeline.selector([hit.shared for hit in hits], search.searcher)
    places = selector.select(range(len(hits)), len(hits))
    return tuple(hits[place.position] for place in places if with_copies or not place.is_repeat)


def wide_search(call: ToolCall, query: str, width: int) -> Steps[SearchResult]:
    """The fused top `width` and their copies, in the order of their scores alone."""
    pipeline = _pipeline(call, fetch_k=width, reranker=None, max_per_source=None, diversity=0.0)
    return Search(pipeline, call.question(query), is_paged=True).observed()


def _pipeline(call: ToolCall, **options: object) -> Pipeline:
    """The call's pipeline with these options, and with the tools' own idea of a source."""

    def source_of(passage: Passage) -> str | None:
        source = call.view.labeller.source(passage)
        return None if source == NO_SOURCE else source

    pipeline = call.view.pipeline
    return replace(pipeline, options=pipeline.options.updated(**options), source_of=source_of)


def search(call: ToolCall, query: str, offset: int = 0) -> Steps[dict[str, Any]]:
    """The `search` tool: a page of hits, what was searched, and advice on what to do next."""
    # Outside a run the ranking is made afresh, and a write may have moved it. So a page is the best
    # of what the conversation's earlier pages lack.
    seen = call.memory.paged((f"{call.prefix}search", query), offset)
    shown, end, ranking = yield from _page(call, query, offset, seen)
    entries = [made for made, _ in shown]
    has_more = end < len(ranking.hits) or ranking.can_grow
    reply = {
        "passages": entries,
        "next_offset": (offset + len(shown) if seen else end) if has_more else None,
        "coverage": _coverage(call, ranking, len(entries)),
    }
    _advise(call, ranking, entries, offset, has_more)
    if call.memory.is_fruitless(made["id"] for made in entries):
        reply |= yield from _offer_sources(call)
    call.show(shown)
    call.scores.update((hit.id, hit.final_score) for hit in ranking.hits)
    return reply


def _page(
    call: ToolCall, query: str, offset: int, seen: Collection[str]
) -> Steps[tuple[list[tuple[Entry, Passage]], int, Ranking]]:
    """The entries of one page, the offset after them, and the ranking that they come from.

    A passage that has gone keeps its place in the ranking, so that no offset moves.
    """
    k, key = call.view.pipeline.options.k, ("search", query)
    ranking: Ranking | None = call.memory.frozen(key) if offset else None
    # Hits that an earlier call ranked need the store's word again.
    old = len(ranking.hits) if ranking else 0
    ranking = ranking or (yield from first_tier(call, query))
    shown: list[tuple[Entry, Passage]] = []
    position, has_room = 0 if seen else offset, True
    while has_room and len(shown) < k:
        if position >= len(ranking.hits):
            if not ranking.can_grow:
                break
            ranking = yield from next_tier(call, query, ranking)
            continue
        # With runners-up, so that losing one seldom costs a second look-up.
        stop = min(position + 2 * k, old) if position < old else position + k
        batch = [hit.passage for hit in ranking.hits[position:stop]]
        held = {passage.id: passage for passage in batch}
        if position < old:
            held = yield from _still_held(call, query, batch, ranking.width)
        for ranked in batch:
            passage = held.get(ranked.id)
            if passage and not (seen and call.view.labeller.label(passage).id in seen):
                made = _entry(call, query, passage)
                if not (has_room := len(shown) < k and call.budget.takes(made)):
                    break
                shown.append((made, passage))
            position += 1
    call.memory.freeze(key, ranking)
    return shown, position, ranking


def _still_held(
    call: ToolCall, query: str, passages: Sequence[Passage], width: int
) -> Steps[dict[str, Passage]]:
    """The passages of an earlier page's ranking that the store still holds, by id."""
    if all(map(call.view.pipeline.mirror.can_confirm, passages)):
        return (yield from call.view.current([passage.id for passage in passages]))
    # Without a look-up by id, only a search can tell. It is wider, as new hits push old ones down.
    width = 2 * max(width, call.view.pipeline.options.width)
    return {hit.id: hit.passage for hit in (yield from wide_search(call, query, width))}


def _entry(call: ToolCall, query: str, passage: Passage) -> Entry:
    """A hit's entry. Of a long passage, it shows the part that best matches the query."""
    parts, best = call.budget.parts(passage.text), 0
    if len(parts) > 1:
        index = call.view.pipeline.index._empty_copy()
        index.upsert(Passage(str(number), text) for number, text in enumerate(parts))
        best = next((int(hit.id) for hit in index.search(query, k=1)), 0)
    return call.entry(passage, parts, best)


def _coverage(call: ToolCall, ranking: Ranking, returned: int) -> dict[str, Any]:
    """How much was searched, and the query's words that were not found there."""
    result, has_index = ranking.latest, call.view.pipeline.has_index
    has_index = has_index and result.status.bm25 != "unavailable"
    sources, passages = call.view.catalog.size() if has_index else (None, None)
    spelled = list(result.read_as.items())[: _MOST_MISSING // 2]
    read_as = {line(typed, 30): line(meant, 30) for typed, meant in spelled}
    # Without an index, nothing is known of the passages that the vector side did not return.
    missing = "words_found_nowhere" if has_index else "words_in_no_candidate"
    return {
        "sources_in_scope": sources,
        "passages_in_scope": passages,
        "passages_returned": returned,
        missing: [line(word, 30) for word in result.missing[:_MOST_MISSING]],
        **({"words_read_as": read_as} if read_as else {}),
        "vector_search": result.status.vector,
    }


def _advise(
    call: ToolCall, ranking: Ranking, entries: list[Entry], offset: int, has_more: bool
) -> None:
    """Add a note for each way in which this page may fall short."""
    status, note = ranking.latest.status, call.notes.append
    if status.is_fallback:
        note("The vector search did not answer, so only passages with your words were found.")
    if status.bm25 == "unavailable":
        note("The keyword search did not answer, so a passage with your exact words may be missed.")
    if status.behind:
        note(BEHIND)
    if not status.confirmed:
        call.view.unconfirmed.update(hit.id for hit in ranking.latest)
    if not ranking.hits:
        note(f"Nothing matched{' well enough' if status.refused else ''}. Try other words.")
    elif not entries and offset >= len(ranking.hits):
        note(f"There are {len(ranking.hits)} results, so offset {offset} is past the end.")
    if not has_more and (status.shortfall or not ranking.is_exhausted):
        note("The search goes no deeper. Use more specific words.")
    if call.view.pipeline.has_index and any("part" in made for made in entries):
        note(f"A long passage is shown in part; {call.prefix}neighbors says where to read it all.")


def _offer_sources(call: ToolCall) -> Steps[dict[str, Any]]:
    """Sources to read, for a model whose searches keep returning the same passages."""
    call.notes.append("This search found nothing new: earlier calls returned all that it did.")
    if not call.view.pipeline.has_index:
        call.notes.append("Try quite different words, or answer with what you have.")
        return {}
    call.notes.append(
        f"Choose a source to {call.prefix}read ({call.prefix}list shows them all), "
        "or answer with what you have."
    )
    counts = call.view.catalog.sources()
    sources, _ = yield from confirmed_sources(call, sorted(counts), counts, 0, _OFFERED_SOURCES)
    return {"sources": sources}


def list_sources(call: ToolCall, query: str = "", offset: int = 0) -> Steps[dict[str, Any]]:
    """The `list` tool: a page of source names with their sizes."""
    counts, key = call.view.catalog.sources(), (f"{call.prefix}list", query)
    names = call.memory.frozen(key) if offset else None
    if names is None:
        names = (yield from _matching(call, query, counts)) if query.strip() else sorted(counts)
        if seen := call.memory.paged(key, offset):
            names = [""] * offset + [name for name in names if name not in seen]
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
    """The sources whose name holds the query, and then the others by their best passage."""
    wanted = query.strip().casefold()
    named = sorted(name for name in counts if wanted in name.casefold())
    result = yield from wide_search(call, query, _SEARCHED)
    found = (call.view.labeller.source(hit.passage) for hit in result)
    return list(dict.fromkeys([*named, *(name for name in found if name in counts)]))


def confirmed_sources(
    call: ToolCall, names: Sequence[str], counts: Mapping[str, int], offset: int, most: int
) -> Steps[tuple[list[Entry], int]]:
    """Up to `most` of the sources from `offset` on that still exist, and the next offset."""
    entries: list[Entry] = []
    while offset < len(names) and len(entries) < most:
        batch = names[offset : offset + most - len(entries)]
        held = yield from _held(call, batch)
        for name in batch:
            if name in held and name in counts:
                entry = {"source": name, "passages": counts[name]}
                if not call.budget.takes(entry):
                    return entries, offset
                entries.append(entry)
            offset += 1
    return entries, offset


def _held(call: ToolCall, names: Sequence[str]) -> Steps[set[str]]:
    """The sources of which the store still holds a passage.

    One passage proves a source, so most pages cost one look-up, with one id for each source.
    """
    view, start, stop = call.view, 0, 1
    held: set[str] = set()
    while witnesses := [
        passage.id
        for name in names
        if name not in held
        for passage in view.catalog.of_source(name, start, stop)
    ]:
        held.update(map(view.labeller.source, (yield from view.current(witnesses)).values()))
        start, stop = stop, 16 * stop
    return held
