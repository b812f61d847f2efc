"""The hybrid retriever."""

from collections.abc import Iterable
from typing import Any, Literal, Self

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langchain_core.vectorstores import InMemoryVectorStore, VectorStore
from pydantic import SkipValidation

from bm25_hybrid.hybrid.pipeline import Pipeline
from bm25_hybrid.stores.writes import with_ids
from bm25_hybrid.tools import Tools
from bm25_hybrid.tools.toolkit import Toolkit, split_tool_options

from .base import Config, PipelineRetriever, split_fields
from .configured import Fused
from .convert import from_texts, to_passage
from .stores import store_source
from .tools import to_tools
from .wrapped import RetrieverSource


class HybridRetriever(Fused, PipelineRetriever):
    """Fuses a vector top `fetch_k` with BM25, and returns the best `k`.

    Make one with a `from_` method. docs/reference.md lists the options that they all take.
    """

    fetch_k: SkipValidation[int] = 50
    candidates: SkipValidation[Literal["union", "vector"]] = "union"
    allow_unconfirmed: SkipValidation[bool] = False
    vector_timeout: SkipValidation[float | None] = 8.0
    on_vector_error: SkipValidation[Literal["fallback", "raise"]] = "fallback"

    @classmethod
    def from_retriever(cls, retriever: Runnable[str, list[Document]], **options: Any) -> Self:
        """Re-rank what any retriever returns. There is no index, so BM25 adds no candidates."""
        fields = split_fields(options)
        return cls(pipeline=Pipeline.build(RetrieverSource(retriever), **options), **fields)

    @classmethod
    def from_vectorstore(
        cls,
        vectorstore: VectorStore,
        documents: Iterable[Document] | None = None,
        *,
        search_kwargs: dict[str, Any] | None = None,
        **options: Any,
    ) -> Self:
        """Index the store's texts, embedding nothing, and fuse the union of both sides.

        Args:
            documents: what the store holds, if it cannot be listed or only a part is to be indexed.
            search_kwargs: the store's own arguments, such as a namespace. BM25 cannot apply them,
                so it then only re-ranks.
        """
        fields = split_fields(options)
        source = store_source(vectorstore, search_kwargs or {})
        passages = None if documents is None else map(to_passage, documents)
        return cls(pipeline=Pipeline.build(source, source, passages, **options), **fields)

    @classmethod
    def from_documents(
        cls, documents: Iterable[Document], embedding: Embeddings, **options: Any
    ) -> Self:
        """Embed documents into LangChain's in-memory store, and search that."""
        store = InMemoryVectorStore(embedding)
        # Wrong options fail here, before the embedding is paid for.
        checked = {name: each for name, each in options.items() if name not in ("index", "version")}
        cls.from_vectorstore(store, **checked)
        # Ids come from the content, so that an index file is still valid at the next start.
        if passages := list(with_ids(map(to_passage, documents))):
            store_source(store, {}).add(passages)
        return cls.from_vectorstore(store, **options)

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str],
        embedding: Embeddings,
        metadatas: Iterable[dict[str, Any]] | None = None,
        ids: Iterable[str] | None = None,
        **options: Any,
    ) -> Self:
        return cls.from_documents(from_texts(texts, metadatas, ids), embedding, **options)

    def as_tools(self, *, config: Config = None, **options: Any) -> Tools[BaseTool]:
        """Read-only tools for an agent: search, list, read, read_page and neighbors.

        Without an index there is only search. docs/agents.md lists the options.
        """
        own = split_tool_options(options)
        retriever = self.with_options(config=config, **options)
        return to_tools(Toolkit(retriever.pipeline, **own), retriever._question)
