"""Keep hits that have yet to be filtered out of LlamaIndex's spans, events and callbacks.

A wrapped retriever may call any number of others, each reporting to handlers that the whole process
shares, and LlamaIndex has no switch for one request. So the methods that call those handlers are
wrapped, once, to consult a context variable. Other requests are traced as before.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any, NamedTuple

from llama_index.core.base.embeddings.base import BaseEmbedding
from llama_index.core.callbacks import CallbackManager
from llama_index.core.instrumentation import Dispatcher  # type: ignore[attr-defined]
from llama_index.core.instrumentation.span import active_span_id
from llama_index.core.schema import QueryBundle

from bm25_hybrid.concurrency.following import following


class _Muted(NamedTuple):
    """What may still be reported from a muted context."""

    questions: list[str]
    outer_span: str | None
    shown_spans: set[str | None]
    """The spans that embed one of the questions."""


_muted: ContextVar[_Muted | None] = ContextVar("bm25_hybrid_muted", default=None)


def muted(question: QueryBundle | None = None, when: object = True) -> AbstractContextManager[None]:
    """Report nothing from this context.

    `question` is one that a user's retriever is about to be asked. Its embedding is still reported,
    and the threads that the retriever starts are muted too.
    """
    if not when:
        return nullcontext()
    _wrap_reporters()
    questions = [question.query_str, *question.embedding_strs] if question else []
    muting = partial(_muting, _muted.get() or _Muted(questions, active_span_id.get(), set()))
    return following(muting) if question else muting()


@contextmanager
def _muting(state: _Muted) -> Iterator[None]:
    token = _muted.set(state)
    try:
        yield
    finally:
        _muted.reset(token)


def _is_shown(span: str | None = None) -> bool:
    """Whether this span, or else the active one, may be reported."""
    state = _muted.get()
    return state is None or (span or active_span_id.get()) in state.shown_spans


@cache
def _wrap_reporters() -> None:
    """Wrap each method that calls handlers, once for the process."""
    for owner, name, wrap in (
        (Dispatcher, "span_enter", _entering),
        (Dispatcher, "span_exit", _reporting),
        (Dispatcher, "span_drop", _reporting),
        (Dispatcher, "event", _reporting),
        (Dispatcher, "aevent", _areporting),
        (CallbackManager, "on_event_start", _reporting),
        (CallbackManager, "on_event_end", _reporting),
    ):
        if method := getattr(owner, name, None):  # Early releases have no `aevent`.
            setattr(owner, name, wraps(method)(wrap(method)))


def _entering(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `span_enter`, so that a muted context opens only the spans that embed a question."""

    def enter(*arguments: Any, **span: Any) -> Any:
        if (state := _muted.get()) is None:
            return method(*arguments, **span)
        if span.get("parent_id") not in state.shown_spans:
            is_embedding = isinstance(span.get("instance"), BaseEmbedding)
            if not (is_embedding and span["bound_args"].arguments.get("query") in state.questions):
                return None
            span["parent_id"] = state.outer_span
        state.shown_spans.add(span["id_"])
        return method(*arguments, **span)

    return enter


def _reporting(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a method so that it does nothing outside the spans that are shown."""

    def report(*arguments: Any, **named: Any) -> Any:
        return method(*arguments, **named) if _is_shown(named.get("id_")) else None

    return report


def _areporting(method: Callable[..., Any]) -> Callable[..., Any]:
    async def report(*arguments: Any, **named: Any) -> None:
        if _is_shown():
            await method(*arguments, **named)

    return report
