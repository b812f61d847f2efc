"""Wait a limited time for a call that cannot be interrupted."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_OVERDUE = 16


class Deadlines:
    """Runs calls on daemon threads, so a hung one cannot block exit, and bounds how many hang."""

    def __init__(self) -> None:
        self._overdue: set[Future[Any]] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return Deadlines, ()

    def run(self, call: Callable[[], T], seconds: float | None) -> T:
        if seconds is None:
            return call()
        future = self._start(call)
        if not wait([future], seconds).done:
            raise self._abandon(future, seconds)
        return future.result()

    async def arun(self, call: Callable[[], T], seconds: float | None) -> T:
        future = self._start(call)
        waiter = asyncio.wrap_future(future)
        try:
            await asyncio.wait([waiter], timeout=seconds)
        finally:
            waiter.cancel()
        if not future.done():
            raise self._abandon(future, seconds)
        return future.result()

    def _start(self, call: Callable[[], T]) -> Future[T]:
        if len(self._overdue) >= _MOST_OVERDUE:
            raise TimeoutError(f"{_MOST_OVERDUE} earlier calls to the store have not returned")
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=[work], name="bm25-hybrid", daemon=True).start()
        return future

    def _abandon(self, future: Future[Any], seconds: float | None) -> TimeoutError:
        self._overdue.add(future)
        future.add_done_callback(self._overdue.discard)
        return TimeoutError(f"no answer within vector_timeout={seconds} seconds")
