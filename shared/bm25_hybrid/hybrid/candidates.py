"""The candidates of one search, joined and fused, and redone when the store corrects the index."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from ..errors import ClusterUnavailableError
from ..index.base import KeywordIndex
from ..index.embedded import Index
from ..keyword.reader import Reader
from ..keyword.searcher import Searcher, keyword_hits, reader_of
from ..observing import Stopwatch
from ..passage import Passage, describes
from ..results import Hit, SearchResult, Status
from ..stores.fetch import Fetched
from ..stores.mirror import Mirror
from ..stores.protocol import VectorHit
from .fusion import KeywordSide, fuse, ranks
from .rerank import Scores

if TYPE_CHECKING:
    from .pipeline import Pipeline


_logger = logging.getLogger("bm25_hybrid")


class Candidates:
    hits: list[Hit]
    """Best first."""
    keyword: KeywordSide
    """What was fused with the vector hits."""

    def __init__(
        self, pipeline: "Pipeline", text: str, watch: Stopwatch, expected: str | None = None
    ) -> None:
        self.fetched: Fetched | None = None
        """The vector side's answer, if it was asked and gave one."""
        self.failure: Literal["timeout", "error"] | None = None
        self.index_size = 0
        self.version: str | None = None
        self.is_behind = False
        """The refresher's word on whether the index lags behind the store."""
        self._pipeline = pipeline
        self._text = text
        self._watch = watch
        self._expected = expected
        self._searcher: Searcher | None = None
        self._stored: dict[str, Passage] = {}
        """The passages that the store has shown, as it holds them."""
        self._hidden: set[str] = set()
        self._most = pipeline.options.k
        self._is_index_down = False
        self._has_admitted = False

    @property
    def searcher(self) -> Searcher:
        assert self._searcher is not None
        return self._searcher

    @property
    def _vector(self) -> list[VectorHit]:
        return self.fetched.hits if self.fetched else []

    @property
    def _vector_only(self) -> str | None:
        if self._is_index_down:
            return "the keyword index did not answer"
        return None if self.failure else _why_vector_only(self._pipeline)

    @property
    def has_met_newer(self) -> bool:
        """Whether the store has shown a passage that the index should have, and lacks."""
        mirror = self._pipeline.mirror
        if not self._pipeline.has_index or mirror.is_chosen or self._is_index_down:
            return False
        return self.searcher.has_included if self._has_admitted else bool(self._stored)

    def lacking(self) -> list[str]:
        """The query's content words that the index does not hold."""
        return [] if self._is_index_down else self.searcher.unindexed()

    def prepare(self) -> None:
        """The part of the keyword side that need not wait for the vector side."""
        if self._pipeline.has_index and isinstance(index := self._pipeline.index, Index):
            with index._reading(self._pipeline.filter) as reader:
                self._match(reader)

    def rank(self) -> None:
        """A file stays open for reading only inside this call, never while a store is awaited."""
        self._stored = {hit.passage.id: hit.passage for hit in self._vector} | self._stored
        rejected = [hit.passage for hit in self.fetched.rejected] if self.fetched else []
        self._hidden.update(passage.id for passage in rejected)
        index = self._pipeline.index
        if isinstance(index, Index):
            with index._reading(self._pipeline.filter) as reader:
                settings = reader.settings
                self.index_size, self.version = reader.snapshot.size, settings.version
                self._has_admitted = bool(reader.live_count)
                if self._has_admitted:
                    self._match(reader)
                    return self._rank_with_index(rejected)
        else:
            settings = index._known_settings
            if not self._is_index_down and self._has_admitted:
                try:
                    return self._rank_with_index(rejected)
                except ClusterUnavailableError as error:
                    self.do_without_index(error)
        # Statistics from the candidates re-rank about as well as a corpus's.
        with self._watch.stage("bm25"):
            self._searcher = Searcher(self._text, reader_of(list(self._stored.values()), settings))
        with self._watch.stage("fuse"):
            return self._fuse()

    def use(self, searcher: Searcher) -> None:
        """Take a remote index's answer."""
        self._searcher, self._has_admitted = searcher, bool(searcher.admitted)
        self.index_size, self.version = searcher.size, searcher.corpus.reader.settings.version

    def do_without_index(self, error: ClusterUnavailableError) -> None:
        """Go on with the vector side's hits alone, if there are any and the user accepts that."""
        if self.fetched is None or self._pipeline.options.on_index_error == "raise":
            raise error
        self._is_index_down = True
        _logger.warning("The keyword index failed; answering from the vector side. %s", error)

    def unconfirmed(self, count: int) -> list[str]:
        """Those of the best `count` that the store could vouch for and has not."""
        return [
            hit.id
            for hit in self.hits[:count]
            if hit.id not in self._stored and self._pipeline.mirror.can_confirm(hit.passage)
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
        self._hidden.update(id for id in ids if id not in kept)
        if len(kept) < len(ids) or self.searcher.stale(kept.values()):
            self.rank()

    @property
    def is_refused(self) -> bool:
        return self._strength < self._pipeline.options.min_strength

    def finalists(self) -> list[Passage]:
        """Copies for the reranker, as the store holds them."""
        hits = [] if self.is_refused else self.hits[: self._pipeline.options.finalists]
        return [(self._stored.get(hit.id) or hit.passage).copy() for hit in hits]

    def rerank(self, scores: Scores) -> None:
        finalists = self.hits[: len(scores)]
        for rank, (hit, score) in enumerate(zip(finalists, scores, strict=True), start=1):
            hit.fused_rank, hit.rerank_score = rank, score
        finalists.sort(key=lambda hit: (hit.rerank_score is None, -hit.final_score))
        self.hits[: len(scores)] = finalists
        self._most = min(self._most, sum(score is not None for score in scores))

    def result(self) -> SearchResult:
        pipeline, refused = self._pipeline, self.is_refused
        top = [] if refused else self.hits[: self._most]
        has_vectors = pipeline.source is not None and not self.failure
        matched: Literal["matched", "no match"] = "matched" if self._is_matched else "no match"
        status = Status(
            vector=self.failure or ("answered" if self.fetched else "unused"),
            bm25="unavailable" if self._is_index_down else matched,
            candidates="vector" if self._vector_only else "union" if has_vectors else "bm25",
            reason=self._vector_only,
            confirmed=pipeline.mirror.store is None or all(hit.id in self._stored for hit in top),
            shortfall=self.fetched.shortfall if self.fetched else 0,
            refused=refused,
            version=self.version,
            behind=self.is_behind or self.has_met_newer,
        )
        hits = [hit.of(self._stored[hit.id]) if hit.id in self._stored else hit for hit in top]
        missing = () if status.behind else self.searcher.missing()
        return SearchResult(hits, status, self._strength, missing)

    def _match(self, reader: Reader) -> None:
        # After a write in between, start again, so that all of a search sees one state.
        if self._searcher is None or self._searcher.corpus.reader.snapshot is not reader.snapshot:
            with self._watch.stage("bm25"):
                self._searcher = Searcher(self._text, reader)

    def _rank_with_index(self, rejected: list[Passage]) -> None:
        with self._watch.stage("fuse"):
            self._join(rejected)
            self._fuse()

    def _join(self, rejected: list[Passage]) -> None:
        pipeline, searcher = self._pipeline, self.searcher
        shown = [hit.passage for hit in self._vector] + rejected
        if shown and pipeline.mirror.joins_by_content:
            self._hidden.update(match_by_content(shown, pipeline.index, pipeline.mirror))
        searcher.hide(self._hidden)
        searcher.include(self._stored.values())
        if self._expected:
            searcher.indexed(self._expected)

    def _fuse(self) -> None:
        source, options = self._pipeline.source, self._pipeline.options
        if source is None:
            # Twice as many, so that there are runners-up to confirm.
            self.hits = keyword_hits(self.searcher, 2 * options.finalists)
            best = self.hits[0] if self.hits else None
            self._strength = self.searcher.strength(best.id, best.score) if best else 0.0
            self._is_matched = bool(self.hits)
            return
        self.keyword = keyword = self._keyword_side()
        self._strength, self._is_matched = keyword.strength, bool(keyword.scores)
        self.hits = fuse(self._vector, source.is_distance, keyword, options)
        if not options.vector_weight and not self._vector_only:
            self.hits = [hit for hit in self.hits if hit.id in keyword.scores]

    def _keyword_side(self) -> KeywordSide:
        options = self._pipeline.options
        scores = self.searcher.scores(hit.passage.id for hit in self._vector)
        if self._vector_only:
            top: list[Passage] = []
            ordered = sorted(scores.items(), key=lambda each: -each[1])
            is_full = len(scores) == len(self._vector)
        else:
            top, top_scores = self.searcher.top_k(options.width)
            ordered = list(zip([each.id for each in top], top_scores, strict=True))
            scores.update(ordered)
            is_full = len(top) == options.width
        lowest = ordered[-1][1] if ordered else 0.0
        return KeywordSide(
            top,
            scores,
            ranks(ordered),
            lowest if is_full else min(lowest, 0.0),
            self.searcher.strength(*ordered[0]) if ordered else 0.0,
        )


def _why_vector_only(pipeline: "Pipeline") -> str | None:
    if pipeline.source is None:
        return None
    if pipeline.source.restriction:
        return pipeline.source.restriction
    if pipeline.options.candidates == "vector":
        return 'candidates="vector"'
    return None if pipeline.options.bm25_weight else "bm25_weight is 0"


# Join the two sides by content, for indexed passages whose store ids are not known.


def match_by_content(hits: Sequence[Passage], index: KeywordIndex, mirror: Mirror) -> list[str]:
    """The indexed passages that these hits are, under other ids."""
    taken = {hit.id for hit in hits}
    by_text = defaultdict(list)
    # The fullest description of a hit is the likeliest to be it.
    for passage in sorted(
        index._with_texts(hit.text for hit in hits), key=lambda each: -len(each.metadata)
    ):
        by_text[passage.text].append(passage)
    twins = []
    for hit in hits:
        same = by_text[hit.text]
        if not any(each.id == hit.id for each in same):
            free = (each for each in same if each.id not in taken and not mirror.can_confirm(each))
            if twin := next((each for each in free if describes(each, hit)), None):
                taken.add(twin.id)
                twins.append(twin.id)
    return twins
