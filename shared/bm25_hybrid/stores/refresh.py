"""Keep an index up with what others write to its store, as a side effect of searching.

There is no timer. A search starts a pass over the store when one is due, and the pass runs on a
daemon thread, so an idle retriever calls nothing.

Passes are at least 4 seconds apart. If the last took over 3 seconds, or beyond 10,000 passages, the
pause grows to up to nine times its length. Passes that a search or an agent's listing waits for
take at most another tenth of the time.

In-memory stores, FAISS, LanceDB and PostgreSQL reveal every write, so an unchanged one is read at
most once a minute. Chroma reveals additions and deletions, and the others a change in size. There,
the next pass finds the rest; after 4 idle seconds, an unknown identifier waits for one that takes
under 2 seconds. Closing the index, or exiting, waits up to 2 seconds for a call to the store.
"""

import atexit
import logging
import math
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from typing import Any, NamedTuple

from ..concurrency import threads
from ..concurrency.locks import ProcessLock, current_process
from ..concurrency.threads import Threads
from ..display import silence
from .mirror import Mirror
from .reader import StoreState
from .sync import Digests, sync_in_steps

_STOP_SECONDS = 2.0
_TASKS: "weakref.WeakSet[SteppedTask]" = weakref.WeakSet()


class TokenBucket:
    """A share of time: after `burst` seconds of work, each second costs `rest` seconds of rest."""

    def __init__(self, rest: float, burst: float) -> None:
        self._cost = 1 + rest
        self._credit = burst * self._cost
        self._repaid_at = 0.0

    @property
    def is_spent(self) -> bool:
        return self._repaid_at - time.monotonic() > self._credit

    def spend(self, seconds: float) -> None:
        self._repaid_at = max(self._repaid_at, time.monotonic() - seconds) + seconds * self._cost


class SteppedTask:
    """A generator's steps, run by one thread at a time and always in the same context."""

    def __init__(self, steps: Iterator[None], context: Context) -> None:
        self._steps, self._context = steps, context
        self._process = current_process()
        self._turn, self._done = threading.Lock(), threading.Event()
        self._is_stopped = False
        self._worked = 0.0
        self._resumed_at: float | None = None
        _TASKS.add(self)

    @property
    def is_running(self) -> bool:
        """Whether it has steps left. A forked child has none of its parent's tasks."""
        return self._process == current_process() and not self._done.is_set()

    @property
    def seconds(self) -> float:
        """How long it has been worked on so far."""
        resumed_at = self._resumed_at
        return self._worked + (0.0 if resumed_at is None else time.monotonic() - resumed_at)

    def start(self) -> None:
        """Run the remaining steps on a daemon thread, unless a thread is running them."""
        if not self._turn.locked():
            with suppress(RuntimeError):  # No thread can be started just now.
                threads.submit(partial(self.work, math.inf))

    def work(self, seconds: float) -> bool:
        """Run steps for about this long, unless another thread is, and return whether it ended."""
        if self._turn.acquire(blocking=False):
            started = self._resumed_at = time.monotonic()
            try:
                while self.is_running and time.monotonic() - started <= seconds:
                    if self._is_stopped or self._context.run(next, self._steps, True):
                        self._done.set()
            finally:
                self._worked, self._resumed_at = self.seconds, None
                self._turn.release()
        return not self.is_running

    def wait(self, seconds: float) -> bool:
        """Wait for it to end, and return whether it has."""
        return self._done.wait(min(seconds, threading.TIMEOUT_MAX))

    def stop(self, seconds: float = _STOP_SECONDS) -> None:
        """Run no further step, and wait briefly for the one that is under way."""
        self._is_stopped = True
        if self.is_running and not self.work(math.inf):
            self.wait(seconds)


@atexit.register
def _stop_all() -> None:
    """Let each task leave the store call that it is in, where Chroma would crash the exit."""
    tasks, deadline = list(_TASKS), time.monotonic() + _STOP_SECONDS
    for task in tasks:
        task.stop(0)
    for task in tasks:
        task.stop(deadline - time.monotonic())


_logger = logging.getLogger("bm25_hybrid")

# The least time between passes, and the seconds of rest that each second of work costs.
_PAUSE_SECONDS, _REST = 4.0, 9
# The part of a pass that needs no rest, so that a change to an index of up to this size is found
# within 10 s. It shrinks as the index grows beyond that.
_FREE_SECONDS, _SMALL_INDEX = 2.5, 10_000
# How long an unchanged state stands in for reading the store.
_TRUST_SECONDS = 60.0
# How long a question waits for a pass when the store is not known to have moved.
_BRIEF_SECONDS = 2.0
# How long one search works on a pass, for a store that must be called on the caller's thread.
_SLICE_SECONDS = 0.2


class _Observation(NamedTuple):
    """The store and the index at one moment."""

    store: StoreState | None
    index_size: int
    version: str | None
    writes: int

    def is_ahead_of(self, earlier: "_Observation") -> bool:
        """Whether the store has changed since in a way that writes to the index do not explain."""
        if self.store is None or earlier.store is None:
            return False
        if self.store.size - self.index_size != earlier.store.size - earlier.index_size:
            return True
        return self.store != earlier.store and self[1:] == earlier[1:]

    def proves_unchanged(self, earlier: "_Observation") -> bool:
        """Whether nothing has changed since, which only a store that shows every edit can prove."""
        return self == earlier and self.store is not None and self.store.sees_edits


class _Comparison(NamedTuple):
    """What the last sync or whole pass established."""

    observation: _Observation
    """How things stood when it began, but with its own edits counted."""
    started: float
    differs: bool
    """Whether the index is read-only and lacks some of what the store holds."""
    listed: Digests | None
    """Each passage's digest, where other workers share the index but not the store."""


class Refresher:
    """Decides when to compare the index with its store, and knows when the index is behind.

    All copies of a retriever share one. None of its methods raises because of the store.
    """

    def __init__(self, mirror: Mirror, is_shared: bool) -> None:
        """`is_shared` says that other retrievers may write to the same index."""
        self.passes = 0
        """How many passes have read the store and ended."""
        self.threads = Threads()
        """Where checks run. Look-ups have other threads, so a hung check cannot stop them."""
        self._mirror, self._is_shared = mirror, is_shared
        # Passes run in the constructor's context. A request's may narrow what the store shows, as
        # with row-level security, and a pass would take the rest for deleted.
        self._context = copy_context()
        self._context.run(silence)
        self._last: _Comparison | None = None
        self._has_moved = self._has_failed = self._is_doubted = False
        self._durations: deque[float] = deque(maxlen=2)
        self._last_search = self._woke_at = -math.inf
        self._due = time.monotonic() + _PAUSE_SECONDS
        self._checks, self._catch_ups = (
            TokenBucket(_REST, burst=1.0),
            TokenBucket(_REST, burst=10.0),
        )
        self._pass: SteppedTask | None = None
        self._locks = ProcessLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Refresher, (self._mirror, self._is_shared)

    @property
    def is_behind(self) -> bool:
        """Whether the store has moved on, a read-only index differs, or the last pass failed."""
        return self._has_moved or self._has_failed or bool(self._last and self._last.differs)

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def note_search(self) -> bool:
        """Count a search, and return whether it is the first after a pause."""
        previous, self._last_search = self._last_search, time.monotonic()
        if was_idle := self._last_search - previous > _PAUSE_SECONDS:
            self._woke_at = self._last_search
        return was_idle

    def doubt(self) -> None:
        """Make the next pass read the store, which has shown a passage that the index lacks."""
        self._is_doubted = True

    def before_sync(self) -> Callable[[], None]:
        """Note the store's state before the user's own sync. Call the result if that succeeds."""
        started, before, index = time.monotonic(), self._observe(), self._mirror.index

        def synced() -> None:
            listed: Digests | None = dict(index._digests()) if self._has_own_store(before) else None
            self._record(
                _Comparison(before._replace(index_size=len(index)), started, False, listed)
            )
            self._durations.append(self._mirror.listing_seconds)
            self._rest(self._pass_seconds)

        return synced

    def keep_up(self, inline: bool) -> None:
        """Start the pass that is due. With `inline`, do a slice of it on this thread instead."""
        current = self._current_pass()
        if not inline:
            current.start()
        elif not current.work(_SLICE_SECONDS):
            self._due = time.monotonic() + _REST * _SLICE_SECONDS

    def catch_up(self, seconds: float | None, for_identifier: bool) -> None:
        """Check cheaply whether the store has moved, and if so wait for a pass that can be in time.

        With no limit in `seconds`, the pass runs on this thread.
        """
        asked, earlier = time.monotonic(), self._last
        now = self._check()
        if now is None or not self._is_worth_waiting(now, for_identifier):
            return
        deadline = asked + min(seconds or math.inf, math.inf if self._has_moved else _BRIEF_SECONDS)
        for _ in range(2):  # A pass that is under way may have begun before the change.
            last, left = self._last, deadline - time.monotonic()
            is_new = last and last is not earlier
            if last and is_new and (last.started >= asked or last.observation.store == now.store):
                return
            running = self._pass.seconds if self._pass and self._pass.is_running else 0.0
            if self._catch_ups.is_spent or max(self._pass_seconds, running) > left:
                return
            current = self._current_pass(self._catch_ups)
            if seconds is None:
                current.work(math.inf)
            else:
                current.start()
            if not current.wait(left) or self._has_failed:
                return

    def _observe(self) -> _Observation:
        """The state of the store and the index now."""
        mirror, state = self._mirror, None
        assert mirror.store is not None
        with suppress(Exception):  # A pass does without, and reports a store that is down.
            state = mirror.store.state()
        return _Observation(state, len(mirror.index), mirror.index.version, mirror.writes)

    def _look(self) -> _Observation:
        """`_observe`, after noting whether the store has moved."""
        last, now, mirror = self._last, self._observe(), self._mirror
        if last is self._last and now.store:  # Unless a pass ended meanwhile.
            is_whole = mirror.subset is None and not mirror.is_chosen
            is_larger = is_whole and now.store.size > now.index_size
            self._has_moved = now.is_ahead_of(last.observation) if last else is_larger
        return now

    def _check(self) -> _Observation | None:
        """`_look` for a question, or None if it fails or checks have used up their time."""
        if self._checks.is_spent:
            return None
        started = time.monotonic()
        try:
            return self._context.copy().run(self._look)
        except Exception:  # The next pass reports it.
            return None
        finally:
            self._checks.spend(time.monotonic() - started)

    def _is_worth_waiting(self, now: _Observation, for_identifier: bool) -> bool:
        """Whether a pass may find something that the index lacks."""
        last = self._last
        if last is None or self._has_moved or self._has_failed or self._is_doubted:
            return True
        if last.differs:
            return now != last.observation
        # An edit may not show in the state, and a quiet retriever has had no pass to find it.
        is_old = self._woke_at - last.started > _PAUSE_SECONDS
        return for_identifier and is_old and not now.proves_unchanged(last.observation)

    def _has_own_store(self, now: _Observation) -> bool:
        """Whether workers that write to the index may each have their own copy of the store."""
        is_private = now.store is not None and now.store.is_private
        return is_private and self._is_shared and not self._mirror.index.is_read_only

    @property
    def _pass_seconds(self) -> float:
        """How long a pass takes: the shorter of the last two, so one stall does not count."""
        return min(self._durations, default=0.0)

    def _current_pass(self, budget: TokenBucket | None = None) -> SteppedTask:
        """The pass that is under way, or else a new one, whose time counts against `budget`."""
        with self._locks.own():
            if self._pass is None or not self._pass.is_running:
                self._pass = SteppedTask(self._steps(budget), self._context.copy())
                self._mirror.index._stop_on_close(self._pass)
            return self._pass

    def _steps(self, budget: TokenBucket | None) -> Iterator[None]:
        """The steps of one pass, which logs a failure and sets when the next is due."""
        current, passes = self._pass, self.passes
        assert current is not None
        try:
            try:
                yield from self._compare()
            except Exception:  # Once more, as the user's own write can upset a local store's read.
                yield from self._compare()
        except Exception as error:
            if not self._has_failed:
                _logger.warning("The keyword index could not catch up with its store. %s", error)
            self._has_failed = True
        if budget:
            budget.spend(current.seconds)
        if self.passes > passes:
            self._durations.append(current.seconds)
        self._rest(min(current.seconds, self._pass_seconds))

    def _compare(self) -> Iterator[None]:
        """Sync, unless the store's state shows that nothing has changed."""
        started, last, before = time.monotonic(), self._last, self._look()
        # The state cannot show everything, such as another file moved over the index's own.
        trusted_until = last.started + max(_TRUST_SECONDS, 100 * self._pass_seconds) if last else 0
        is_same = last and started < trusted_until and before.proves_unchanged(last.observation)
        if is_same and not (self._is_doubted or self.is_behind):
            return
        self._is_doubted, listed = False, None
        if self._has_own_store(before):
            # After a switch, the index has none of what was written since the backup.
            kept = last.listed if last and last.observation.version == before.version else None
            listed = dict(kept or {})
        # If someone else has changed the index, it may now be another collection's file.
        is_trusted = last is not None and (
            last.observation.index_size == before.index_size
            or last.observation.writes != before.writes
        )
        changes = yield from sync_in_steps(self._mirror, is_trusted, listed)
        self.passes += 1
        if self._mirror.index.is_read_only:
            self._record(_Comparison(before, started, bool(changes.added or changes.changed), None))
        else:
            size = before.index_size + changes.added - changes.removed
            self._record(_Comparison(before._replace(index_size=size), started, False, listed))

    def _record(self, comparison: _Comparison) -> None:
        self._last, self._has_moved, self._has_failed = comparison, False, False

    def _rest(self, worked: float) -> None:
        """Set when the next pass is due, after one that took this many seconds."""
        size = self._last.observation.index_size if self._last else 0
        free = _FREE_SECONDS * _SMALL_INDEX / max(size, _SMALL_INDEX)
        self._due = time.monotonic() + max(_PAUSE_SECONDS, _REST * (worked - free))
