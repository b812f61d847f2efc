"""The candidates of one search, joined and fused, and redone when the store corrects the index."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from ..keyword.index import keyword_hits
from ..keyword.matches import Matches
from ..passage import Passage
from ..results import Hit, SearchResult, Status
from ..vector.fetch import Fetched
from .fusion import KeywordSide, fuse, ranks

if TYPE_CHECKING:
    from .pipeline import Pipeline


class Candidates:
    hits: list[Hit]
    """Best first."""

    def __init__(self, pipeline: "Pipeline", text: str, fetched: Fetched | None) -> None:
        """`fetched` is None where the vector side was not asked."""
        self._pipeline = pipeline
        self._fetched = fetched
        self._vector = fetched.hits if fetched else []
        self._stored = {hit.passage.id: hit.passage for hit in self._vector}
        self._vector_only = _why_vector_only(pipeline)
        self.matches = self._join(text)
        self._rank()

    def unconfirmed(self, count: int) -> list[str]:
        """Those of the best `count` that the store could vouch for and has not."""
        return [
            hit.id
            for hit in self.hits[:count]
            if hit.id not in self._stored and self._pipeline.can_confirm(hit.passage)
        ]

    def correct(self, ids: list[str], found: Mapping[str, Passage]) -> None:
        """Take the store's word for these ids: gone, changed, or as indexed."""
        filter = self._pipeline.filter
        kept = {
            id: found[id]
            for id in ids
            if id in found and (filter is None or filter.admits(found[id].metadata))
        }
        self._stored |= kept
        self.matches.hide([id for id in ids if id not in kept])
        if self.matches.include(kept.values()) or len(kept) < len(ids):
            self._rank()

    def result(self) -> SearchResult:
        pipeline = self._pipeline
        refused = self._strength < pipeline.options.min_strength
        top = [] if refused else self.hits[: pipeline.options.k]
        status = Status(
            vector="answered" if self._fetched else "unused",
            bm25="matched" if self._is_matched else "no match",
            candidates="vector" if self._vector_only else "union" if pipeline.source else "bm25",
            reason=self._vector_only,
            confirmed=pipeline.store is None or all(hit.id in self._stored for hit in top),
            shortfall=self._fetched.shortfall if self._fetched else 0,
            refused=refused,
        )
        hits = [replace(hit, passage=self._stored.get(hit.id, hit.passage).copy()) for hit in top]
        return SearchResult(hits, status, self._strength, self.matches.missing())

    def _join(self, text: str) -> Matches:
        index, passages = self._pipeline.index, list(self._stored.values())
        if not len(index):
            # Statistics from the candidates re-rank about as well as a corpus's.
            index = index.emptied()
            index.upsert(passages)
            return index.match(text)
        matches = index.match(text, self._pipeline.filter)
        rejected = [hit.passage for hit in self._fetched.rejected] if self._fetched else []
        matches.hide(
            [*self._pipeline.twins.of(passages + rejected), *(each.id for each in rejected)]
        )
        matches.include(passages)
        return matches

    def _rank(self) -> None:
        source, options = self._pipeline.source, self._pipeline.options
        if source is None:
            # Twice k, so that there are runners-up to confirm.
            self.hits = keyword_hits(self.matches, 2 * options.k)
            self._strength = self.matches.strength(hit.id for hit in self.hits[:1])
            self._is_matched = bool(self.hits)
            return
        keyword = self._keyword_side()
        self._strength, self._is_matched = keyword.strength, bool(keyword.scores)
        self.hits = fuse(self._vector, source.is_distance, keyword, options)
        if not options.vector_weight and not self._vector_only:
            self.hits = [hit for hit in self.hits if hit.id in keyword.scores]

    def _keyword_side(self) -> KeywordSide:
        options = self._pipeline.options
        scores = self.matches.scores(hit.passage.id for hit in self._vector)
        if self._vector_only:
            top = []
            ordered = sorted(scores.items(), key=lambda each: -each[1])
            is_full = len(scores) == len(self._vector)
        else:
            top = self.matches.top(options.width)
            ordered = [(each.passage.id, each.score) for each in top]
            scores.update(ordered)
            is_full = len(top) == options.width
        lowest = ordered[-1][1] if ordered else 0.0
        return KeywordSide(
            [each.passage for each in top],
            scores,
            ranks(ordered),
            lowest if is_full else min(lowest, 0.0),
            self.matches.strength(id for id, _ in ordered[:1]),
        )


def _why_vector_only(pipeline: "Pipeline") -> str | None:
    if pipeline.source is None:
        return None
    if pipeline.source.restriction:
        return pipeline.source.restriction
    if pipeline.options.candidates == "vector":
        return 'candidates="vector"'
    return None if pipeline.options.bm25_weight else "bm25_weight is 0"
