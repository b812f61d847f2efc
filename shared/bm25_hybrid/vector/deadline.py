"""Wait a limited time for calls that cannot be interrupted."""

import asyncio
import contextvars
import os
from collections.abc import Callable
from concurrent.futures import Future
from time import monotonic
from typing import Any, TypeVar

from . import workers

T = TypeVar("T")

# With this many calls hanging, only an occasional one goes through, to see if the service is back.
_SUSPICIOUS = 8
_PROBE_SECONDS = 1.0
_MOST_OVERDUE = 64
# An application may build a new retriever for every request.
_MOST_OVERDUE_IN_PROCESS = 512
_all_overdue: set[Future[Any]] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_all_overdue.clear)


class Threads:
    """Runs calls on daemon threads, so a hung one cannot block exit, and bounds how many hang."""

    def __init__(self) -> None:
        self._overdue: set[Future[Any]] = set()
        self._pid = os.getpid()
        self._closed_until = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return Threads, ()

    def start(self, call: Callable[[], T], seconds: float | None) -> Callable[[], T]:
        """Begin a call, and return what waits for it. With no limit, that runs it inline."""
        if seconds is None:
            return call
        future, deadline = self._spawn(call), monotonic() + seconds

        def result() -> T:
            try:
                return future.result(max(deadline - monotonic(), 0))
            except TimeoutError:
                if future.done():
                    return future.result()
            self._abandon(future)
            raise overdue(seconds)

        return result

    async def run(self, call: Callable[[], T], inline: bool = False) -> T:
        """Unlike the loop's own executor, this is not used up by calls whose caller gave up."""
        if inline:
            return call()
        future = self._spawn(call)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            self._abandon(future)
            raise

    def _spawn(self, call: Callable[[], T]) -> Future[T]:
        if self._pid != os.getpid():  # Threads do not survive a fork.
            self._overdue, self._pid = set(), os.getpid()
        if len(_all_overdue) >= _MOST_OVERDUE_IN_PROCESS:
            raise TimeoutError(f"{len(_all_overdue)} calls in this process have not returned")
        hanging = len(self._overdue)
        if hanging >= _MOST_OVERDUE or (
            hanging >= _SUSPICIOUS and monotonic() < self._closed_until
        ):
            raise TimeoutError(f"{hanging} earlier calls have not returned")
        if hanging >= _SUSPICIOUS and self._closed_until:
            self._closed_until = monotonic() + _PROBE_SECONDS
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                value = call()
            except BaseException as error:
                future.set_exception(error)
            else:
                self._closed_until = 0.0
                future.set_result(value)

        context = contextvars.copy_context()
        workers.submit(lambda: context.run(work))
        return future

    def _abandon(self, future: Future[Any]) -> None:
        self._closed_until = monotonic() + _PROBE_SECONDS
        for group in (self._overdue, _all_overdue):
            group.add(future)
            future.add_done_callback(group.discard)


def overdue(seconds: float | None) -> TimeoutError:
    return TimeoutError(f"No answer within vector_timeout={seconds} seconds")
