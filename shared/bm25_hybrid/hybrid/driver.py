"""Runs a search's steps from sync or async code, so that the search is written only once.

The steps are a generator. They yield a `Call` to get its result, or a `Start` to get back a handle
at once, which they yield later for the result.
"""

import asyncio
import contextvars
import math
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from time import monotonic
from typing import Any, NamedTuple, TypeVar, cast

from ..concurrency.locks import PerProcess
from ..concurrency.threads import Threads, current_deadline, overdue

T = TypeVar("T")
Steps = Generator[Any, Any, T]

# Scoring has its own threads, since a hung embedding service can fill up the loop's executor.
_scoring_threads = PerProcess(lambda: ThreadPoolExecutor(4, "bm25-hybrid-scoring"))


class Call(NamedTuple):
    """Something to wait for, in its sync and its async form."""

    run: Callable[[], Any]
    arun: Callable[[], Awaitable[Any]]
    threads: Threads
    seconds: float | None
    """The time limit. Without one, the sync form runs on the caller's thread."""


class Start(NamedTuple):
    """A call to begin now and wait for later."""

    call: Call


def run(steps: Steps[T]) -> T:
    """The result of the steps, blocking at each call."""
    with closing(steps):
        step = _advance(steps, None)
        while not isinstance(step, StopIteration):
            if isinstance(step, Start):
                step = _advance(steps, _begin(step.call))
                continue
            try:
                answer = (_begin(step) if isinstance(step, Call) else step)()
            except Exception as error:
                answer = error
            step = _advance(steps, answer)
    return cast(T, step.value)


def _begin(call: Call) -> Callable[[], object]:
    """Start a call, and return what waits for its result or its error."""
    try:
        return call.threads.start(call.run, call.seconds)
    except TimeoutError as error:  # Too many earlier calls hang.
        refusal = error
        return lambda: refusal


async def arun(steps: Steps[T]) -> T:
    """The result of the steps, whose own work runs on a thread so that the loop stays free."""
    tasks: list[asyncio.Task[object]] = []
    try:
        step = await _off_the_loop(steps, None)
        while not isinstance(step, StopIteration):
            if isinstance(step, Call | Start):
                call = step.call if isinstance(step, Start) else step
                tasks.append(asyncio.ensure_future(_answer(call)))
            if isinstance(step, Start):
                step = await _off_the_loop(steps, tasks[-1])
                continue
            try:
                answer = await (tasks[-1] if isinstance(step, Call) else step)
            except BaseException:
                steps.close()  # The observer then hears of a cancellation at once.
                raise
            step = await _off_the_loop(steps, answer)
        return cast(T, step.value)
    finally:
        for task in tasks:
            task.cancel()


async def _answer(call: Call) -> object:
    """The call's result or error. Run it as its own task, so the deadline applies to it alone."""
    current_deadline.set(math.inf if call.seconds is None else monotonic() + call.seconds)
    try:
        async with asyncio.timeout(call.seconds) as limit:
            return await call.arun()
    except Exception as error:
        return overdue(call.seconds) if limit.expired() else error


def _advance(steps: Steps[T], answer: object) -> Any:
    """Give the steps an answer, or raise an error in them, and return what they yield next."""
    try:
        return steps.throw(answer) if isinstance(answer, Exception) else steps.send(answer)
    except StopIteration as done:
        # The end is returned, because a future cannot raise StopIteration.
        return done.with_traceback(None)


async def _off_the_loop(steps: Steps[T], answer: object) -> Any:
    """Run `_advance` on a scoring thread. If the caller is cancelled, close the steps after it."""
    context = contextvars.copy_context()
    work = _scoring_threads.own().submit(context.run, _advance, steps, answer)
    try:
        return await asyncio.wrap_future(work)
    except asyncio.CancelledError:
        work.add_done_callback(lambda _: steps.close())
        raise
