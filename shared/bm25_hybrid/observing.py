"""What an observer is told about each search. It never includes the query or a passage."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Literal

from .results import SearchResult, Status

_logger = logging.getLogger("bm25_hybrid")

Outcome = Literal["ok", "fallback", "unconfirmed", "refused", "failed"]


@dataclass(frozen=True, slots=True)
class SearchEvent:
    """What a retriever's `observer` is given after each search. It holds no query and no passage.

    Attributes:
        outcome: the first that applies of "failed" (it raised or was cancelled), "fallback" (one
            side was unavailable), "refused", "unconfirmed" and "ok".
        status: how each side fared, as on the result. It is None if the search failed.
        seconds: the "total" time, and that of each stage that ran: "vector" and "bm25", which
            overlap, "fuse", "refresh", "confirm" and "rerank".
        hits: the number of results.
        index_size: the number of passages in the index.
        version: the name of the saved version that the index came from, if there is one.
    """

    outcome: Outcome
    status: Status | None
    seconds: dict[str, float]
    hits: int
    index_size: int
    version: str | None


Observer = Callable[[SearchEvent], object]


class Stopwatch:
    """Times one search and its stages."""

    def __init__(self) -> None:
        self._started = perf_counter()
        self._seconds: dict[str, float] = {}
        self._open: list[tuple[str, float]] = []

    def stage(self, name: str) -> "Stopwatch":
        """A context that adds its block's time to a stage, which may run more than once."""
        self._open.append((name, perf_counter()))
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        name, started = self._open.pop()
        self._seconds[name] = self._seconds.get(name, 0.0) + perf_counter() - started

    def read(self) -> dict[str, float]:
        """The seconds so far for each stage, and the total."""
        return self._seconds | {"total": perf_counter() - self._started}


def report(
    observer: Observer,
    result: SearchResult | None,
    watch: Stopwatch,
    index_size: int,
    version: str | None,
) -> None:
    """Tell the observer of a search. `result` is None if the search raised."""
    status, hits = (None, 0) if result is None else (result.status, len(result))
    outcome: Outcome = "ok"
    if status is None:
        outcome = "failed"
    elif status.is_fallback or status.bm25 == "unavailable":
        outcome = "fallback"
    elif status.refused:
        outcome = "refused"
    elif not status.confirmed:
        outcome = "unconfirmed"
    try:
        observer(SearchEvent(outcome, status, watch.read(), hits, index_size, version))
    except Exception as error:
        # A failed search's own error would be logged with it, and that may quote the query.
        error.__suppress_context__ = True
        _logger.exception("The observer failed; the search did not.")
