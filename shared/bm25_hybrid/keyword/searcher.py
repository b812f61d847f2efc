"""One query's BM25 scores over an index, corrected by what the vector store turns out to hold."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import compress, repeat

import numpy as np

from .. import checks
from ..passage import Passage
from ..query.model import LIGHT
from ..results import Hit, SearchResult, Status
from ..segments.memory import MemorySnapshot
from ..segments.segment import Segment, field_texts
from ..segments.settings import Scoring, Settings
from ..segments.snapshot import Part
from .reader import Reader
from .scorer import Scorer
from .weight import Weight


class Searcher:
    has_included = False
    """Some passage was scored on the spot, as the index lacks it or has an older version."""

    def __init__(self, text: str, reader: Reader) -> None:
        self.analyzer = reader.settings.analyzer
        self.query = self.analyzer.parse(text)
        self.plan = Weight(self.query, reader)
        self.size = reader.snapshot.size
        """How many passages the whole index has."""
        self.admitted = reader.live_count
        """How many of them the filter admits."""
        self._layers = [Scorer(reader, self.plan, self.plan.holders)]
        self._indexed: dict[str, Passage | None] = {}

    @property
    def corpus(self) -> Scorer:
        """The index's own layer."""
        return self._layers[0]

    @property
    def version(self) -> str | None:
        """The name of the index's version, if it has one."""
        return self.corpus.reader.settings.version

    def indexed(self, id: str) -> Passage | None:
        """The passage as the index has it, admitted or not. It outlasts a file's transaction."""
        if id not in self._indexed:
            snapshot = self.corpus.reader.snapshot
            (row,) = snapshot.rows([id])
            self._indexed[id] = None if row is None else snapshot.passages([row])[0]
            self.corpus.passages(list(self.corpus.rows([id]).values()))
        return self._indexed[id]

    def locate(self, ids: Collection[str]) -> dict[str, tuple[Scorer, int]]:
        return {id: (layer, row) for layer in self._layers for id, row in layer.shown(ids).items()}

    def hide(self, ids: Collection[str]) -> None:
        """Leave out passages that the store no longer has, or that now fail the filter."""
        for layer in self._layers:
            if rows := layer.rows(ids):
                layer.hide(list(rows.values()))

    def stale(self, passages: Collection[Passage]) -> list[Passage]:
        """Those that are not here, or not as they are now."""
        ids = [passage.id for passage in passages]
        held: dict[str, Passage] = {}
        for layer in self._layers:
            rows = layer.shown(ids)
            held.update(zip(rows, layer.passages(list(rows.values())), strict=True))
        scoring = self.corpus.reader.scoring
        return [each for each in passages if not _scores_alike(held.get(each.id), each, scoring)]

    def include(self, passages: Collection[Passage]) -> bool:
        """Score on the spot those that the index lacks or has stale, and say if there were any."""
        if not (fresh := self.stale(passages)):
            return False
        self.hide([passage.id for passage in fresh])
        corpus = self.corpus.reader
        self._layers.append(scorer_of(fresh, self.plan, corpus.settings, corpus.average))
        self.has_included = True
        return True

    def has_content_match(self) -> bool:
        """Nearly every Chinese passage shares a character with any question: that is no match."""
        return any(layer.has_content_match() for layer in self._layers)

    def top_k(self, count: int, remember: bool = True) -> tuple[list[Passage], list[float]]:
        """Ties break on the text's checksum, then on the id.

        The passages may be the index's own objects: copy one before it leaves the core.
        """
        passages: list[Passage] = []
        scores: list[float] = []
        checksums: list[int] = []
        for layer in self._layers if self.has_content_match() else ():
            rows, own_scores, own_checksums = layer.best(count)
            passages += layer.passages(rows) if remember else layer.reader.passages(rows)
            scores += own_scores
            checksums += own_checksums
        if len(self._layers) > 1 or len(set(checksums)) < len(checksums):
            order = sorted(
                range(len(scores)), key=lambda at: (-scores[at], checksums[at], passages[at].id)
            )
            return [passages[at] for at in order[:count]], [scores[at] for at in order[:count]]
        return passages, scores

    def scores(self, ids: Iterable[str]) -> dict[str, float]:
        """The scores of those that are hits."""
        ids = list(ids)
        found: dict[str, float] = {}
        for layer in self._layers if self.has_content_match() else ():
            shown = layer.shown(ids)
            rows = np.fromiter(shown.values(), np.intp, len(shown))
            scored = zip(shown, layer.scores(rows).tolist(), strict=True)
            found.update(compress(scored, layer.sums.matched.take(rows).tolist()))
        return {id: found[id] for id in ids if id in found} if len(self._layers) > 1 else found

    def rank(self, score: float) -> int:
        every = (layer.scores(layer.sums.matched.nonzero()[0]) for layer in self._layers)
        return 1 + sum(int(np.count_nonzero(scores > score)) for scores in every)

    def strength(self, id: str, score: float) -> float:
        """A hit's score, as a share of what a full match would score."""
        if self.corpus.reader.boosts is not None:
            # Metadata boosts say nothing about how well the words match.
            layer, row = self.locate([id])[id]
            score = layer.sums.at(np.array([row])).item()
        return max(score / self.plan.ideal, 0.0) if self.plan.ideal > 0 else 1.0

    def unindexed(self) -> list[str]:
        """The query's content words that no admitted passage of the index holds as typed."""
        query, plan = self.query, self.plan
        content = (at for at, word in enumerate(query.words) if word.use < LIGHT)
        return query.typed([at for at in content if not plan.holders[plan.starts[at]].size])

    def missing(self) -> tuple[str, ...]:
        """The query's content words that no visible passage holds, nor a synonym of them."""
        query, plan = self.query, self.plan
        lacking = [at for at, word in enumerate(query.words) if word.use < LIGHT]
        for layer in self._layers:
            holders, visible = layer.holders, layer.visible
            lacking = [at for at in lacking if not holders[plan.starts[at]].is_in(visible)]
            if plan.groups or query.covered:
                lacking = [
                    at
                    for at in lacking
                    if not any(holders[start].is_in(visible) for start in plan.stand_ins(at))
                ]
        return tuple(query.typed(lacking))


def reader_of(passages: list[Passage], settings: Settings, average: float | None = None) -> Reader:
    """A few passages, indexed for one search."""
    parts = [Part.of(Segment.build(passages, settings))] if passages else []
    return Reader(MemorySnapshot(parts, settings), settings, average)


def scorer_of(passages: list[Passage], plan: Weight, settings: Settings, average: float) -> Scorer:
    """A few passages, scored as if the plan's corpus held them."""
    reader = reader_of(passages, settings, average)
    return Scorer(reader, plan, reader.find(plan.terms))


def _scores_alike(held: Passage | None, passage: Passage, scoring: Scoring) -> bool:
    if held is None or held.text != passage.text:
        return False
    before, now = held.metadata, passage.metadata
    for name, _ in scoring.fields:
        is_same = before.get(name) is now.get(name)
        if not is_same and field_texts(held, name) != field_texts(passage, name):
            return False
    boosts = scoring.metadata_boosts
    return not boosts or all(each.admits(before) == each.admits(now) for each, _ in boosts)


# BM25 alone, from matches to a result.


def keyword_hits(searcher: Searcher, count: int, remember: bool = True) -> list[Hit]:
    passages, scores = searcher.top_k(count, remember)
    none, zero, ranks = repeat(None), repeat(0.0), range(1, count + 1)
    return list(map(Hit, passages, scores, none, none, zero, ranks, scores, scores))


def keyword_result(searcher: Searcher, k: int, min_strength: float) -> SearchResult:
    """All in the reading that made `searcher`."""
    top = keyword_hits(searcher, checks.count("k", k), remember=False)
    strength = searcher.strength(top[0].id, top[0].score) if top else 0.0
    refused = strength < (min_strength and checks.number("min_strength", min_strength))
    status = _status(bool(top), refused, searcher.version)
    return SearchResult([] if refused else top, status, strength, searcher.missing())


@lru_cache
def _status(is_matched: bool, refused: bool, version: str | None) -> Status:
    """A frozen class is slow to make, and safe to share."""
    return Status(
        "unused", "matched" if is_matched else "no match", "bm25", refused=refused, version=version
    )
