"""What both retrievers share."""

import asyncio
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Self

from langchain_core.callbacks import (
    AsyncCallbackManagerForRetrieverRun,
    CallbackManagerForRetrieverRun,
)
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.indexing.base import DeleteResponse, DocumentIndex, UpsertResponse
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable, RunnableConfig, RunnableSerializable, ensure_config
from langchain_core.runnables.utils import AnyConfigurableField
from pydantic import ConfigDict, Field, SkipValidation

from bm25_hybrid import Changes, Evaluation, Explanation, KeywordIndex, SearchResult, Tuning, checks
from bm25_hybrid.evaluation.evaluate import evaluate
from bm25_hybrid.evaluation.tune import CONFIDENCE, tune, unswept
from bm25_hybrid.filters import FilterSpec
from bm25_hybrid.hybrid.calls import Question
from bm25_hybrid.hybrid.pipeline import Pipeline
from bm25_hybrid.hybrid.rerank import as_reranker

from .configured import Configured
from .convert import to_document, to_documents, to_passage
from .last_stage import CompressorStage

Config = RunnableConfig | None

as_reranker.register(BaseDocumentCompressor, CompressorStage)


class UpsertReport(UpsertResponse, total=False):
    """LangChain's response, with what `replace_sources` removed."""

    deleted: list[str]
    num_deleted: int


def split_fields(options: dict[str, Any]) -> dict[str, Any]:
    """Take LangChain's own arguments out of `options`."""
    return {name: options.pop(name) for name in BaseRetriever.model_fields if name in options}


class PipelineRetriever(Configured, DocumentIndex):
    """A method has a `config` so that it still gets what `with_config` bound.

    A wrapped retriever's configurable fields, such as a filter for each user, live there.
    """

    model_config = ConfigDict(extra="forbid")

    configurable: dict[str, Any] = Field(default_factory=dict, repr=False)
    """What was bound when `scoped` or `with_options` made this retriever."""
    reranker: Any = Field(default=None, repr=False)
    rerank_k: SkipValidation[int] = 10
    refresh: SkipValidation[bool] = True
    require_filter: SkipValidation[tuple[str, ...]] = ()
    awaits_filter: bool = Field(default=False, repr=False, exclude=True)
    """Its filter is a configurable field that no config has set yet."""

    def model_post_init(self, context: Any, /) -> None:
        if self.filter is not None:
            self.awaits_filter = False
        super().model_post_init(context)

    def configurable_fields(
        self, **fields: AnyConfigurableField
    ) -> RunnableSerializable[str, list[Document]]:
        marked = self.model_copy(update={"awaits_filter": True}) if "filter" in fields else self
        return super(PipelineRetriever, marked).configurable_fields(**fields)

    @property
    def index(self) -> KeywordIndex:
        return self.pipeline.own_index()

    def search(self, query: str, *, config: Config = None, **options: Any) -> SearchResult:
        """The hits with each side's rank and score, and the status of the search."""
        return self._with(options).search(self._question(query, config))

    async def asearch(self, query: str, *, config: Config = None, **options: Any) -> SearchResult:
        return await self._with(options).asearch(self._question(query, config))

    def explain(
        self, query: str, expected: str | None = None, *, config: Config = None, **options: Any
    ) -> Explanation:
        """What each side and each word gave each hit, and why `expected` (an id) was missed."""
        return self._with(options).explain(self._question(query, config), expected)

    async def aexplain(
        self, query: str, expected: str | None = None, *, config: Config = None, **options: Any
    ) -> Explanation:
        return await self._with(options).aexplain(self._question(query, config), expected)

    def evaluate(
        self,
        questions: Any,
        *,
        source_key: str | None = None,
        config: Config = None,
        **options: Any,
    ) -> Evaluation:
        """Score vectors, BM25 and the hybrid on labelled questions; see docs/evaluation.md."""
        return evaluate(
            self._with(options), questions, partial(self._question, config=config), source_key
        )

    def tune(
        self,
        questions: Any,
        *,
        metric: str = "ndcg",
        grid: Mapping[str, Iterable[Any]] | None = None,
        confidence: float = CONFIDENCE,
        source_key: str | None = None,
        config: Config = None,
        **options: Any,
    ) -> Tuning:
        """Look for better settings: `with_options(**result.settings)` applies them."""
        return tune(
            self._with(unswept(options)),
            questions,
            partial(self._question, config=config),
            source_key,
            metric,
            grid,
            confidence,
        )

    def scoped(self, filter: FilterSpec, *, config: Config = None) -> Self:
        """A read-only retriever that can never see past `filter`."""
        return self._around(self.pipeline.scoped(filter), {}, config)

    def with_options(self, *, config: Config = None, **options: Any) -> Self:
        """A retriever with other options, over the same store and index."""
        fields = split_fields(options)
        return self._around(self._with(options), fields, config)

    def bind(self, **kwargs: Any) -> Runnable[str, list[Document]]:
        # A plain binding would let a later filter replace this one.
        return self.with_options(**kwargs)

    def upsert(
        self, items: Iterable[Document], /, replace_sources: bool = False, **kwargs: Any
    ) -> UpsertReport:
        """Write to the store and the index. Unchanged documents are not embedded again.

        `replace_sources` also removes the other documents with the same `metadata["source"]`,
        and the response then lists their ids under "deleted".
        """
        checks.known(kwargs, ())
        changes = self.pipeline.upsert(
            map(to_passage, items), "source" if replace_sources else None
        )
        response: UpsertReport = {"succeeded": changes.ids, "failed": []}
        if replace_sources:
            response["deleted"], response["num_deleted"] = changes.removed_ids, changes.removed
        return response

    def delete(
        self, ids: Iterable[str] | None = None, source: Any = None, **kwargs: Any
    ) -> DeleteResponse:
        """Remove from the store and the index, by id or by `metadata["source"]`."""
        checks.known(kwargs, ())
        changes = self.pipeline.delete(ids, source=source)
        return {
            "succeeded": changes.ids,
            "failed": [],
            "num_deleted": changes.removed,
            "num_failed": 0,
        }

    def get(self, ids: Iterable[str], /, **kwargs: Any) -> list[Document]:
        checks.known(kwargs, ())
        return list(map(to_document, self.pipeline.get(ids)))

    def sync(self, force: bool = False) -> Changes:
        """Index what was changed directly in the store. `force` trusts an empty listing."""
        return self.pipeline.sync(force)

    async def async_sync(self, force: bool = False) -> Changes:
        return await asyncio.to_thread(self.sync, force)

    def invoke(self, input: str, config: Config = None, **kwargs: Any) -> list[Document]:
        # LangChain does not hand the config on to `_get_relevant_documents`.
        return super().invoke(input, config, _config=ensure_config(config), **kwargs)

    async def ainvoke(self, input: str, config: Config = None, **kwargs: Any) -> list[Document]:
        return await super().ainvoke(input, config, _config=ensure_config(config), **kwargs)

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        question = self._question(query, options.pop("_config", None), run_manager.get_child())
        return to_documents(self._with(options).search(question))

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        question = self._question(query, options.pop("_config", None), run_manager.get_child())
        return to_documents(await self._with(options).asearch(question))

    def _question(self, query: str, config: Config, callbacks: Any = None) -> Question:
        return Question(query, {"callbacks": callbacks, "configurable": self._configurable(config)})

    def _configurable(self, config: Config) -> dict[str, Any]:
        return self.configurable | (config or ensure_config()).get("configurable", {})

    def _with(self, options: dict[str, Any]) -> Pipeline:
        options.pop("verbose", None)  # LangChain passes its own argument on.
        if options.get("k", 1) is None:
            del options["k"]
        return self.pipeline.with_options(**options)

    def _around(self, pipeline: Pipeline, fields: dict[str, Any], config: Config) -> Self:
        # LangChain calls this on the plain retriever, so the result has no configurable fields.
        if self.awaits_filter:
            raise TypeError(
                "The result would ignore the configurable filter. Set that first with with_config, "
                "or call configurable_fields last. Tools take theirs from tools.run(filter=...)."
            )
        bound = self.configurable | (config or {}).get("configurable", {})
        retriever = self.model_copy(update=fields | {"configurable": bound})
        retriever._settle(pipeline)
        return retriever
