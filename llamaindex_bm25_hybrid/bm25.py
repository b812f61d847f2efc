"""The keyword retriever."""

import logging
from collections.abc import Iterable
from os import PathLike
from typing import Any, Self

from llama_index.core import VectorStoreIndex
from llama_index.core.indices.base import BaseIndex
from llama_index.core.schema import BaseNode
from llama_index.core.storage.docstore import BaseDocumentStore

from bm25_hybrid import Analyzer, KeywordIndex
from bm25_hybrid.analysis.lexer import Tokenizer
from bm25_hybrid.analysis.stemming import language_of
from bm25_hybrid.hybrid.pipeline import Pipeline
from bm25_hybrid.stores.protocol import PassageStore

from .base import PipelineRetriever, split_arguments
from .convert import core_options, to_passages
from .stores import Docstore, store_reader

_logger = logging.getLogger("bm25_hybrid")


class BM25Retriever(PipelineRetriever):
    """Returns up to `similarity_top_k` nodes that match the query's words, and no others."""

    def __init__(
        self,
        nodes: Iterable[BaseNode] | None = None,
        *,
        index: BaseIndex[Any] | KeywordIndex | str | PathLike[str] | None = None,
        docstore: BaseDocumentStore | None = None,
        language: str | None = None,
        stemmer: Any = None,
        skip_stemming: bool = False,
        tokenizer: Tokenizer | None = None,
        **options: Any,
    ) -> None:
        """Index `nodes`, or an index or a docstore, which is then asked to confirm each hit.

        `index` may instead be a keyword index or its path, alone or to hold the others' passages.
        `language`, `stemmer`, `skip_stemming` and `tokenizer` set those of the analyzer.
        """
        is_keyword_index = isinstance(index, KeywordIndex | str | PathLike)
        given = sum(source is not None for source in (nodes, index, docstore))
        if given == 0 or given - is_keyword_index > 1:
            raise ValueError("Pass exactly one of nodes=, index= and docstore=.")
        arguments = split_arguments(options)
        analysis: dict[str, Any] = {"tokenizer": tokenizer} if tokenizer else {}
        if language or stemmer or (skip_stemming and not tokenizer):
            analysis["language"] = (
                None if skip_stemming else language_of(stemmer) if stemmer else language
            )
        if analysis:
            options["analyzer"] = (options.get("analyzer") or Analyzer()).with_options(**analysis)
        options = {"k": 2} | core_options(options)

        store: PassageStore | None = None
        if is_keyword_index:
            options["index"] = index
        if isinstance(index, VectorStoreIndex):
            store = store_reader(index)
        elif not isinstance(index, KeywordIndex | str | PathLike | None):
            store = Docstore(index.docstore, index)
        elif docstore is not None:
            store = Docstore(docstore)
            if not docstore.get_all_document_hashes() and not docstore.docs:
                _logger.warning(
                    "The docstore is empty. If a vector store holds the text, pass index=."
                )
        passages = None if nodes is None else to_passages(nodes)
        super().__init__(Pipeline.build(None, store, passages, **options), **arguments)

    @classmethod
    def from_defaults(
        cls,
        index: BaseIndex[Any] | KeywordIndex | str | PathLike[str] | None = None,
        nodes: Iterable[BaseNode] | None = None,
        docstore: BaseDocumentStore | None = None,
        **options: Any,
    ) -> Self:
        return cls(nodes, index=index, docstore=docstore, **options)
