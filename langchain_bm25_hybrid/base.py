"""What both retrievers share."""

from collections.abc import Iterable, Mapping
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, Unpack
from uuid import UUID

from langchain_core.callbacks import (
    AsyncCallbackManagerForRetrieverRun,
    CallbackManagerForRetrieverRun,
)
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.runnables import Runnable, RunnableConfig, RunnableSerializable, ensure_config
from langchain_core.runnables.utils import AnyConfigurableField
from pydantic import ConfigDict, Field

from bm25_hybrid import Evaluation, Explanation, SearchResult, Tuning, checks
from bm25_hybrid.evaluation.generation import GeneratedQuestions, generate_questions
from bm25_hybrid.evaluation.judging import Judge
from bm25_hybrid.evaluation.models import CONCURRENCY, as_llm
from bm25_hybrid.evaluation.report import FilePath, evaluate
from bm25_hybrid.evaluation.tune import CONFIDENCE, tune, unswept
from bm25_hybrid.evaluation.twins import twin
from bm25_hybrid.filters import FilterSpec
from bm25_hybrid.hybrid.calls import Question
from bm25_hybrid.hybrid.facade import spelled_out
from bm25_hybrid.hybrid.options import (
    ALL_OPTIONS,
    FusionWeight,
    HybridOptions,
    KeywordOptions,
    SearchOptions,
    take,
    with_common,
)
from bm25_hybrid.hybrid.pipeline import Pipeline
from bm25_hybrid.hybrid.rerank import as_reranker

from .configured import ScoreOptions
from .convert import to_documents
from .last_stage import CompressorStage
from .llm import prompted
from .stores.embedding import Context
from .writes import WritingRetriever

Config = RunnableConfig | None

as_reranker.register(BaseDocumentCompressor, CompressorStage)
as_llm.register(Runnable, prompted)


class OwnFields(ScoreOptions, total=False):
    """The fields that the core does not read. LangChain's own label runs in traces."""

    name: str | None
    tags: list[str] | None
    metadata: dict[str, Any] | None


class KeywordArguments(KeywordOptions, OwnFields):
    """The other arguments that make a `BM25Retriever`."""

    search_kwargs: dict[str, Any]
    """The keys "k" and "filter", as LangChain's own retrievers take them."""


class HybridArguments(HybridOptions, OwnFields):
    """The other arguments that make a `HybridRetriever`."""


class InvokeOptions(SearchOptions, ScoreOptions, total=False):
    """The options of a search, and those that LangChain's `invoke` reads itself."""

    verbose: bool
    run_id: UUID | None


def take_fields(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the fields that the core does not read from `options`, and return them."""
    if options.get("search_type") == "similarity":
        del options["search_type"]
    return take(options, OwnFields.__annotations__)


class PipelineRetriever(WritingRetriever):
    """The searches of both retrievers.

    A method has a `config` so that it still gets what `with_config` bound. A wrapped retriever's
    configurable fields, such as a filter for each user, live there.
    """

    model_config = ConfigDict(extra="forbid")

    configurable: dict[str, Any] = Field(default_factory=dict, repr=False)
    """What was bound when `scoped` or `with_options` made this retriever."""
    awaits_filter: bool = Field(default=False, repr=False, exclude=True)
    """Whether the filter is a configurable field that no config has set yet."""

    def model_post_init(self, context: Any, /) -> None:
        if vars(self).get("filter") is not None or "filter" in self._search_kwargs():
            self.awaits_filter = False
        super().model_post_init(context)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            # LangChain publishes a configurable field's value as the default in its schema.
            return None if name == "filter" and self.awaits_filter else super().__getattr__(name)

    def configurable_fields(
        self, **fields: AnyConfigurableField
    ) -> RunnableSerializable[str, list[Document]]:
        """Return a runnable that reads these options, such as `k`, from each call's config."""
        checks.known(fields.keys() & ALL_OPTIONS, self.pipeline.option_names)
        may_filter = "filter" in fields or "search_kwargs" in fields
        marked = self.model_copy(update={"awaits_filter": True}) if may_filter else self
        return super(PipelineRetriever, marked).configurable_fields(**fields)

    @spelled_out
    def search(
        self,
        query: str,
        *,
        k: int | None = None,
        fetch_k: int | None = None,
        vector_weight: FusionWeight | None = None,
        bm25_weight: FusionWeight | None = None,
        filter: FilterSpec | None = None,
        config: Config = None,
        **options: Unpack[HybridOptions],
    ) -> SearchResult:
        """Return the best hits, with each side's rank and score and the status of the search.

        An option given here holds for this call only. A `BM25Retriever` takes none of those
        that concern fusion.

        Args:
            k: how many hits to return.
            fetch_k: how many candidates each side puts forward.
            vector_weight: the vector side's share, from 0 to 1, or a function of the query.
            bm25_weight: BM25's share. One weight alone leaves the rest to the other.
            filter: a metadata filter, which is ANDed with the retriever's.

        Example:
            for hit in retriever.search("error E42", k=3, filter={"tenant": "acme"}):
                print(hit.id, hit.vector_rank, hit.bm25_rank)
        """
        pipeline = self._with(with_common(options, k, fetch_k, vector_weight, bm25_weight, filter))
        return pipeline.search(self._question(query, config))

    @spelled_out
    async def asearch(
        self,
        query: str,
        *,
        k: int | None = None,
        fetch_k: int | None = None,
        vector_weight: FusionWeight | None = None,
        bm25_weight: FusionWeight | None = None,
        filter: FilterSpec | None = None,
        config: Config = None,
        **options: Unpack[HybridOptions],
    ) -> SearchResult:
        """Return the best hits, as `search` does, without blocking the event loop."""
        pipeline = self._with(with_common(options, k, fetch_k, vector_weight, bm25_weight, filter))
        return await pipeline.asearch(self._question(query, config))

    @spelled_out
    def explain(
        self,
        query: str,
        expected: str | PathLike[str] | None = None,
        *,
        filter: FilterSpec | None = None,
        config: Config = None,
        **options: Unpack[SearchOptions],
    ) -> Explanation:
        """Search, and report what each side and each word gave each hit.

        Args:
            expected: the id of a passage that should be found, or its source's path or file
                name. The report says why it was not.
            filter: a metadata filter, which is ANDed with the retriever's.

        Example:
            print(retriever.explain("error E42", expected="manual-7"))
        """
        pipeline = self._with(with_common(options, filter=filter))
        return pipeline.explain(self._question(query, config), expected)

    @spelled_out
    async def aexplain(
        self,
        query: str,
        expected: str | PathLike[str] | None = None,
        *,
        filter: FilterSpec | None = None,
        config: Config = None,
        **options: Unpack[SearchOptions],
    ) -> Explanation:
        """Report on a search, as `explain` does, without blocking the event loop."""
        pipeline = self._with(with_common(options, filter=filter))
        return await pipeline.aexplain(self._question(query, config), expected)

    @spelled_out
    def evaluate(
        self,
        questions: Any,
        *,
        judge: Any = None,
        judgements: FilePath | None = None,
        concurrency: int = CONCURRENCY,
        max_calls: int | None = None,
        source_key: str | None = None,
        filter: FilterSpec | None = None,
        config: Config = None,
        **options: Unpack[SearchOptions],
    ) -> Evaluation:
        """Score vectors, BM25 and the hybrid on your questions. It needs a vector side.

        Args:
            questions: a dict from each question to the ids that answer it, or anything else
                that `read_questions` reads. With a judge, plain questions: a list or a file.
            judge: what labels them: an LLM, or anything that `reranker=` takes.
            judgements: a CSV file that keeps its grades, to resume from and to correct.
            concurrency: how many calls to the judge run at once.
            max_calls: raise, before the first call to the judge, if it would take more.
            source_key: the metadata key whose values the labels are, if they are not ids.
            filter: a metadata filter for every question.

        Example:
            print(retriever.evaluate({"What does E42 mean?": ["manual-7"]}, k=10))
        """
        pipeline = self._with(with_common(options, filter=filter))
        ask = partial(self._question, config=config)
        judge = Judge(judge, judgements, concurrency, max_calls)
        return evaluate(pipeline, questions, ask, source_key, judge)

    @spelled_out
    def tune(
        self,
        questions: Any,
        *,
        judge: Any = None,
        judgements: FilePath | None = None,
        concurrency: int = CONCURRENCY,
        max_calls: int | None = None,
        metric: str = "ndcg",
        grid: Mapping[str, Iterable[Any]] | None = None,
        confidence: float = CONFIDENCE,
        source_key: str | None = None,
        filter: FilterSpec | None = None,
        config: Config = None,
        **options: Unpack[SearchOptions],
    ) -> Tuning:
        """Look for settings that do better on your questions. The retriever is not changed.

        It takes its questions and its judge as `evaluate` does.

        Args:
            metric: what to improve: "ndcg", "recall", "mrr" or "first_hit".
            grid: the values to try for each setting. A setting that is tuned is given only here.
            confidence: how sure a gain must be to advise a change.

        Example:
            tuned = retriever.with_options(**retriever.tune(questions, judge=llm).settings)
        """
        pipeline = self._with(unswept(with_common(options, filter=filter)))
        ask = partial(self._question, config=config)
        judge = Judge(judge, judgements, concurrency, max_calls)
        return tune(pipeline, questions, ask, source_key, metric, grid, confidence, judge)

    @spelled_out
    def generate_questions(
        self,
        llm: Any,
        n: int = 50,
        *,
        seed: int = 0,
        concurrency: int = CONCURRENCY,
        filter: FilterSpec | None = None,
    ) -> GeneratedQuestions:
        """Have an LLM write up to `n` questions from sampled passages. Real ones are better.

        Args:
            llm: the framework's LLM, or a function from a prompt to the reply.
            seed: which sample of the passages to take.
            concurrency: how many calls run at once.
            filter: a metadata filter for the passages.

        Example:
            result = retriever.tune(retriever.generate_questions(llm), judge=llm)
        """
        pipeline = self._with(with_common({}, filter=filter))
        return generate_questions(pipeline, llm, n, seed, concurrency)

    aevaluate = twin(evaluate)
    atune = twin(tune)
    agenerate_questions = twin(generate_questions)

    def scoped(self, filter: FilterSpec, *, config: Config = None) -> Self:
        """Return a read-only retriever that can never see past `filter`.

        Its explanations and traces do not even tell that other passages exist.

        Example:
            for_acme = retriever.scoped({"tenant": "acme"})
        """
        return self._around(self._with({}).scoped(filter), {}, config)

    @spelled_out
    def with_options(
        self,
        *,
        k: int | None = None,
        fetch_k: int | None = None,
        vector_weight: FusionWeight | None = None,
        bm25_weight: FusionWeight | None = None,
        filter: FilterSpec | None = None,
        config: Config = None,
        **options: Unpack[HybridArguments],
    ) -> Self:
        """Return a retriever with other options, over the same store and index.

        It takes the options of `search`. A filter is ANDed with the one in force.

        Example:
            by_keyword = retriever.with_options(k=10, bm25_weight=0.9)
        """
        given = with_common(options, k, fetch_k, vector_weight, bm25_weight, filter)
        fields = take_fields(given)
        return self._around(self._with(given), fields, config)

    def bind(self, **kwargs: Any) -> Runnable[str, list[Document]]:
        """Return `with_options(**kwargs)`. A plain binding would let a filter be replaced."""
        return self.with_options(**kwargs)

    @spelled_out
    def invoke(  # type: ignore[override]
        self,
        input: str,
        config: Config = None,
        *,
        filter: FilterSpec | None = None,
        **options: Unpack[InvokeOptions],
    ) -> list[Document]:
        """Return the best documents for the query `input`. It takes the options of `search`.

        The metadata is as it was stored, unless `include_scores` is set.

        Example:
            documents = retriever.invoke("error E42", k=3, filter={"tenant": "acme"})
        """
        given = with_common(options, filter=filter)
        # LangChain does not hand the config on to `_get_relevant_documents`.
        return super().invoke(input, config, _config=_checked(config), **given)

    @spelled_out
    async def ainvoke(  # type: ignore[override]
        self,
        input: str,
        config: Config = None,
        *,
        filter: FilterSpec | None = None,
        **options: Unpack[InvokeOptions],
    ) -> list[Document]:
        """Return the best documents, as `invoke` does, without blocking the event loop."""
        given = with_common(options, filter=filter)
        return await super().ainvoke(input, config, _config=_checked(config), **given)

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        question = self._question(query, options.pop("_config", None), run_manager.get_child())
        include_scores = options.pop("include_scores", self.include_scores)
        return to_documents(self._with(options).search(question), include_scores)

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        question = self._question(query, options.pop("_config", None), run_manager.get_child())
        include_scores = options.pop("include_scores", self.include_scores)
        return to_documents(await self._with(options).asearch(question), include_scores)

    def _question(self, query: str, config: Config, callbacks: Any = None) -> Question:
        context = Context(callbacks=callbacks, configurable=self._configurable(config))
        return Question(query, context)

    def _configurable(self, config: Config) -> dict[str, Any]:
        return self.configurable | (config or ensure_config()).get("configurable", {})

    def _with(self, options: Mapping[str, Any]) -> Pipeline:
        given = dict(options)
        given.pop("verbose", None)  # LangChain passes its own argument on.
        if given.get("k", 1) is None:
            del given["k"]
        return super()._with(given)

    def _around(self, pipeline: Pipeline, fields: dict[str, Any], config: Config) -> Self:
        """A copy of this retriever around another pipeline, which keeps what `config` binds."""
        # LangChain calls this on the plain retriever, so the result has no configurable fields.
        if self.awaits_filter:
            raise TypeError(
                "The result would ignore the configurable filter. Set that first with with_config, "
                "or call configurable_fields last. Tools take theirs from context_filter= or "
                "tools.run(filter=...)."
            )
        bound = self.configurable | (config or {}).get("configurable", {})
        # The pipeline has taken in the rest of `search_kwargs`.
        update = {"configurable": bound, "pipeline": pipeline, "search_kwargs": self.store_kwargs}
        return self.model_copy(update=fields | update)


def _checked(config: Config) -> RunnableConfig:
    """A call's whole config. LangChain would take an option in it for a key that nothing reads."""
    for name in ("filter", "k"):
        if name in (config or ()):
            raise TypeError(f"The second argument is LangChain's config. Pass {name}= by name.")
    return ensure_config(config)
