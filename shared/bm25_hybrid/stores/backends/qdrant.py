"""Qdrant, in local mode or on a server, whose strict mode may limit requests."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from uuid import UUID

from qdrant_client import models

from ...concurrency.locks import ReadWriteLock, lock_of
from ...filters import Condition, Filter, pushdown
from ...passage import Passage
from ..probing import is_a
from ..protocol import NO_TEXT, PAGE, PassageStore, retried
from ..reader import StoreState

_logger = logging.getLogger("bm25_hybrid")
_UNINDEXED = re.compile(r"Index required but not found for\W+([\w.-]*[\w-])")


class QdrantReader(PassageStore):
    """A collection, whose points are `converted`."""

    depth: int | None = 10_000
    replaces_by_id = is_extended = True
    collection_name: str
    vector_name: str | None
    metadata_path = ""
    """What comes before a metadata key in a payload."""
    _is_configured = False
    _unindexed: frozenset[str] = frozenset()
    _longest_list: int | None = None

    @property
    def client(self) -> "GuardedClient":
        raise NotImplementedError

    @property
    def collection(self) -> str:  # type: ignore[override]
        return f"Qdrant collection {self.collection_name!r}"

    def is_empty(self) -> bool:
        """Whether the collection has yet to be made. Once it exists, its settings are read."""
        if not self._is_configured and self.client.collection_exists(self.collection_name):
            self._configure()
        return not self._is_configured

    def _configure(self) -> None:
        """Take the direction of the scores and strict mode's limits from the collection."""
        config = self.client.get_collection(self.collection_name).config
        vectors = config.params.vectors
        dense = vectors.get(self.vector_name or "") if isinstance(vectors, Mapping) else vectors
        if dense and self.is_distance is None:
            self.is_distance = dense.distance in ("Euclid", "Manhattan")
        if (strict := getattr(config, "strict_mode_config", None)) and strict.enabled:
            limit = dict(strict).get  # Older clients know fewer of them.
            self.max_k = limit("max_query_limit")
            self.max_conditions = limit("filter_max_conditions")
            self._longest_list = limit("condition_max_size")
            sizes = self.max_k, self._longest_list, limit("upsert_max_batchsize")
            self.max_batch = min(filter(None, sizes), default=None)
        self._is_configured = True

    def note_refusal(self, error: Exception) -> None:
        if not (match := _UNINDEXED.search(str(error))):
            with suppress(Exception):  # The refusal is the error to show.
                self._configure()
        elif match[1] not in self._unindexed:
            self._unindexed |= {match[1]}
            _logger.warning(
                "%s has no payload index on %r, so filters on it are applied to the hits, which is "
                "slower and can miss passages. Create the index, and make the retriever again.",
                self.collection,
                match[1],
            )

    def passages(self) -> Iterable[Passage]:
        return self.find(None)

    def find(self, pushed: Filter | None) -> Iterator[Passage]:
        native, offset = pushed and self.native_filter(pushed), None

        def page() -> Any:
            limit = min(PAGE, self.max_k or PAGE)
            return self.client.scroll(self.collection_name, native, limit=limit, offset=offset)

        while not self.is_empty():
            points, offset = retried(self, page)
            yield from self._with_text(points)
            if offset is None:
                return

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        if self.is_empty():
            return []
        return self._with_text(self.client.retrieve(self.collection_name, list(map(point_id, ids))))

    def _with_text(self, points: list[Any]) -> list[Passage]:
        return [passage for passage in self.converted(points) if passage.text != NO_TEXT]

    def state(self) -> StoreState:
        """The count of points, which is all that Qdrant tells cheaply."""
        size = 0 if self.is_empty() else self.client.count(self.collection_name).count
        return StoreState(size, is_private=self.client.lock is not None)

    def pushes(self, condition: Condition) -> Filter | None:
        longest = self._longest_list
        is_long = longest and condition.operator == "$in" and len(condition.value) > longest
        if is_long or self.path(condition.key) in self._unindexed:
            return None
        return super().pushes(condition)

    def path(self, key: str) -> str:
        """Where a payload holds this metadata key."""
        return self.metadata_path + key

    def native_filter(self, pushed: Filter) -> models.Filter:
        """A pushed filter in Qdrant's dialect."""

        def leaf(condition: Condition) -> Any:
            key, operator = self.path(condition.key), condition.operator
            if operator in ("$gte", "$lte"):
                bound = models.Range(**{operator[1:]: condition.value})
                return models.FieldCondition(key=key, range=bound)
            values: Any = pushdown.values(condition) if operator == "$in" else [condition.value]
            match = (
                models.MatchAny(any=values) if values[1:] else models.MatchValue(value=values[0])
            )
            return models.FieldCondition(key=key, match=match)

        tree = pushdown.translate(
            pushed,
            leaf,
            lambda parts: models.Filter(must=parts),
            lambda parts: models.Filter(should=parts),
        )
        return models.Filter(must=[tree])


class GuardedClient:
    """A client that is safe to share between threads, and whose points all have a text."""

    def __init__(self, client: Any, text_key: str, lacks_text: Callable[[Any], bool]) -> None:
        """A payload that `lacks_text` would fail a whole reply, so it is given `NO_TEXT`."""
        self._client, self._text_key, self._lacks_text = client, text_key, lacks_text
        local = getattr(client, "_client", None)
        self.lock: ReadWriteLock | None = (
            lock_of(local) if is_a(local, "qdrant_client", "QdrantLocal") else None
        )
        """The lock of a client in local mode, which is not thread-safe. A server needs none."""

    def __getattr__(self, name: str) -> Any:
        if not callable(method := getattr(self._client, name)):
            return method
        if lock := self.lock:
            method = (lock.writing if name in ("upsert", "delete") else lock.searching)()(method)
        return lambda *arguments, **named: self._mended(method(*arguments, **named))

    def _mended(self, reply: Any) -> Any:
        if isinstance(parts := getattr(reply, "points", reply), list | tuple):
            for part in parts:
                self._mended(part)
        elif (payload := getattr(reply, "payload", None)) is not None and self._lacks_text(payload):
            reply.payload = payload | {self._text_key: NO_TEXT}
        return reply

    def search(self, query_vector: Any, **options: Any) -> Any:
        """The call that older stores make, and that qdrant-client has since dropped."""
        name, vector = query_vector if isinstance(query_vector, tuple) else (None, query_vector)
        return self.query_points(query=vector, using=name, **options).points


def point_id(id: str) -> int | str:
    """The id as Qdrant returns it: an integer, or a UUID with dashes."""
    if id.isascii() and id.isdigit() and len(id) <= 20 and int(id) < 2**64:
        return int(id)
    try:
        return str(UUID(id))
    except ValueError:
        raise ValueError(
            f"Qdrant takes only UUIDs and integers below 2**64 as ids, not {id!r}."
        ) from None
