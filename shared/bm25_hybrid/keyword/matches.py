"""One query's BM25 scores over an index, corrected by what the vector store turns out to hold."""

from collections.abc import Collection, Iterable
from heapq import nsmallest
from typing import NamedTuple

from ..filters import Filter
from ..passage import Passage
from ..storage.memory import MemorySnapshot
from .layer import Layer
from .reader import Decoded, Reader
from .runs import decode_run, runs_of, to_read
from .scoring import holders
from .segment import Segment, field_texts
from .settings import Settings
from .snapshot import Part
from .weighting import Member, Statistics, keys_of, weigh


class Match(NamedTuple):
    passage: Passage
    """It may be the index's own object: copy it before it leaves the core."""
    score: float


class Matches:
    def __init__(self, text: str, reader: Reader, filter: Filter | None) -> None:
        self.analyzer = reader.settings.analyzer
        self._words = words = self.analyzer.parse(text)
        decoded = reader.read(keys_of(words))
        source = reader.pinned or reader
        counted = source.read(decoded) if reader.pinned else decoded
        self._to_read = to_read(words, counted)
        counts = {key: len(each.rows) for key, each in counted.items()}
        counts |= {
            run.key: len(decode_run(run, counted, source, None).rows) for run in runs_of(words)
        }
        self._add_runs(reader, decoded)
        statistics = Statistics(
            counts.__getitem__,
            lambda key: counts[key] or len(decoded[key].rows),
            source.idf,
            source.snapshot.size,
        )
        self.query = weigh(words, statistics)
        visible = None if filter is None else reader.snapshot.mask(filter)
        self._layers = [Layer(reader, self.query, decoded, visible)]

    def _add_runs(self, reader: Reader, decoded: dict[int, Decoded]) -> dict[int, Decoded]:
        for run in runs_of(self._words):
            segmenter = self.analyzer.segmenter if run.key in self._to_read else None
            decoded[run.key] = decode_run(run, decoded, reader, segmenter)
        return decoded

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
        reader = reader_of(fresh, corpus.settings, corpus.average)
        decoded = self._add_runs(reader, reader.read(self.corpus.decoded))
        self._layers.append(Layer(reader, self.query, decoded, None))
        return True

    def is_real(self) -> bool:
        """Nearly every Chinese passage shares a character with any question: that is no match."""
        return any(layer.shows_any(rows) for layer in self._layers for rows in layer.strong)

    def top(self, count: int) -> list[Match]:
        if not self.is_real():
            return []
        found = [each for layer in self._layers for each in layer.top(count)]
        best = nsmallest(count, found, key=lambda each: (each[0], each[1], each[2].id))
        return [Match(passage, -negated) for negated, _, passage in best]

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
        if not plain:
            return 0.0
        return max(max(plain) / self.query.ideal, 0.0) if self.query.ideal > 0 else 1.0

    def missing(self) -> tuple[str, ...]:
        """The query's content words that no visible passage holds, nor a synonym of them."""
        return tuple(
            group[0].word.text
            for group in self.query.groups
            if not group[0].word.is_function
            and not all(term.optional for term in group[0].word.terms)
            and not any(_shows(layer, group) for layer in self._layers)
        )


def _shows(layer: Layer, group: list[Member]) -> bool:
    cover = group[0].word.covered_by
    if cover and layer.shows_any(layer.decoded[cover].rows):
        return True
    return any(layer.shows_any(holders(member, layer.decoded)) for member in group)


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
