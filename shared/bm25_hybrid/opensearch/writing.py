"""Bulk writes. OpenSearch answers 200 even when items fail, so each item's result is read."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from ..display import progress
from ..errors import ClusterError, PartialWriteError
from ..passage import Passage
from ..segments.segment import batches
from .cluster import NOT_FOUND, TOO_LARGE, Cluster, Json, RefusedError, attempts
from .documents import documents, key_of

if TYPE_CHECKING:
    from .storage import State

# This much is analysed at once.
BATCH_PASSAGES, _BATCH_CHARACTERS = 1000, 200_000
# These errors mean that the index is being copied, or has just been replaced.
_MOVING = ("cluster_block_exception", NOT_FOUND)
# An error names this many of the passages that failed.
_NAMED = 5


class Writer:
    """One write in many bulk requests, with a count of deletions and the reasons for failures."""

    def __init__(self, cluster: Cluster, state: Callable[[], "State"]) -> None:
        self.deleted = 0
        self.failed: dict[str, str] = {}
        self._cluster = cluster
        self._state = state

    def fill(self, ordered: Iterable[tuple[int, Passage]], total: int | None) -> None:
        """Upsert passages, each with its place in the order of writing."""
        orders: dict[int, int] = {}

        def noted() -> Iterator[Passage]:
            for order, passage in ordered:
                orders[id(passage)] = order
                yield passage

        with progress("Indexing", total) as advance:
            for batch in batches(noted(), BATCH_PASSAGES, _BATCH_CHARACTERS):
                self._upsert(batch, [orders.pop(id(passage)) for passage in batch])
                advance(len(batch))

    def delete(self, ids: list[str]) -> None:
        """Delete the passages with these ids."""
        self._send(ids, lambda ids, _: (_lines({"delete": {"_id": key_of(id)}}) for id in ids))

    def _upsert(self, passages: list[Passage], orders: list[int]) -> None:
        rows_by_id = {passage.id: row for row, passage in enumerate(passages)}

        def actions(ids: list[str], state: "State") -> Iterator[str]:
            state.require_own_terms()
            rows = [rows_by_id[id] for id in ids]
            batch = [passages[row] for row in rows]
            for document in documents(batch, state.settings, [orders[row] for row in rows]):
                yield _lines({"index": {"_id": document["key"]}}, document)
            state.settings.analyzer.trim(100_000)

        self._send(list(rows_by_id), actions)

    def _send(self, ids: list[str], actions: Callable[[list[str], "State"], Iterator[str]]) -> None:
        """Send an action for each id, and repeat those whose failure will pass."""
        waiting: dict[str, str] = {}
        for _ in attempts(self._cluster.write_timeout):
            # Another index may be live by now, with other terms, so the actions are made afresh.
            state, waiting = self._state(), {}
            for id, result in zip(ids, self._bulk(state.index, actions(ids, state)), strict=True):
                if (error := result.get("error")) is None:
                    self.deleted += result["result"] == "deleted"
                    self.failed.pop(id, None)
                    continue
                is_passing = result["status"] in (429, 503) or error["type"] in _MOVING
                (waiting if is_passing else self.failed)[id] = (
                    f"{error['type']}: {error.get('reason')}"
                )
            if not (ids := list(waiting)):
                return
        self.failed |= waiting
        raise self.error()  # The batches after this one would wait as long.

    def _bulk(self, index: str, actions: Iterable[str]) -> Iterator[Json]:
        """The result of each action, from requests of at most `bulk_bytes`, or of one action."""
        request: list[str] = []
        size = 0
        for action in actions:
            if request and size + len(action) > self._cluster.bulk_bytes:
                yield from self._request(index, request)
                request, size = [], 0
            request.append(action)
            size += len(action)
        if request:
            yield from self._request(index, request)

    def _request(self, index: str, actions: list[str]) -> Iterable[Json]:
        """The results of one bulk request, which is split if it proves too large."""
        cluster, body = self._cluster, "".join(actions)
        try:
            answer = cluster.write("POST", f"/{index}.write/_bulk", body, require_alias="true")
        except RefusedError as error:
            if error.status != TOO_LARGE:
                raise
        else:
            return [result for item in answer["items"] for result in item.values()]
        if len(actions) > 1:
            cluster.bulk_bytes = min(cluster.bulk_bytes, len(body) // 2)
            return self._bulk(index, actions)
        reason = (
            f"this passage takes {len(body):,} bytes to send, which the server or a proxy refuses. "
            "Shorten its text or metadata, or raise http.max_content_length or the proxy's limit"
        )
        return [{"status": TOO_LARGE, "error": {"type": "too large", "reason": reason}}]

    def error(self) -> PartialWriteError:
        """The error that lists what was not written."""
        named = ", ".join(map(repr, list(self.failed)[:_NAMED]))
        more = ", …" if len(self.failed) > _NAMED else ""
        reason = next(iter(self.failed.values()))
        hint = (
            " If no backup, switch or re-index is running, one was cut short: repeat that first."
            if "FORBIDDEN/8" in reason
            else ""
        )
        error = PartialWriteError(
            f"OpenSearch did not take {len(self.failed)} passages: {named}{more} ({reason}). "
            f"Others may have been written. Repeat the call to finish it.{hint}"
        )
        error.failed = self.failed
        return error


def _lines(*objects: Json) -> str:
    """The objects as JSON lines. They are ASCII, so their length is their size in bytes."""
    return "".join(f"{json.dumps(line)}\n" for line in objects)


@contextmanager
def writing(cluster: Cluster, state: Callable[[], "State"]) -> Iterator[Writer]:
    """A writer. After the block, searches see what it wrote, even if the rest failed."""
    writer = Writer(cluster, state)
    try:
        yield writer
    except Exception as error:
        if isinstance(error, ClusterError) and not isinstance(error, PartialWriteError):
            error.add_note("Part of the write may have taken effect. Repeat the call to finish it.")
        with suppress(ClusterError):
            cluster.read("POST", f"/{state().index}/_refresh")
        raise
    # If the index has just been replaced, what replaced it is refreshed already.
    cluster.write("POST", f"/{state().index}/_refresh", ignore_unavailable="true")
    if writer.failed:
        raise writer.error()
