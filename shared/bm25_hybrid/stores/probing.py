"""Learn what a framework's object can do, without importing its package."""

import asyncio
import dis
from collections.abc import Callable, Coroutine
from functools import lru_cache
from inspect import CO_COROUTINE, unwrap
from types import CodeType
from typing import Any, TypeVar

from ..concurrency.threads import Threads

T = TypeVar("T")


def is_a(value: object, package: str, name: str) -> bool:
    """`isinstance` for a store whose package need not be installed."""
    return any(
        each.__name__ == name and f"{each.__module__}.".startswith(f"{package}.")
        for each in type(value).__mro__
    )


def overrides(value: object, base: type, method: str) -> bool:
    return getattr(type(value), method) is not getattr(base, method)


def awaits(method: Callable[..., Any]) -> bool:
    """False for an async method that only calls the sync one, and so would block the loop."""
    code = getattr(unwrap(method), "__code__", None)
    return not isinstance(code, CodeType) or _has_await(code)


@lru_cache(maxsize=256)
def _has_await(code: CodeType) -> bool:
    is_coroutine = code.co_flags & CO_COROUTINE
    return not is_coroutine or any(each.opname == "SEND" for each in dis.get_instructions(code))


async def off_the_loop(
    method: Callable[..., Coroutine[Any, Any, T]], threads: Threads, *arguments: Any
) -> T:
    """Await an async method; in a thread if it awaits nothing, as local embedding models' do."""
    if awaits(method):
        return await method(*arguments)
    return await threads.run(lambda: asyncio.run(method(*arguments)))
