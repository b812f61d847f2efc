"""What every keyword index offers, wherever it keeps its passages."""

import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeVar

from .. import checks
from ..analyzer import Analyzer
from ..errors import IndexReplacedError
from ..filters import Filter, FilterSpec, parse_filter
from ..keyword.searcher import Searcher, keyword_result
from ..passage import Passage, copy_value
from ..results import SearchResult
from ..segments.codec import encode_metadata
from ..segments.memory import MemoryStorage
from ..segments.settings import Settings
from ..segments.storage import PREVIOUS

if TYPE_CHECKING:
    from ..explain.report import Explanation
    from .embedded import Index


# The part of an index that saves and restores its keyword side.

_NAME = re.compile(r"\w[\w.-]{0,59}")  # At four bytes each, it still fits in a file's name.


class Versioned(Protocol):
    read_only: bool

    def versions(self) -> list[str]: ...
    def backup(self, name: str) -> None: ...
    def version(self, name: str) -> "Versioned": ...
    def switch(self, name: str) -> None: ...
    def delete_version(self, name: str) -> None: ...


class Versions(ABC):
    _storage: Versioned

    @property
    @abstractmethod
    def settings(self) -> Settings: ...

    @abstractmethod
    def _over(self, storage: Versioned) -> Self: ...

    @property
    def version(self) -> str | None:
        """The name of the version that this is, or was last switched to."""
        return self.settings.version

    def versions(self) -> list[str]:
        return self._storage.versions()

    def backup(self, name: str, *, overwrite: bool = False) -> None:
        """Save the passages, settings and statistics under a name, while the index is in use."""
        if not isinstance(name, str) or not _NAME.fullmatch(name) or name == PREVIOUS:
            raise ValueError(
                f"{name!r} cannot name a version. Use up to 60 letters, digits, dots and dashes, "
                f"and not {PREVIOUS!r}, which `switch` writes."
            )
        if name in self.versions() and not overwrite:
            raise ValueError(
                f"The version {name!r} exists. Choose another name, or pass overwrite=True."
            )
        self._storage.backup(name)

    def switch(self, name: str) -> None:
        """Restore a version for every worker at once. What it replaces is saved as "previous"."""
        self._storage.switch(self._existing(name))

    def open_version(self, name: str) -> Self:
        """A saved version as a read-only index, to search beside the live one."""
        return self._over(self._storage.version(self._existing(name)))

    def delete_version(self, name: str) -> None:
        self._storage.delete_version(self._existing(name))

    def _existing(self, name: str) -> str:
        if name not in (names := self.versions()):
            raise ValueError(
                f"There is no version {name!r}. Saved versions: {', '.join(names) or 'none'}."
            )
        return name


T = TypeVar("T")

RESTARTS = 3


class Stoppable(Protocol):
    def stop(self) -> None: ...


class KeywordIndex(Versions):
    """The base of `Index` and `OpenSearchIndex`."""

    _is_remote: ClassVar[bool] = False
    """Then a search waits on a network, and may find the index down."""
    _overrides: dict[str, Any]

    @property
    def analyzer(self) -> Analyzer:
        return self.settings.analyzer

    @property
    def is_read_only(self) -> bool:
        return self._storage.read_only

    @property
    def _known_settings(self) -> Settings:
        """The settings, without a request that could fail."""
        return self.settings

    @property
    def is_pinned(self) -> bool:
        return False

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
        """Let go of what the index itself opened."""

    def _stop_on_close(self, task: Stoppable) -> None:
        """Have `close` stop this background work first, if it is still going on."""

    def upsert(self, passages: Iterable[Passage]) -> None:
        """Add passages, replacing those with the same ids. Of two with one id, the last holds."""
        self.edit(passages)

    def delete(self, ids: Iterable[str]) -> int:
        """Remove passages, and return how many there were. Unknown ids are skipped."""
        return self.edit((), ids)

    @abstractmethod
    def edit(self, passages: Iterable[Passage], removed: Iterable[str] = ()) -> int: ...

    @abstractmethod
    def _validated(self, passages: list[Passage]) -> list[Passage]: ...

    @abstractmethod
    def get(self, ids: Iterable[str]) -> list[Passage]: ...

    @abstractmethod
    def _with_texts(self, texts: Iterable[str]) -> list[Passage]: ...

    @abstractmethod
    def where(self, filter: FilterSpec) -> list[Passage]: ...

    @abstractmethod
    def _digests(self) -> dict[str, bytes]: ...

    @abstractmethod
    def configure(self, **options: Any) -> None: ...

    @abstractmethod
    def reindex(self, **options: Any) -> None: ...

    @abstractmethod
    def _update_mirror(self, update: Callable[[dict[str, Any]], dict[str, Any]]) -> None: ...

    @abstractmethod
    def pin_statistics(self) -> None: ...

    def release_statistics(self) -> None:
        """Count the live passages again."""

    @abstractmethod
    def _searching(
        self, query: str, filter: Filter | None, count: int, earlier: Searcher | None = None
    ) -> AbstractContextManager[Searcher]:
        """A query's searcher, of whose hits about `count` will be read before the block ends.

        `earlier` is one that this index gave for the same search. It is given again if still good.
        """

    def _start_search(
        self, query: str, filter: Filter | None, count: int
    ) -> Callable[[], Searcher]:
        """For a remote index: begin a search, and return what waits for it under a deadline."""
        raise NotImplementedError

    def search(
        self, query: str, k: int = 5, *, filter: FilterSpec | None = None, min_strength: float = 0.0
    ) -> SearchResult:
        """The best `k` passages that match; none if the best is weaker than `min_strength`."""
        parsed = parse_filter(filter)

        def search() -> SearchResult:
            with self._searching(query, parsed, checks.count("k", k)) as searcher:
                return keyword_result(searcher, k, min_strength)

        return restarting(search)

    def explain(
        self,
        query: str,
        expected: str | None = None,
        *,
        k: int = 5,
        filter: FilterSpec | None = None,
        min_strength: float = 0.0,
    ) -> "Explanation":
        """Search, and say what each word gave each hit and why `expected` (an id) was missed."""
        from ..explain.build import Searched, explain

        parsed = parse_filter(filter)

        def search() -> "Explanation":
            with self._searching(query, parsed, checks.count("k", k)) as searcher:
                result = keyword_result(searcher, k, min_strength)
                passage = None if expected is None else searcher.indexed(*checks.ids([expected]))
                return explain(query, Searched(result, searcher, result, parsed), expected, passage)

        return restarting(search)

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
        settings = self._known_settings
        self._supported(settings.updated(options)).require_terms_of(settings)
        view = copy.copy(self)
        view._overrides = self._overrides | copy_value(
            {name: each for name, each in options.items() if name != "analyzer"}
        )
        if options.get("analyzer"):
            view._overrides["analyzer"] = options["analyzer"]
        return view

    def _empty_copy(self, **options: Any) -> "Index":
        """A new, empty index in memory, with these settings."""
        from .embedded import Index

        settings = replace(self._known_settings, mirror=None).updated(options).for_new_terms()
        return Index(analyzer=settings.analyzer)._over(MemoryStorage.empty(settings))

    @staticmethod
    def _supported(settings: Settings) -> Settings:
        return settings

    def _over(self, storage: Versioned) -> Self:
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
