"""What an observer is told about each search. It never includes the query or a passage."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Literal

from .results import SearchResult, Status

_logger = logging.getLogger("bm25_hybrid")


@dataclass(frozen=True, slots=True)
class SearchEvent:
    outcome: Literal["ok", "fallback", "unconfirmed", "refused", "failed"]
    status: Status | None
    """None if the search raised."""
    seconds: dict[str, float]
    """The total and each stage that ran: vector, bm25 (these overlap), fuse, refresh and so on."""
    hits: int
    index_size: int
    version: str | None


Observer = Callable[[SearchEvent], object]


class Stopwatch:
    def __init__(self) -> None:
        self._started = perf_counter()
        self._seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = perf_counter()
        try:
            yield
        finally:
            self._seconds[name] = self._seconds.get(name, 0.0) + perf_counter() - started

    def read(self) -> dict[str, float]:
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
    outcome: Literal["ok", "fallback", "unconfirmed", "refused", "failed"] = "ok"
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
