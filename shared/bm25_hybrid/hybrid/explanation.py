"""A hybrid search that explains itself."""

from typing import TYPE_CHECKING

from ..explain import build
from ..explain.report import Explanation
from ..passage import Passage
from . import calls
from .calls import Question
from .driver import Steps
from .search import Search

if TYPE_CHECKING:
    from .pipeline import Pipeline


def explain(pipeline: "Pipeline", question: Question, expected: str | None) -> Steps[Explanation]:
    """Search, and say what each side and word gave each hit and what became of `expected`."""
    # Explaining reads more from a cluster than the search did, so it too may have to start again.
    return calls.restarting(lambda: _explain(pipeline, question, expected))


def _explain(pipeline: "Pipeline", question: Question, expected: str | None) -> Steps[Explanation]:
    search = Search(pipeline, question, expected)
    result = yield from search.run()
    passage = (yield from _expected(search, expected)) if expected else None
    if passage and pipeline.scope and not pipeline.scope.admits(passage.metadata):
        passage = None
    searched = build.Searched(result, search.searcher, search.hits, pipeline.filter)
    has_index = pipeline.has_index and result.status.bm25 != "unavailable"
    return build.explain(question.text, searched, expected, passage, has_index)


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
