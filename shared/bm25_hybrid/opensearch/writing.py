"""Bulk writes. OpenSearch answers 200 even when items fail, so each item's result is read."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ..errors import ClusterError, PartialWriteError
from ..passage import Passage
from .connection import Connection, Json, attempts
from .documents import documents, key_of
from .storage import NOT_FOUND, State

# The index is being copied, or has just been replaced.
_MOVING = ("cluster_block_exception", NOT_FOUND)
_NAMED = 5


class Writer:
    def __init__(self, connection: Connection, state: Callable[[], State]) -> None:
        self.deleted = 0
        self.failed: dict[str, str] = {}
        self._connection = connection
        self._state = state

    def upsert(self, passages: list[Passage], orders: list[int]) -> None:
        places = {each.id: at for at, each in enumerate(passages)}

        def lines(ids: list[str], state: State) -> Iterator[Json]:
            own = [places[id] for id in ids]
            batch = [passages[at] for at in own]
            for document in documents(batch, state.settings, [orders[at] for at in own]):
                yield {"index": {"_id": document["key"]}}
                yield document
            state.settings.analyzer.trim(100_000)

        self._send(list(places), lines)

    def delete(self, ids: list[str]) -> None:
        self._send(ids, lambda ids, _: ({"delete": {"_id": key_of(id)}} for id in ids))

    def _send(self, ids: list[str], lines: Callable[[list[str], State], Iterator[Json]]) -> None:
        waiting: dict[str, str] = {}
        for _ in attempts(self._connection.write_timeout):
            # Afresh each time: another index may be live by now, with other terms.
            state, waiting = self._state(), {}
            body = "".join(f"{json.dumps(line)}\n" for line in lines(ids, state))
            answer = self._connection.write(
                "POST", f"/{state.index}.write/_bulk", body, require_alias="true"
            )
            for id, item in zip(ids, answer["items"], strict=True):
                (result,) = item.values()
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

    def error(self) -> PartialWriteError:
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


@contextmanager
def writing(connection: Connection, state: Callable[[], State]) -> Iterator[Writer]:
    """What was written is visible to the next search, even if the rest failed."""
    writer = Writer(connection, state)
    try:
        yield writer
    except Exception as error:
        if isinstance(error, ClusterError) and not isinstance(error, PartialWriteError):
            error.add_note("Part of the write may have taken effect. Repeat the call to finish it.")
        with suppress(ClusterError):
            connection.read("POST", f"/{state().index}/_refresh")
        raise
    # If the index has just been replaced, what replaced it is refreshed already.
    connection.write("POST", f"/{state().index}/_refresh", ignore_unavailable="true")
    if writer.failed:
        raise writer.error()
