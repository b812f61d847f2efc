"""A set's vectors: those stored beside it, or else a local model's."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .beir import LabelledSet, SetError

_WORD = re.compile(r"[^\W\d_]+")
# Common in English, and rare in other languages written in Latin letters.
_ENGLISH_WORDS = frozenset(["the", "and", "with", "that", "this", "from", "which", "are", "you"])


@dataclass(frozen=True)
class Vectors:
    """Unit vectors, so that an inner product is a cosine.

    Passages go by position and queries have a table of their own: a look-up by text alone would
    mix up equal passages, or a query and the passage that it quotes.
    """

    passages: NDArray[np.float32]
    queries: dict[str, list[float]]
    origin: str

    @classmethod
    def of(
        cls, data: LabelledSet, passages: ArrayLike, queries: ArrayLike, origin: str
    ) -> "Vectors":
        by_text = dict(zip(data.queries.values(), _unit(queries).tolist(), strict=True))
        return cls(_unit(passages), by_text, origin)


def load_vectors(data: LabelledSet, model: str | None = None) -> Vectors:
    """Naming a model sets the stored vectors aside."""
    if model is None and (data.folder / "vectors.npz").is_file():
        return _stored(data)
    return _embedded(data, model)


def is_english(data: LabelledSet) -> bool:
    passages = [set(_WORD.findall(text.lower())) for text in data.passages.values()]
    english = sum(not words.isdisjoint(_ENGLISH_WORDS) for words in passages)
    # Queries may be bare keywords, so they are judged by whether they use the corpus's words.
    vocabulary = set().union(*passages)
    asked = [word for text in data.queries.values() for word in _WORD.findall(text.lower())]
    known = sum(word in vocabulary for word in asked)
    return 2 * english >= len(passages) and 2 * known >= len(asked)


def _stored(data: LabelledSet) -> Vectors:
    path = data.folder / "vectors.npz"
    with np.load(path) as stored:
        if missing := {"corpus", "queries", "query_ids"} - set(stored):
            raise SetError(f"{path} lacks {', '.join(sorted(missing))}.")
        passages, queries = stored["corpus"], stored["queries"]
        rows = {str(id): row for row, id in enumerate(stored["query_ids"])}
        origin = f"{stored['model']}, stored" if "model" in stored else "stored"
    if len(passages) != len(data.passages):
        raise SetError(f"{path} has {len(passages)} vectors for {len(data.passages)} passages.")
    if missing := data.queries.keys() - rows.keys():
        raise SetError(f"{path} has no vector for query {min(missing)}.")
    return Vectors.of(data, passages, queries[[rows[id] for id in data.queries]], origin)


def _embedded(data: LabelledSet, model: str | None) -> Vectors:
    # Imported late, as most runs need no ONNX runtime.
    from examples.embeddings import ENGLISH, MULTILINGUAL, MissingExtraError, load_embeddings

    model = model or (ENGLISH if is_english(data) else MULTILINGUAL)
    try:
        embeddings = load_embeddings(model)
    except MissingExtraError as error:
        raise SetError(f"{data.folder} is to be embedded, but {error}") from error
    passages = embeddings.embed_documents(list(data.passages.values()))
    queries = [embeddings.embed_query(text) for text in data.queries.values()]
    return Vectors.of(data, passages, queries, model)


def _unit(vectors: ArrayLike) -> NDArray[np.float32]:
    matrix = np.array(vectors, dtype=np.float32)
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    np.divide(matrix, lengths, out=matrix, where=lengths > 0)
    return matrix
