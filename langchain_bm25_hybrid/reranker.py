"""BM25 re-ranking as a document compressor."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Unpack

from langchain_core.callbacks import Callbacks
from langchain_core.documents import BaseDocumentCompressor, Document

from bm25_hybrid.filters import FilterSpec
from bm25_hybrid.hybrid.facade import spelled_out
from bm25_hybrid.hybrid.options import FusionWeight, RerankOptions, renamed, take, with_common
from bm25_hybrid.hybrid.pipeline import Pipeline
from bm25_hybrid.stores.protocol import GivenHits, VectorHit

from .configured import Configured, ScoreOptions
from .convert import to_document, to_documents, to_passage


class RerankArguments(RerankOptions, ScoreOptions):
    """The other arguments that make a `BM25Reranker`."""


class BM25Reranker(Configured, BaseDocumentCompressor):
    """Fuses the order of the documents that it is given with BM25, and keeps the best `k`.

    Each option can be read and assigned as an attribute.

    Example:
        best = BM25Reranker(k=3).compress_documents(documents, "error E42")
    """

    _ALIASES: ClassVar[Mapping[str, str]] = {"top_n": "k"}

    @spelled_out
    def __init__(
        self,
        *,
        top_n: int | None = None,
        k: int | None = None,
        vector_weight: FusionWeight | None = None,
        bm25_weight: FusionWeight | None = None,
        filter: FilterSpec | None = None,
        **options: Unpack[RerankArguments],
    ) -> None:
        """Make a reranker. It needs no index and no model.

        Args:
            k: how many documents to keep; by default 5. `top_n` is another name for it.
            vector_weight: the given ranking's share, or a function of the query; by default 0.3.
            bm25_weight: BM25's share; by default what `vector_weight` leaves.
            filter: a metadata filter. What it does not admit is dropped.
        """
        given = with_common(options, k, None, vector_weight, bm25_weight, filter)
        if top_n is not None:
            given = renamed(given | {"top_n": top_n}, top_n="k")
        fields = take(given, ScoreOptions.__annotations__)
        super().__init__(pipeline=Pipeline.build(GivenHits(), **given), **fields)

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> Sequence[Document]:
        """Return copies of the best `k` of `documents`, which must come best first.

        Their metadata gains "relevance_score", as with LangChain's own rerankers.
        """
        hits = [VectorHit(to_passage(document), None) for document in documents]
        result = self.pipeline.rerank(query, hits)
        if self.include_scores:
            return to_documents(result, include_scores=True)
        return [to_document(hit.passage, {"relevance_score": hit.final_score}) for hit in result]
