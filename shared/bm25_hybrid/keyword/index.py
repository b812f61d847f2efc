"""The keyword index, in memory or in a file."""

import copy
import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any, Literal, Self

import numpy as np

from .. import checks
from ..analyzer import Analyzer
from ..explain.build import Searched, explain
from ..explain.report import Explanation
from ..filters import FilterSpec, parse_filter, parse_scope
from ..passage import Passage, copy_value
from ..progress import progress
from ..results import SearchResult
from ..storage.base import Storage
from ..storage.codec import encode_metadata
from ..storage.memory import MemoryStorage
from ..storage.opening import open_file
from .matches import Matches
from .reader import Reader
from .search import keyword_result
from .segment import MOST_SEGMENT_ROWS, MOST_SEGMENT_UNITS, Segment, batches, checksum
from .settings import Settings
from .versions import Versions


class Index(Versions):
    """A BM25 index. A write is all or nothing, and a search sees one state.

    Args:
        path: a file to open or create; None keeps the index in memory. A file remembers the
            settings below, so it reopens without them.
        analyzer: how text becomes terms.
        k1: how quickly repeating a term stops raising the score. 1.5 by default.
        b: how much a long passage is marked down, from 0 to 1. 0.75 by default.
        idf: "lucene" by default, or "okapi" for the scores of rank-bm25's BM25Okapi.
        epsilon: with "okapi", a negative idf becomes this share of the mean idf. 0.25 by default.
        fields: the metadata keys that are searched, with their weights against the text. By
            default title, heading and tags, each 2.
        metadata_boosts: pairs of a filter and a factor for the passages it admits.
        reindex: analyse a file's passages again with these settings, where they conflict with it.
        read_only: never write to the file.
        cache_mb: the memory for decoded postings. By default 4 KB a passage, from 8 to 384 MB.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        analyzer: Analyzer | None = None,
        k1: float | None = None,
        b: float | None = None,
        idf: Literal["lucene", "okapi"] | None = None,
        epsilon: float | None = None,
        fields: Mapping[str, float] | None = None,
        metadata_boosts: Iterable[tuple[FilterSpec, float]] | None = None,
        reindex: bool = False,
        read_only: bool = False,
        cache_mb: float | None = None,
    ) -> None:
        options = {
            "analyzer": analyzer,
            "k1": k1,
            "b": b,
            "idf": idf,
            "epsilon": epsilon,
            "fields": fields,
            "metadata_boosts": None if metadata_boosts is None else list(metadata_boosts),
        }
        self._cache_mb = None if cache_mb is None else checks.number("cache_mb", cache_mb)
        self._storage: Storage
        if path is None:
            if read_only:
                raise ValueError("read_only=True needs the path of a file.")
            self._storage = MemoryStorage.empty(Settings().updated(options).for_new_terms())
        else:
            self._storage = open_file(path, options, reindex, read_only)
        self._overrides: dict[str, Any] = {}
        self._reader: Reader | None = None

    @property
    def analyzer(self) -> Analyzer:
        return self.settings.analyzer

    @property
    def is_read_only(self) -> bool:
        return self._storage.read_only

    @property
    def settings(self) -> Settings:
        with self.reading() as reader:
            return reader.settings

    def __len__(self) -> int:
        with self._storage.reading() as snapshot:
            return snapshot.size

    def __contains__(self, id: object) -> bool:
        with self._storage.reading() as snapshot:
            return isinstance(id, str) and snapshot.rows([id]) != [None]

    def __iter__(self) -> Iterator[Passage]:
        with self._storage.reading() as snapshot:
            return map(Passage.copy, snapshot.passages(snapshot.live_rows()))

    def __repr__(self) -> str:
        return f"<Index of {len(self)} passages>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_reader": None}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the file. Nothing is lost without this, and a later call opens it again."""
        self._storage.close()

    def verify(self) -> None:
        """Read the whole file, and raise IndexFileError if any of it is damaged."""
        self._storage.verify()

    def upsert(self, passages: Iterable[Passage]) -> None:
        """Add passages, replacing those with the same ids. Of two with one id, the last holds."""
        self.edit(passages)

    def delete(self, ids: Iterable[str]) -> int:
        """Remove passages, and return how many there were. Unknown ids are skipped."""
        return self.edit((), ids)

    def edit(self, passages: Iterable[Passage], removed: Iterable[str] = ()) -> int:
        """Delete and upsert in one write, and return how many were deleted."""
        ids = set(checks.ids(removed))
        total = len(passages) if isinstance(passages, Sized) else None
        with progress("Indexing", total) as advance:
            chunks = map(
                self.checked, batches(_copies(passages), MOST_SEGMENT_ROWS, MOST_SEGMENT_UNITS)
            )
            first = next(chunks, None)
            if first is None and not ids:
                return 0
            # Most writes are one chunk, which is analysed before other writers are made to wait.
            with self._storage.reading() as snapshot:
                settings = snapshot.settings
            ready = first and Segment.build(first, settings, advance)
            with self._storage.writing() as editor:
                count = editor.remove(ids)
                for chunk in chain([first] if first else [], chunks):
                    if not ready or editor.snapshot.settings is not settings:
                        ready = Segment.build(chunk, editor.snapshot.settings, advance)
                    editor.add(chunk, ready)
                    ready = None
                return count

    def checked(self, passages: list[Passage]) -> list[Passage]:
        """The last of each id, or the error that writing them would raise."""
        self._storage.check(passages)
        return list({passage.id: passage for passage in passages}.values())

    def get(self, ids: Iterable[str]) -> list[Passage]:
        """Copies of passages, in the order asked for. Unknown ids are skipped."""
        wanted = checks.ids(ids)
        with self._storage.reading() as snapshot:
            rows = [row for row in snapshot.rows(wanted) if row is not None]
            return [passage.copy() for passage in snapshot.passages(rows)]

    def with_texts(self, texts: Iterable[str]) -> list[Passage]:
        """Copies of the passages whose text is one of these."""
        wanted = set(texts)
        with self.reading() as reader:
            alike = np.isin(reader.checksums, list(map(checksum, wanted))) & reader.snapshot.live()
            found = reader.snapshot.passages(np.flatnonzero(alike).tolist())
        return [passage.copy() for passage in found if passage.text in wanted]

    def where(self, filter: FilterSpec) -> list[Passage]:
        """Copies of the passages that a filter admits."""
        parsed = parse_scope(filter)
        with self._storage.reading() as snapshot:
            rows = np.flatnonzero(snapshot.mask(parsed) & snapshot.live())
            return [passage.copy() for passage in snapshot.passages(rows.tolist())]

    def digests(self) -> dict[str, bytes]:
        """The SHA-256 of every passage, by id."""
        with self._storage.reading() as snapshot:
            return snapshot.digests()

    def search(
        self, query: str, k: int = 5, *, filter: FilterSpec | None = None, min_strength: float = 0.0
    ) -> SearchResult:
        """The best `k` passages that match; none if the best is weaker than `min_strength`."""
        parsed = parse_filter(filter)
        with self.reading() as reader:
            return keyword_result(Matches(query, reader, parsed), k, min_strength)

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
        with self.reading() as reader:
            matches = Matches(query, reader, parsed)
            result = keyword_result(matches, k, min_strength)
            passage = None if expected is None else matches.indexed(*checks.ids([expected]))
            return explain(query, Searched(result, matches, result, parsed), expected, passage)

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        """The latest state, readable until the block ends."""
        with self._storage.reading() as snapshot:
            reader = self._reader
            if reader is None or reader.snapshot is not snapshot:
                is_same = reader is not None and reader.snapshot.settings is snapshot.settings
                settings = (
                    reader.settings if reader and is_same else self._viewed(snapshot.settings)
                )
                reader = self._reader = Reader(snapshot, settings, cache_mb=self._cache_mb)
            yield reader

    def _viewed(self, stored: Settings) -> Settings:
        if not self._overrides:
            return stored
        settings = stored.updated(self._overrides)
        # The terms may have changed under this view, through `reindex` or `switch`.
        fields = tuple(each for each in settings.scoring.fields if each[0] in stored.indexed)
        return replace(
            settings,
            analyzer=settings.analyzer.with_terms_of(stored.analyzer),
            scoring=replace(settings.scoring, fields=fields),
        )

    def with_options(self, **options: Any) -> Self:
        """A view of the same passages with other settings. Nothing is indexed again or saved."""
        if options.get("metadata_boosts") is not None:
            options["metadata_boosts"] = list(options["metadata_boosts"])
        settings = self.settings
        settings.updated(options).require_terms_of(settings)
        view = copy.copy(self)
        view._overrides = self._overrides | copy_value(
            {name: each for name, each in options.items() if name != "analyzer"}
        )
        if options.get("analyzer"):
            view._overrides["analyzer"] = options["analyzer"]
        return view

    def configure(self, **options: Any) -> None:
        """Change settings that need no re-index, for everyone who uses this index or its file."""
        with self._storage.writing() as editor:
            stored = editor.snapshot.settings
            editor.configure(stored.updated(options, keep_vocabulary=True).require_terms_of(stored))

    def reindex(self, **options: Any) -> None:
        """Analyse the stored passages again, with any settings. Searches go on meanwhile."""
        with self._storage.writing() as editor:
            editor.reindex(editor.snapshot.settings.updated(options, keep_vocabulary=True))

    def follow(self, mirror: dict[str, Any]) -> None:
        """Record which collection, and which part of it, this index mirrors."""
        with self._storage.writing() as editor:
            editor.configure(replace(editor.snapshot.settings, mirror=mirror))

    def emptied(self, **options: Any) -> "Index":
        """A new, empty index in memory, with these settings."""
        settings = replace(self.settings, mirror=None).updated(options).for_new_terms()
        return self._over(MemoryStorage.empty(settings))

    def _over(self, storage: Storage) -> Self:
        index = copy.copy(self)
        index._storage, index._overrides = storage, {}
        return index


def _copies(passages: Iterable[Passage]) -> Iterator[Passage]:
    if isinstance(passages, Passage):
        raise TypeError("upsert takes a list of passages: upsert([passage]).")
    for passage in passages:
        if not isinstance(passage, Passage):
            raise TypeError(f"upsert takes Passage(id, text), not {type(passage).__name__}.")
        try:
            own = passage.copy()
        except RecursionError:
            encode_metadata(passage.id, passage.metadata)  # Its error names the key.
            raise
        yield own
