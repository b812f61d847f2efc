"""Our retrievers and rerankers beside the frameworks' own, from a question to the top 5.

Vectors are hashed words, looked up in a table, so that nobody is timed for an embedding model.
"""

import asyncio
import gc
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from ..tables import markdown_table
from . import engines, workloads

_SIZES = (12_000, 3_000)
_DIMENSIONS, _DEPTH, _K = 64, engines.TOP, 5
_CONTESTS, _QUESTIONS, _TURN = 8, 130, 10

Ask = Callable[[str], Sequence[Any]]


class Contest(NamedTuple):
    """One job, done by us and by a peer. The fastest of the peer's set-ups counts."""

    name: str
    ours: Ask
    peers: list[Ask]


class Corpus:
    """Texts and questions, with the vectors and the tokenizer that the contestants share."""

    def __init__(self, workload: workloads.Workload) -> None:
        self.texts, self.language = workload.texts, workload.language
        real, drawn = workload.questions.values()
        self.tokens = engines._tokenizer(self.language)
        count = _CONTESTS * _QUESTIONS
        self.questions = list(filter(self.tokens, real[: count // 2] + drawn))[:count]
        random.Random(0).shuffle(self.questions)

    @cached_property
    def vectors(self) -> dict[str, list[float]]:
        table = np.random.default_rng(0).normal(size=(2**14, _DIMENSIONS))
        vectors = {}
        for text in self.texts + self.questions:
            total = table[[0, *{crc32(word.encode()) % 2**14 for word in self.tokens(text)}]].sum(0)
            vectors[text] = (total / np.linalg.norm(total)).tolist()
        return vectors | {self.spaced(text): vectors[text] for text in self.questions}

    def spaced(self, question: str) -> str:
        """The question for LlamaIndex's BM25, which takes no tokenizer but stems by itself."""
        return " ".join(self.tokens(question)) if self.language == "zh" else question

    def reranked(self, question: str, texts: list[str]) -> list[int]:
        """The positions of the best texts by rank-bm25, which is built on them."""
        from rank_bm25 import BM25Okapi

        scores = BM25Okapi(list(map(self.tokens, texts))).get_scores(self.tokens(question))
        return np.argsort(-scores)[:_K].tolist()


def run(folder: Path) -> str:
    rows = []
    for language in workloads.SETS:
        for size in _SIZES:
            with ProcessPoolExecutor(1) as fresh:  # It has seen none of the questions.
                rows += fresh.submit(_rows, folder, language, size).result()
    return markdown_table(["CPU ms for a question", "Ours", "Peer", "Peer / ours"], rows)


def _rows(folder: Path, language: str, size: int) -> list[list[str]]:
    warnings.simplefilter("ignore")
    corpus = Corpus(workloads.load(folder, language, size, _CONTESTS * _QUESTIONS))
    rows: list[list[str]] = []
    for contests in (langchain, llamaindex):
        for contest in contests(corpus):
            questions = corpus.questions[len(rows) * _QUESTIONS :][:_QUESTIONS]
            ours, *peers = in_turns([contest.ours, *contest.peers], questions)
            figures = (f"{figure:.2f}" for figure in (ours, min(peers), min(peers) / ours))
            rows.append([f"{language}, {size:,}: {contest.name}", *figures])
    return rows


def in_turns(contestants: list[Ask], questions: list[str]) -> list[float]:
    """Each contestant's mean CPU milliseconds, on all threads. The first turn only warms up."""
    gc.collect()
    gc.freeze()  # A full collection of the corpus would fall on one contestant by chance.
    seconds = np.zeros(len(contestants))
    for start in range(0, len(questions), _TURN):
        for position, ask in enumerate(contestants):
            started = process_time()
            for question in questions[start : start + _TURN]:
                ask(question)
            seconds[position] += process_time() - started if start else 0
    return (seconds / (len(questions) - _TURN) * 1000).tolist()


def _awaited(search: Callable[[str], Any]) -> Ask:
    loop = asyncio.new_event_loop()
    return lambda question: loop.run_until_complete(search(question))


def langchain(corpus: Corpus) -> Iterator[Contest]:
    from langchain_classic.retrievers import EnsembleRetriever
    from langchain_community.retrievers import BM25Retriever as CommunityBM25
    from langchain_community.vectorstores import FAISS
    from langchain_core.documents import Document
    from langchain_core.embeddings import Embeddings
    from langchain_core.retrievers import BaseRetriever

    from langchain_bm25_hybrid import BM25Reranker, BM25Retriever, HybridRetriever

    class Table(Embeddings):
        def embed_query(self, text: str) -> list[float]:
            return corpus.vectors[text]

        def embed_documents(self, texts: list[str]) -> list[list[float]]:
            return list(map(self.embed_query, texts))

    class Bm25s(BaseRetriever):
        def _get_relevant_documents(self, query: str, **_: Any) -> list[Document]:
            return [documents[position] for position in search(query)]

    def reranked(question: str, found: list[Document]) -> list[Document]:
        texts = [document.page_content for document in found]
        return [found[position] for position in corpus.reranked(question, texts)]

    documents = [Document(text, id=str(number)) for number, text in enumerate(corpus.texts)]
    store = FAISS.from_documents(documents, Table())
    nearest = store.as_retriever(search_kwargs={"k": _DEPTH})
    given = {question: nearest.invoke(question) for question in corpus.questions}
    reranker = BM25Reranker(k=_K)
    yield Contest(
        "LangChain BM25Reranker, rank-bm25",
        lambda question: reranker.compress_documents(given[question], question),
        [lambda question: reranked(question, given[question])],
    )
    yield Contest(
        "LangChain from_retriever, FAISS and rank-bm25",
        HybridRetriever.from_retriever(store.as_retriever()).invoke,
        [lambda question: reranked(question, nearest.invoke(question))],
    )
    search = engines.bm25s(corpus.texts, corpus.language)
    ensemble = EnsembleRetriever(retrievers=[nearest, Bm25s()], weights=[0.3, 0.7])
    yield Contest(
        "LangChain hybrid, EnsembleRetriever over bm25s",
        HybridRetriever.from_vectorstore(store).invoke,
        [ensemble.invoke, _awaited(ensemble.ainvoke)],
    )
    yield Contest(
        "LangChain BM25Retriever, langchain-community's",
        BM25Retriever.from_documents(documents, k=_K).invoke,
        [CommunityBM25.from_documents(documents, k=_K, preprocess_func=corpus.tokens).invoke],
    )


def llamaindex(corpus: Corpus) -> Iterator[Contest]:
    import bm25s
    import faiss
    from llama_index.core import StorageContext, VectorStoreIndex
    from llama_index.core.embeddings import BaseEmbedding
    from llama_index.core.llms import MockLLM
    from llama_index.core.retrievers import QueryFusionRetriever
    from llama_index.core.schema import NodeWithScore, TextNode
    from llama_index.core.vector_stores.utils import node_to_metadata_dict
    from llama_index.retrievers.bm25 import BM25Retriever as OfficialBM25
    from llama_index.vector_stores.faiss import FaissVectorStore

    from llamaindex_bm25_hybrid import BM25Reranker, BM25Retriever, HybridRetriever

    class Table(BaseEmbedding):
        def _get_query_embedding(self, query: str) -> list[float]:
            return corpus.vectors[query]

        async def _aget_query_embedding(self, query: str) -> list[float]:
            return corpus.vectors[query]

        def _get_text_embedding(self, text: str) -> list[float]:
            raise NotImplementedError

    def reranked(question: str, found: list[NodeWithScore]) -> list[NodeWithScore]:
        texts = [hit.text for hit in found]
        return [found[position] for position in corpus.reranked(question, texts)]

    def spacing(ask: Ask) -> Ask:
        return lambda question: ask(corpus.spaced(question))

    nodes = [TextNode(text=text, id_=str(number)) for number, text in enumerate(corpus.texts)]
    vectors = FaissVectorStore(faiss.IndexFlatL2(_DIMENSIONS))
    index = VectorStoreIndex(
        [node.model_copy(update={"embedding": corpus.vectors[node.text]}) for node in nodes],
        storage_context=StorageContext.from_defaults(vector_store=vectors),
        embed_model=Table(),
    )
    nearest = index.as_retriever(similarity_top_k=_DEPTH)
    given = {question: nearest.retrieve(question) for question in corpus.questions}
    reranker = BM25Reranker(top_n=_K)
    yield Contest(
        "LlamaIndex BM25Reranker, rank-bm25",
        lambda question: reranker.postprocess_nodes(given[question], query_str=question),
        [lambda question: reranked(question, given[question])],
    )
    yield Contest(
        "LlamaIndex from_retriever, FAISS and rank-bm25",
        HybridRetriever.from_retriever(index.as_retriever()).retrieve,
        [lambda question: reranked(question, nearest.retrieve(question))],
    )
    given.clear()
    if corpus.language == "zh":
        model = bm25s.BM25(corpus=list(map(node_to_metadata_dict, nodes)))
        model.index(list(map(corpus.tokens, corpus.texts)), show_progress=False)
        official = OfficialBM25(existing_bm25=model, skip_stemming=True, token_pattern=r"\w+")
    else:
        official = OfficialBM25(nodes)
    official.similarity_top_k = _DEPTH
    fusion = QueryFusionRetriever(
        [nearest, official],
        llm=MockLLM(),
        mode="relative_score",
        similarity_top_k=_K,
        num_queries=1,
        use_async=False,
        retriever_weights=[0.3, 0.7],
    )
    yield Contest(
        "LlamaIndex hybrid, QueryFusionRetriever",
        HybridRetriever.from_index(index).retrieve,
        [spacing(fusion.retrieve), spacing(_awaited(fusion.aretrieve))],
    )
    official.similarity_top_k = _K
    yield Contest(
        "LlamaIndex BM25Retriever, llama-index-retrievers-bm25",
        BM25Retriever(nodes, similarity_top_k=_K).retrieve,
        [spacing(official.retrieve)],
    )
