"""The keyword retriever."""

import logging
from collections.abc import Iterable
from os import PathLike
from typing import Any, Self, Unpack

from llama_index.core import VectorStoreIndex
from llama_index.core.indices.base import BaseIndex
from llama_index.core.schema import BaseNode
from llama_index.core.storage.docstore import BaseDocumentStore

from bm25_hybrid import Analyzer, KeywordIndex
from bm25_hybrid.analysis.lexer import Tokenizer
from bm25_hybrid.analysis.stemming import language_of
from bm25_hybrid.hybrid.facade import spelled_out
from bm25_hybrid.hybrid.options import with_common
from bm25_hybrid.hybrid.pipeline import Pipeline
from bm25_hybrid.stores.protocol import PassageStore

from .base import Filters, KeywordArguments, PipelineRetriever, take_arguments
from .convert import core_options, to_passages
from .stores import Docstore, passage_store

_logger = logging.getLogger("bm25_hybrid")


class BM25Retriever(PipelineRetriever):
    """Returns up to `similarity_top_k` nodes that match the query's words, and no others.

    Each option can be read and assigned as an attribute.

    Example:
        retriever = BM25Retriever.from_defaults(nodes=nodes, similarity_top_k=5)
        found = retriever.retrieve("error E42")
    """

    @spelled_out
    def __init__(
        self,
        nodes: Iterable[BaseNode] | None = None,
        *,
        index: BaseIndex[Any] | KeywordIndex | str | PathLike[str] | None = None,
        docstore: BaseDocumentStore | None = None,
        k: int | None = None,
        filter: Filters | None = None,
        reconcile: bool = True,
        language: str | None = None,
        stemmer: Any = None,
        skip_stemming: bool = False,
        tokenizer: Tokenizer | None = None,
        **options: Unpack[KeywordArguments],
    ) -> None:
        """Index `nodes`, or an index or a docstore, which is then asked to confirm each hit.

        Args:
            index: a LlamaIndex index to read. Or a keyword index or its file's path, to search as
                it is or to hold the passages of `nodes` or `docstore`.
            k: how many nodes to return; by default 2. `similarity_top_k` is another name for it.
            filter: a metadata filter for every search. It can be narrowed, but never lifted.
            reconcile: whether to bring an existing keyword index in step at the start.
            language: the language to stem.
            stemmer: a PyStemmer stemmer. It must agree with `language`, by default English.
            skip_stemming: whether to leave words unstemmed.
            tokenizer: a function from a text to its terms, in place of the built-in analysis.
        """
        is_keyword_index = isinstance(index, KeywordIndex | str | PathLike)
        sources = sum(source is not None for source in (nodes, index, docstore))
        if sources == 0 or sources - is_keyword_index > 1:
            raise ValueError("Pass exactly one of nodes=, index= and docstore=.")
        given = with_common(options, k, filter=filter)
        arguments = take_arguments(given)
        analysis: dict[str, Any] = {"tokenizer": tokenizer} if tokenizer else {}
        if language or stemmer or (skip_stemming and not tokenizer):
            analysis["language"] = (
                None if skip_stemming else language_of(stemmer, language) if stemmer else language
            )
        if analysis:
            given["analyzer"] = (given.get("analyzer") or Analyzer()).with_options(**analysis)
        given = {"k": 2, "reconcile": reconcile} | core_options(given)

        store: PassageStore | None = None
        if is_keyword_index:
            given["index"] = index
        if isinstance(index, VectorStoreIndex):
            store = passage_store(index)
        elif not isinstance(index, KeywordIndex | str | PathLike | None):
            store = Docstore(index.docstore, index)
        elif docstore is not None:
            store = Docstore(docstore)
            if not docstore.get_all_document_hashes() and not docstore.docs:
                _logger.warning(
                    "The docstore is empty. If a vector store holds the text, pass index=."
                )
        passages = None if nodes is None else to_passages(nodes)
        super().__init__(Pipeline.build(None, store, passages, **given), **arguments)

    @classmethod
    @spelled_out
    def from_defaults(
        cls,
        index: BaseIndex[Any] | KeywordIndex | str | PathLike[str] | None = None,
        nodes: Iterable[BaseNode] | None = None,
        docstore: BaseDocumentStore | None = None,
        *,
        k: int | None = None,
        filter: Filters | None = None,
        reconcile: bool = True,
        language: str | None = None,
        stemmer: Any = None,
        skip_stemming: bool = False,
        tokenizer: Tokenizer | None = None,
        **options: Unpack[KeywordArguments],
    ) -> Self:
        """Return a retriever over `index`, `nodes` or `docstore`, as the constructor does."""
        return cls(
            nodes,
            index=index,
            docstore=docstore,
            k=k,
            filter=filter,
            reconcile=reconcile,
            language=language,
            stemmer=stemmer,
            skip_stemming=skip_stemming,
            tokenizer=tokenizer,
            **options,
        )
