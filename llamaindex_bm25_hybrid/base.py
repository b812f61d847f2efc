"""What both retrievers share."""

import asyncio
import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

from llama_index.core import Settings
from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import BaseNode, NodeWithScore, QueryBundle, QueryType

from bm25_hybrid import Changes, Evaluation, Explanation, KeywordIndex, SearchResult, Tuning, checks
from bm25_hybrid.evaluation.evaluate import evaluate
from bm25_hybrid.evaluation.tune import CONFIDENCE, tune, unswept
from bm25_hybrid.hybrid.calls import Question
from bm25_hybrid.hybrid.options import SEARCH_OPTIONS
from bm25_hybrid.hybrid.pipeline import Pipeline
from bm25_hybrid.hybrid.rerank import as_reranker
from bm25_hybrid.segments.settings import INDEX_OPTIONS

from .convert import core_options, filterable, to_nodes, to_passages
from .filters import to_core_filter
from .last_stage import PostprocessorStage
from .tracing import muted

as_reranker.register(BaseNodePostprocessor, PostprocessorStage)

_FRAMEWORK_ARGUMENTS = ("callback_manager", "object_map", "objects", "verbose")
_OPTIONS = (*SEARCH_OPTIONS, *INDEX_OPTIONS, "version")


def split_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """Take LlamaIndex's own arguments out of `options`."""
    return {name: options.pop(name) for name in _FRAMEWORK_ARGUMENTS if name in options}


class Option:
    """A search option that reads and assigns like an attribute."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, retriever: "PipelineRetriever | None", owner: type) -> Any:
        if retriever is None:
            return self
        return getattr(
            retriever._pipeline.options, "k" if self._name == "similarity_top_k" else self._name
        )

    def __set__(self, retriever: "PipelineRetriever", value: Any) -> None:
        retriever._pipeline = retriever._with({self._name: value})


class PipelineRetriever(BaseRetriever):
    similarity_top_k = Option()
    k = Option()
    observer = Option()
    min_strength = Option()
    allow_unconfirmed = Option()
    vector_timeout = Option()
    reranker = Option()
    rerank_k = Option()
    refresh = Option()
    require_filter = Option()

    def __init__(self, pipeline: Pipeline, **arguments: Any) -> None:
        if not isinstance(pipeline, Pipeline):
            raise TypeError(f"Make a {type(self).__name__} with one of its from_ methods.")
        self._pipeline = pipeline
        arguments["callback_manager"] = (
            arguments.get("callback_manager") or Settings.callback_manager
        )
        super().__init__(**arguments)

    @property
    def index(self) -> KeywordIndex:
        """The keyword index."""
        return self._pipeline.own_index()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("filter", "filters"):
            raise AttributeError(
                "A filter cannot be replaced. Narrow it with scoped() or with_options()."
            )
        # Any other name is a plain attribute, which no search would read.
        if name in _OPTIONS and not hasattr(type(self), name):
            raise AttributeError(f"{name} cannot be assigned. Use with_options({name}=...).")
        super().__setattr__(name, value)

    def search(self, query: QueryType, **options: Any) -> SearchResult:
        """The hits with each side's rank and score, and the status of the search."""
        return self._with(options).search(_question(query))

    async def asearch(self, query: QueryType, **options: Any) -> SearchResult:
        return await self._with(options).asearch(_question(query))

    def explain(self, query: QueryType, expected: str | None = None, **options: Any) -> Explanation:
        """What each side and each word gave each hit, and why `expected` (an id) was missed."""
        return self._with(options).explain(_question(query), expected)

    async def aexplain(
        self, query: QueryType, expected: str | None = None, **options: Any
    ) -> Explanation:
        return await self._with(options).aexplain(_question(query), expected)

    def evaluate(
        self, questions: Any, *, source_key: str | None = None, **options: Any
    ) -> Evaluation:
        """Score vectors, BM25 and the hybrid on labelled questions; see docs/evaluation.md."""
        return evaluate(self._with(options), questions, _question, source_key)

    def tune(
        self,
        questions: Any,
        *,
        metric: str = "ndcg",
        grid: Mapping[str, Iterable[Any]] | None = None,
        confidence: float = CONFIDENCE,
        source_key: str | None = None,
        **options: Any,
    ) -> Tuning:
        """Look for better settings: `with_options(**result.settings)` applies them."""
        pipeline = self._with(unswept(options))
        return tune(pipeline, questions, _question, source_key, metric, grid, confidence)

    def upsert(self, nodes: Iterable[BaseNode], replace_sources: bool = False) -> Changes:
        """Write to the store and the index. Unchanged nodes are not embedded again.

        `replace_sources` also removes the other nodes with the same `ref_doc_id`.
        """
        return self._pipeline.upsert(to_passages(nodes), "ref_doc_id" if replace_sources else None)

    async def aupsert(self, nodes: Iterable[BaseNode], replace_sources: bool = False) -> Changes:
        return await asyncio.to_thread(self.upsert, nodes, replace_sources)

    def delete(
        self, ids: Iterable[str] | None = None, *, ref_doc_id: Any = None, source: Any = None
    ) -> Changes:
        """Remove from the store and the index: by id, source document or `metadata["source"]`."""
        return self._pipeline.delete(ids, ref_doc_id=ref_doc_id, source=source)

    async def adelete(self, ids: Iterable[str] | None = None, **sources: Any) -> Changes:
        return await asyncio.to_thread(self.delete, ids, **sources)

    def sync(self, force: bool = False) -> Changes:
        """Index what was changed directly in the store. `force` trusts an empty listing."""
        return self._pipeline.sync(force)

    async def async_sync(self, force: bool = False) -> Changes:
        return await asyncio.to_thread(self.sync, force)

    def scoped(self, filter: Any) -> Self:
        """A read-only retriever that can never see past `filter`, a MetadataFilters or a dict."""
        retriever = copy.copy(self)
        retriever._pipeline = self._pipeline.scoped(to_core_filter(filter))
        return retriever

    def with_options(self, **options: Any) -> Self:
        """A retriever with other options, over the same store and index."""
        retriever = copy.copy(self)
        retriever.callback_manager = options.pop("callback_manager", None) or self.callback_manager
        retriever._pipeline = self._with(options)
        return retriever

    def _with(self, options: dict[str, Any]) -> Pipeline:
        return self._pipeline.with_options(**core_options(options))

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return to_nodes(self.search(query_bundle))

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return to_nodes(await self.asearch(query_bundle))

    def _handle_recursive_retrieval(
        self, query_bundle: QueryBundle, nodes: list[NodeWithScore]
    ) -> list[NodeWithScore]:
        with muted(query_bundle, when=self._pipeline.scope):
            nodes = super()._handle_recursive_retrieval(query_bundle, nodes)
        return self._within_limits(nodes)

    async def _ahandle_recursive_retrieval(
        self, query_bundle: QueryBundle, nodes: list[NodeWithScore]
    ) -> list[NodeWithScore]:
        with muted(query_bundle, when=self._pipeline.scope):
            nodes = await super()._ahandle_recursive_retrieval(query_bundle, nodes)
        return self._within_limits(nodes)

    def _within_limits(self, nodes: list[NodeWithScore]) -> list[NodeWithScore]:
        """An IndexNode expands into other nodes, which must obey the filter and k too."""
        filter = self._pipeline.filter
        admitted = [
            each for each in nodes if filter is None or filter.admits(filterable(each.node))
        ]
        return admitted[: self._pipeline.options.k]


def _question(query: QueryType) -> Question:
    # A copy, because the vector side keeps its embedding there.
    bundle = replace(query) if isinstance(query, QueryBundle) else QueryBundle(checks.query(query))
    return Question(
        bundle.query_str, bundle, bool(bundle.embedding or bundle.custom_embedding_strs)
    )
