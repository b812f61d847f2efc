"""Copies of LangChain's retrievers that return more documents, and are otherwise the same.

Composites are known by name, since the package that holds them is not a dependency.
"""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableBinding, RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.configurable import DynamicRunnable
from langchain_core.vectorstores import VectorStore

from bm25_hybrid.hybrid.wrapped import Parts
from bm25_hybrid.stores.probing import is_a, is_custom
from bm25_hybrid.stores.protocol import VectorQuery
from bm25_hybrid.stores.views import view_of

from .configured import Configured
from .stores import passage_store
from .stores.embedding import remembering

# These give every document to an LLM, so that 50 would cost dearly and miss the deadline.
_LLM_COMPRESSORS = ("LLMChainExtractor", "LLMChainFilter", "LLMListwiseRerank")
_MOST_BY_MMR = 200
"""MMR takes cubic time, so a filter's deeper rounds ask for the nearest instead."""


def is_classic(value: object, *names: str) -> bool:
    """Whether the value is of one of these classes of langchain-classic's."""
    return any(is_a(value, "langchain_classic", name) for name in names)


@dataclass
class Widener:
    """One walk through a retriever, which asks each of its parts for `k` documents."""

    k: int
    query: VectorQuery | None = None
    max_k: int | None = None
    parts: Parts = field(default_factory=Parts)

    def widened(self, retriever: Any, config: RunnableConfig | None = None) -> Any:
        """A wider copy of the retriever as `config` sets it up, or itself if there can be none."""
        if isinstance(retriever, RunnableBindingBase):
            bound = self.widened(retriever.bound, merge_configs(retriever.config, config))
            if bound is retriever.bound:
                return retriever
            kwargs = dict(retriever.kwargs)
            self.parts.widen(kwargs.pop("k", None))
            return retriever.model_copy(update={"bound": bound, "kwargs": kwargs})
        if isinstance(retriever, DynamicRunnable):
            chosen, config = retriever.prepare(config)
            if (wider := self.widened(chosen, config)) is chosen:
                return retriever
            return (
                RunnableBinding(bound=wider, config=retriever.config) if retriever.config else wider
            )
        if isinstance(retriever, RunnableWithFallbacks):
            first, *others = (self.widened(member, config) for member in retriever.runnables)
            return view_of(retriever, runnable=first, fallbacks=others)
        if is_classic(retriever, "EnsembleRetriever", "MergerRetriever"):
            self.parts.is_merged = True
            # No other composite hands its config on.
            config = config if is_classic(retriever, "EnsembleRetriever") else None
            members = [self.widened(member, config) for member in retriever.retrievers]
            return view_of(retriever, retrievers=members)
        if is_classic(retriever, "MultiQueryRetriever", "RePhraseQueryRetriever"):
            self.parts.calls_llm = True
            view = view_of(retriever, retriever=self.widened(retriever.retriever))
            return self._interleaved(view) if is_classic(view, "MultiQueryRetriever") else view
        if is_classic(retriever, "ContextualCompressionRetriever"):
            return self._compressing(retriever)
        return self._leaf(retriever)

    def _leaf(self, retriever: Any) -> Any:
        if isinstance(retriever, Configured):
            self.parts.widen(retriever.k)
            return retriever.model_copy(update={"k": self.k})
        if is_a(retriever, "langchain_community", "BM25Retriever"):
            self.parts.widen(retriever.k)
            return _without_padding(view_of(retriever, k=self.k), retriever.k)
        store = getattr(retriever, "vectorstore", None)
        given = getattr(retriever, "search_kwargs", None)
        if not (
            isinstance(retriever, BaseRetriever)
            and isinstance(store, VectorStore)
            and isinstance(given, dict)
        ):
            self.parts.cap(retriever)
            return retriever
        known = passage_store(store)
        self.parts.widen(given.get("k"), known.reader)
        self.parts.calls_llm |= is_classic(retriever, "SelfQueryRetriever")
        if hasattr(retriever, "k"):  # It cuts the store's hits itself, as a time-weighted one does.
            self.parts.cap(retriever)
        kwargs = known.widened(given, self.k)
        update = {"search_kwargs": kwargs, "vectorstore": known.locked()}
        if getattr(retriever, "search_type", None) == "mmr":
            if not is_custom(type(store), "langchain_") and self.k > max(
                _MOST_BY_MMR, given.get("k") or 0
            ):
                plain = {name: given[name] for name in given.keys() - {"fetch_k", "lambda_mult"}}
                update |= {
                    "search_type": "similarity",
                    "search_kwargs": known.widened(plain, self.k),
                }
            else:  # MMR picks its k from a pool of 20 by default.
                pool = min(2 * self.k, self.max_k or 2 * self.k)
                kwargs["fetch_k"] = max(kwargs.get("fetch_k", 0), pool)
        memo = self.query and known.memo(self.query)
        return remembering(retriever.model_copy(update=update), memo)

    def _interleaved(self, multi_query: Any) -> Any:
        """A view that ranks each query's best first, and not one query's list after another's."""
        self.parts.is_merged = True
        one, aone = multi_query.retrieve_documents, multi_query.aretrieve_documents
        if any(is_custom(method, "langchain") for method in (one, aone, multi_query.unique_union)):
            return multi_query

        def retrieve(queries: list[str], run_manager: Any) -> list[Document]:
            return _in_turn(one([query], run_manager) for query in queries)

        async def aretrieve(queries: list[str], run_manager: Any) -> list[Document]:
            return _in_turn(await asyncio.gather(*(aone([q], run_manager) for q in queries)))

        return view_of(
            multi_query,
            retrieve_documents=retrieve,
            aretrieve_documents=aretrieve,
            unique_union=_distinct,
        )

    def _compressing(self, retriever: Any) -> Any:
        if any(is_classic(step, *_LLM_COMPRESSORS) for step in _steps(retriever.base_compressor)):
            self.parts.cap(retriever)
            return retriever
        self.parts.is_costly = True
        return view_of(
            retriever,
            base_retriever=self.widened(retriever.base_retriever),
            base_compressor=self._compressor(retriever.base_compressor),
        )

    def _compressor(self, compressor: Any) -> Any:
        """A copy that keeps `k` documents. Its thresholds still hold."""
        if is_classic(compressor, "DocumentCompressorPipeline"):
            steps = list(map(self._compressor, compressor.transformers))
            return view_of(compressor, transformers=steps)
        fields = getattr(type(compressor), "model_fields", ())
        for name in ("k", "top_n", "top_k"):
            if name in fields and isinstance(own_k := getattr(compressor, name), int):
                return compressor.model_copy(update={name: max(own_k, self.k)})
        return compressor


def _steps(compressor: Any) -> list[Any]:
    """The compressor, or all those in its pipeline."""
    if is_classic(compressor, "DocumentCompressorPipeline"):
        return list(chain.from_iterable(map(_steps, compressor.transformers)))
    return [compressor]


def _in_turn(rankings: Iterable[list[Document]]) -> list[Document]:
    return [document for rank in zip_longest(*rankings) for document in rank if document]


def _distinct(documents: list[Document]) -> list[Document]:
    """The documents without repeats. `MultiQueryRetriever`'s own way takes quadratic time."""
    by_text: dict[str, list[Document]] = {}
    distinct = []
    for document in documents:
        if document not in (earlier := by_text.setdefault(document.page_content, [])):
            earlier.append(document)
            distinct.append(document)
    return distinct


def _without_padding(bm25: Any, own_k: int) -> Any:
    """A view of langchain-community's BM25 that adds no documents which match no word."""

    def matching(query: str, *, run_manager: Any) -> list[Document]:
        scores = bm25.vectorizer.get_scores(bm25.preprocess_func(query))
        documents = bm25._get_relevant_documents(query, run_manager=run_manager)
        return list(documents[: max(own_k, int((scores != 0).sum()))])

    return view_of(bm25, _get_relevant_documents=matching)
