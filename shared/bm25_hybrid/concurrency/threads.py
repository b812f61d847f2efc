"""Deadlines for calls that cannot be interrupted, which run on reusable daemon threads.

A call is overdue while it runs past its deadline, even if its search was cancelled earlier. The
limits below count overdue calls, for a retriever together with its copies.
"""

import asyncio
import contextvars
import math
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, Generic, TypeVar

from .locks import PerProcess

T = TypeVar("T")
_Work = Callable[[], object]
_Inbox = SimpleQueue[tuple[_Work, _Work]]

# Threads wait this long for more work, since starting one costs as much as a keyword search.
_IDLE_SECONDS = 0.5
# With this many calls hanging, only an occasional one goes through, to see if the service is back.
_SUSPICIOUS = 8
_PROBE_SECONDS = 1.0
_MOST_OVERDUE = 64
# The process has a bound too, as an application may build a new retriever for every request.
_MOST_OVERDUE_IN_PROCESS = 512
# A call that has no deadline may outlive its caller by this long before it counts as hung.
_GRACE_SECONDS = 60.0

current_deadline = contextvars.ContextVar("current_deadline", default=math.inf)
"""When this task's calls to `Threads.run` become overdue, on the monotonic clock."""

_idle: PerProcess[list[_Inbox]] = PerProcess(list)
_running: PerProcess[set["_Job[Any]"]] = PerProcess(set)


def submit(work: _Work, wake: _Work = lambda: None) -> None:
    """Run `work` on an idle thread or a new one. It never queues, as other work may hang.

    `wake` is that thread's last act, so whoever it wakes finds the GIL and the thread free.
    """
    try:
        inbox = _idle.own().pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=[inbox], name="bm25-hybrid", daemon=True).start()
    inbox.put((work, wake))


def _serve(inbox: _Inbox) -> None:
    """Run the work that arrives, until none has for a while."""
    while True:
        try:
            work, wake = inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            with suppress(ValueError):  # The inbox was taken just now, so work is on its way.
                _idle.own().remove(inbox)
                return
        else:
            work()
            _idle.own().append(inbox)
            wake()
            del work, wake  # They may hold a store that its owner is about to drop.


class _Job(Generic[T]):
    """A call on a thread. It is overdue once its deadline passes, whoever still waits for it."""

    _value: T
    _error: BaseException | None = None

    def __init__(self, owner: "Threads", call: Callable[[], T], deadline: float) -> None:
        self.owner, self.deadline, self._call = owner, deadline, call

    def work(self) -> None:
        try:
            self._value = self._call()
            self.owner._last_answer = monotonic()
        except BaseException as error:
            # Raising it again on the caller's thread may overwrite its implicit cause.
            if error.__context__ and not error.__suppress_context__:
                error.__cause__ = error.__context__
            self._error = error
        _running.own().discard(self)

    def result(self) -> T:
        """What the finished call returned or raised."""
        if self._error is not None:
            raise self._error
        return self._value


class Threads:
    """Runs one service's calls on daemon threads, and bounds how many of them may hang.

    A hung call can neither block the interpreter's exit nor use up the event loop's executor.
    """

    def __init__(self) -> None:
        self._last_answer = self._last_probe = -math.inf

    def __reduce__(self) -> tuple[Any, ...]:
        return Threads, ()

    def start(self, call: Callable[[], T], seconds: float | None) -> Callable[[], T]:
        """Begin a call, and return a function that waits once, up to `seconds`, for its result.

        Without a limit, nothing begins now, and that function makes the call itself.
        """
        if seconds is None:
            return call
        done = threading.Lock()
        done.acquire()
        job = self._spawn(call, monotonic() + seconds, done.release)

        def result() -> T:
            if not done.acquire(timeout=max(job.deadline - monotonic(), 0)):
                raise overdue(seconds)
            return job.result()

        return result

    async def run(self, call: Callable[[], T], inline: bool = False) -> T:
        """Await a blocking call. With `inline`, make it on this thread instead."""
        if inline:
            return call()
        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(done.set)

        job = self._spawn(call, current_deadline.get(), wake)
        try:
            await done.wait()
        finally:
            if job.deadline == math.inf:
                job.deadline = monotonic() + _GRACE_SECONDS
        return job.result()

    def _spawn(self, call: Callable[[], T], deadline: float, wake: _Work) -> _Job[T]:
        """Begin a call on a thread, in a copy of the caller's context."""
        self._admit()
        job = _Job(self, call, deadline)
        _running.own().add(job)
        try:
            submit(partial(contextvars.copy_context().run, job.work), wake)
        except RuntimeError:  # No thread could be started.
            _running.own().discard(job)
            raise
        return job

    def _admit(self) -> None:
        """Raise TimeoutError if too many calls are overdue for another to begin."""
        now = monotonic()
        late = [job for job in _running.own().copy() if job.deadline <= now]
        if len(late) >= _MOST_OVERDUE_IN_PROCESS:
            raise TimeoutError(f"{len(late)} calls in this process have not returned")
        missed = [job.deadline for job in late if job.owner is self]
        is_suspect = len(missed) >= _SUSPICIOUS and max(missed) > self._last_answer
        if len(missed) >= _MOST_OVERDUE or (
            is_suspect and now < max(*missed, self._last_probe) + _PROBE_SECONDS
        ):
            raise TimeoutError(f"{len(missed)} earlier calls have not returned")
        if is_suspect:
            self._last_probe = now


def overdue(seconds: float | None) -> TimeoutError:
    """The error for a call that missed its deadline."""
    return TimeoutError(f"No answer within vector_timeout={seconds} seconds")
