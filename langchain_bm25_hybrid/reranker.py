"""BM25 re-ranking as a document compressor."""

from collections.abc import Sequence
from typing import Any

from langchain_core.callbacks import Callbacks
from langchain_core.documents import BaseDocumentCompressor, Document

from bm25_hybrid.hybrid.options import renamed
from bm25_hybrid.hybrid.pipeline import Pipeline
from bm25_hybrid.stores.protocol import GivenHits, VectorHit

from .configured import Fused
from .convert import to_documents, to_passage


class BM25Reranker(Fused, BaseDocumentCompressor):
    """Fuses the documents' order with BM25, and keeps the best `k` (or `top_n`)."""

    def __init__(self, **options: Any) -> None:
        if "pipeline" not in options:
            options = {"pipeline": Pipeline.build(GivenHits(), **renamed(options, top_n="k"))}
        super().__init__(**options)

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> Sequence[Document]:
        hits = [VectorHit(to_passage(document), None) for document in documents]
        return to_documents(self.pipeline.rerank(query, hits))
