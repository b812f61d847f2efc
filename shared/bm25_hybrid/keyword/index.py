"""The in-memory keyword index."""

import copy
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields as dataclass_fields
from dataclasses import replace
from typing import Any, Literal

from .. import checks
from ..analyzer import Analyzer
from ..explain.build import Searched, explain
from ..explain.report import Explanation
from ..filters import Filter, FilterSpec, parse_filter
from ..passage import Passage
from ..results import Hit, SearchResult, Status
from .bm25 import DEFAULT_FIELDS, Scoring, parse_boosts, parse_fields
from .matches import Matches
from .reader import Reader
from .segment import Segment
from .snapshot import Snapshot

INDEX_OPTIONS = ("analyzer", *(each.name for each in dataclass_fields(Scoring)))


class _Contents:
    """The passages, which an index shares with its `with_options` views."""

    def __init__(self, fields: tuple[str, ...], snapshot: Snapshot) -> None:
        self.fields = fields
        self.snapshot = snapshot
        self._writing = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Contents, (self.fields, self.snapshot)

    def edit(self, removed: set[str], added: Segment | None = None) -> int:
        with self._writing:
            before = self.snapshot.size
            self.snapshot = self.snapshot.edited(removed, added)
            return self.snapshot.size - before


class Index:
    """A BM25 index. Threads may search while others write; a write is all or nothing.

    Args:
        analyzer: how text becomes terms.
        k1: how quickly repeating a term stops raising the score.
        b: how much a long passage is marked down, from 0 to 1.
        idf: "lucene", or "okapi" for the scores of rank-bm25's BM25Okapi.
        epsilon: with "okapi", a negative idf becomes this share of the mean idf.
        fields: the metadata keys that are searched, with their weights against the text.
        metadata_boosts: pairs of a filter and a factor for the passages it admits.
    """

    def __init__(
        self,
        *,
        analyzer: Analyzer | None = None,
        k1: float = 1.5,
        b: float = 0.75,
        idf: Literal["lucene", "okapi"] = "lucene",
        epsilon: float = 0.25,
        fields: Mapping[str, float] | None = None,
        metadata_boosts: Iterable[tuple[FilterSpec, float]] = (),
    ) -> None:
        weights = DEFAULT_FIELDS if fields is None else parse_fields(fields)
        self._analyzer = Analyzer() if analyzer is None else _checked(analyzer)
        self._scoring = Scoring(k1, b, idf, epsilon, weights, parse_boosts(metadata_boosts))
        self._contents = _Contents(tuple(name for name, _ in weights), Snapshot())
        self._reader: Reader | None = None

    @property
    def analyzer(self) -> Analyzer:
        return self._analyzer

    def __len__(self) -> int:
        return self._contents.snapshot.size

    def __contains__(self, id: object) -> bool:
        return isinstance(id, str) and self._contents.snapshot.row(id) is not None

    def __iter__(self) -> Iterator[Passage]:
        return (passage.copy() for passage in self._contents.snapshot)

    def __repr__(self) -> str:
        return f"<Index of {len(self)} passages>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_reader": None}

    def upsert(self, passages: Iterable[Passage]) -> None:
        """Add passages, replacing those with the same ids. Of two with one id, the last holds."""
        if isinstance(passages, Passage):
            raise TypeError("upsert takes a list of passages: upsert([passage]).")
        batch = {}
        for passage in passages:
            if not isinstance(passage, Passage):
                raise TypeError(f"upsert takes Passage(id, text), not {type(passage).__name__}.")
            batch[passage.id] = passage.copy()
        if batch:
            segment = Segment.build(list(batch.values()), self._analyzer, self._contents.fields)
            self._contents.edit(set(batch), segment)

    def delete(self, ids: Iterable[str]) -> int:
        """Remove passages, and return how many there were. Unknown ids are skipped."""
        return -self._contents.edit(set(_id_list(ids)))

    def get(self, ids: Iterable[str]) -> list[Passage]:
        """Copies of passages, in the order asked for. Unknown ids are skipped."""
        snapshot = self._contents.snapshot
        rows = map(snapshot.row, _id_list(ids))
        return [snapshot.passage(row).copy() for row in rows if row is not None]

    def search(
        self, query: str, k: int = 5, *, filter: FilterSpec | None = None, min_strength: float = 0.0
    ) -> SearchResult:
        """The best `k` passages that match; none if the best is weaker than `min_strength`."""
        return _result(self.match(query, parse_filter(filter)), k, min_strength)

    def explain(
        self,
        query: str,
        expected: str | None = None,
        *,
        k: int = 5,
        filter: FilterSpec | None = None,
        min_strength: float = 0.0,
    ) -> Explanation:
        """Search, and say what each word gave each hit and why `expected` (an id) was missed."""
        parsed = parse_filter(filter)
        matches = self.match(query, parsed)
        result = _result(matches, k, min_strength)
        passage = next(iter(self.get([] if expected is None else [expected])), None)
        return explain(query, Searched(result, matches, result, parsed), expected, passage)

    def match(self, query: str, filter: Filter | None = None) -> Matches:
        reader = self._reader
        if reader is None or reader.snapshot is not self._contents.snapshot:
            reader = self._reader = Reader(self._contents.snapshot, self._scoring)
        return Matches(query, self._analyzer, reader, filter)

    def with_options(self, **options: Any) -> "Index":
        """A view of the same passages with other settings. Nothing is indexed again."""
        checks.known(options, INDEX_OPTIONS)
        view = self._configured(options)
        unindexed = [name for name, _ in view._scoring.fields if name not in self._contents.fields]
        if unindexed or not view._analyzer.indexes_like(self._analyzer):
            what = f"the field {unindexed[0]!r}" if unindexed else "this language or tokenizer"
            raise ValueError(
                f"The passages were not indexed with {what}. Build a new index with it."
            )
        return view

    def emptied(self, **options: Any) -> "Index":
        """A new, empty index with these settings."""
        index = self._configured(options)
        index._contents = _Contents(tuple(name for name, _ in index._scoring.fields), Snapshot())
        return index

    def _configured(self, options: dict[str, Any]) -> "Index":
        index = copy.copy(self)
        if (analyzer := options.pop("analyzer", None)) is not None:
            index._analyzer = _checked(analyzer)
        if (weights := options.pop("fields", None)) is not None:
            options["fields"] = parse_fields(weights)
        if "metadata_boosts" in options:
            options["metadata_boosts"] = parse_boosts(options["metadata_boosts"])
        index._scoring = replace(self._scoring, **options)
        return index


def keyword_hits(matches: Matches, count: int) -> list[Hit]:
    """They hold the index's own passages."""
    return [
        Hit(passage, score, None, None, 0.0, rank, score, score)
        for rank, (passage, score) in enumerate(matches.top(count), start=1)
    ]


def _result(matches: Matches, k: int, min_strength: float) -> SearchResult:
    top = keyword_hits(matches, checks.count("k", k))
    strength = matches.strength(hit.id for hit in top[:1])
    refused = strength < checks.number("min_strength", min_strength)
    status = Status("unused", "matched" if top else "no match", "bm25", refused=refused)
    hits = [] if refused else [replace(hit, passage=hit.passage.copy()) for hit in top]
    return SearchResult(hits, status, strength, matches.missing())


def _checked(analyzer: object) -> Analyzer:
    if not isinstance(analyzer, Analyzer):
        raise TypeError(
            f"analyzer must be an Analyzer, not {type(analyzer).__name__}. "
            "For your own function, pass Analyzer(tokenizer=function)."
        )
    return analyzer


def _id_list(ids: Iterable[str]) -> list[str]:
    if isinstance(ids, str):
        raise TypeError(f"Give a list of ids: [{ids!r}].")
    listed = list(ids)
    for id in listed:
        if not isinstance(id, str):
            raise TypeError(f"An id must be a string, not {id!r}.")
    return listed
