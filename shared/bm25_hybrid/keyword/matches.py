"""One query's BM25 scores over an index, corrected by what the vector store turns out to hold."""

from collections.abc import Iterable, Mapping, Sequence
from heapq import nsmallest
from typing import NamedTuple

import numpy as np

from ..analyzer import Analyzer
from ..filters import Filter
from ..passage import Passage
from .bm25 import Scores
from .postings import Mask
from .reader import Decoded, Reader, RowNumbers
from .runs import decode_run, runs_of, to_read
from .scoring import holders, score
from .segment import Segment, field_texts
from .snapshot import Part, Snapshot
from .weighting import WeightedQuery, keys_of, weigh


class Match(NamedTuple):
    passage: Passage
    """The index's own object: copy it before it leaves the core."""
    score: float


class Layer:
    """The scores of one reader's rows."""

    def __init__(
        self,
        reader: Reader,
        query: WeightedQuery,
        decoded: Mapping[int, Decoded],
        visible: Mask | None,
    ) -> None:
        self.reader = reader
        self.decoded = decoded
        self.visible = visible
        self.plain, self.matched, self.strong = score(query, decoded, reader.snapshot.width)
        self.scores: Scores = self.plain if reader.boosts is None else self.plain * reader.boosts
        if visible is not None:
            self.matched &= visible

    def shows_any(self, rows: RowNumbers) -> bool:
        return bool(len(rows) and (self.visible is None or self.visible[rows].any()))

    def hide(self, rows: list[int]) -> None:
        visible = np.ones(len(self.matched), bool) if self.visible is None else self.visible.copy()
        visible[rows] = self.matched[rows] = False
        self.visible = visible

    def top(self, count: int) -> list[tuple[float, int, Passage]]:
        """Sort keys of the best rows: the negated score, then what breaks ties."""
        rows = np.flatnonzero(self.matched)
        if not len(rows):
            return []
        scores = self.scores[rows]
        if len(rows) > count:
            rows = rows[scores >= np.partition(scores, -count)[-count]]
        checksums = self.reader.checksums[rows]
        if len(rows) > 4 * count:
            # Many ties at the cut: drop those that lose on checksum without visiting them.
            last = np.lexsort((checksums, -self.scores[rows]))[count - 1]
            kept = (self.scores[rows] > self.scores[rows[last]]) | (checksums <= checksums[last])
            rows, checksums = rows[kept], checksums[kept]
        passages = map(self.reader.snapshot.passage, rows.tolist())
        return list(zip((-self.scores[rows]).tolist(), checksums.tolist(), passages, strict=True))


class Matches:
    def __init__(
        self, text: str, analyzer: Analyzer, reader: Reader, filter: Filter | None
    ) -> None:
        self.analyzer = analyzer
        self._words = words = analyzer.parse(text)
        decoded = reader.read(keys_of(words))
        self._to_read = to_read(words, decoded)
        self._add_runs(reader, decoded)
        self.query = weigh(
            words, lambda key: len(decoded[key].rows), reader.idf, reader.snapshot.size
        )
        visible = None if filter is None else reader.snapshot.mask(filter)
        self._layers = [Layer(reader, self.query, decoded, visible)]

    def _add_runs(self, reader: Reader, decoded: dict[int, Decoded]) -> dict[int, Decoded]:
        for run in runs_of(self._words):
            segmenter = self.analyzer.segmenter if run.key in self._to_read else None
            decoded[run.key] = decode_run(run, decoded, reader, segmenter)
        return decoded

    @property
    def corpus(self) -> Layer:
        """The layer that statistics come from."""
        return self._layers[0]

    def locate(self, id: str) -> tuple[Layer, int] | None:
        for layer in self._layers:
            row = layer.reader.snapshot.row(id)
            if row is not None and (layer.visible is None or layer.visible[row]):
                return layer, row
        return None

    def hide(self, ids: Sequence[str]) -> None:
        """Leave out passages that the store no longer has, or that now fail the filter."""
        for layer in self._layers:
            if rows := [row for id in ids if (row := layer.reader.snapshot.row(id)) is not None]:
                layer.hide(rows)

    def include(self, passages: Iterable[Passage]) -> bool:
        """Score on the spot those that the index lacks or has stale, and say if there were any."""
        fresh = [passage for passage in passages if not self._holds(passage)]
        if not fresh:
            return False
        self.hide([passage.id for passage in fresh])
        corpus = self.corpus.reader
        segment = Segment.build(fresh, self.analyzer, [name for name, _ in corpus.scoring.fields])
        reader = Reader(Snapshot([Part.of(segment)]), corpus.scoring, corpus.average)
        decoded = self._add_runs(reader, reader.read(self.corpus.decoded))
        self._layers.append(Layer(reader, self.query, decoded, None))
        return True

    def _holds(self, passage: Passage) -> bool:
        if (found := self.locate(passage.id)) is None:
            return False
        reader = found[0].reader
        held = reader.snapshot.passage(found[1])
        return (
            held.text == passage.text
            and all(
                field_texts(held, name) == field_texts(passage, name)
                for name, _ in reader.scoring.fields
                if name in held.metadata or name in passage.metadata
            )
            and all(
                filter.admits(held.metadata) == filter.admits(passage.metadata)
                for filter, _ in reader.scoring.metadata_boosts
            )
        )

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
        places = ((id, self.locate(id)) for id in ids)
        return {id: float(at[0].scores[at[1]]) for id, at in places if at and at[0].matched[at[1]]}

    def rank(self, score: float) -> int:
        return 1 + sum(int((each.matched & (each.scores > score)).sum()) for each in self._layers)

    def strength(self, ids: Iterable[str]) -> float:
        """The best of these hits' scores, as a share of what a full match would score."""
        # Before metadata boosts, which say nothing about how well the words match.
        plain = [float(at[0].plain[at[1]]) for at in map(self.locate, ids) if at]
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
            and not any(
                layer.shows_any(holders(member, layer.decoded))
                for layer in self._layers
                for member in group
            )
        )
