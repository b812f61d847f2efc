"""A context that follows a user's code into the threads that it starts.

Python gives a new thread, and a pool's task, an empty context. So `Thread.start` and
`ThreadPoolExecutor.submit` are wrapped, once and only on first use. Outside `following` they do as
they always did. Nothing can follow work into a thread that was already waiting on its own queue.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache, partial, wraps
from threading import Thread
from types import MethodType
from typing import Any

Enter = Callable[[], AbstractContextManager[object]]

_followed: ContextVar[tuple[Enter, ...]] = ContextVar("bm25_hybrid_followed", default=())


@contextmanager
def _setting(entered: tuple[Enter, ...]) -> Iterator[None]:
    token = _followed.set(entered)
    try:
        yield
    finally:
        _followed.reset(token)


@contextmanager
def following(enter: Enter) -> Iterator[None]:
    """Be within `enter()` here, and throughout each thread or pool's task that starts from here."""
    _wrap_starters()
    with _setting((*_followed.get(), enter)), enter():
        yield


def _within(entered: tuple[Enter, ...], call: Callable[[], object]) -> object:
    if not entered:
        return call()
    with following(entered[0]):
        return _within(entered[1:], call)


@cache
def _wrap_starters() -> None:
    start = Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @wraps(start)
    def start_within(thread: Thread) -> None:
        if entered := _followed.get():
            run = thread.run
            # It stays a method, as Sentry takes out its function and passes that the thread.
            vars(thread)["run"] = MethodType(lambda _: _within(entered, run), thread)
        start(thread)

    @wraps(submit)
    def submit_within(pool: Any, call: Any, /, *arguments: Any, **named: Any) -> Any:
        if not (entered := _followed.get()):
            return submit(pool, call, *arguments, **named)
        with _setting(()):  # A worker that this starts will serve others too.
            return submit(pool, _within, entered, partial(call, *arguments, **named))

    Thread.start, ThreadPoolExecutor.submit = start_within, submit_within  # type: ignore[method-assign,assignment]
