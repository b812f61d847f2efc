"""One hybrid search, written once for sync and async."""

import logging
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import ConfirmationError
from ..explain import build
from ..explain.build import Searched
from ..explain.report import Explanation
from ..observing import Stopwatch, report
from ..passage import Passage
from ..results import SearchResult
from ..vector.fetch import afetch, fetch
from ..vector.outage import is_outage
from ..vector.source import GivenHits, VectorQuery, VectorSource
from .candidates import Candidates
from .driver import Call, Steps

if TYPE_CHECKING:
    from .pipeline import Pipeline

_logger = logging.getLogger("bm25_hybrid")


class Question(NamedTuple):
    text: str
    context: Any = None
    """The framework's own state for this call, which goes to the vector source."""
    has_vector: bool = False
    """The source can answer even if the text is blank."""


def search(pipeline: "Pipeline", question: Question) -> Steps[SearchResult]:
    watch, result = Stopwatch(), None
    candidates = Candidates(pipeline, question.text, watch)
    try:
        yield from _gather(pipeline, question, candidates, watch)
        result = candidates.result()
        return result
    finally:
        if observer := pipeline.options.observer:
            status, hits = (None, 0) if result is None else (result.status, len(result))
            report(observer, status, watch, hits, candidates.index_size, candidates.version)


def explain(pipeline: "Pipeline", question: Question, expected: str | None) -> Steps[Explanation]:
    watch = Stopwatch()
    candidates = Candidates(pipeline, question.text, watch, expected)
    yield from _gather(pipeline, question, candidates, watch)
    passage = None if expected is None else (yield from _expected(pipeline, candidates, expected))
    if passage and pipeline.scope and not pipeline.scope.admits(passage.metadata):
        passage = None
    searched = Searched(candidates.result(), candidates.matches, candidates.hits, pipeline.filter)
    return build.explain(question.text, searched, expected, passage, pipeline.has_index)


def _gather(
    pipeline: "Pipeline", question: Question, candidates: Candidates, watch: Stopwatch
) -> Steps[None]:
    # Embedding services reject a blank query.
    if pipeline.source is not None and (question.has_vector or question.text.strip()):
        with watch.stage("vector"):
            yield from _ask_vectors(pipeline, pipeline.source, question, candidates)
    candidates.rank()
    # The store is the truth: look up each finalist that only BM25 found. Runners-up go along, so
    # that losing a finalist seldom costs a second call.
    reach = pipeline.options.k
    while candidates.unconfirmed(pipeline.options.k):
        reach *= 2
        ids = candidates.unconfirmed(reach)
        with watch.stage("confirm"):
            found = yield from look_up(pipeline, ids)
        if found is None:
            break
        candidates.correct(ids, found)


def _ask_vectors(
    pipeline: "Pipeline", source: VectorSource, question: Question, candidates: Candidates
) -> Steps[None]:
    options, threads = pipeline.options, pipeline.searches
    # Embedding tokenizers reject a lone surrogate.
    text = question.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    query = VectorQuery(
        text,
        options.width,
        question.context,
        threads,
        pipeline.scope,
        inline=options.vector_timeout is None,
    )
    try:
        candidates.fetched = yield Call(
            lambda: fetch(source, query, pipeline.filter),
            lambda: afetch(source, query, pipeline.filter),
            threads,
            None if isinstance(source, GivenHits) else options.vector_timeout,
            candidates.prepare,
        )
    except Exception as error:
        if "same thread" in str(error):
            error.add_note("A store that is bound to one thread needs vector_timeout=None.")
        can_fall_back = pipeline.has_index and len(pipeline.index)
        if options.on_vector_error == "raise" or not can_fall_back or not is_outage(error):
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
    mirror, indexed = pipeline.mirror, candidates.matches.indexed(id)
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
        if not pipeline.options.allow_unconfirmed:
            raise ConfirmationError(
                f"Could not check that {store.name} still holds what BM25 found "
                f"({type(error).__name__}: {error}). Retry, or pass allow_unconfirmed=True to "
                "accept passages that may have been deleted. A store that is bound to one thread "
                "needs vector_timeout=None."
            ) from error
        _logger.warning("Returning unconfirmed passages after %s.", type(error).__name__)
        return None
