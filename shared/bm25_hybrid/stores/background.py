"""Work that is done beside searches, in steps and within a share of the time."""

import atexit
import math
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from contextvars import Context
from functools import partial

from ..concurrency import threads
from ..concurrency.forks import current_process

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
