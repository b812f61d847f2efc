"""A search over small passages that returns the larger ones they stand for, each once.

A child carries its parent's metadata over its own. So a filter judges what is returned, and the
confirmation of a child also proves that its parent still exists.
"""

from dataclasses import replace

from ..passage import Passage
from ..results import SearchResult
from ..stores.protocol import VectorSource

PARENT_KEY = "bm25_hybrid_parent"
"""The metadata key under which a child names its parent. It is never written to a store."""
PARENT_PREFIX = "bm25_hybrid_parent:"
"""What goes before a parent's id for a look-up, as of a citation. A child may have the same id."""


class ChildSource(VectorSource):
    """A vector side whose hits are made by `as_child`."""


def as_child(child: Passage, parent: Passage, keep_parent: bool = True) -> Passage:
    """The child as it is searched. Without `keep_parent` it can be indexed, but not returned."""
    # Evaluation's labels and the tools' sources already understand "ref_doc_id".
    metadata = {"ref_doc_id": parent.id, **child.metadata, **parent.metadata, PARENT_KEY: parent.id}
    return Passage(child.id, child.text, metadata, origin=parent if keep_parent else None)


def as_parents(result: SearchResult, prefix: str) -> SearchResult:
    """The result with each child's parent in its place, under that child's ranks and scores."""
    hits = [
        hit.of(replace(parent, id=prefix + parent.id))
        for hit in result
        if isinstance(parent := hit.shared.origin, Passage)
    ]
    return SearchResult(hits, result.status, result.strength, result.missing, result.read_as)
