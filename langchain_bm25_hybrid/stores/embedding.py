"""Embed a question once, although LangChain's stores embed it anew in each search."""

import copy
import re
from collections.abc import Callable
from functools import partial
from inspect import isclass, iscoroutinefunction, ismodule, isroutine
from typing import Any, TypeVar

from langchain_core.embeddings import Embeddings
from langchain_core.runnables import Runnable
from langchain_core.vectorstores import VectorStore

from bm25_hybrid.stores.probing import off_the_loop, overrides
from bm25_hybrid.stores.protocol import VectorQuery
from bm25_hybrid.stores.views import view_of

T = TypeVar("T")
Memo = dict[Any, Any]

_MAY_HOLD_A_MODEL = re.compile("embed|store|retriever|collection", re.IGNORECASE)
_DEEPEST = 6


class Context(dict[str, Any]):
    """A question's config, which also keeps its embeddings for every fetch that it takes."""

    def __init__(self, **config: Any) -> None:
        super().__init__(config)
        self.memo: Memo = {}


def memo_of(query: VectorQuery) -> Memo:
    """Where the embeddings of this query's question are kept."""
    return getattr(query.context, "memo", {} if query.memo is None else query.memo)


def embed(embed_query: Callable[[str], list[float]], query: VectorQuery) -> list[float]:
    """The query's vector."""
    if "vector" not in (memo := memo_of(query)):
        memo["vector"] = embed_query(query.text)
    return list(memo["vector"])


async def aembed(embeddings: Embeddings, query: VectorQuery) -> list[float]:
    """The query's vector, without blocking the loop or leaving a hung call in its executor."""
    if "vector" not in (memo := memo_of(query)):
        memo["vector"] = await (
            off_the_loop(embeddings.aembed_query, query.threads, query.text)
            if overrides(embeddings, Embeddings, "aembed_query")
            else query.threads.run(lambda: embeddings.embed_query(query.text))
        )
    return list(memo["vector"])


def remembering(owner: T, memo: Memo | None, depth: int = _DEEPEST) -> T:
    """A view of a store or retriever whose models keep their answers in `memo`, if there is one.

    The store's own search still runs, with any restriction that it has. Only the objects on the way
    to a model are copied, and the user's are not changed.
    """
    if memo is None or not depth or isclass(owner) or ismodule(owner):
        return owner
    changed = {
        name: view
        for name, value in list(getattr(owner, "__dict__", {}).items())
        if _MAY_HOLD_A_MODEL.search(name) or isinstance(value, VectorStore | Runnable | Embeddings)
        if (view := _remembering_part(name, value, memo, depth - 1)) is not value
    }
    return view_of(owner, **changed) if changed else owner


def _remembering_part(name: str, value: Any, memo: Memo, depth: int) -> Any:
    """What stands in a view for one attribute's value."""
    if hasattr(type(value), "embed_query"):
        return _Model(value, memo)
    if "embed" in name and (isroutine(value) or isinstance(value, partial)):
        return partial(_acall if iscoroutinefunction(value) else _call, memo, name, value)
    if isinstance(value, list) and value and isinstance(value[0], Runnable | Embeddings):
        return [_remembering_part(name, member, memo, depth) for member in value]
    return remembering(value, memo, depth)


class _Model:
    """An embedding model that answers a repeated call from the memo."""

    def __init__(self, model: Any, memo: Memo) -> None:
        self._model, self._memo = model, memo

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # Stores test their model's class.
        return type(self._model)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._model, name)
        if not (callable(value) and name.startswith(("embed_", "aembed_"))):
            return value
        call = _acall if name.startswith("a") or iscoroutinefunction(value) else _call
        return partial(call, self._memo, name, value)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return _call(self._memo, "", self._model, *arguments, **named)


def _key(name: str, method: Any, arguments: object) -> object:
    return name, id(getattr(method, "__self__", method)), repr(arguments)


def _call(memo: Memo, name: str, method: Any, /, *arguments: Any, **named: Any) -> Any:
    if (key := _key(name, method, (arguments, named))) not in memo:
        memo[key] = method(*arguments, **named)
    return copy.copy(memo[key])


async def _acall(memo: Memo, name: str, method: Any, /, *arguments: Any, **named: Any) -> Any:
    if (key := _key(name, method, (arguments, named))) not in memo:
        memo[key] = await method(*arguments, **named)
    return copy.copy(memo[key])
