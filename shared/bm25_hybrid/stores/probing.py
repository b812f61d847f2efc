"""Learn what a framework's object can do, without importing its package."""

import ast
import asyncio
import builtins
import inspect
import re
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
_FILTER_NAME = re.compile(r"(\w*_)?filters?|where(_document)?|(doc|node)_ids")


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
    if not (nodes := _syntax(code)):
        return None
    return any(
        isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith) or getattr(node, "is_async", 0)
        for node in nodes
    )


def restricts(method: Callable[..., Any]) -> bool:
    """Whether a subclass's search may hide passages that its parent's would find.

    It does if it or a helper sets a filter, reads its hits' metadata or has no source, or if it
    changes what it passes to `super()` or gets back. One that only logs or retries does not.
    """
    owner, functions = (
        type(getattr(method, "__self__", None)),
        [getattr(method, "__func__", method)],
    )
    for function in map(inspect.unwrap, functions):  # Helpers join the list as they are met.
        if not inspect.isfunction(function) or _restricts(function.__code__):
            return True
        for node in _syntax(function.__code__):
            name = getattr(node, "attr", None) or getattr(node, "id", "")
            helper = getattr(owner, name, None) or function.__globals__.get(name)
            is_own = not is_custom(helper, function.__module__.partition(".")[0])
            if is_own and inspect.isfunction(helper) and helper not in functions:
                functions.append(helper)
    code = inspect.unwrap(functions[0]).__code__
    return "super" in code.co_names and not _passes_through(code)


@lru_cache(maxsize=256)
def _passes_through(code: CodeType) -> bool:
    """Whether a method calls `super()` with what its caller gave, and returns the answer whole."""
    nodes = _syntax(code)
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)} - {"self"}

    def is_callers(value: ast.expr) -> bool:
        names = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
        return bool(names & parameters) and names <= {*parameters, *dir(builtins)}

    def is_parents_answer(value: ast.expr | None) -> bool:
        match value.value if isinstance(value, ast.Await) else value:
            case ast.Call(ast.Attribute(ast.Call(ast.Name("super"))), args, keywords):
                return all(map(is_callers, [*args, *(keyword.value for keyword in keywords)]))
        return False

    answers: set[str] = set()
    changed: set[str] = set()
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], value):
                (answers if is_parents_answer(value) else changed).add(name)
            case (
                ast.Call(ast.Attribute(part))
                | ast.Attribute(part, _, ast.Store() | ast.Del())
                | ast.Subscript(part, _, ast.Store() | ast.Del())
            ):
                changed.add(ast.unparse(part).partition(".")[0])
    returned = [node.value for node in nodes if isinstance(node, ast.Return)]
    return all(
        is_parents_answer(value) or getattr(value, "id", None) in answers - changed
        for value in returned
    )


@lru_cache(maxsize=256)
def _restricts(code: CodeType) -> bool:
    for node in _syntax(code):
        settings: list[tuple[object, ast.expr]] = []
        match node:
            # `**self.options` may hold any filter.
            case ast.Attribute(_, "metadata") | ast.keyword(
                None, ast.Attribute() | ast.Call() | ast.BinOp()
            ):
                return True
            case (
                ast.keyword(name, value)
                | ast.Assign([ast.Name(name) | ast.Subscript(_, ast.Constant(name))], value)
                | ast.Call(ast.Attribute(_, "setdefault"), [ast.Constant(name), value])
            ):
                settings = [(name, value)]
            case ast.Assign([ast.Attribute(owner, name)], value) if ast.unparse(owner) != "self":
                settings = [(name, value)]
            case ast.Dict(keys, values):
                settings = list(
                    zip((getattr(key, "value", "") for key in keys), values, strict=True)
                )
        if any(_is_own_filter(str(name), ast.unparse(value)) for name, value in settings):
            return True
    return not _syntax(code)


def _is_own_filter(name: str, value: str) -> bool:
    """Whether this sets a filter, to anything but the one that the caller gave."""
    given = rf"{name}|(?!self\.)\w+(\.{name}|\['{name}'\]|\.(get|pop)\('{name}'(, None)?\))"
    return bool(_FILTER_NAME.fullmatch(name) and not re.fullmatch(given, value))


def _syntax(code: CodeType) -> list[ast.AST]:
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
