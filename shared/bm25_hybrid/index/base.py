"""What every keyword index offers, wherever it keeps its passages."""

import copy
import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, Self, TypeVar

from .. import checks
from ..analyzer import Analyzer
from ..errors import IndexReplacedError
from ..filters import Filter, FilterSpec, parse_filter
from ..keyword.searcher import Searcher, keyword_result
from ..passage import Passage, copy_value
from ..results import SearchResult
from ..segments.codec import encode_metadata
from ..segments.settings import Settings
from ..segments.storage import MemoryStorage
from .versions import VersionedStorage, Versions

if TYPE_CHECKING:
    from ..explain.report import Explanation
    from .embedded import Index


def given(
    analyzer: Analyzer | None,
    k1: float | None,
    b: float | None,
    idf: Literal["lucene", "okapi"] | None,
    epsilon: float | None,
    fields: Mapping[str, float] | None,
    metadata_boosts: Iterable[tuple[FilterSpec, float]] | None,
) -> dict[str, Any]:
    """The settings that are not None, by name, in a form that can be read more than once."""
    options = {
        "analyzer": analyzer,
        "k1": k1,
        "b": b,
        "idf": idf,
        "epsilon": epsilon,
        "fields": fields,
        "metadata_boosts": None if metadata_boosts is None else list(metadata_boosts),
    }
    return {name: value for name, value in options.items() if value is not None}


T = TypeVar("T")

RESTARTS = 3
"""How often a search starts again when the index is replaced under it."""


class Stoppable(Protocol):
    """Background work that uses an index."""

    def stop(self) -> None:
        """End the work."""


class KeywordIndex(Versions):
    """A BM25 index of passages: the common base of `Index` and `OpenSearchIndex`.

    It supports `len(index)`, `id in index` and iteration, and a `with` block closes it.
    """

    _is_remote: ClassVar[bool] = False
    """Whether a search waits on a network, and may find the index down."""
    _overrides: dict[str, Any]
    """The settings that `with_options` gave this view."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __iter__(self) -> Iterator[Passage]: ...

    def __contains__(self, id: object) -> bool:
        return isinstance(id, str) and bool(self.get([id]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of what the index itself opened. A client that you gave it stays open."""

    @property
    def is_read_only(self) -> bool:
        """Whether the index refuses writes, as a saved version does."""
        return self._storage.read_only

    def search(
        self, query: str, k: int = 5, *, filter: FilterSpec | None = None, min_strength: float = 0.0
    ) -> SearchResult:
        """The passages that best match a query by BM25, best first.

        Args:
            query: plain text, in which nothing is syntax.
            k: the most hits to return.
            filter: conditions on metadata. Scores are as if the index held no other passages.
            min_strength: return no hits if the best has less than this share of the score of a
                full match.

        Example:
            for hit in index.search("退货率", k=3, filter={"tenant": "acme"}):
                print(hit.score, hit.passage.text)
        """
        parsed = parse_filter(filter)

        def search() -> SearchResult:
            with self._searching(query, parsed, checks.count("k", k)) as searcher:
                return keyword_result(searcher, k, min_strength)

        return restarting(search)

    def explain(
        self,
        query: str,
        expected: str | os.PathLike[str] | None = None,
        *,
        k: int = 5,
        filter: FilterSpec | None = None,
        min_strength: float = 0.0,
    ) -> "Explanation":
        """Search, and say what each of the query's words gave each hit.

        Args:
            query: plain text, in which nothing is syntax.
            expected: a passage's id, or a source: its path, file name or `ref_doc_id`. The
                explanation says why that passage, or the source's best, was or was not returned.
            k: the most hits to return.
            filter: conditions on metadata.
            min_strength: refuse the hits if the best has less than this share of the score of a
                full match.

        Example:
            print(index.explain("退货率", expected="a1"))
        """
        from ..explain.build import Searched, explain
        from ..explain.sources import best_of, named_source, source_filters

        parsed = parse_filter(filter)
        name = os.fspath(expected) if isinstance(expected, os.PathLike) else expected

        def search() -> "Explanation":
            passages: dict[str, Passage] = {}
            if name is not None and not self.get([name]) and name:
                for spec in source_filters(name):
                    if passages := {p.id: p for p in self.where(spec) if named_source(p, name)}:
                        break
            with self._searching(query, parsed, checks.count("k", k)) as searcher:
                result = keyword_result(searcher, k, min_strength)
                id, source = name, None
                if name and passages:
                    best = best_of(passages, (hit.id for hit in result), searcher, parsed)
                    id, source = best.id, named_source(best, name)
                passage = None if id is None else searcher.indexed(id)
                searched = Searched(result, searcher, result, parsed)
                return explain(query, searched, id, passage, source=source)

        return restarting(search)

    @abstractmethod
    def get(self, ids: Iterable[str]) -> list[Passage]:
        """Copies of the passages with these ids, in that order. Unknown ids are skipped."""

    @abstractmethod
    def where(self, filter: FilterSpec) -> list[Passage]:
        """Copies of the passages that a filter admits, such as `{"source": "faq.md"}`."""

    def upsert(self, passages: Iterable[Passage]) -> None:
        """Add passages, replacing those with the same ids. Of two with one id, the last holds.

        Example:
            index.upsert([Passage("a1", "华东区退货率为3.5%", {"tenant": "acme"})])
        """
        self.edit(passages)

    def delete(self, ids: Iterable[str]) -> int:
        """Remove the passages with these ids, and return how many there were."""
        return self.edit((), ids)

    @abstractmethod
    def edit(self, passages: Iterable[Passage], removed: Iterable[str] = ()) -> int:
        """Delete the ids in `removed`, upsert `passages`, and return how many were deleted."""

    @checks.keywords
    def with_options(
        self,
        *,
        analyzer: Analyzer | None = None,
        k1: float | None = None,
        b: float | None = None,
        idf: Literal["lucene", "okapi"] | None = None,
        epsilon: float | None = None,
        fields: Mapping[str, float] | None = None,
        metadata_boosts: Iterable[tuple[FilterSpec, float]] | None = None,
    ) -> Self:
        """A view of the same passages with other settings. Nothing is indexed again or saved.

        The settings are those of `Index`, and None keeps one as it is. A new language, tokenizer
        or field raises ValueError, since it needs `reindex`.

        Example:
            index.with_options(b=0.3).search("退货率")
        """
        options = given(analyzer, k1, b, idf, epsilon, fields, metadata_boosts)
        settings = self._known_settings
        self._supported(settings.updated(options)).require_terms_of(settings)
        view = copy.copy(self)
        view._overrides = self._overrides | {
            name: value if name == "analyzer" else copy_value(value)
            for name, value in options.items()
        }
        return view

    @checks.keywords
    def configure(
        self,
        *,
        analyzer: Analyzer | None = None,
        k1: float | None = None,
        b: float | None = None,
        idf: Literal["lucene", "okapi"] | None = None,
        epsilon: float | None = None,
        fields: Mapping[str, float] | None = None,
        metadata_boosts: Iterable[tuple[FilterSpec, float]] | None = None,
    ) -> None:
        """Save new settings, for everyone who uses this index. Nothing is indexed again.

        The settings are those of `Index`, and None keeps one as it is. A new analyzer keeps the
        synonyms and words that it does not mention. A new language, tokenizer or field raises
        ValueError, since it needs `reindex`.

        Example:
            index.configure(analyzer=Analyzer(synonyms=[["AI", "人工智能"]]))
        """
        self._configure(given(analyzer, k1, b, idf, epsilon, fields, metadata_boosts))

    @checks.keywords
    def reindex(
        self,
        *,
        analyzer: Analyzer | None = None,
        k1: float | None = None,
        b: float | None = None,
        idf: Literal["lucene", "okapi"] | None = None,
        epsilon: float | None = None,
        fields: Mapping[str, float] | None = None,
        metadata_boosts: Iterable[tuple[FilterSpec, float]] | None = None,
    ) -> None:
        """Analyse the stored passages again with new settings. Searches go on, and writers wait.

        The settings are those of `Index`, and None keeps one as it is.

        Example:
            index.reindex(fields={"title": 2, "author": 1})
        """
        self._reindex(given(analyzer, k1, b, idf, epsilon, fields, metadata_boosts))

    @property
    def is_pinned(self) -> bool:
        """Whether `pin_statistics` is in force."""
        return False

    @abstractmethod
    def pin_statistics(self) -> None:
        """Keep today's idf and average length, whatever is written, until they are released."""

    def release_statistics(self) -> None:
        """Undo `pin_statistics`, so that idf and average length follow the passages again."""

    @abstractmethod
    def _searching(
        self, query: str, filter: Filter | None, count: int, earlier: Searcher | None = None
    ) -> AbstractContextManager[Searcher]:
        """A query's prepared searcher, from which about `count` hits will be read in the block.

        `earlier` is one that this index gave for the same search. It is given again if still good.
        """

    def _start_search(
        self, query: str, filter: Filter | None, count: int
    ) -> Callable[[], Searcher]:
        """Begin a remote index's search, and return what waits for it under a deadline."""
        raise NotImplementedError

    @abstractmethod
    def _validated(self, passages: list[Passage]) -> list[Passage]:
        """The last passage of each id. It raises the error that writing them would."""

    @abstractmethod
    def _with_texts(self, texts: Iterable[str]) -> list[Passage]:
        """Copies of the passages whose text is one of these."""

    @abstractmethod
    def _digests(self) -> dict[str, bytes]:
        """The SHA-256 of every passage, by id."""

    @abstractmethod
    def _configure(self, options: dict[str, Any]) -> None:
        """Save these settings, unless they need other terms."""

    @abstractmethod
    def _reindex(self, options: dict[str, Any]) -> None:
        """Analyse the passages again with these settings."""

    @abstractmethod
    def _update_mirror(self, update: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        """Update the record of which collection, and which part of it, this index mirrors."""

    def _stop_on_close(self, task: Stoppable) -> None:
        """Have `close` stop this background work first, if it is still going on."""

    @property
    def _known_settings(self) -> Settings:
        """The settings, without a request that could fail."""
        return self._settings

    @staticmethod
    def _supported(settings: Settings) -> Settings:
        """These settings. It raises ValueError if this kind of index cannot score with them."""
        return settings

    def _viewed(self, stored: Settings) -> Settings:
        """The stored settings with this view's overrides."""
        if not self._overrides:
            return stored
        settings = stored.updated(self._overrides)
        # The terms may have changed under this view, through `reindex` or `switch`.
        fields = tuple(field for field in settings.scoring.fields if field[0] in stored.indexed)
        return replace(
            settings,
            analyzer=settings.analyzer.with_terms_of(stored.analyzer),
            scoring=replace(settings.scoring, fields=fields),
        )

    def _empty_copy(self, **options: Any) -> "Index":
        """A new, empty index in memory, with this one's settings and these changes."""
        from .embedded import Index

        settings = replace(self._known_settings, mirror=None).updated(options).for_new_terms()
        return Index(analyzer=settings.analyzer)._over(MemoryStorage.empty(settings))

    def _over(self, storage: VersionedStorage) -> Self:
        index = copy.copy(self)
        index._storage, index._overrides = storage, {}
        return index


def restarting(read: Callable[[], T]) -> T:
    """The result of `read`, which starts again if the index is replaced under it."""
    for _ in range(RESTARTS):
        try:
            return read()
        except IndexReplacedError:
            continue
    return read()


def copies(passages: Iterable[Passage]) -> Iterator[Passage]:
    """A copy of each passage, so that the caller's later changes cannot reach the index."""
    if isinstance(passages, Passage):
        raise TypeError("upsert takes a list of passages: upsert([passage]).")
    for passage in passages:
        if not isinstance(passage, Passage):
            raise TypeError(f"upsert takes Passage(id, text), not {type(passage).__name__}.")
        try:
            copied = passage.copy()
        except RecursionError:
            encode_metadata(passage.id, passage.metadata)  # Its error names the key.
            raise
        yield copied
