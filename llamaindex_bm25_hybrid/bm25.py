"""The keyword retriever."""

from collections.abc import Iterable
from typing import Any, Self

from llama_index.core import VectorStoreIndex
from llama_index.core.indices.base import BaseIndex
from llama_index.core.schema import BaseNode
from llama_index.core.storage.docstore import BaseDocumentStore

from bm25_hybrid import Analyzer, Index
from bm25_hybrid.analysis.custom import Tokenizer
from bm25_hybrid.ranking.pipeline import Pipeline
from bm25_hybrid.vector.source import PassageStore

from .base import PipelineRetriever, split_arguments
from .convert import core_options, to_passages
from .stores import Docstore, store_reader


class BM25Retriever(PipelineRetriever):
    """Returns up to `similarity_top_k` nodes that match the query's words, and no others."""

    def __init__(
        self,
        nodes: Iterable[BaseNode] | None = None,
        *,
        index: BaseIndex[Any] | Index | None = None,
        docstore: BaseDocumentStore | None = None,
        similarity_top_k: int = 2,
        language: str | None = None,
        skip_stemming: bool = False,
        tokenizer: Tokenizer | None = None,
        **options: Any,
    ) -> None:
        """Index `nodes`, or an index or a docstore, which is then asked to confirm each hit.

        `language`, `skip_stemming` and `tokenizer` set those of the analyzer.
        """
        if sum(each is not None for each in (nodes, index, docstore)) != 1:
            raise ValueError("Pass exactly one of nodes=, index= and docstore=.")
        arguments = split_arguments(options)
        analysis: dict[str, Any] = {"tokenizer": tokenizer} if tokenizer else {}
        if language or skip_stemming:
            analysis["language"] = None if skip_stemming else language
        if analysis:
            options["analyzer"] = (options.get("analyzer") or Analyzer()).with_options(**analysis)
        if "k" not in options:
            options["similarity_top_k"] = similarity_top_k

        store: PassageStore | None = None
        if isinstance(index, Index):
            options["index"] = index
        elif isinstance(index, VectorStoreIndex):
            store = store_reader(index)
        elif index is not None:
            store = Docstore(index.docstore)
        elif docstore is not None:
            store = Docstore(docstore)
        passages = None if nodes is None else to_passages(nodes)
        super().__init__(
            Pipeline.build(None, store, passages, **core_options(options)), **arguments
        )

    @classmethod
    def from_defaults(
        cls,
        index: BaseIndex[Any] | Index | None = None,
        nodes: Iterable[BaseNode] | None = None,
        docstore: BaseDocumentStore | None = None,
        **options: Any,
    ) -> Self:
        return cls(nodes, index=index, docstore=docstore, **options)
