"""The keyword retriever. It takes the calls of langchain-community's class of the same name."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, Self

from langchain_core.documents import Document

from bm25_hybrid import Analyzer, KeywordIndex, checks
from bm25_hybrid.analysis.lexer import Tokenizer
from bm25_hybrid.hybrid.pipeline import Pipeline

from .base import PipelineRetriever, split_fields
from .convert import from_texts, to_document, to_passage


class BM25Retriever(PipelineRetriever):
    """Returns up to `k` documents that match the query's words, and never one that does not."""

    @property
    def docs(self) -> list[Document]:
        return list(map(to_document, self.pipeline.passages()))

    @classmethod
    def from_documents(
        cls,
        documents: Iterable[Document],
        *,
        k: int = 4,
        bm25_params: dict[str, Any] | None = None,
        preprocess_func: Tokenizer | None = None,
        **options: Any,
    ) -> Self:
        """Index documents.

        Args:
            bm25_params: k1, b and epsilon. An epsilon selects rank-bm25's idf, which uses it.
            preprocess_func: a tokenizer, in place of the built-in analysis.
        """
        fields = split_fields(options)
        params = bm25_params or {}
        checks.known(params, ("k1", "b", "epsilon", "idf"))
        options = ({"idf": "okapi"} if "epsilon" in params else {}) | params | options
        if preprocess_func is not None:
            analyzer = options.get("analyzer") or Analyzer()
            options["analyzer"] = analyzer.with_options(tokenizer=preprocess_func)
        pipeline = Pipeline.build(
            None,
            None,
            (
                to_passage(each.model_copy() if isinstance(each, Document) else each)
                for each in documents
            ),
            k=k,
            **options,
        )
        return cls(pipeline=pipeline, **fields)

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str],
        metadatas: Iterable[dict[str, Any]] | None = None,
        ids: Iterable[str] | None = None,
        bm25_params: dict[str, Any] | None = None,
        preprocess_func: Tokenizer | None = None,
        **options: Any,
    ) -> Self:
        documents = from_texts(texts, metadatas, ids)
        return cls.from_documents(
            documents, bm25_params=bm25_params, preprocess_func=preprocess_func, **options
        )

    @classmethod
    def from_index(cls, index: KeywordIndex | str | PathLike[str], **options: Any) -> Self:
        """Search an index, or an index file, as it is."""
        fields = split_fields(options)
        return cls(pipeline=Pipeline.build(None, index=index, **options), **fields)
