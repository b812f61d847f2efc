"""One hybrid search, written once for sync and async: it yields each call to the store."""

import logging
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import ConfirmationError
from ..keyword.index import keyword_result
from ..keyword.matches import Matches
from ..passage import Passage, has_store_id
from ..results import Hit, SearchResult, Status
from ..vector.fetch import Fetched, fetch
from ..vector.source import VectorQuery, VectorSource
from .fusion import KeywordSide, fuse, ranks

if TYPE_CHECKING:
    from .pipeline import Pipeline

_logger = logging.getLogger("bm25_hybrid")


class Lookup(NamedTuple):
    ids: list[str]


class Outcome(NamedTuple):
    result: SearchResult
    matches: Matches
    candidates: Sequence[Hit]
    """All of them, in their final order."""


Steps = Generator[VectorQuery | Lookup, Any, Outcome]


def search(pipeline: "Pipeline", text: str, context: Any, has_vector: bool) -> Steps:
    source, options = pipeline.source, pipeline.options
    if source is None:
        matches = pipeline.index.match(text, pipeline.filter)
        result = keyword_result(matches, options.k, options.min_strength)
        return Outcome(result, matches, result)

    # Embedding services reject a blank query, and tokenizers a lone surrogate.
    asks_vector = has_vector or bool(text.strip())
    fetched = Fetched([], [], 0)
    if asks_vector:
        clean = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        fetched = yield from fetch(source, VectorQuery(clean, options.width, pipeline.filter, context))

    matches = _join(pipeline, text, fetched)
    reason = _why_vector_only(pipeline, source)
    ranking = _Ranking(pipeline, source, matches, fetched, is_union=reason is None)
    yield from ranking.confirm()

    refused = ranking.keyword.strength < options.min_strength
    top = [] if refused else ranking.hits[: options.k]
    status = Status(
        vector="answered" if asks_vector else "unused",
        bm25="matched" if ranking.keyword.scores else "no match",
        candidates="vector" if reason else "union",
        reason=reason,
        confirmed=all(hit.id in ranking.stored for hit in top),
        shortfall=fetched.shortfall,
        refused=refused,
    )
    hits = [replace(hit, passage=ranking.stored.get(hit.id, hit.passage).copy()) for hit in top]
    result = SearchResult(hits, status, ranking.keyword.strength, matches.missing())
    return Outcome(result, matches, ranking.hits)


def _why_vector_only(pipeline: "Pipeline", source: VectorSource) -> str | None:
    if source.restriction:
        return source.restriction
    if pipeline.options.candidates == "vector":
        return 'candidates="vector"'
    return None if pipeline.options.bm25_weight else "bm25_weight is 0"


def _join(pipeline: "Pipeline", text: str, fetched: Fetched) -> Matches:
    passages = [hit.passage for hit in fetched.hits]
    if not len(pipeline.index):
        # Statistics from the candidates re-rank about as well as a corpus's.
        index = pipeline.index.emptied()
        index.upsert(passages)
        return index.match(text)
    matches = pipeline.index.match(text, pipeline.filter)
    rejected = [hit.passage for hit in fetched.rejected]
    matches.hide([*pipeline.twins.of(passages + rejected), *(each.id for each in rejected)])
    matches.include(passages)
    return matches


class _Ranking:
    """The fused candidates, redone whenever the store corrects the index."""

    def __init__(
        self, pipeline: "Pipeline", source: VectorSource, matches: Matches, fetched: Fetched, is_union: bool
    ) -> None:
        self._pipeline = pipeline
        self._source = source
        self._matches = matches
        self._vector = fetched.hits
        self._is_union = is_union
        self.stored = {hit.passage.id: hit.passage for hit in fetched.hits}
        self._fuse()

    def _fuse(self) -> None:
        options = self._pipeline.options
        scores = self._matches.scores(hit.passage.id for hit in self._vector)
        if self._is_union:
            top = self._matches.top(options.width)
            ordered = [(each.passage.id, each.score) for each in top]
            scores |= ordered
            is_full = len(top) == options.width
        else:
            top = []
            ordered = sorted(scores.items(), key=lambda each: -each[1])
            is_full = len(scores) == len(self._vector)
        lowest = ordered[-1][1] if ordered else 0.0
        self.keyword = KeywordSide(
            [each.passage for each in top],
            scores,
            ranks(ordered),
            lowest if is_full else min(lowest, 0.0),
            self._matches.strength(id for id, _ in ordered[: options.k]),
        )
        self.hits = fuse(self._vector, self._source.is_distance, self.keyword, options)
        if self._is_union and not options.vector_weight:
            self.hits = [hit for hit in self.hits if hit.id in scores]

    def _unconfirmed(self, count: int) -> list[str]:
        return [
            hit.id
            for hit in self.hits[:count]
            if hit.id not in self.stored
            and hit.id not in self._pipeline.twins.ids
            and has_store_id(hit.passage)
        ]

    def confirm(self) -> Generator[Lookup, list[Passage], None]:
        """The store is the truth: look up each finalist that only BM25 found."""
        options, filter = self._pipeline.options, self._pipeline.filter
        reach = options.k
        while self._unconfirmed(options.k):
            # Runners-up go along, so that losing a finalist seldom costs a second call.
            reach *= 2
            ids = self._unconfirmed(reach)
            try:
                found = {passage.id: passage for passage in (yield Lookup(ids))}
            except Exception as error:
                if not options.allow_unconfirmed:
                    raise ConfirmationError(
                        f"Could not check that {self._source.name} still holds the passages that "
                        f"BM25 found ({type(error).__name__}: {error}). Retry, or pass "
                        "allow_unconfirmed=True to accept passages that may have been deleted. "
                        "A store that is bound to one thread needs vector_timeout=None."
                    ) from error
                _logger.warning("Returning unconfirmed passages after %s.", type(error).__name__)
                return
            kept = {
                id: found[id]
                for id in ids
                if id in found and (filter is None or filter.admits(found[id].metadata))
            }
            self.stored |= kept
            self._matches.hide([id for id in ids if id not in kept])
            if self._matches.include(kept.values()) or len(kept) < len(ids):
                self._fuse()
