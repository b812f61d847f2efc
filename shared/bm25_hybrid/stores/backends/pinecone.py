"""Pinecone, which shows a write only some seconds after it has accepted it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from time import monotonic, sleep
from typing import Any, NamedTuple
from urllib.parse import quote

from ...errors import SyncError
from ...filters import Condition, Filter, pushdown
from ...passage import Passage, digest
from ..fetch import listing_or_refusal
from ..protocol import NO_TEXT, PassageStore, VectorHit, batches, check_passages, in_pages
from ..reader import StoreState

UPSERT_BATCH = 16
"""How many records fit in a request's 2 MB, each with 40 KB of metadata and a long vector."""
_METADATA_BYTES, _URL_CHARACTERS = 40_960, 7000
_LAG_SECONDS = 60.0
_TOO_LARGE = re.compile(r"too large|exceed|size|top_?k", re.IGNORECASE)


class _Write(NamedTuple):
    """A recent write of ours."""

    passage: Passage | None
    """What was written, or None for a deletion."""
    outdated: set[bytes | None]
    """The digests of the versions before it, until the store shows another. None is absence."""
    until: float


class PineconeReader(PassageStore):
    """One namespace, whose records are `converted` from (id, metadata)."""

    depth: int | None = 10_000
    max_k = 10_000
    replaces_by_id = is_extended = True
    doubts_filters = True  # A pod index may leave keys unindexed, which then match nothing.

    namespace: str | None
    _writes: dict[str, _Write]

    @property
    def client(self) -> Any:
        """The sync client of the index."""
        raise NotImplementedError

    @property
    def collection(self) -> str:  # type: ignore[override]
        return f"Pinecone namespace {self.namespace or '__default__'!r}"

    @property
    def scope(self) -> dict[str, str]:
        """The arguments that keep a call to the namespace."""
        return {"namespace": self.namespace} if self.namespace else {}

    def passages(self) -> Iterator[Passage]:
        for page in batches(self, self.record_ids(), 100):
            listed = self.converted(self.records(page))
            yield from filter(None, (self._current(passage.id, passage) for passage in listed))

    def record_ids(self) -> list[str]:
        """Every record's id. The count can lag too, so a listing below it is tried again."""
        for pause in (0, 0.5, 1.5):
            sleep(pause)
            size = self.size()
            with listing_or_refusal(self):
                pages = list(self.client.list(**self.scope))
            self.doubts_filters = False
            ids = [getattr(entry, "id", entry) for page in pages for entry in page]
            writes = list(self._writes.values())
            allowed = len(ids) + sum(write.until > monotonic() for write in writes)
            if allowed >= size or allowed >= self.size():
                return ids
        raise SyncError(f"{self.collection} listed {len(ids)} of {size} records. Try again.")

    def fetched(self, ids: list[str]) -> Iterator[Any]:
        """The stored vectors, in requests whose URLs are short enough."""
        longest = max((len(quote(id, safe="", errors="replace")) for id in ids), default=0)
        for page in batches(self, ids, max(min(100, _URL_CHARACTERS // (longest + 5)), 1)):
            yield from self.client.fetch(ids=page, **self.scope).vectors.values()

    def records(self, ids: list[str]) -> list[tuple[str, dict[str, Any]]]:
        """The id and metadata of those records that exist."""
        return [(vector.id, dict(vector.metadata or {})) for vector in self.fetched(ids)]

    def located(self, ids: list[str]) -> list[str]:
        """The ids of the records that may hold these passages."""
        return ids

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        held = {passage.id: passage for passage in self.converted(self.records(self.located(ids)))}
        return [passage for id in ids if (passage := self._current(id, held.get(id)))]

    def size(self) -> int:
        """How many records the namespace has, or 0 if the index does not say."""
        with suppress(Exception):
            return self.state().size
        return 0

    def state(self) -> StoreState:
        stats = self.client.describe_index_stats()
        if metric := getattr(stats, "metric", None):
            self.is_distance = metric == "euclidean"
        is_default = self.namespace in (None, "", "__default__")
        names = ("", "__default__") if is_default else (self.namespace,)
        spaces = stats.namespaces or {}
        return StoreState(sum(spaces[name].vector_count for name in names if name in spaces))

    def is_too_large(self, error: Exception) -> bool:
        return bool(_TOO_LARGE.search(str(error))) and "pinecone" in type(error).__module__

    def search_arguments(self, pushed: Filter) -> dict[str, Any]:
        def leaf(condition: Condition) -> dict[str, Any]:
            operator, value = condition.operator, condition.value
            if operator == "$in":
                value = pushdown.values(condition)
                operator, value = ("$in", value) if value[1:] else ("$eq", value[0])
            elif operator == "$contains":
                operator, value = "$in", [value]
            return {condition.key: {operator: value}}

        native: dict[str, Any] = pushdown.translate(
            pushed, leaf, lambda parts: {"$and": parts}, lambda parts: {"$or": parts}
        )
        return {"filter": native}

    def check_write(self, passages: list[Passage], replaces: bool) -> None:
        def validate(key: str, value: object) -> None:
            is_list = isinstance(value, list) and all(isinstance(text, str) for text in value)
            if not (is_list or isinstance(value, str | int | float)):
                raise TypeError("it takes strings, numbers, booleans and lists of strings")

        check_passages(self.name, passages, validate)
        for passage in passages:
            if len(passage.text.encode()) > _METADATA_BYTES:
                raise ValueError(
                    f"Passage {passage.id!r} is over the 40 KB that Pinecone keeps with a vector. "
                    "Nothing was written; split it."
                )

    def with_spares(self, ids: list[str]) -> set[str]:
        return set()

    def note_writes(self, new: Mapping[str, Passage | None], old: Mapping[str, Passage]) -> None:
        """Remember what was written or deleted, to stand in until the store shows it."""
        now = monotonic()
        writes = {id: write for id, write in self._writes.items() if write.until > now}
        for id, passage in new.items():
            earlier = writes[id].outdated if id in writes else set()
            outdated = earlier | {_digest(old.get(id))}
            writes[id] = _Write(passage, outdated - {_digest(passage)}, now + _LAG_SECONDS)
        self._writes = writes

    def remove(self, ids: list[str]) -> None:
        old = {passage.id: passage for passage in in_pages(self, ids)}
        super().remove(ids)
        self.note_writes(dict.fromkeys(ids), old)
        with suppress(Exception):  # Once it is seen to be gone, another writer may add it again.
            list(in_pages(self, ids))

    def _current(self, id: str, shown: Passage | None) -> Passage | None:
        """What the store shows, unless that is a version which we have since written over."""
        if (write := self._writes.get(id)) and write.until > monotonic():
            if _digest(shown) in write.outdated:
                return write.passage
            write.outdated.clear()
        return shown

    def settled(self, hits: list[VectorHit]) -> list[VectorHit]:
        """The hits, where any that contradicts a recent write of ours is looked up again."""
        doubted = [
            hit.passage.id
            for hit in hits
            if (write := self._writes.get(hit.passage.id)) and write.until > monotonic()
            if _digest(write.passage) != _digest(hit.passage)
        ]
        now = {id: Passage(id, NO_TEXT) for id in doubted}
        now |= {passage.id: passage for passage in in_pages(self, doubted)}
        return [hit._replace(passage=now.get(hit.passage.id, hit.passage)) for hit in hits]


def _digest(passage: Passage | None) -> bytes | None:
    return digest(passage) if passage else None
