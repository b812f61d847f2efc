"""One query's BM25 scores over an index, corrected by what the vector store turns out to hold."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..filters import Filter
from ..passage import Passage
from ..query.model import LIGHT
from ..storage.memory import MemorySnapshot
from .layer import Layer
from .reader import Reader
from .segment import Segment, field_texts
from .settings import Settings
from .snapshot import Part
from .weighting import Plan


class Match(NamedTuple):
    passage: Passage
    """It may be the index's own object: copy it before it leaves the core."""
    score: float


class Matches:
    def __init__(self, text: str, reader: Reader, filter: Filter | None) -> None:
        self.analyzer = reader.settings.analyzer
        self.query = self.analyzer.parse(text)
        self.plan = Plan(self.query, reader)
        self.size = reader.snapshot.size
        """How many passages the index has."""
        visible = None if filter is None else reader.snapshot.mask(filter)
        self._layers = [Layer(reader, self.plan, self.plan.weighted, visible)]

    @property
    def corpus(self) -> Layer:
        """The index's own layer."""
        return self._layers[0]

    def indexed(self, id: str) -> Passage | None:
        """The passage as the index has it, visible or not."""
        return next(iter(self.corpus.passages(list(self.corpus.rows([id]).values()))), None)

    def locate(self, ids: Collection[str]) -> dict[str, tuple[Layer, int]]:
        return {
            id: (layer, row)
            for layer in self._layers
            for id, row in layer.rows(ids).items()
            if layer.visible is None or layer.visible[row]
        }

    def hide(self, ids: Collection[str]) -> None:
        """Leave out passages that the store no longer has, or that now fail the filter."""
        for layer in self._layers:
            if rows := layer.rows(ids):
                layer.hide(list(rows.values()))

    def stale(self, passages: Collection[Passage]) -> list[Passage]:
        """Those that are not here, or not as they are now."""
        places = self.locate([passage.id for passage in passages])
        self.corpus.passages([row for layer, row in places.values() if layer is self.corpus])
        return [
            each for each in passages if each.id not in places or not _holds(*places[each.id], each)
        ]

    def include(self, passages: Collection[Passage]) -> bool:
        """Score on the spot those that the index lacks or has stale, and say if there were any."""
        if not (fresh := self.stale(passages)):
            return False
        self.hide([passage.id for passage in fresh])
        corpus = self.corpus.reader
        reader = reader_of(fresh, corpus.settings, corpus.decoder.average)
        weighted = reader.weigh(self.plan.terms, like=self.plan.weighted)
        self._layers.append(Layer(reader, self.plan, weighted, None))
        return True

    def is_real(self) -> bool:
        """Nearly every Chinese passage shares a character with any question: that is no match."""
        return any(layer.is_real() for layer in self._layers)

    def top(self, count: int) -> list[Match]:
        return list(map(Match, *self.ranked(count)))

    def ranked(self, count: int, remember: bool = True) -> tuple[list[Passage], list[float]]:
        """Ties break on the text's checksum, then on the id."""
        passages: list[Passage] = []
        scores: list[float] = []
        checksums: list[int] = []
        for layer in self._layers if self.is_real() else ():
            rows, own_scores, own_checksums = layer.best(count)
            passages += layer.passages(rows) if remember else layer.reader.snapshot.passages(rows)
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
        if not self.is_real():
            return {}
        places = self.locate(list(ids)).items()
        return {id: float(layer.scores[row]) for id, (layer, row) in places if layer.matched[row]}

    def rank(self, score: float) -> int:
        return 1 + sum(int((each.matched & (each.scores > score)).sum()) for each in self._layers)

    def strength(self, ids: Iterable[str]) -> float:
        """The best of these hits' scores, as a share of what a full match would score."""
        # Before metadata boosts, which say nothing about how well the words match.
        plain = [float(layer.plain[row]) for layer, row in self.locate(list(ids)).values()]
        return self._share(max(plain)) if plain else 0.0

    def strength_of(self, score: float, id: str) -> float:
        return self._share(score) if self.corpus.reader.boosts is None else self.strength([id])

    def _share(self, score: float) -> float:
        return max(score / self.plan.ideal, 0.0) if self.plan.ideal > 0 else 1.0

    def missing(self) -> tuple[str, ...]:
        """The query's content words that no visible passage holds, nor a synonym of them."""
        query, plan = self.query, self.plan
        lacking = [at for at, word in enumerate(query.words) if word.use < LIGHT]
        for layer in self._layers:
            weighted, visible = layer.weighted, layer.visible
            lacking = [at for at in lacking if not weighted[plan.starts[at]].is_in(visible)]
            if plan.groups or query.covered:
                lacking = [
                    at
                    for at in lacking
                    if not any(weighted[start].is_in(visible) for start in plan.stand_ins(at))
                ]
        return tuple(query.typed(lacking))


def reader_of(passages: list[Passage], settings: Settings, average: float | None = None) -> Reader:
    """A few passages, indexed for one search."""
    parts = [Part.of(Segment.build(passages, settings))] if passages else []
    return Reader(MemorySnapshot(parts, settings), settings, average)


def _holds(layer: Layer, row: int, passage: Passage) -> bool:
    """Whether the row would score as `passage` does."""
    (held,), scoring = layer.passages([row]), layer.reader.scoring
    return (
        held.text == passage.text
        and all(field_texts(held, name) == field_texts(passage, name) for name, _ in scoring.fields)
        and all(
            each.admits(held.metadata) == each.admits(passage.metadata)
            for each, _ in scoring.metadata_boosts
        )
    )
