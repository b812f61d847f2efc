"""Run a search's steps, sync or async. The steps yield each call that must wait on a store."""

import asyncio
import contextvars
import math
import os
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from time import monotonic
from typing import Any, NamedTuple, TypeVar, cast

from ..concurrency.threads import Threads, current_deadline, overdue

T = TypeVar("T")


class Call(NamedTuple):
    run: Callable[[], Any]
    arun: Callable[[], Awaitable[Any]]
    threads: Threads
    seconds: float | None
    meanwhile: Callable[[], None] | None = None
    """Work of our own, to do while the call is under way."""


Steps = Generator[Call, Any, T]


def run(steps: Steps[T]) -> T:
    call = _advance(steps, None)
    while isinstance(call, Call):
        try:
            wait = call.threads.start(call.run, call.seconds)
        except TimeoutError as error:
            call = _advance(steps, error)
            continue
        try:
            if call.meanwhile:
                call.meanwhile()
        except Exception:
            steps.close()  # So that the observer hears of it now.
            raise
        try:
            answer = wait()
        except Exception as error:
            answer = error
        call = _advance(steps, answer)
    return cast(T, call.value)


async def arun(steps: Steps[T]) -> T:
    call = await _off_the_loop(_advance, steps, None)
    while isinstance(call, Call):
        task = asyncio.ensure_future(_answer(call))
        try:
            if call.meanwhile:
                await _off_the_loop(call.meanwhile)
            answer = await task
        except BaseException:
            steps.close()
            raise
        finally:
            task.cancel()
        call = await _off_the_loop(_advance, steps, answer)
    return cast(T, call.value)


async def _answer(call: Call) -> object:
    """The call's result or error. It runs as a task of its own, which keeps the deadline to it."""
    current_deadline.set(math.inf if call.seconds is None else monotonic() + call.seconds)
    try:
        async with asyncio.timeout(call.seconds) as limit:
            return await call.arun()
    except Exception as error:
        return overdue(call.seconds) if limit.expired() else error


def _advance(steps: Steps[T], answer: object) -> Call | StopIteration:
    try:
        return steps.throw(answer) if isinstance(answer, Exception) else steps.send(answer)
    except StopIteration as done:
        # Returned, because a future cannot raise it.
        return done.with_traceback(None)


async def _off_the_loop(work: Callable[..., T], *arguments: Any) -> T:
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    return await loop.run_in_executor(_workers(os.getpid()), lambda: context.run(work, *arguments))


@cache
def _workers(pid: int) -> ThreadPoolExecutor:
    """Not the loop's own executor, which a hung embedding service can fill up."""
    return ThreadPoolExecutor(4, "bm25-hybrid-scoring")
