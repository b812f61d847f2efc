"""LangChain's document compressors as `reranker=`."""

from collections.abc import Sequence

from langchain_core.documents import BaseDocumentCompressor

from bm25_hybrid import Passage
from bm25_hybrid.hybrid.rerank import Ranked, Reranker, Scores, returning_all, scores_from_order

from .convert import to_document


class CompressorStage(Reranker):
    """Scores passages by the order in which a compressor returns them."""

    def __init__(self, compressor: BaseDocumentCompressor) -> None:
        self._compressor = compressor

    def scores(self, query: str, passages: Sequence[Passage]) -> Scores:
        compressor = returning_all(self._compressor, len(passages))
        documents = list(map(to_document, passages))
        given = [Ranked(document.id, document.page_content) for document in documents]
        return scores_from_order(
            given,
            (
                Ranked(kept.id, kept.page_content, kept.metadata.get("relevance_score"))
                for kept in compressor.compress_documents(documents, query)
            ),
        )
