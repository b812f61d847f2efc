"""Find the searches of a store that its user has replaced, as any may hide passages.

BM25 does not go through the store's search, so it would return what that hides. A replacement
therefore counts as a restriction unless its source proves otherwise, or its class says so.
"""

import ast
import inspect
import re
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from .probing import syntax

_SEARCH = re.compile(r"(?!.*(embed|marginal)).*(search|query|filter|result)")
"""The name of a store's search, or of a method that builds its request or reads its reply."""
_OBSERVER = re.compile(
    "super|print|len|str|repr|round|range|min|max|get|append|debug|info|warning|error|exception|log"
    "|inc|observe|sleep|time|perf_counter|monotonic|start_as_current_span|set_attribute"
)
"""The name of a call that logs, counts or times."""
_TRACERS = re.compile(
    "opentelemetry|openinference|traceloop|langsmith|langfuse|ddtrace|mlflow|newrelic|sentry_sdk"
    "|logfire|weave|opik|openlit|agentops|braintrust"
)
_WRAPPERS = re.compile(
    rf"(langchain|llama_index)\w*|{_TRACERS.pattern}"
    "|tenacity|backoff|deprecated|pydantic|typing_extensions|warnings|contextlib"
)
"""A package whose wrappers only trace, retry or warn."""


def replaced_searches(store: object, main: str) -> dict[str, bool]:
    """Whether each replaced search may hide passages, by name. `main` is the one all stores have.

    The store's own class is the first to implement `main`. Subclasses that its framework ships with
    it replace nothing, nor do the tracers and decorators of `_WRAPPERS`.
    """
    classes = type(store).__mro__
    stock, searches, homes = _stock(classes, main)
    shipped = {home for home in homes if home.startswith(("langchain", "llama_index"))}
    replaced: dict[str, bool] = {}
    for owner in (store, *classes):
        is_added = owner is not store and owner not in stock.__mro__
        is_subclass = is_added and _package(owner) not in shipped
        for name in sorted(searches.intersection(vars(owner))):
            method = _untraced(vars(owner)[name])
            if defines(owner, name) if is_subclass else not _is_stock(method, homes):
                is_open = vars(owner).get("restricts_search") is False
                hides = not (is_open or _passes_through(method, searches, shipped))
                replaced[name] = replaced.get(name, False) or hides
    return replaced


def restriction(store: str, replaced: dict[str, bool]) -> str | None:
    """Why BM25 may only re-rank for a store with these `replaced_searches`, if it must."""
    if not (hiding := [name for name, hides in replaced.items() if hides]):
        return None
    return (
        f"{store} has a {hiding[0]} of its own, which may restrict it (if it hides nothing, set "
        "restricts_search = False beside that method)"
    )


def defines(cls: Any, name: str) -> bool:
    """Whether a class has a method of its own. A tracer may put an inherited one there, wrapped."""
    own, *inherited = (_untraced(vars(base).get(name)) for base in cls.__mro__)
    return name in vars(cls) and own is not next(filter(None, inherited), None)


@lru_cache(maxsize=64)
def _stock(classes: tuple[type, ...], main: str) -> tuple[type, frozenset[str], set[str]]:
    """The store's own class among these, the names of its searches, and its ancestors' packages."""
    implementing = (
        cls
        for cls in reversed(classes)
        if main in vars(cls) and not getattr(vars(cls)[main], "__isabstractmethod__", False)
    )
    stock = next(implementing, classes[0])
    named = filter(_SEARCH.match, dir(stock))
    searches = frozenset(name for name in named if inspect.isroutine(getattr(stock, name, None)))
    return stock, searches, set(map(_package, stock.__mro__))


def _package(value: object) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def _is_stock(method: Any, homes: set[str]) -> bool:
    """Whether a method comes from the store's own packages, under nothing but harmless wrappers."""
    while package := _wrapped_by(method):
        if not (package in homes or _WRAPPERS.fullmatch(package)):
            return False
        method = method.__wrapped__
    return _package(method) in homes


def _untraced(method: Any) -> Any:
    """The method without the tracers' wrappers around it."""
    while _TRACERS.fullmatch(_wrapped_by(method)):
        method = method.__wrapped__
    return method


def _wrapped_by(method: Any) -> str:
    """The package of a method's outermost wrapper, or "" if it has none."""
    if getattr(method, "__wrapped__", None) is None:
        return ""
    # A wrapper copies `__module__`, so only its code tells whose it is. wrapt keeps that apart.
    wrapper = getattr(method, "_self_wrapper", method)
    module = getattr(wrapper, "__globals__", {}).get("__name__") or type(wrapper).__module__
    return module.partition(".")[0]


def _passes_through(
    method: object, searches: frozenset[str], homes: set[str], depth: int = 5
) -> bool:
    """Whether a function only observes a search, which it leaves to the store's own."""
    if type(method) is not FunctionType or not depth:
        return False
    if (delegates := _delegates(method.__code__, searches)) is None:
        return False
    # A default may be a filter or a namespace.
    defaults = (*(method.__defaults__ or ()), *(method.__kwdefaults__ or {}).values())
    names = inspect.getclosurevars(method)
    return all(value is None or isinstance(value, int) for value in defaults) and all(
        # Not by `__module__`, which a subclass's method may have copied with the docstring.
        str(getattr(inner, "__globals__", {}).get("__name__")).partition(".")[0] in homes
        or _passes_through(inner, searches, homes, depth - 1)
        for inner in map({**names.globals, **names.nonlocals}.get, delegates)
    )


@lru_cache(maxsize=256)
def _delegates(code: CodeType, searches: frozenset[str]) -> set[str] | None:
    """The plain functions whose answer this code returns, or None if it does more than observe.

    It must return a search's answer to its caller's arguments, and change neither.
    """
    nodes = syntax(code)
    given = {node.arg for node in nodes if isinstance(node, ast.arg)}
    calls = (node for node in nodes if isinstance(node, ast.Call))
    forwards = {call for call in calls if _forwards(call, given, searches)}
    assigned = {
        node.targets[0]
        for node in nodes
        if isinstance(node, ast.Assign) and _awaited(node.value) in forwards
    }
    answers = set(map(ast.unparse, assigned))
    guarded, harmless = given - {"self"} | answers, set(assigned)
    for node in nodes:  # A statement comes before its parts.
        match node:
            case ast.Return(value) if value and ast.unparse(value) != "None":
                is_safe = _awaited(value) in forwards or ast.unparse(value) in answers
            case ast.Call(function) if node not in forwards:
                name = ast.unparse(function).rpartition(".")[2]
                changes = name == "append" and _root(function) in guarded
                is_safe = bool(_OBSERVER.fullmatch(name)) and not changes
            case ast.AugAssign(target, ast.Add()) | ast.Assign([target], ast.Name()) if _root(
                target
            ) not in guarded and (
                isinstance(node, ast.AugAssign) or ast.unparse(node.value) in guarded
            ):
                harmless.add(target)  # A count, or a note of the last call.
                is_safe = True
            case (
                ast.Attribute(ctx=ast.Store() | ast.Del())
                | ast.Subscript(ctx=ast.Store() | ast.Del())
            ):
                is_safe = node in harmless
            case ast.Name(name, ast.Store()):
                is_safe = node in harmless or name not in guarded
            case ast.Raise(error) | ast.Assert(error):
                is_safe = error is None
            case _:
                is_safe = not isinstance(node, ast.Lambda | ast.Yield | ast.YieldFrom)
        if not is_safe:
            return None
    if not forwards:
        return None
    return {call.func.id for call in forwards if isinstance(call.func, ast.Name)}


def _forwards(call: ast.Call, given: set[str], searches: frozenset[str]) -> bool:
    """Whether a call is to another search, with the caller's arguments. It may cap a number."""
    match call.func:
        case ast.Attribute(owner, name):  # As in `super().query(…)` or `Parent.query(self, …)`.
            receivers = map(ast.unparse, [owner, *call.args[:1]])
            is_search = name in searches and not {"super()", "self"}.isdisjoint(receivers)
        case ast.Name(name):
            is_search = not _OBSERVER.fullmatch(name)
        case _:
            is_search = False
    values = map(ast.unparse, [*call.args, *(keyword.value for keyword in call.keywords)])
    return is_search and all(
        re.sub(r"^\*|^min\((\w+), \d+\)$", r"\1", value) in given for value in values
    )


def _awaited(value: ast.expr) -> ast.expr:
    return value.value if isinstance(value, ast.Await) else value


def _root(value: ast.expr) -> str:
    """The variable at the start of a chain of attributes and subscripts."""
    return re.split(r"\W", ast.unparse(value))[0]
