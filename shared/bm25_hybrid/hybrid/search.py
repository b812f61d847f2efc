"""One hybrid search, written once for sync and async."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ..concurrency.threads import Threads
from ..errors import ClusterUnavailableError, ConfirmationError, IndexReplacedError
from ..explain import build
from ..explain.build import Searched
from ..explain.report import Explanation
from ..index.base import RESTARTS
from ..keyword.searcher import Searcher
from ..observing import Stopwatch, report
from ..passage import Passage
from ..results import SearchResult
from ..stores.fetch import Fetched, afetch, fetch
from ..stores.outage import is_outage
from ..stores.protocol import GivenHits, VectorQuery, VectorSource
from .candidates import Candidates
from .driver import Call, Steps
from .options import has_identifier
from .rerank import as_reranker

if TYPE_CHECKING:
    from .pipeline import Pipeline


# What the stores answered once, so that a question can be searched again with other settings.


class Recording(NamedTuple):
    fetched: Fetched
    """The vector side's answer, at the widest `fetch_k` that will be replayed."""
    looked_up: dict[str, Passage | None]
    """The store's word on each id so far; None if it is gone. Questions may share it."""

    def cut_to(self, width: int) -> Fetched:
        hits = self.fetched.hits[:width]
        return Fetched(hits, self.fetched.rejected, min(self.fetched.shortfall, width - len(hits)))


T = TypeVar("T")

_logger = logging.getLogger("bm25_hybrid")


class Question(NamedTuple):
    text: str
    context: Any = None
    """The framework's own state for this call, which goes to the vector source."""
    has_vector: bool = False
    """The source can answer even if the text is blank."""
    recording: Recording | None = None
    """Stands in for the stores."""


def search(pipeline: "Pipeline", question: Question) -> Steps[SearchResult]:
    watch, result = Stopwatch(), None
    pipeline = _routed(pipeline, question)
    candidates = Candidates(pipeline, question.text, watch)

    def attempt() -> Steps[SearchResult]:
        yield from _gather(pipeline, question, candidates, watch)
        return candidates.result()

    try:
        result = yield from _restarting(attempt)
        return result
    finally:
        if observer := pipeline.options.observer:
            status, hits = (None, 0) if result is None else (result.status, len(result))
            report(observer, status, watch, hits, candidates.index_size, candidates.version)


def explain(pipeline: "Pipeline", question: Question, expected: str | None) -> Steps[Explanation]:
    watch, pipeline = Stopwatch(), _routed(pipeline, question)
    candidates = Candidates(pipeline, question.text, watch, expected)

    def attempt() -> Steps[Explanation]:
        yield from _gather(pipeline, question, candidates, watch)
        passage = (yield from _expected(pipeline, candidates, expected)) if expected else None
        if passage and pipeline.scope and not pipeline.scope.admits(passage.metadata):
            passage = None
        result = candidates.result()
        searched = Searched(result, candidates.searcher, candidates.hits, pipeline.filter)
        has_index = pipeline.has_index and result.status.bm25 != "unavailable"
        return build.explain(question.text, searched, expected, passage, has_index)

    return (yield from _restarting(attempt))


def _restarting(attempt: Callable[[], Steps[T]]) -> Steps[T]:
    """The steps of `attempt`, which starts again if a cluster's index is replaced under it."""
    for _ in range(RESTARTS):
        with suppress(IndexReplacedError):
            return (yield from attempt())
    return (yield from attempt())


def record(pipeline: "Pipeline", question: Question) -> Steps[Fetched]:
    """Only the vector side's answer, for a `Recording`."""
    assert pipeline.source is not None
    return (yield _vector_call(pipeline, pipeline.source, question))  # type: ignore[no-any-return]


def gather(pipeline: "Pipeline", question: Question, confirm_all: bool) -> Steps[Candidates]:
    """A search that keeps its candidates. With `confirm_all`, any of them could be returned."""
    watch, pipeline = Stopwatch(), _routed(pipeline, question)
    if pipeline.index._is_remote:  # An evaluation must not measure an outage.
        pipeline = replace(pipeline, options=pipeline.options.updated(on_index_error="raise"))
    candidates = Candidates(pipeline, question.text, watch)

    def attempt() -> Steps[Candidates]:
        yield from _gather(pipeline, question, candidates, watch)
        if confirm_all:
            yield from _confirm(pipeline, question, candidates, watch, 2 * pipeline.options.width)
        return candidates

    return (yield from _restarting(attempt))


def _routed(pipeline: "Pipeline", question: Question) -> "Pipeline":
    options = pipeline.options.for_query(question.text)
    return pipeline if options is pipeline.options else replace(pipeline, options=options)


def _gather(
    pipeline: "Pipeline", question: Question, candidates: Candidates, watch: Stopwatch
) -> Steps[None]:
    options, refresher = pipeline.options, pipeline.active_refresher
    was_idle = yield from keep_up(pipeline)
    passes, was_behind = (refresher.passes, refresher.is_behind) if refresher else (0, False)
    wait = _start_matching(pipeline, question)  # A cluster works while the vector side does.
    if pipeline.source is not None and question.recording:
        candidates.fetched = question.recording.cut_to(options.width)
    # Embedding services reject a blank query.
    elif pipeline.source is not None and (question.has_vector or question.text.strip()):
        with watch.stage("vector"):
            yield from _ask_vectors(pipeline, pipeline.source, question, candidates)
    yield from _rank(wait, candidates, watch)
    if refresher:
        if candidates.has_met_newer:
            refresher.doubt()
        # After a pause nothing has kept the index current, so any absent word is worth a check.
        lacking = candidates.lacking()
        for_identifier = any(map(has_identifier, lacking))
        if for_identifier or (lacking and was_idle):
            with watch.stage("refresh"):
                yield from catch_up(pipeline, watch.read()["total"], for_identifier)
        candidates.is_behind = refresher.is_behind
        if refresher.passes > passes and (lacking or was_behind):
            yield from _rank(_start_matching(pipeline, question), candidates, watch)
    yield from _confirm(pipeline, question, candidates, watch, options.finalists)
    if options.reranker is not None and question.text.strip():
        with watch.stage("rerank"):
            yield from _rerank(pipeline, _encodable(question.text), candidates)


def _depth(pipeline: "Pipeline") -> int:
    """How many of BM25's best the candidates take."""
    options = pipeline.options
    return 2 * options.finalists if pipeline.source is None else options.width


def _start_matching(pipeline: "Pipeline", question: Question) -> Callable[[], Searcher] | None:
    """Begin a remote index's search, and return what waits for it."""
    if not pipeline.index._is_remote:
        return None
    return pipeline.index._start_search(question.text, pipeline.filter, _depth(pipeline))


def _rank(
    wait: Callable[[], Searcher] | None, candidates: Candidates, watch: Stopwatch
) -> Steps[None]:
    if wait:
        threads = Threads()
        with watch.stage("bm25"):
            try:
                candidates.use((yield Call(wait, lambda: threads.run(wait), threads, None)))
            except ClusterUnavailableError as error:
                candidates.do_without_index(error)
    candidates.rank()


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
                lambda: refresher.catch_up(left, for_identifier), refresher.threads, left
            )


def _blocking(run: Callable[[], object], threads: Threads, seconds: float | None) -> Call:
    return Call(run, lambda: threads.run(run, seconds is None), threads, seconds)


def _confirm(
    pipeline: "Pipeline", question: Question, candidates: Candidates, watch: Stopwatch, count: int
) -> Steps[None]:
    # The store is the truth: look up each finalist that only BM25 found. Runners-up go along, so
    # that losing a finalist seldom costs a second call.
    reach = count
    while candidates.unconfirmed(count):
        reach *= 2
        ids = candidates.unconfirmed(reach)
        with watch.stage("confirm"):
            if question.recording:
                found = yield from recall(pipeline, ids, question.recording.looked_up)
            else:
                found = yield from look_up(pipeline, ids)
        if found is None:
            break
        candidates.correct(ids, found)


def _rerank(pipeline: "Pipeline", text: str, candidates: Candidates) -> Steps[None]:
    if passages := candidates.finalists():
        reranker, threads = as_reranker(pipeline.options.reranker), Threads()
        scores = yield Call(
            lambda: reranker.scores(text, passages),
            lambda: reranker.ascores(text, passages, threads),
            threads,
            None,
        )
        candidates.rerank(scores)


def _encodable(text: str) -> str:
    """Models' tokenizers reject a lone surrogate."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _vector_call(pipeline: "Pipeline", source: VectorSource, question: Question) -> Call:
    options, threads = pipeline.options, pipeline.searches
    query = VectorQuery(
        _encodable(question.text),
        options.width,
        question.context,
        threads,
        pipeline.scope,
        inline=options.vector_timeout is None,
    )
    return Call(
        lambda: fetch(source, query, pipeline.filter),
        lambda: afetch(source, query, pipeline.filter),
        threads,
        None if isinstance(source, GivenHits) else options.vector_timeout,
    )


def _ask_vectors(
    pipeline: "Pipeline", source: VectorSource, question: Question, candidates: Candidates
) -> Steps[None]:
    options, call = pipeline.options, _vector_call(pipeline, source, question)
    try:
        candidates.fetched = yield call._replace(meanwhile=candidates.prepare)
    except Exception as error:
        if "same thread" in str(error):
            error.add_note("A store that is bound to one thread needs vector_timeout=None.")
        may_fall_back = options.on_vector_error != "raise" and is_outage(error)
        # The index is asked last, so that a cluster's failure cannot hide this error.
        if not (may_fall_back and pipeline.has_index and len(pipeline.index)):
            raise
        candidates.failure = "timeout" if isinstance(error, TimeoutError) else "error"
        # Only the type: a service's message may quote the query.
        _logger.warning(
            "The vector side failed with %s; answering from BM25.", type(error).__name__
        )


def _expected(pipeline: "Pipeline", candidates: Candidates, id: str) -> Steps[Passage | None]:
    """The passage as the store holds it: an explanation must not show deleted text either."""
    for hit in candidates.hits:
        if hit.id == id and hit.vector_rank:
            return hit.passage
    mirror, indexed = pipeline.mirror, candidates.searcher.indexed(id)
    # Outside the constructor's filter a passage is not indexed, but the store can say why.
    if mirror.can_confirm(indexed or Passage(id, "")) and (
        indexed or (mirror.subset and _is_valid(pipeline, id))
    ):
        found = yield from look_up(pipeline, [id])
        if found is not None:
            stored = found.get(id)
            return stored if indexed or (stored and not mirror.admits(stored)) else None
    return indexed


def _is_valid(pipeline: "Pipeline", id: str) -> bool:
    try:
        return bool(pipeline.mirror.store and pipeline.mirror.store.canonical(id))
    except ValueError:
        return False


def recall(
    pipeline: "Pipeline", ids: list[str], known: dict[str, Passage | None]
) -> Steps[dict[str, Passage] | None]:
    """`look_up`, asking the store only for what is not yet `known`, and adding to that."""
    if new := [id for id in ids if id not in known]:
        if (found := (yield from look_up(pipeline, new))) is None:
            return None
        known.update((id, found.get(id)) for id in new)
    return {id: passage for id in ids if (passage := known[id])}


def look_up(pipeline: "Pipeline", ids: list[str]) -> Steps[dict[str, Passage] | None]:
    """None if the store did not answer and the user accepts that."""
    store, threads = pipeline.mirror.store, pipeline.lookups
    seconds = pipeline.options.vector_timeout
    assert store is not None

    def lookup() -> list[Passage]:
        return list(store.lookup(ids))

    try:
        found = yield Call(
            lookup,
            lambda: store.alookup(ids) if store.alookup else threads.run(lookup, seconds is None),
            threads,
            seconds,
        )
        return {passage.id: passage for passage in found}
    except Exception as error:
        if not (pipeline.options.allow_unconfirmed and is_outage(error)):
            raise ConfirmationError(
                f"Could not check that {store.name} still holds what BM25 found "
                f"({type(error).__name__}: {error}). Retry, or pass allow_unconfirmed=True to "
                "accept, during an outage, passages that may have been deleted. A store that is "
                "bound to one thread needs vector_timeout=None."
            ) from error
        _logger.warning("Returning unconfirmed passages after %s.", type(error).__name__)
        return None
