"""What both retrievers share."""

import copy
from dataclasses import replace
from typing import Any, Self

from llama_index.core import Settings
from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle, QueryType

from bm25_hybrid import Explanation, Index, SearchResult, checks
from bm25_hybrid.ranking.pipeline import Pipeline

from .convert import core_options, filterable, to_nodes
from .filters import to_core_filter

_FRAMEWORK_ARGUMENTS = ("callback_manager", "object_map", "objects", "verbose")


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
    min_strength = Option()
    allow_unconfirmed = Option()
    vector_timeout = Option()

    def __init__(self, pipeline: Pipeline, **arguments: Any) -> None:
        if not isinstance(pipeline, Pipeline):
            raise TypeError(f"Make a {type(self).__name__} with one of its from_ methods.")
        self._pipeline = pipeline
        arguments["callback_manager"] = (
            arguments.get("callback_manager") or Settings.callback_manager
        )
        super().__init__(**arguments)

    @property
    def index(self) -> Index:
        """The keyword index."""
        return self._pipeline.writable_index()

    def search(self, query: QueryType, **options: Any) -> SearchResult:
        """The hits with each side's rank and score, and the status of the search."""
        return self._with(options).search(*_call(query))

    async def asearch(self, query: QueryType, **options: Any) -> SearchResult:
        return await self._with(options).asearch(*_call(query))

    def explain(self, query: QueryType, expected: str | None = None, **options: Any) -> Explanation:
        """What each side and each word gave each hit, and why `expected` (an id) was missed."""
        text, bundle, has_vector = _call(query)
        return self._with(options).explain(text, expected, bundle, has_vector)

    async def aexplain(
        self, query: QueryType, expected: str | None = None, **options: Any
    ) -> Explanation:
        text, bundle, has_vector = _call(query)
        return await self._with(options).aexplain(text, expected, bundle, has_vector)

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
        return self._within_limits(super()._handle_recursive_retrieval(query_bundle, nodes))

    async def _ahandle_recursive_retrieval(
        self, query_bundle: QueryBundle, nodes: list[NodeWithScore]
    ) -> list[NodeWithScore]:
        return self._within_limits(await super()._ahandle_recursive_retrieval(query_bundle, nodes))

    def _within_limits(self, nodes: list[NodeWithScore]) -> list[NodeWithScore]:
        """An IndexNode expands into other nodes, which must obey the filter and k too."""
        filter = self._pipeline.filter
        admitted = [
            each for each in nodes if filter is None or filter.admits(filterable(each.node))
        ]
        return admitted[: self._pipeline.options.k]


def _call(query: QueryType) -> tuple[str, QueryBundle, bool]:
    # A copy, because the vector side keeps its embedding there.
    bundle = replace(query) if isinstance(query, QueryBundle) else QueryBundle(checks.query(query))
    return bundle.query_str, bundle, bool(bundle.embedding or bundle.custom_embedding_strs)
