"""Each engine in its best set-up: raw texts in, then a function from a question to the top ids."""

import logging
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import rjieba
import Stemmer

from bm25_hybrid import Index, Passage

TOP = 50

Search = Callable[[str], Sequence[Any]]
Engine = Callable[[list[str], str], Search]

_WORD = re.compile(r"\w\w+")


def ours(texts: list[str], language: str) -> Search:
    index = Index()
    index.upsert([Passage(str(at), text) for at, text in enumerate(texts)])
    return lambda question: [hit.id for hit in index.search(question, TOP)]


def _tokenizer(
    language: str, cut: Callable[[str], list[str]] = rjieba.cut
) -> Callable[[str], list[str]]:
    if language == "zh":
        return lambda text: [word for word in cut(text.lower()) if word.isalnum()]
    from bm25s.stopwords import STOPWORDS_EN

    stop, stemmer = frozenset(STOPWORDS_EN), Stemmer.Stemmer("english")
    return lambda text: stemmer.stemWords(
        [word for word in _WORD.findall(text.lower()) if word not in stop]
    )


def rank_bm25(texts: list[str], language: str) -> Search:
    import jieba
    from rank_bm25 import BM25Okapi

    jieba.setLogLevel(logging.WARNING)
    tokens = _tokenizer(language, jieba.lcut)
    model = BM25Okapi(list(map(tokens, texts)))
    return lambda question: np.argsort(model.get_scores(tokens(question)))[::-1][:TOP].tolist()


def bm25s(texts: list[str], language: str, backend: str = "numpy") -> Search:
    import bm25s

    tokens = _tokenizer(language)
    if language == "zh":
        corpus = list(map(tokens, texts))
    else:
        corpus = bm25s.tokenize(
            texts, stopwords="en", stemmer=Stemmer.Stemmer("english"), show_progress=False
        )
    model = bm25s.BM25(backend=backend)
    model.index(corpus, show_progress=False)
    top = min(TOP, len(texts))

    def search(question: str) -> Sequence[int]:
        found = model.retrieve(
            [tokens(question) or ["none"]],
            k=top,
            show_progress=False,
            n_threads=0,
            return_as="documents",
        )
        return found[0].tolist()

    return search


def tantivy(texts: list[str], language: str, top: int = TOP) -> Search:
    import tantivy

    # English goes through tantivy's own stemmer when indexed, which is faster than Python's.
    builder = tantivy.SchemaBuilder()
    builder.add_text_field(
        "text", tokenizer_name="whitespace" if language == "zh" else "en_stem", index_option="freq"
    )
    schema, tokens = builder.build(), _tokenizer(language)
    index = tantivy.Index(schema)
    writer = index.writer(1_000_000_000, 1)
    for text in texts:
        writer.add_document(
            tantivy.Document(text=" ".join(tokens(text)) if language == "zh" else text)
        )
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    searcher = index.searcher()

    def search(question: str) -> Sequence[int]:
        terms = [
            (tantivy.Occur.Should, tantivy.Query.term_query(schema, "text", each, "freq"))
            for each in tokens(question)
        ]
        # One thread wrote one segment, so a passage's number in it is its id.
        return [
            address.doc
            for _, address in searcher.search(
                tantivy.Query.boolean_query(terms), top, count=False
            ).hits
        ]

    return search


ENGINES: dict[str, Engine] = {
    "bm25-hybrid": ours,
    "rank-bm25": rank_bm25,
    "bm25s": bm25s,
    "bm25s + Numba": partial(bm25s, backend="numba"),
    "tantivy": tantivy,
}
