"""One question's hits by the vectors, by BM25 and by the hybrid, to be read in three columns."""

import re
from dataclasses import dataclass, replace

from .. import checks
from ..display import Block, Cell, Columns, Displayable
from ..metadata_keys import HEADING, OUTLINE, read_fields
from ..passage import first_text
from ..results import Hit, SearchResult
from ..stores.fetch import Fetched
from .calls import Question, Recording
from .driver import Steps
from .parents import ChildSource, as_parents
from .pipeline import Pipeline
from .search import Search
from .selection import source_of


@dataclass(frozen=True, slots=True, repr=False)
class SideBySide(Displayable):
    """What each side finds alone and what they find together. Print it, or show it in a notebook.

    Attributes:
        vector: the vector side's hits, with no reranker or threshold.
        bm25: BM25's hits, likewise. Without an index, it can only re-rank the vector side's.
        hybrid: the hits that `search` returns.
    """

    query: str
    vector: SearchResult
    bm25: SearchResult
    hybrid: SearchResult

    def _blocks(self) -> list[Block]:
        bm25 = "BM25 (re-ranking)" if self.bm25.status.candidates == "vector" else "BM25 only"
        results = {"Vector only": self.vector, bm25: self.bm25, "Hybrid": self.hybrid}
        columns = {
            title: [_cell(hit, self.query) for hit in result] for title, result in results.items()
        }
        notes = [note for result in (self.hybrid, self.bm25) for note in result._blocks()[1:]]
        return [Columns(f"Q: {self.query}", columns, list(dict.fromkeys(map(str, notes))))]


def side_by_side(pipeline: Pipeline, question: Question) -> Steps[SideBySide]:
    """Search once, and replay the vector side's answer with all the weight on each side in turn."""
    checks.query(question.text)
    pipeline = pipeline.confined()
    search = Search(pipeline, question)
    hybrid = yield from search.run()
    # An empty recording keeps a vector side that has failed from being asked again.
    replayed = question._replace(recording=Recording(search.fetched or Fetched([], [], 0), {}))
    plain = pipeline.with_options(
        reranker=None, min_strength=0.0, min_similarity=None, candidates="union", fusion="minmax"
    )
    vector = yield from Search(plain.with_options(vector_weight=1.0), replayed).run()
    bm25 = yield from Search(plain.with_options(vector_weight=0.0), replayed).run()
    bm25[:] = [hit for hit in bm25 if hit.bm25_rank or hit.bm25_score]
    for result in vector, bm25:
        result.status = replace(result.status, vector=hybrid.status.vector)
    results = [vector, bm25, hybrid]
    if isinstance(pipeline.source, ChildSource):
        results = [as_parents(result, prefix="") for result in results]
    return SideBySide(question.text, *results)


def _cell(hit: Hit, query: str) -> Cell:
    """A hit's source and page, its own heading, and the telling part of its text."""
    passage = hit.passage
    source = source_of(passage) or hit.id
    source = source if len(source) <= 48 else f"...{source[-45:]}"
    page = first_text(passage.metadata, ("page_label", "page_number", "page"))
    fields = read_fields(passage.metadata, (), ("title", OUTLINE, HEADING, "heading"))
    headings = [found.text for _, found in fields]
    text = passage.text.removeprefix(" > ".join(headings) + "\n")
    return [
        (f"{source}, page {page}" if page else source, 4),
        *((heading, 2) for heading in headings[-1:]),
        (_excerpt(text, query), 4),
    ]


def _excerpt(text: str, query: str) -> str:
    """A long text from the sentence most like the query, which is the same in every column."""
    if len(text.encode(errors="replace")) <= 200:
        return text
    asked = set(re.findall(r"[a-z0-9]{3,}|[^\W\x00-\x7f]", query.lower()))
    sentences = re.split(r"(?<=[。！？\n])|(?<=[.!?] )", text)
    shared = [sum(term in sentence for term in asked) for sentence in map(str.lower, sentences)]
    start = shared.index(max(shared))
    return ("..." if start else "") + "".join(sentences[start:])[:2000]
