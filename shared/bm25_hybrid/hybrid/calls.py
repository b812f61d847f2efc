"""The calls that a search makes to its store, each with its threads and its deadline."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ..concurrency.threads import Threads
from ..errors import ConfirmationError, IndexReplacedError
from ..filters import Filter
from ..index.base import RESTARTS
from ..passage import Passage
from ..stores import mirror
from ..stores.fetch import Fetched, afetch, fetch, is_outage
from ..stores.protocol import PAGE, GivenHits, VectorQuery
from .driver import Call, Steps
from .wrapped import WrappedSource

if TYPE_CHECKING:
    from .pipeline import Pipeline

T = TypeVar("T")
Verdicts = dict[str, Passage | None]
"""The store's word on each id: the passage, or None if it is gone or the filter rejects it."""

_logger = logging.getLogger("bm25_hybrid")


class Recording(NamedTuple):
    """What the store answered once, so that a question can be replayed with other settings."""

    fetched: Fetched
    """The vector side's answer, at the widest `fetch_k` that will be replayed."""
    looked_up: Verdicts
    """The look-ups so far, which questions may share."""

    def cut_to(self, width: int) -> Fetched:
        """The answer that a search for only `width` hits would have had."""
        hits = self.fetched.hits[:width]
        return Fetched(hits, self.fetched.rejected, min(self.fetched.shortfall, width - len(hits)))


class Question(NamedTuple):
    """A query, with what the adapter's vector source needs to answer it."""

    text: str
    context: Any = None
    """The framework's own state for this call, which goes to the vector source."""
    has_vector: bool = False
    """Whether the source can answer even if the text is blank."""
    recording: Recording | None = None
    """Earlier answers, which stand in for the store."""


def vector_search(pipeline: "Pipeline", question: Question, count: int) -> Call:
    """The call that fetches the vector side's best `count` hits within the filter."""
    source, options, threads = pipeline.source, pipeline.options, pipeline.searches
    assert source is not None
    query = VectorQuery(
        encodable(question.text),
        count,
        question.context,
        threads,
        pipeline.scope,
        inline=options.vector_timeout is None,
    )
    run, arun = (
        (source.fetch, source.afetch)
        if isinstance(source, WrappedSource)
        else (partial(fetch, source), partial(afetch, source))
    )
    return Call(
        lambda: run(query, pipeline.filter),
        lambda: arun(query, pipeline.filter),
        threads,
        None if isinstance(source, GivenHits) else options.vector_timeout,
    )


def deepen(pipeline: "Pipeline", question: Question, fetched: Fetched) -> Steps[Fetched]:
    """The vector side's answer, extended if copies or one source leave it too few places."""
    assert pipeline.source is not None
    if isinstance(pipeline.source, WrappedSource) and pipeline.source.parts.is_merged:
        return question.recording.fetched if question.recording else fetched
    depth = pipeline.depth(pipeline.options.width)
    while depth.wants_more([hit.passage for hit in fetched.hits], pipeline.source.depth):
        if question.recording:
            fetched = question.recording.cut_to(depth.asked)
            continue
        try:
            deeper = yield vector_search(pipeline, question, depth.asked)
        except Exception as error:
            if pipeline.options.on_vector_error == "raise" or not is_outage(error):
                raise
            _logger.warning("Could not fetch more vector hits, after %s.", type(error).__name__)
            break
        fetched = deeper._replace(shortfall=fetched.shortfall)
    return fetched._replace(hits=fetched.hits[: depth.kept])


def confirm(
    pipeline: "Pipeline", ids: list[str], filter: Filter | None, known: Verdicts | None = None
) -> Steps[Verdicts]:
    """The store's word on these ids. Those in `known` are not asked again, and the rest join it.

    An id is left out if the store is down and the user has set `allow_unconfirmed`.
    """
    store, threads, options = pipeline.mirror.store, pipeline.lookups, pipeline.options
    assert store is not None
    known = {} if known is None else known
    new = [id for id in dict.fromkeys(ids) if id not in known]
    for start in range(0, len(new), PAGE):
        page = new[start : start + PAGE]
        call = _blocking(
            partial(mirror.confirm, store, page, filter), threads, options.vector_timeout
        )
        if store.alookup:
            call = call._replace(arun=partial(mirror.aconfirm, store, page, filter))
        try:
            held = yield call
        except Exception as error:
            if not (options.allow_unconfirmed and is_outage(error)):
                raise ConfirmationError(
                    f"Could not check that {store.name} still holds what BM25 found "
                    f"({type(error).__name__}: {error}). Retry, or pass allow_unconfirmed=True to "
                    "accept, during an outage, passages that may have been deleted. A store that "
                    "is bound to one thread needs vector_timeout=None."
                ) from error
            _logger.warning("Returning unconfirmed passages after %s.", type(error).__name__)
        else:
            known.update((id, held.get(id)) for id in page)
    return {id: known[id] for id in ids if id in known}


def keep_up(pipeline: "Pipeline") -> Steps[bool]:
    """Start a pass over the store if one is due, and return whether the retriever was idle."""
    if (refresher := pipeline.active_refresher) is None:
        return False
    if refresher.is_due and pipeline.options.vector_timeout is None:
        yield _blocking(lambda: refresher.keep_up(inline=True), refresher.threads, None)
    elif refresher.is_due:
        refresher.keep_up(inline=False)
    return refresher.note_search()


def catch_up(pipeline: "Pipeline", spent: float = 0.0, for_identifier: bool = False) -> Steps[None]:
    """Bring the index up to date if the store has moved, in what is left of `vector_timeout`."""
    refresher, timeout = pipeline.active_refresher, pipeline.options.vector_timeout
    left = None if timeout is None else timeout - spent
    if refresher and (left is None or left > 0):
        with suppress(TimeoutError):
            yield _blocking(
                partial(refresher.catch_up, left, for_identifier), refresher.threads, left
            )


def restarting(steps: Callable[[], Steps[T]]) -> Steps[T]:
    """The result of these steps, which start again if a cluster's index is replaced under them."""
    for _ in range(RESTARTS):
        with suppress(IndexReplacedError):
            return (yield from steps())
    return (yield from steps())


def without_deadline(wait: Callable[[], object]) -> Call:
    """The call that waits for something with a deadline of its own, and never blocks a loop."""
    threads = Threads()
    return Call(wait, lambda: threads.run(wait), threads, None)


def encodable(text: str) -> str:
    """The text with any lone surrogate replaced, as models' tokenizers reject those."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _blocking(run: Callable[[], object], threads: Threads, seconds: float | None) -> Call:
    """A call to the store that runs on a thread, or on the caller's if there is no deadline."""
    return Call(run, lambda: threads.run(run, seconds is None), threads, seconds)
