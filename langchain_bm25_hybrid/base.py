"""What both retrievers share."""

from typing import Any, Self

from langchain_core.callbacks import (
    AsyncCallbackManagerForRetrieverRun,
    CallbackManagerForRetrieverRun,
)
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableConfig, ensure_config
from pydantic import ConfigDict

from bm25_hybrid import Explanation, Index, SearchResult
from bm25_hybrid.filters import FilterSpec
from bm25_hybrid.ranking.pipeline import Pipeline

from .configured import Configured
from .convert import to_documents


def split_fields(options: dict[str, Any]) -> dict[str, Any]:
    """Take LangChain's own arguments out of `options`."""
    return {name: options.pop(name) for name in BaseRetriever.model_fields if name in options}


class PipelineRetriever(Configured, BaseRetriever):
    model_config = ConfigDict(extra="forbid")

    @property
    def index(self) -> Index:
        return self.pipeline.writable_index()

    def search(self, query: str, **options: Any) -> SearchResult:
        """The hits with each side's rank and score, and the status of the search."""
        return self._with(options).search(query)

    async def asearch(self, query: str, **options: Any) -> SearchResult:
        return await self._with(options).asearch(query)

    def explain(self, query: str, expected: str | None = None, **options: Any) -> Explanation:
        """What each side and each word gave each hit, and why `expected` (an id) was missed."""
        return self._with(options).explain(query, expected)

    async def aexplain(
        self, query: str, expected: str | None = None, **options: Any
    ) -> Explanation:
        return await self._with(options).aexplain(query, expected)

    def scoped(self, filter: FilterSpec) -> Self:
        """A read-only retriever that can never see past `filter`."""
        return self._around(self._current().scoped(filter), {})

    def with_options(self, **options: Any) -> Self:
        """A retriever with other options, over the same store and index."""
        fields = split_fields(options)
        return self._around(self._with(options), fields)

    def _with(self, options: dict[str, Any]) -> Pipeline:
        options.pop("verbose", None)  # LangChain passes its own argument on.
        if options.get("k", 1) is None:
            del options["k"]
        return self._current().with_options(**options)

    def _around(self, pipeline: Pipeline, fields: dict[str, Any]) -> Self:
        retriever = self.model_copy(update=fields)
        retriever._settle(pipeline)
        return retriever

    # LangChain does not hand the config to `_get_relevant_documents`, but a wrapped retriever's
    # configurable fields, such as a filter for each user, live there.
    def invoke(
        self, input: str, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[Document]:
        return super().invoke(input, config, _configurable=_configurable(config), **kwargs)

    async def ainvoke(
        self, input: str, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[Document]:
        return await super().ainvoke(input, config, _configurable=_configurable(config), **kwargs)

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        config = {
            "callbacks": run_manager.get_child(),
            "configurable": options.pop("_configurable", {}),
        }
        return to_documents(self._with(options).search(query, config))

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        config = {
            "callbacks": run_manager.get_child(),
            "configurable": options.pop("_configurable", {}),
        }
        return to_documents(await self._with(options).asearch(query, config))


def _configurable(config: RunnableConfig | None) -> dict[str, Any]:
    return ensure_config(config).get("configurable", {})
