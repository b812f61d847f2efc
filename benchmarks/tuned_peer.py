"""The keyword side of the tuned peer: bm25s, set up as an expert would, in both frameworks."""

import logging
import re

import bm25s
import jieba
import numpy as np
import Stemmer
from bm25s.stopwords import STOPWORDS_EN
from langchain_core.documents import Document
from langchain_core.runnables import Runnable, RunnableLambda
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle, TextNode

jieba.setLogLevel(logging.WARNING)

_RUN = re.compile(r"([\u3400-\u9fff]+)|([^\W_\u3400-\u9fff]+)")
# The best of the set-ups tried on the published sets. Longer stop lists gained nothing.
_STOP_WORDS = frozenset(STOPWORDS_EN)
K1, B = 0.9, 0.4


class TunedBM25:
    """BM25 with jieba's search mode, English stems and English stop words."""

    def __init__(self, passages: dict[str, str], k: int) -> None:
        self._passages = list(passages.items())
        self._k = k
        self._stemmer = Stemmer.Stemmer("english")
        self._model = bm25s.BM25(k1=K1, b=B)
        self._model.index([self.tokens(text) for text in passages.values()], show_progress=False)

    def tokens(self, text: str) -> list[str]:
        words = []
        for chinese, other in _RUN.findall(text.lower()):
            words += jieba.lcut_for_search(chinese) if chinese else [other]
        return self._stemmer.stemWords([word for word in words if word not in _STOP_WORDS])

    def search(self, query: str) -> list[tuple[str, str, float]]:
        """The id, text and score of the best passages that share a token with the query.

        bm25s itself fills its k places with passages that score 0, which a fuser would reward.
        """
        scores = self._model.get_scores_from_ids(self._model.get_tokens_ids(self.tokens(query)))
        best = np.argsort(-scores, kind="stable")[: self._k]
        return [(*self._passages[row], float(scores[row])) for row in best if scores[row] > 0]

    def for_langchain(self) -> Runnable[str, list[Document]]:
        return RunnableLambda(
            lambda query: [Document(text, id=id) for id, text, _ in self.search(query)]
        )

    def for_llamaindex(self) -> BaseRetriever:
        return _LlamaIndexRetriever(self)


class _LlamaIndexRetriever(BaseRetriever):
    def __init__(self, keywords: TunedBM25) -> None:
        super().__init__()
        self._keywords = keywords

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return [
            NodeWithScore(node=TextNode(id_=id, text=text), score=score)
            for id, text, score in self._keywords.search(query_bundle.query_str)
        ]
