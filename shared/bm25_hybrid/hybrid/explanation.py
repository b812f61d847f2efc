"""A hybrid search that explains itself."""

from typing import TYPE_CHECKING

from ..explain import build
from ..explain.report import Explanation, Reason, Trust
from ..passage import Passage
from ..results import SearchResult
from ..stores.mirror import admitted
from . import calls
from .calls import Question, Recording
from .driver import Steps
from .fusion import trusted, vector_values
from .parents import PARENT_KEY, ChildSource
from .search import Search
from .selection import text_keys

if TYPE_CHECKING:
    from .pipeline import Pipeline


def explain(pipeline: "Pipeline", question: Question, expected: str | None) -> Steps[Explanation]:
    """Search, and say what each side and word gave each hit and what became of `expected`."""
    # Explaining reads more from a cluster than the search did, so it too may have to start again.
    return calls.restarting(lambda: _explain(pipeline, question, expected))


def _explain(pipeline: "Pipeline", question: Question, expected: str | None) -> Steps[Explanation]:
    if expected and isinstance(pipeline.source, ChildSource):
        question, expected = yield from _best_child(pipeline, question, expected)
    search = Search(pipeline, question, expected)
    result = yield from search.run()
    passage = (yield from _expected(search, expected)) if expected else None
    if passage and pipeline.scope and not pipeline.scope.admits(passage.metadata):
        passage = None
    candidates = list({hit.id: hit for hit in (*search.chosen, *search.hits)}.values())
    passed_over = _passed_over(search, result, passage) if passage else None
    searched = build.Searched(
        result, search.searcher, candidates, pipeline.filter, passed_over, _trust(search)
    )
    has_index = pipeline.has_index and result.status.bm25 != "unavailable"
    return build.explain(question.text, searched, expected, passage, has_index)


def _trust(search: Search) -> Trust | None:
    """The trust that the default fusion gave BM25, if it was used and BM25 matched."""
    source = search.pipeline.source
    if source is None or search.pipeline.options.fusion != "strength" or not search.keyword.scores:
        return None
    scores = [hit.score for hit in search.fetched.hits] if search.fetched else []
    return trusted(vector_values(scores, source.is_distance), search.keyword)[1]


def _best_child(pipeline: "Pipeline", question: Question, id: str) -> Steps[tuple[Question, str]]:
    """The question with its vector hits recorded, and the child that stands for a parent's id."""
    search = Search(pipeline, question)
    yield from search.run()
    if search.fetched:
        question = question._replace(recording=Recording(search.fetched, {}))
    children = [search.passage_of(hit) for hit in (*search.chosen, *search.hits)]
    children += admitted(pipeline.index.where({PARENT_KEY: id}), pipeline.scope).values()
    return question, next((child.id for child in children if child.metadata[PARENT_KEY] == id), id)


def _passed_over(
    search: Search, result: SearchResult, passage: Passage
) -> tuple[Reason, str] | None:
    """The reason why a passage has no place, if that is not its score, with a sentence on it."""
    options, source_of = search.pipeline.options, search.pipeline.source_of
    *keys, key = text_keys([*(hit.shared for hit in result), passage])
    if key in keys:
        first = keys.index(key)
        return "copy", f"Hit {first + 1}, {result[first].id}, has the same text."
    if all(hit.id != passage.id for hit in search.hits):
        return None
    eligible = [hit.id for hit in search.eligible]
    if passage.id not in eligible:
        if options.min_similarity is None:
            return None
        nor = " nor min_strength" if options.min_strength else ""
        return "refused", f"It does not reach min_similarity{nor}."
    if any(hit.id == passage.id and hit.fused_rank for hit in search.hits):
        return None
    parent = passage.metadata.get(PARENT_KEY)
    if parent and any(hit.shared.metadata.get(PARENT_KEY) == parent for hit in result):
        return "source full", "A better passage stands for the same parent."
    source = source_of(passage)
    if source and [source_of(hit.shared) for hit in result].count(source) == options.max_per_source:
        return "source full", "Its source already has max_per_source hits."
    before = eligible[: eligible.index(passage.id)]
    if options.diversity and any(hit.id not in before for hit in result):
        return "too alike", "With diversity, it gave way to a passage less like the better hits."
    return None


def _expected(search: Search, id: str) -> Steps[Passage | None]:
    """The expected passage as the store holds it, since an explanation shows no deleted text."""
    for hit in search.hits:
        if hit.id == id and hit.vector_rank:
            return hit.passage
    mirror, indexed = search.pipeline.mirror, search.searcher.indexed(id)
    # Outside the constructor's filter a passage is not indexed, but the store can say why.
    is_worth_asking = indexed or (mirror.subset and mirror.canonical([id]))
    if is_worth_asking and mirror.can_confirm(indexed or Passage(id, "")):
        verdicts = yield from calls.confirm(search.pipeline, [id], None)
        if id in verdicts:
            stored = verdicts[id]
            return stored if indexed or (stored and not mirror.admits(stored)) else None
    return indexed
