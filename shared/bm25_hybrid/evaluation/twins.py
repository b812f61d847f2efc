"""Async twins of the long, blocking methods.

A twin runs its method on a thread. Calls to the store and to an async judge go back to the caller's
event loop, as their clients may be bound to it.
"""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from functools import wraps
from threading import Event
from typing import Any, ParamSpec, TypeVar

from ..hybrid import driver

P = ParamSpec("P")
T = TypeVar("T")

_caller: ContextVar[tuple[asyncio.AbstractEventLoop, Event] | None] = ContextVar(
    "bm25_hybrid_caller", default=None
)
"""The loop of the coroutine that awaits this work, and an event that is set once it has left."""


def twin(method: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """The method as a coroutine function. Cancelling it stops the work at the next call."""

    @wraps(method)
    async def call(*values: P.args, **given: P.kwargs) -> T:
        loop, has_left = asyncio.get_running_loop(), Event()

        def work() -> T:
            _caller.set((loop, has_left))
            return method(*values, **given)

        try:
            return await asyncio.to_thread(work)
        finally:
            has_left.set()

    call.__name__ = f"a{method.__name__}"
    call.__doc__ = f"`{method.__name__}`, off the event loop.\n\n{inspect.getdoc(method)}"
    return call


def stop_if_cancelled() -> None:
    """Raise if nobody awaits this work any longer."""
    if (caller := _caller.get()) and caller[1].is_set():
        raise asyncio.CancelledError


def wait(steps: driver.Steps[T]) -> T:
    """The result of the steps, whose calls are async if a twin was called."""
    stop_if_cancelled()
    if caller := _caller.get():
        return asyncio.run_coroutine_threadsafe(driver.arun(steps), caller[0]).result()
    return driver.run(steps)
