"""One hybrid search, written once for sync and async: it yields each call to the store."""

import logging
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ..errors import ConfirmationError
from ..explain import build
from ..explain.build import Searched
from ..explain.report import Explanation
from ..passage import Passage
from ..vector.fetch import fetch
from ..vector.source import PassageStore, VectorQuery
from .candidates import Candidates

if TYPE_CHECKING:
    from .pipeline import Pipeline

_logger = logging.getLogger("bm25_hybrid")


class Lookup(NamedTuple):
    store: PassageStore
    ids: list[str]

    def run(self) -> list[Passage]:
        return list(self.store.lookup(self.ids))


T = TypeVar("T")
Steps = Generator[VectorQuery | Lookup, Any, T]


def search(pipeline: "Pipeline", text: str, context: Any, has_vector: bool) -> Steps[Searched]:
    source, options = pipeline.source, pipeline.options
    fetched = None
    # Embedding services reject a blank query, and their tokenizers a lone surrogate.
    if source is not None and (has_vector or text.strip()):
        clean = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        fetched = yield from fetch(
            source, VectorQuery(clean, options.width, pipeline.filter, context)
        )

    candidates = Candidates(pipeline, text, fetched)
    # The store is the truth: look up each finalist that only BM25 found. Runners-up go along, so
    # that losing a finalist seldom costs a second call.
    reach = options.k
    while candidates.unconfirmed(options.k):
        reach *= 2
        ids = candidates.unconfirmed(reach)
        if (found := (yield from _look_up(pipeline, ids))) is None:
            break
        candidates.correct(ids, found)
    return Searched(candidates.result(), candidates.matches, candidates.hits, pipeline.filter)


def explain(
    pipeline: "Pipeline", text: str, expected: str | None, context: Any, has_vector: bool
) -> Steps[Explanation]:
    searched = yield from search(pipeline, text, context, has_vector)
    passage = None if expected is None else (yield from _expected(pipeline, searched, expected))
    if passage and pipeline.scope and not pipeline.scope.admits(passage.metadata):
        passage = None
    return build.explain(text, searched, expected, passage, pipeline.has_index)


def _expected(pipeline: "Pipeline", searched: Searched, id: str) -> Steps[Passage | None]:
    """The passage as the store holds it: an explanation must not show deleted text either."""
    for hit in searched.candidates:
        if hit.id == id and hit.vector_rank:
            return hit.passage
    passage = next(iter(pipeline.index.get([id])), None)
    if passage and pipeline.can_confirm(passage):
        found = yield from _look_up(pipeline, [id])
        return passage if found is None else found.get(id)
    return passage


def _look_up(pipeline: "Pipeline", ids: list[str]) -> Steps[dict[str, Passage] | None]:
    """None if the store did not answer and the user accepts that."""
    assert pipeline.store is not None
    try:
        return {passage.id: passage for passage in (yield Lookup(pipeline.store, ids))}
    except Exception as error:
        if not pipeline.options.allow_unconfirmed:
            raise ConfirmationError(
                f"Could not check that {pipeline.store.name} still holds what BM25 found "
                f"({type(error).__name__}: {error}). Retry, or pass allow_unconfirmed=True to "
                "accept passages that may have been deleted. A store that is bound to one thread "
                "needs vector_timeout=None."
            ) from error
        _logger.warning("Returning unconfirmed passages after %s.", type(error).__name__)
        return None
