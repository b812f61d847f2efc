"""A folder's chunks in a vector store and a keyword index, which can be kept between runs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import InMemoryVectorStore

from bm25_hybrid import IndexFileError
from langchain_bm25_hybrid import HybridRetriever

from .loading import Loaded

_SUBJECT, _VECTORS, _KEYWORDS = "index-of", "vectors.json", "keywords.db"


class UnusableIndex(Exception):
    pass


class Update(NamedTuple):
    embedded: int
    """Chunks."""
    forgotten: int
    """Sources."""
    kept: list[str]
    """Files that could not be read, and keep their old chunks."""


class _Remembering(Embeddings):
    """A chunk that only moved, within its file or with it, keeps its vector."""

    def __init__(self, model: Embeddings) -> None:
        self.model = model
        self.vectors: dict[str, list[float]] = {}

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        if new := list(dict.fromkeys(text for text in texts if text not in self.vectors)):
            self.vectors.update(zip(new, self.model.embed_documents(new), strict=True))
        return [self.vectors[text] for text in texts]

    def embed_query(self, text: str) -> list[float]:
        return self.model.embed_query(text)


class Library:
    def __init__(self, model: Embeddings, saved: Path | None = None, subject: str = "") -> None:
        """`subject` names the documents and the model, so that `saved` serves no others."""
        self._saved = saved
        self._embeddings = _Remembering(model)
        self.store = InMemoryVectorStore(self._embeddings)
        with self._using_files():
            if saved:
                _claim(saved, subject)
                if (saved / _VECTORS).exists():
                    self.store.store = json.loads((saved / _VECTORS).read_bytes())
            self._embeddings.vectors = {r["text"]: r["vector"] for r in self.store.store.values()}
            self.retriever = HybridRetriever.from_vectorstore(
                self.store, index=saved and saved / _KEYWORDS, reconcile=False
            )
            # The vectors are the truth, should the last run have stopped before saving them.
            self.retriever.sync(force=True)

    def update(self, loaded: Loaded) -> Update:
        before, known = dict(self.store.store), len(self._embeddings.vectors)
        absent = {record["metadata"]["source"] for record in before.values()}
        absent -= {chunk.metadata["source"] for chunk in loaded.chunks}
        kept = {source: name for source in absent if (name := loaded.unreadable_for(source))}
        try:
            self.retriever.upsert(loaded.chunks, replace_sources=True)
            if gone := sorted(absent - kept.keys()):
                self.retriever.delete(source=gone)
        finally:
            # Also after Ctrl-C, so that the next run goes on from here.
            if self._saved and self.store.store != before:
                self._save(self._saved / _VECTORS)
        return Update(len(self._embeddings.vectors) - known, len(gone), sorted(set(kept.values())))

    def _save(self, path: Path) -> None:
        with self._using_files():
            draft = path.with_suffix(".new")
            draft.write_text(json.dumps(self.store.store), encoding="utf-8")
            draft.replace(path)

    @contextmanager
    def _using_files(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, IndexFileError) as error:
            raise UnusableIndex(
                f"The index in {self._saved} could not be used ({error})."
            ) from error


def _claim(saved: Path, subject: str) -> None:
    saved.mkdir(parents=True, exist_ok=True)
    if not any(saved.iterdir()):
        (saved / _SUBJECT).write_text(json.dumps(subject), encoding="utf-8")
    if not (saved / _SUBJECT).exists():
        raise UnusableIndex(f"{saved} holds other files.")
    if (recorded := json.loads((saved / _SUBJECT).read_bytes())) != subject:
        raise UnusableIndex(f"{saved} is the index of {recorded}, not of {subject}.")
