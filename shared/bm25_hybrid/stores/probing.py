"""Learn what a framework's object can do, without importing its package."""

import ast
import asyncio
import inspect
import textwrap
from collections.abc import Callable, Coroutine, Mapping
from functools import lru_cache
from importlib import import_module
from itertools import islice
from types import CodeType
from typing import Any, TypeVar

from ..concurrency.threads import Threads

T = TypeVar("T")
_SEARCHES = ("query", "_retrieve", "similarity_search", "_get_relevant_documents")


def is_a(value: object, package: str, name: str) -> bool:
    """`isinstance` by name, for a class whose package need not be installed."""
    return any(
        cls.__name__ == name and f"{cls.__module__}.".startswith(f"{package}.")
        for cls in type(value).__mro__
    )


def overrides(value: object, base: type, method: str) -> bool:
    """Whether the value's class has its own version of a method of `base`."""
    return getattr(type(value), method) is not getattr(base, method)


def is_custom(method: object, package: str) -> bool:
    """Whether a method is not the package's own, as a subclass may replace one to restrict it."""
    return not (getattr(method, "__module__", None) or "").startswith(package)


def runs_a_loop(method: object) -> bool:
    """Whether a sync method drives the calling thread's event loop, to which its client is tied."""
    code = getattr(inspect.unwrap(method), "__code__", None) if callable(method) else None
    names = code.co_names if code else ()
    makes_its_own = "new_event_loop" in names and "get_event_loop" not in names
    return "run_until_complete" in names and not makes_its_own


def holds_bound_store(owner: object, depth: int = 4) -> bool:
    """Whether a retriever of an unknown kind holds a store whose search `runs_a_loop`."""
    if any(runs_a_loop(getattr(type(owner), name, None)) for name in _SEARCHES):
        return True
    if inspect.ismodule(owner) or inspect.isclass(owner):
        return False
    if isinstance(owner, dict | list | tuple):
        parts = list(islice(owner.values() if isinstance(owner, dict) else owner, 10))
    else:
        parts = list(getattr(owner, "__dict__", {}).values())
    return depth > 0 and any(holds_bound_store(part, depth - 1) for part in parts)


def known_class(value: object, known: Mapping[tuple[str, str], str], package: str) -> Any:
    """The class that `known` names as "module.Class" for this value, or None.

    It is imported only now, as it may need the store's own package.
    """
    for (owner, name), path in known.items():
        if is_a(value, owner, name):
            module, _, cls = path.rpartition(".")
            return getattr(import_module(f"{package}.{module}"), cls)
    return None


def awaits(method: Callable[..., Any], if_unknown: bool = True) -> bool:
    """Whether a method can be awaited without blocking the event loop.

    Many async methods only call their sync counterpart, and neither framework marks them. So an
    `async def` counts only if its source awaits something. `if_unknown` is the answer for one
    that has no source, as at the interactive prompt.
    """
    function = inspect.unwrap(method)
    is_async_def = inspect.iscoroutinefunction(function) and hasattr(function, "__code__")
    has_await = _has_await(function.__code__) if is_async_def else True
    return if_unknown if has_await is None else has_await


@lru_cache(maxsize=256)
def _has_await(code: CodeType) -> bool | None:
    if not (nodes := syntax(code)):
        return None
    return any(
        isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith) or getattr(node, "is_async", 0)
        for node in nodes
    )


def syntax(code: CodeType) -> list[ast.AST]:
    """Every node of a function's source, or none if that cannot be had."""
    try:
        # The `if` lets an indented method parse.
        tree = ast.parse(f"if True:\n{textwrap.indent(inspect.getsource(code), ' ')}")
    except (OSError, SyntaxError):
        return []
    return list(ast.walk(tree))


async def off_the_loop(
    method: Callable[..., Coroutine[Any, Any, T]], threads: Threads, *arguments: Any
) -> T:
    """Await an async method, in a thread if it would block the loop, as a local model's does."""
    if awaits(method):
        return await method(*arguments)
    return await threads.run(lambda: asyncio.run(method(*arguments)))
