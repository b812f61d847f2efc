"""The hybrid retriever."""

from collections.abc import Iterable
from typing import Any, Self

from llama_index.core import VectorStoreIndex
from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.base.embeddings.base import BaseEmbedding
from llama_index.core.retrievers import VectorIndexRetriever
from llama_index.core.schema import BaseNode
from llama_index.core.tools import FunctionTool

from bm25_hybrid.hybrid.pipeline import Pipeline
from bm25_hybrid.stores.protocol import WRAPPED, VectorSource, restricted_by
from bm25_hybrid.tools import Tools
from bm25_hybrid.tools.toolkit import Toolkit, split_tool_options

from .base import Option, PipelineRetriever, _question, split_arguments
from .convert import core_options, to_passages
from .sources import IndexSource, RetrieverSource
from .tools import extras, to_tools


class HybridRetriever(PipelineRetriever):
    """Fuses a vector top `fetch_k` with BM25, and returns the best `similarity_top_k`.

    Make one with a `from_` method. docs/reference.md lists the options that both take.
    """

    fetch_k = Option()
    vector_weight = Option()
    bm25_weight = Option()
    candidates = Option()
    fusion = Option()
    rrf_k = Option()
    on_vector_error = Option()

    @classmethod
    def from_retriever(cls, retriever: BaseRetriever, **options: Any) -> Self:
        """Re-rank what any retriever returns. There is no index, so BM25 adds no candidates."""
        if not isinstance(retriever, BaseRetriever):
            raise TypeError(
                f"from_retriever takes a retriever, not {type(retriever).__name__}. "
                "For a VectorStoreIndex, use from_index."
            )
        arguments = split_arguments(options)
        source: VectorSource = (
            IndexSource(retriever, WRAPPED)
            if isinstance(retriever, VectorIndexRetriever)
            else RetrieverSource(retriever)
        )
        return cls(Pipeline.build(source, **core_options(options)), **arguments)

    @classmethod
    def from_index(
        cls,
        vector_index: VectorStoreIndex,
        documents: Iterable[BaseNode] | None = None,
        *,
        nodes: Iterable[BaseNode] | None = None,
        embed_model: BaseEmbedding | None = None,
        vector_store_kwargs: dict[str, Any] | None = None,
        **options: Any,
    ) -> Self:
        """Index the store's texts, embedding nothing, and fuse the union of both sides.

        Args:
            documents: the nodes that the store holds, if it cannot be listed or only a part is to
                be indexed. `nodes` is another name for it.
            embed_model: for queries, in place of the index's own.
            vector_store_kwargs: the store's own arguments, such as a namespace. BM25 cannot apply
                them, so it then only re-ranks.
        """
        if not isinstance(vector_index, VectorStoreIndex):
            raise TypeError(
                f"from_index takes a VectorStoreIndex, not {type(vector_index).__name__}. Wrap a "
                "store with VectorStoreIndex.from_vector_store, or use from_retriever."
            )
        if documents is not None and nodes is not None:
            raise TypeError("documents and nodes are the same argument. Give one of them.")
        arguments = {
            "callback_manager": vector_index._callback_manager,
            "object_map": vector_index._object_map,
        }
        arguments |= split_arguments(options)
        own = vector_store_kwargs or {}
        # Not `as_retriever()`, which would never see a node inserted later.
        retriever = VectorIndexRetriever(
            vector_index, embed_model=embed_model, vector_store_kwargs=own
        )
        source = IndexSource(retriever, restricted_by(own), is_ours=True)
        given = nodes if documents is None else documents
        passages = None if given is None else to_passages(given)
        return cls(
            Pipeline.build(source, source.store, passages, **core_options(options)), **arguments
        )

    def as_tools(self, **options: Any) -> Tools[FunctionTool]:
        """Read-only tools for an agent: search, list, read, read_page and neighbors.

        Without an index there is only search. docs/agents.md lists the options.
        """
        own = split_tool_options(options, "similarity_top_k", "filters")
        return to_tools(Toolkit(self._with(options), extras, **own), _question)
