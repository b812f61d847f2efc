"""The keyword index on a cluster."""

import os
import re
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from itertools import islice
from time import time_ns
from typing import Any, Self

from opensearchpy import OpenSearch

from .. import checks
from ..concurrency.locks import ProcessLocks
from ..concurrency.threads import Threads
from ..errors import ClusterError, ClusterUnavailableError, IndexReplacedError
from ..filters import Filter, FilterSpec, parse_scope
from ..index.base import KeywordIndex, Versioned, copies, restarting
from ..index.embedded import Index
from ..keyword.searcher import Searcher
from ..passage import Passage
from ..segments.memory import MemoryStorage
from ..segments.segment import checksum
from ..segments.settings import Settings
from ..segments.sqlite.tables import encoded
from . import buckets
from .connection import Connection, Json
from .documents import id_in
from .filter_tokens import EVERYTHING
from .reader import ClusterReader, by_id, passages, totals
from .searcher import ClusterSearcher
from .storage import ClusterStorage, State
from .writing import BATCH_PASSAGES, writing

# A copy in memory, to search an index whose terms another analysis made.

# Or an upgrade could run every worker that it has not reached out of memory.
MOST_PASSAGES = 500_000


class TooLargeError(ClusterUnavailableError):
    pass


class MemoryCopy:
    """The passages of one state of an index, analysed by this process."""

    def __init__(self, connection: Connection, state: State) -> None:
        self.state = state
        self.storage = MemoryStorage.empty(state.settings.for_new_terms())
        self._connection = connection
        self._index = Index()._over(self.storage)
        self._stamps: dict[int, int] = {}
        self._ids: dict[int, list[str]] = {}
        self._locks = ProcessLocks()

    def catch_up(self) -> None:
        """Take in what has been written since the last call."""
        connection, name = self._connection, self.state.index
        if not self._stamps and totals(connection, name, self.state.settings)[0] > MOST_PASSAGES:
            raise TooLargeError(
                f"{name} was indexed by another release or dependency, and with over "
                f"{MOST_PASSAGES:,} passages it is too large to search from memory. Open the live "
                "index from an up-to-date worker, without read_only=True. For a saved version, "
                "switch to it, or copy it with OpenSearchIndex.from_index."
            )
        if not buckets.changed(connection, name, None, self._stamps):
            return
        with self._locks.own():
            # Again, as the thread that held the lock may have done the work.
            if changed := buckets.changed(connection, name, None, self._stamps):
                self._read(changed)

    def _read(self, changed: set[int]) -> None:
        stamps = dict(self._stamps)
        ids: dict[int, list[str]] = {shelf: [] for shelf in changed}

        def passages() -> Iterator[Passage]:
            found = buckets.read(self._connection, self.state.index, None, changed, stamps)
            for shelf, _, passage in found:
                ids[shelf].append(passage.id)
                yield passage

        self._index.edit(passages(), [id for shelf in changed for id in self._ids.get(shelf, ())])
        self._stamps, self._ids = stamps, self._ids | ids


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
        reindex, read_only, settings: as for `Index`. The cluster remembers the settings.
    """

    _is_remote = True
    _storage: ClusterStorage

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
        **settings: Any,
    ) -> None:
        self._connect(client, name, shards, replicas, timeout, write_timeout, read_only)
        if settings.get("metadata_boosts") is not None:
            settings["metadata_boosts"] = list(settings["metadata_boosts"])
        self._storage.open(self._supported(Settings().updated(settings)).for_new_terms(), reindex)
        while not self._bring_up_to_date(settings, reindex):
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
                self._reindex(state, wanted)
            elif not wanted.same_as(state.settings):
                self._configure(state, wanted)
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
        shards: int | None = None,
        replicas: int | None = None,
        timeout: float = _TIMEOUT,
        write_timeout: float = _WRITE_TIMEOUT,
        read_only: bool = False,
    ) -> None:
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
        self._connection = Connection(
            client,
            checks.positive("timeout", timeout),
            checks.positive("write_timeout", write_timeout),
        )
        self._storage = ClusterStorage(self._connection, name, layout, read_only)
        self._overrides = {}
        self._threads = Threads()
        self._memory_copies: dict[str, MemoryCopy] = {}
        self._reset()

    @classmethod
    def from_index(
        cls,
        source: KeywordIndex | str | os.PathLike[str],
        client: OpenSearch,
        name: str,
        *,
        overwrite: bool = False,
        **options: Any,
    ) -> Self:
        """Copy an index or a file, with its settings. Nothing shows until all of it has arrived.

        With `overwrite`, what the cluster held becomes the version "previous".
        """
        if not isinstance(source, KeywordIndex):
            with Index(source, read_only=True) as opened:
                return cls.from_index(opened, client, name, overwrite=overwrite, **options)
        own = ("shards", "replicas", "timeout", "write_timeout")
        connecting = {each: options.pop(each) for each in own if each in options}
        settings = cls._supported(source.settings.updated(options, keep_vocabulary=True))
        index = object.__new__(cls)
        index._connect(client, name, **connecting)
        # What is about to be replaced may have any tokenizer, or another release's terms.
        index._storage.open(Settings().for_new_terms(), lenient=True)
        if (held := len(index)) and not overwrite:
            raise ValueError(
                f"{name} already has {held} passages. Choose another name, or pass overwrite=True."
            )
        old = index._storage.known
        index._storage.refill(old, settings, enumerate(source), len(source), keep=bool(held))
        return index

    @property
    def settings(self) -> Settings:
        return self._settings_of(self._storage.state())

    @property
    def _known_settings(self) -> Settings:
        return self._settings_of(self._storage.known)

    @property
    def is_read_only(self) -> bool:
        """Also true of a worker whose analysis is not the index's, which cannot add passages."""
        return self._storage.read_only or not self._storage.known.has_own_terms

    def __len__(self) -> int:
        body = {"size": 0, "track_total_hits": True}
        return int(self._connection.search(self._storage.alias, body)["hits"]["total"]["value"])

    def __iter__(self) -> Iterator[Passage]:
        """A page at a time, in no particular order."""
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
        """Delete and upsert, and return how many were deleted. If it fails, repeat it."""
        ids = iter(dict.fromkeys(checks.ids(removed)))
        self._storage.require_writable()
        total = None
        if isinstance(passages, Sized):
            # What can be refused is, before anything is sent.
            passages = self._validated(list(copies(passages)))
            total = len(passages)
        with writing(self._connection, self._storage.state) as writer:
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
        wanted = checks.ids(ids)
        found = by_id(self._connection, self._storage.alias, wanted)
        return [found[id].copy() for id in wanted if id in found]

    def _with_texts(self, texts: Iterable[str]) -> list[Passage]:
        wanted = set(texts)
        checksums, found = iter(set(map(checksum, wanted))), []
        while batch := list(islice(checksums, 10_000)):
            found += list(self._passages({"terms": {"checksum": batch}}))
        return [passage for passage in _in_order(found) if passage.text in wanted]

    def where(self, filter: FilterSpec) -> list[Passage]:
        return _in_order(self._passages(EVERYTHING.query, parse_scope(filter)))

    def _digests(self) -> dict[str, bytes]:
        listed = self._connection.scan(self._storage.alias, EVERYTHING.query, ["id", "digest"])
        return {id_in(each): b64decode(each["digest"]) for each in listed}

    def _searching(
        self, query: str, filter: Filter | None, count: int, earlier: Searcher | None = None
    ) -> AbstractContextManager[Searcher]:
        return nullcontext(earlier or self._start_search(query, filter, count)())

    def _start_search(
        self, query: str, filter: Filter | None, count: int
    ) -> Callable[[], Searcher]:
        def match() -> Searcher:
            return restarting(lambda: self._match(query, filter, count))

        def result() -> Searcher:
            try:
                # Too many earlier searches hang, if it did not start.
                return (wait or self._threads.start(match, seconds))()
            except TimeoutError:
                raise ClusterUnavailableError(
                    f"OpenSearch did not answer within timeout={seconds:g} seconds. Check the "
                    "cluster's health, or raise the timeout."
                ) from None

        seconds = self._connection.timeout
        try:
            wait = self._threads.start(match, seconds)
        except TimeoutError:
            wait = None
        return result

    def configure(self, **options: Any) -> None:
        state = self._storage.state()
        wanted = state.settings.updated(options, keep_vocabulary=True)
        self._configure(state, wanted.require_terms_of(state.settings))

    def reindex(self, **options: Any) -> None:
        """Analyse the passages again into a new index. Searches go on, and writers wait."""
        state = self._storage.state()
        self._reindex(state, state.settings.updated(options, keep_vocabulary=True))

    def _update_mirror(self, update: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        state = self._storage.state()
        mirror = update(state.settings.mirror or {})
        self._configure(state, replace(state.settings, mirror=mirror))

    @staticmethod
    def _supported(settings: Settings) -> Settings:
        if settings.scoring.idf != "lucene":
            raise ValueError(
                'idf="okapi" needs the mean idf of every term, which a cluster cannot give. '
                'Use idf="lucene".'
            )
        return settings

    def _configure(self, state: State, settings: Settings) -> None:
        self._storage.configure(state, self._supported(settings))
        self._storage.state()

    def _reindex(self, state: State, settings: Settings) -> None:
        ordered = passages(self._connection, state.index, EVERYTHING.query)
        self._storage.refill(state, self._supported(settings), ordered, len(self), keep=False)

    def _passages(self, query: Json, filter: Filter | None = None) -> Iterator[tuple[int, Passage]]:
        return passages(self._connection, self._storage.alias, query, filter)

    def _reset(self) -> None:
        self._reader: ClusterReader | None = None
        self._view: tuple[State, Settings] | None = None
        self._in_memory: Index | None = None

    def _over(self, storage: Versioned) -> Self:
        index = super()._over(storage)
        index._prepare()
        return index

    def _prepare(self) -> None:
        """Make any copy that searches need now, as a search would run into its deadline."""
        if not (state := self._storage.known).has_own_terms:
            with suppress(TooLargeError, IndexReplacedError):
                self._copy_of(state)

    def _match(self, query: str, filter: Filter | None, count: int) -> Searcher:
        if (state := self._storage.state()).has_own_terms:
            self._memory_copies.pop(self._storage.alias, None)
            self._in_memory = None
            found = ClusterSearcher(query, self._read(state), filter)
            found.prepare(count)
            return found
        with self._copy_of(state)._searching(query, filter, count) as searcher:
            return searcher  # Those of an index in memory outlive the block.

    def _copy_of(self, state: State) -> Index:
        """An up-to-date copy in memory, with this view's options. All views share its passages."""
        copy = self._memory_copies.get(self._storage.alias)
        if copy is None or (copy.state.index, copy.state.token) != (state.index, state.token):
            copy = self._memory_copies[self._storage.alias] = MemoryCopy(self._connection, state)
        copy.catch_up()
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
        reader, settings = self._reader, self._settings_of(state)
        now = totals(self._connection, state.index, settings)
        if reader is None or reader.settings is not settings or reader.totals != now:
            reader = self._reader = ClusterReader(self._connection, state.index, settings, now)
        return reader

    def pin_statistics(self) -> None:
        raise ClusterError(
            "Statistics cannot be pinned on a cluster. To keep scores steady during an import, "
            "search a saved version: backup(name), then with_options(version=name)."
        )


def _in_order(ordered: Iterable[tuple[int, Passage]]) -> list[Passage]:
    return [passage for _, passage in sorted(ordered, key=lambda each: each[0])]
