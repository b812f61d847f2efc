"""Keep an index up with what others write to its store, as a side effect of searching.

There is no timer. A search starts a pass over the store when one is due, and the pass runs on a
daemon thread, so an idle retriever calls nothing.
"""

import atexit
import logging
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple

from ..locks import ProcessLocks
from ..progress import silence
from ..vector import workers
from ..vector.deadline import Threads
from .mirror import Mirror
from .store import StoreState
from .sync import sync_in_steps

_logger = logging.getLogger("bm25_hybrid")

# The least time between passes. With a pass of up to 3 s, a change is found within 10 s.
_PAUSE_SECONDS = 4.0
# Longer passes, and the work that questions ask for, rest this many times as long as they took.
_REST = 9
_FREE_SECONDS = 2.5
# How long an unchanged state stands in for reading the store.
_TRUST_SECONDS = 60.0
# How long a question waits for a pass when the change may be only this retriever's own write.
_BRIEF_SECONDS = 1.0
# How long one search works on a pass, for a store that must be called on the caller's thread.
_SLICE_SECONDS = 0.2
_EXIT_SECONDS = 2.0


class _Sighting(NamedTuple):
    """The store and the index at one moment."""

    store: StoreState | None
    index_size: int
    version: str | None
    writes: int

    def is_ahead_of(self, agreed: "_Sighting") -> bool:
        """Whether the store has changed since in a way that writes to the index do not explain."""
        if self.store is None or agreed.store is None:
            return False
        if self.store.size - self.index_size != agreed.store.size - agreed.index_size:
            return True
        return self.store != agreed.store and self[1:] == agreed[1:]


class _Budget:
    """A token bucket that lets work take one part in `1 + _REST` of the time, after a burst."""

    def __init__(self, burst_seconds: float) -> None:
        self._credit = burst_seconds * (1 + _REST)
        self._repaid_at = 0.0

    @property
    def is_spent(self) -> bool:
        return self._repaid_at - time.monotonic() > self._credit

    def spend(self, seconds: float) -> None:
        self._repaid_at = max(self._repaid_at, time.monotonic() - seconds) + seconds * (1 + _REST)


@dataclass(eq=False)
class _Pass:
    steps: Iterator[None]
    is_asked_for: bool
    started: float
    seconds: float = 0.0
    pid: int = field(default_factory=os.getpid)
    turn: threading.Lock = field(default_factory=threading.Lock)
    done: threading.Event = field(default_factory=threading.Event)


_passes: weakref.WeakSet[_Pass] = weakref.WeakSet()
_exiting = threading.Event()


@atexit.register
def _stop_passes() -> None:
    """Let each pass leave the store call that it is in, where Chroma would crash the exit."""
    _exiting.set()
    deadline = time.monotonic() + _EXIT_SECONDS
    for current in list(_passes):
        if current.pid == os.getpid() and current.turn.locked():
            current.done.wait(deadline - time.monotonic())


class Refresher:
    """Decides when to compare the index with its store, and knows when the index is behind.

    All copies of a retriever share one. None of its methods raises because of the store.
    """

    def __init__(self, mirror: Mirror) -> None:
        self.passes = 0
        """How many passes have read the store and ended."""
        self.threads = Threads()
        """For checks, apart from look-ups, which a hung check must not stop."""
        self._mirror = mirror
        # The constructor's, since a request's may narrow what the store shows, as with row-level
        # security, and a pass would take the rest for deleted.
        self._context = copy_context()
        self._context.run(silence)
        self._compared: _Sighting | None = None
        """As things stood when the last whole comparison began, with that comparison's edits."""
        self._compared_at = -math.inf
        self._has_moved = self._differs = self._has_failed = self._is_doubted = False
        self._pass_seconds = 0.0
        self._last_search = -math.inf
        self._due = time.monotonic() + _PAUSE_SECONDS
        self._checks, self._catch_ups = _Budget(1.0), _Budget(10.0)
        self._pass: _Pass | None = None
        self._locks = ProcessLocks()

    def __reduce__(self) -> tuple[Any, ...]:
        return Refresher, (self._mirror,)

    @property
    def is_behind(self) -> bool:
        """Whether the store has moved on, a read-only index differs, or the last pass failed."""
        return self._has_moved or self._differs or self._has_failed

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def note_search(self) -> bool:
        """Count a search, and return whether it is the first after a pause."""
        last, self._last_search = self._last_search, time.monotonic()
        return self._last_search - last > _PAUSE_SECONDS

    def doubt(self) -> None:
        """Make the next pass read the store, which has shown a passage that the index lacks."""
        self._is_doubted = True

    def before_sync(self) -> Callable[[], None]:
        """Note the store's state before the user's own sync. Call the result if that succeeds."""
        started, before = time.monotonic(), self._sighting()

        def synced() -> None:
            self._record(before._replace(index_size=len(self._mirror.index)), started, False)
            self._pass_seconds = self._mirror.listing_seconds
            self._rest(self._pass_seconds)

        return synced

    def keep_up(self, inline: bool) -> None:
        """Start the pass that is due. With `inline`, do a slice of it on this thread instead."""
        self._advance(inline, _SLICE_SECONDS, is_asked_for=False)

    def catch_up(self, seconds: float | None) -> None:
        """Check cheaply whether the store has moved, and if so wait for a pass that can be in time.

        With no limit in `seconds`, the pass runs on this thread.
        """
        asked, earlier, inline = time.monotonic(), self._compared, seconds is None
        if (now := self._check()) is None:
            return
        deadline = asked + min(seconds or math.inf, math.inf if self._has_moved else _BRIEF_SECONDS)
        for _ in range(2):  # A pass that is under way may have begun before the change.
            latest, left = self._compared, deadline - time.monotonic()
            has_seen_it = latest and latest is not earlier and latest.store == now.store
            if has_seen_it or self._compared_at >= asked:
                return
            if self._catch_ups.is_spent or self._expected_seconds(inline) > left:
                return
            current = self._advance(inline, math.inf, is_asked_for=True)
            if not current.done.wait(min(left, threading.TIMEOUT_MAX)) or self._has_failed:
                return

    def _sighting(self) -> _Sighting:
        mirror, state = self._mirror, None
        assert mirror.store is not None
        with suppress(Exception):  # A pass does without, and reports a store that is down.
            state = mirror.store.state()
        return _Sighting(state, len(mirror.index), mirror.index.version, mirror.writes)

    def _look(self) -> _Sighting:
        """The present state, after noting whether the store has moved."""
        compared, now, mirror = self._compared, self._sighting(), self._mirror
        if compared is self._compared and now.store:  # Unless a pass ended meanwhile.
            is_whole = mirror.subset is None and not mirror.is_chosen
            is_larger = is_whole and now.store.size > now.index_size
            self._has_moved = now.is_ahead_of(compared) if compared else is_larger
        return now

    def _check(self) -> _Sighting | None:
        """The present state if a pass might find something new, and otherwise None."""
        if self._checks.is_spent:
            return None
        started = time.monotonic()
        try:
            now = self._context.copy().run(self._look)
        except Exception:  # The next pass reports it.
            return None
        finally:
            self._checks.spend(time.monotonic() - started)
        return None if now == self._compared and not self._is_doubted else now

    def _expected_seconds(self, inline: bool) -> float:
        """How long a pass takes: as long as the last one, unless this one has run for longer."""
        current = self._running()
        elapsed = time.monotonic() - current.started if current and not inline else 0.0
        return max(self._pass_seconds, elapsed)

    def _running(self) -> _Pass | None:
        current = self._pass
        is_running = current and current.pid == os.getpid() and not current.done.is_set()
        return current if is_running else None

    def _advance(self, inline: bool, seconds: float, is_asked_for: bool) -> _Pass:
        """Work on the pass that is under way or on a new one, unless another thread does."""
        with self._locks.own():
            current = self._running() or _Pass(self._steps(), is_asked_for, time.monotonic())
            self._pass = current
            _passes.add(current)
        if current.turn.acquire(blocking=False):
            context = self._context.copy()
            if inline:
                context.run(self._work, current, seconds)
            else:
                try:
                    workers.submit(lambda: context.run(self._work, current, math.inf))
                except RuntimeError:  # No thread can be started just now.
                    current.turn.release()
        return current

    def _work(self, current: _Pass, seconds: float) -> None:
        started, passes, is_done = time.monotonic(), self.passes, True
        try:
            for _ in takewhile(lambda _: not _exiting.is_set(), current.steps):
                if time.monotonic() - started > seconds:
                    is_done = False
                    break
        finally:
            spent = time.monotonic() - started
            current.seconds += spent
            if current.is_asked_for:
                self._catch_ups.spend(spent)
            if self.passes > passes:
                self._pass_seconds = current.seconds
            if is_done:
                self._rest(spent)
                current.done.set()
            else:
                self._due = time.monotonic() + _REST * spent
                current.turn.release()

    def _steps(self) -> Iterator[None]:
        """One pass. It reads the store's passages, unless its state shows that none has changed."""
        yield
        started = time.monotonic()
        try:
            before = self._look()
            is_same = before == self._compared and before.store and before.store.sees_edits
            # The state cannot show everything, such as another file moved over the index's own.
            is_recent = started - self._compared_at < max(_TRUST_SECONDS, 100 * self._pass_seconds)
            if is_same and is_recent and not (self._is_doubted or self.is_behind):
                return
            self._is_doubted = False
            changes = yield from sync_in_steps(self._mirror, is_trusted=bool(self._compared))
            self.passes += 1
            if self._mirror.index.is_read_only:
                self._record(before, started, differs=bool(changes.added or changes.changed))
            else:
                size = before.index_size + changes.added - changes.removed
                self._record(before._replace(index_size=size), started, differs=False)
        except Exception as error:
            if not self._has_failed:
                _logger.warning("The keyword index could not catch up with its store. %s", error)
            self._has_failed = True

    def _record(self, compared: _Sighting, started: float, differs: bool) -> None:
        self._compared, self._compared_at = compared, started
        self._has_moved, self._differs, self._has_failed = False, differs, False

    def _rest(self, worked: float) -> None:
        self._due = time.monotonic() + max(_PAUSE_SECONDS, _REST * (worked - _FREE_SECONDS))
