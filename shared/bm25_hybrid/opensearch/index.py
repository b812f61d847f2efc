"""The keyword index on a cluster."""

import os
import re
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from itertools import islice
from time import time_ns
from typing import Any, Literal, Self

from opensearchpy import OpenSearch

from .. import checks
from ..analyzer import Analyzer
from ..concurrency.threads import Threads
from ..errors import ClusterError, ClusterUnavailableError, IndexReplacedError
from ..filters import Filter, FilterSpec, parse_scope
from ..index.base import KeywordIndex, copies, given, restarting
from ..index.embedded import Index
from ..index.versions import VersionedStorage
from ..keyword.searcher import Searcher
from ..passage import Passage, digest
from ..segments.segment import checksum
from ..segments.settings import Settings, split_view
from ..segments.sqlite.tables import encoded
from .cluster import Cluster, Json
from .documents import id_in
from .filter_tokens import EVERYTHING
from .memory_copy import MemoryCopy, TooLargeError
from .reader import ClusterReader, by_id, passages, totals
from .searcher import ClusterSearcher
from .storage import ClusterStorage, State
from .writing import BATCH_PASSAGES, writing

MOST_PASSAGES = 500_000
"""The largest index that is copied into memory, or an upgrade could exhaust the older workers."""
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}")
_TIMEOUT, _WRITE_TIMEOUT = 8.0, 60.0


class OpenSearchIndex(KeywordIndex):
    """A BM25 index on an OpenSearch cluster, for use wherever an `Index` is.

    Args:
        client: the official client, with your hosts, TLS and authentication. It stays yours.
        name: the alias to open or create. Indexes whose names start with it and a dot are ours too.
        shards, replicas: for an index that is made here. By default the cluster's own.
        timeout: the seconds that a search, or one request of a listing, may take.
        write_timeout: the seconds for one request of a write, and for retrying it.
        reindex: analyse the passages again, where the settings conflict with the stored ones.
        read_only: never write to the cluster.
        analyzer, k1, b, idf, epsilon, fields, metadata_boosts: the settings of `Index`, except
            that idf="okapi" is refused. The cluster remembers them, so it reopens without them.

    Example:
        index = OpenSearchIndex(OpenSearch("http://localhost:9200"), "kb")
        index.upsert([Passage("a1", "华东区退货率为3.5%")])
        (hit,) = index.search("退货率")
    """

    _is_remote = True
    _storage: ClusterStorage

    @checks.keywords
    def __init__(
        self,
        client: OpenSearch,
        name: str,
        *,
        shards: int | None = None,
        replicas: int | None = None,
        timeout: float = _TIMEOUT,
        write_timeout: float = _WRITE_TIMEOUT,
        reindex: bool = False,
        read_only: bool = False,
        analyzer: Analyzer | None = None,
        k1: float | None = None,
        b: float | None = None,
        idf: Literal["lucene", "okapi"] | None = None,
        epsilon: float | None = None,
        fields: Mapping[str, float] | None = None,
        metadata_boosts: Iterable[tuple[FilterSpec, float]] | None = None,
    ) -> None:
        self._connect(client, name, shards, replicas, timeout, write_timeout, read_only)
        options = given(analyzer, k1, b, idf, epsilon, fields, metadata_boosts)
        self._storage.open(self._supported(Settings.new(options)), reindex)
        if read_only:
            options, self._overrides = split_view(options)
        while not self._bring_up_to_date(options, reindex):
            pass
        self._prepare()

    def _bring_up_to_date(self, options: dict[str, Any], reindex: bool) -> bool:
        """Apply the caller's settings and this process's analysis. False means to try again."""
        state = self._storage.known
        wanted = state.settings.updated(options, keep_vocabulary=True)
        if not reindex:
            wanted.require_terms_of(state.settings)
        may_upgrade = not self._storage.read_only and (reindex or not state.has_outgrown_us)
        try:
            if wanted.conflict(state.settings) or (may_upgrade and not state.has_own_terms):
                self._refill(state, wanted)
            elif not wanted.same_as(state.settings):
                self._save(state, wanted)
        except ClusterError:
            # Of the workers that start together, one replaces the index for them all.
            if self._storage.state().index == state.index:
                raise
            return False
        return True

    def _connect(
        self,
        client: OpenSearch,
        name: str,
        shards: int | None,
        replicas: int | None,
        timeout: float,
        write_timeout: float,
        read_only: bool,
    ) -> None:
        """Check the arguments and set up this object, without a request."""
        if not isinstance(client, OpenSearch):
            raise TypeError(
                f"client must be an opensearchpy.OpenSearch, not {type(client).__name__}. "
                "It serves async searches too."
            )
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise ValueError(
                f"{name!r} cannot name an index. Use up to 100 small letters, digits, - and _, "
                "starting with a letter or digit."
            )
        layout = {} if shards is None else {"number_of_shards": checks.count("shards", shards)}
        if replicas is not None:
            layout["number_of_replicas"] = replicas and checks.count("replicas", replicas)
        self._cluster = Cluster(
            client,
            checks.positive("timeout", timeout),
            checks.positive("write_timeout", write_timeout),
        )
        self._storage = ClusterStorage(self._cluster, name, layout, read_only)
        self._overrides = {}
        self._threads = Threads()
        self._memory_copies: dict[str, MemoryCopy] = {}
        self._reset()

    @classmethod
    @checks.keywords
    def from_index(
        cls,
        source: KeywordIndex | str | os.PathLike[str],
        client: OpenSearch,
        name: str,
        *,
        overwrite: bool = False,
        shards: int | None = None,
        replicas: int | None = None,
        timeout: float = _TIMEOUT,
        write_timeout: float = _WRITE_TIMEOUT,
        analyzer: Analyzer | None = None,
        k1: float | None = None,
        b: float | None = None,
        idf: Literal["lucene", "okapi"] | None = None,
        epsilon: float | None = None,
        fields: Mapping[str, float] | None = None,
        metadata_boosts: Iterable[tuple[FilterSpec, float]] | None = None,
    ) -> Self:
        """Copy an index or an index file to a cluster. Nothing shows until all of it has arrived.

        The copy has the source's settings, except those given here. If `name` already has passages
        this raises ValueError, unless `overwrite` is set, which saves them as the version
        "previous". The other arguments are those of `OpenSearchIndex`.

        Example:
            index = OpenSearchIndex.from_index("kb.db", client, "kb")
        """
        options = given(analyzer, k1, b, idf, epsilon, fields, metadata_boosts)
        with _opened(source) as opened:
            settings = cls._supported(opened._settings.updated(options, keep_vocabulary=True))
            index = object.__new__(cls)
            index._connect(client, name, shards, replicas, timeout, write_timeout, read_only=False)
            # What is about to be replaced may have any tokenizer, or another release's terms.
            index._storage.open(Settings().for_new_terms(), lenient=True)
            if (held := len(index)) and not overwrite:
                raise ValueError(
                    f"{name} already has {held} passages. Choose another name, or pass "
                    "overwrite=True."
                )
            old = index._storage.known
            index._storage.refill(old, settings, enumerate(opened), len(opened), keep=bool(held))
        return index

    @property
    def _settings(self) -> Settings:
        """The settings in force, including those that another worker has saved."""
        return self._settings_of(self._storage.state())

    @property
    def _known_settings(self) -> Settings:
        return self._settings_of(self._storage.known)

    @property
    def is_read_only(self) -> bool:
        """Whether the index refuses new passages, as it does if another release made its terms."""
        return self._storage.read_only or not self._storage.known.has_own_terms

    def __len__(self) -> int:
        body = {"size": 0, "track_total_hits": True}
        return int(self._cluster.search(self._storage.alias, body)["hits"]["total"]["value"])

    def __iter__(self) -> Iterator[Passage]:
        """Every passage, read a page at a time and in no particular order."""
        return (passage for _, passage in self._passages(EVERYTHING.query))

    def __repr__(self) -> str:
        return f"<OpenSearchIndex {self._storage.alias}>"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("An OpenSearchIndex holds a client. Open it by name in each process.")

    def __copy__(self) -> Self:
        view = object.__new__(type(self))
        vars(view).update(vars(self))
        view._reset()
        return view

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def drop(self) -> None:
        """Delete the index and all its versions from the cluster."""
        self._storage.drop()

    def edit(self, passages: Iterable[Passage], removed: Iterable[str] = ()) -> int:
        """Delete the ids in `removed`, upsert `passages`, and return how many were deleted.

        A cluster has no transactions: if the call fails part of the way, repeat it.
        """
        ids = iter(dict.fromkeys(checks.ids(removed)))
        self._storage.require_writable()
        total = None
        if isinstance(passages, Sized):
            # A bad passage in a list is refused before anything is sent.
            passages = self._validated(list(copies(passages)))
            total = len(passages)
        with writing(self._cluster, self._storage.state) as writer:
            while batch := list(islice(ids, BATCH_PASSAGES)):
                writer.delete(batch)
            writer.fill(enumerate(copies(passages), time_ns()), total)
        return writer.deleted

    def _validated(self, passages: list[Passage]) -> list[Passage]:
        self._storage.require_writable()
        for passage in passages:
            encoded(passage)
        if passages:
            self._storage.state().require_own_terms()
        return list({passage.id: passage for passage in passages}.values())

    def get(self, ids: Iterable[str]) -> list[Passage]:
        """Copies of the passages with these ids, in that order. Unknown ids are skipped."""
        wanted = checks.ids(ids)
        found = by_id(self._cluster, self._storage.alias, wanted)
        return [found[id].copy() for id in wanted if id in found]

    def _with_texts(self, texts: Iterable[str]) -> list[Passage]:
        wanted = set(texts)
        checksums, found = iter(set(map(checksum, wanted))), []
        while batch := list(islice(checksums, 10_000)):
            found += list(self._passages({"terms": {"checksum": batch}}))
        return [passage for passage in _in_order(found) if passage.text in wanted]

    def where(self, filter: FilterSpec) -> list[Passage]:
        """The passages that a filter admits, such as `{"source": "faq.md"}`, oldest first."""
        return _in_order(self._passages(EVERYTHING.query, parse_scope(filter)))

    def _digests(self) -> dict[str, bytes]:
        if not self._storage.known.has_own_terms:  # Nor may its digests be ours.
            return {passage.id: digest(passage) for passage in self}
        listed = self._cluster.scan(self._storage.alias, EVERYTHING.query, ["id", "digest"])
        return {id_in(source): b64decode(source["digest"]) for source in listed}

    def _searching(
        self, query: str, filter: Filter | None, count: int, earlier: Searcher | None = None
    ) -> AbstractContextManager[Searcher]:
        return nullcontext(earlier or self._start_search(query, filter, count)())

    def _start_search(
        self, query: str, filter: Filter | None, count: int
    ) -> Callable[[], Searcher]:
        def search() -> Searcher:
            return restarting(lambda: self._searcher(query, filter, count))

        def result() -> Searcher:
            try:
                # If it could not start, because too many earlier searches hang, try again now.
                return (wait or self._threads.start(search, seconds))()
            except TimeoutError:
                raise ClusterUnavailableError(
                    f"OpenSearch did not answer within timeout={seconds:g} seconds. Check the "
                    "cluster's health, or raise the timeout."
                ) from None

        seconds = self._cluster.timeout
        try:
            wait = self._threads.start(search, seconds)
        except TimeoutError:
            wait = None
        return result

    def _configure(self, options: dict[str, Any]) -> None:
        state = self._storage.state()
        wanted = state.settings.updated(options, keep_vocabulary=True)
        self._save(state, wanted.require_terms_of(state.settings))

    def _reindex(self, options: dict[str, Any]) -> None:
        state = self._storage.state()
        self._refill(state, state.settings.updated(options, keep_vocabulary=True))

    def _update_mirror(self, update: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        state = self._storage.state()
        mirror = update(state.settings.mirror or {})
        self._save(state, replace(state.settings, mirror=mirror))

    @staticmethod
    def _supported(settings: Settings) -> Settings:
        if settings.scoring.idf != "lucene":
            raise ValueError(
                'idf="okapi" needs the mean idf of every term, which a cluster cannot give. '
                'Use idf="lucene".'
            )
        return settings

    def _save(self, state: State, settings: Settings) -> None:
        self._storage.configure(state, self._supported(settings))
        self._storage.state()

    def _refill(self, state: State, settings: Settings) -> None:
        ordered = passages(self._cluster, state.index, EVERYTHING.query)
        self._storage.refill(state, self._supported(settings), ordered, len(self), keep=False)

    def _passages(self, query: Json, filter: Filter | None = None) -> Iterator[tuple[int, Passage]]:
        return passages(self._cluster, self._storage.alias, query, filter)

    def _reset(self) -> None:
        """Forget what was worked out for one view's settings."""
        self._reader: ClusterReader | None = None
        self._view: tuple[State, Settings] | None = None
        self._in_memory: Index | None = None

    def _over(self, storage: VersionedStorage) -> Self:
        index = super()._over(storage)
        index._prepare()
        return index

    def _prepare(self) -> None:
        """Make any copy that searches need now, as a search would run into its deadline."""
        if not (state := self._storage.known).has_own_terms:
            with suppress(TooLargeError, IndexReplacedError):
                self._copy_of(state)

    def _searcher(self, query: str, filter: Filter | None, count: int) -> Searcher:
        """A prepared searcher: of the cluster, or of a copy if the cluster has other terms."""
        if (state := self._storage.state()).has_own_terms:
            self._memory_copies.pop(self._storage.alias, None)
            self._in_memory = None
            found = ClusterSearcher(query, self._read(state), filter)
            found.prepare(count)
            return found
        with self._copy_of(state)._searching(query, filter, count) as searcher:
            return searcher  # The searcher of an index in memory outlives the block.

    def _copy_of(self, state: State) -> Index:
        """An up-to-date copy in memory, with this view's options. All views share its passages."""
        copy = self._memory_copies.get(self._storage.alias)
        if copy is None or (copy.state.index, copy.state.token) != (state.index, state.token):
            copy = self._memory_copies[self._storage.alias] = MemoryCopy(self._cluster, state)
        copy.catch_up(MOST_PASSAGES)
        view = self._in_memory
        if view is None or view._storage is not copy.storage:
            view = Index()._over(copy.storage)
            view._overrides = self._overrides
            self._in_memory = view
        return view

    def _settings_of(self, state: State) -> Settings:
        view = self._view
        if view is None or view[0] is not state:
            view = self._view = state, self._viewed(state.settings)
        return view[1]

    def _read(self, state: State) -> ClusterReader:
        """The whole index's reader, which is made again after any write."""
        reader, settings = self._reader, self._settings_of(state)
        now = totals(self._cluster, state.index, settings)
        if reader is None or reader.settings is not settings or reader.totals != now:
            reader = self._reader = ClusterReader(self._cluster, state.index, settings, now)
        return reader

    def pin_statistics(self) -> None:
        """Raise ClusterError: only an `Index` can pin its statistics."""
        raise ClusterError(
            "Statistics cannot be pinned on a cluster. To keep scores steady during an import, "
            "search a saved version: backup(name), then with_options(version=name)."
        )


def _opened(source: KeywordIndex | str | os.PathLike[str]) -> AbstractContextManager[KeywordIndex]:
    """An index to read in a block, which closes it only if it was opened here."""
    if isinstance(source, KeywordIndex):
        return nullcontext(source)
    return Index(source, read_only=True)


def _in_order(ordered: Iterable[tuple[int, Passage]]) -> list[Passage]:
    return [passage for _, passage in sorted(ordered, key=lambda pair: pair[0])]
