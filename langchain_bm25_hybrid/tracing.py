"""Show a vector search as a child run, with only the hits that the scope admits.

Under a scope, the runs inside it are not reported. They would find handlers in their own config,
the calling chain's, the context and the environment, and LangChain has no switch for them all. So
the method that gathers handlers is wrapped, once, to consult a context variable.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from langchain_core.callbacks import AsyncCallbackManager, CallbackManager
from langchain_core.documents import Document
from langsmith.run_helpers import tracing_context

from bm25_hybrid.concurrency.following import following
from bm25_hybrid.stores.protocol import NO_TEXT, VectorQuery, VectorResult

from .convert import to_document

# These handlers keep only totals, which should include the calls that a wrapped retriever makes.
_TOKEN_COUNTERS = (
    "UsageMetadataCallbackHandler",
    "OpenAICallbackHandler",
    "BedrockAnthropicTokenUsageCallbackHandler",
)
_is_muted = ContextVar("bm25_hybrid_muted", default=False)


def traced(
    search: Callable[[], VectorResult], query: VectorQuery, name: str, like: object = None
) -> VectorResult:
    """Run a search as a child run, which takes the tags and metadata of the retriever `like`."""
    if (callbacks := _callbacks(query, like)) is None:
        with _muted(query, like):
            return search()
    run = callbacks.on_retriever_start(None, query.text, name=name)
    try:
        with _muted(query, like):
            result = search()
    except Exception as error:
        run.on_retriever_error(error)
        raise
    run.on_retriever_end(_visible(result, query))
    return result


async def atraced(
    search: Callable[[], Awaitable[VectorResult]],
    query: VectorQuery,
    name: str,
    like: object = None,
) -> VectorResult:
    """`traced` for an async search."""
    if (callbacks := _callbacks(query, like)) is None:
        with _muted(query, like):
            return await search()
    run = await callbacks.on_retriever_start(None, query.text, name=name)
    try:
        with _muted(query, like):
            result = await search()
    except BaseException as error:  # This includes being cancelled at the deadline.
        await run.on_retriever_error(error)
        raise
    await run.on_retriever_end(_visible(result, query))
    return result


def _callbacks(query: VectorQuery, like: object) -> Any:
    """The callback manager for the child run, or None if nothing listens."""
    callbacks = query.context.get("callbacks")
    if not getattr(callbacks, "handlers", None):
        return None
    callbacks = callbacks.copy()
    callbacks.add_tags(getattr(like, "tags", None) or [], inherit=False)
    callbacks.add_metadata(getattr(like, "metadata", None) or {}, inherit=False)
    return callbacks


def _visible(result: VectorResult, query: VectorQuery) -> list[Document]:
    """The hits that the scope admits, as documents."""
    passages = (hit.passage for hit in result.hits)
    return [
        to_document(passage.copy())
        for passage in passages
        if passage.text != NO_TEXT and (not query.scope or query.scope.admits(passage.metadata))
    ]


def _muted(query: VectorQuery, retriever: object) -> AbstractContextManager[None]:
    """Under a scope, report no run that starts in this context or on a retriever's own threads."""
    if not query.scope:
        return nullcontext()
    return _muting() if retriever is None else following(_muting)


@contextmanager
def _muting() -> Iterator[None]:
    _wrap_configure(CallbackManager)
    _wrap_configure(AsyncCallbackManager)
    token = _is_muted.set(True)
    try:
        with tracing_context(enabled=False):  # For functions that LangSmith traces directly.
            yield
    finally:
        _is_muted.reset(token)


@cache
def _wrap_configure(manager_class: Any) -> None:
    """Make the class gather no handlers but token counters while the context is muted."""
    original = manager_class.configure.__func__

    @wraps(original)
    def configure(*arguments: Any, **named: Any) -> Any:
        manager = original(*arguments, **named)
        if _is_muted.get():
            manager.handlers = _token_counters(manager.handlers)
            manager.inheritable_handlers = _token_counters(manager.inheritable_handlers)
        return manager

    manager_class.configure = classmethod(configure)


def _token_counters(handlers: list[Any]) -> list[Any]:
    return [handler for handler in handlers if type(handler).__name__ in _TOKEN_COUNTERS]
