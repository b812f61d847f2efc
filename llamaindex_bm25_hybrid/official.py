"""What llama-index-retrievers-bm25 takes and stores, read without that package."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import Stemmer
from llama_index.core.schema import BaseNode
from llama_index.core.vector_stores.utils import metadata_dict_to_node

DEFAULT_PATTERN = r"(?u)\b\w\w+\b"


@dataclass(frozen=True)
class PatternTokenizer:
    """The lowercased matches of a `token_pattern`, stemmed if there is a language."""

    pattern: str
    language: str | None

    def __call__(self, text: str) -> list[str]:
        words = re.findall(self.pattern, text.lower())
        # A stemmer must stay on one thread, and costs little to make.
        return Stemmer.Stemmer(self.language, 0).stemWords(words) if self.language else words


def unmasked(nodes: Iterable[BaseNode] | None, mask: Sequence[float]) -> list[BaseNode]:
    """The nodes that a `corpus_weight_mask` lets through."""
    nodes = list(nodes or ())
    if len(nodes) != len(mask) or not set(mask) <= {0, 1}:
        raise ValueError(
            "corpus_weight_mask needs a 0 or a 1 for each of nodes=. To weight nodes, pass "
            "metadata_boosts=[(filter, factor)]; to restrict an index or a docstore, filters=."
        )
    return [node for node, weight in zip(nodes, mask, strict=True) if weight]


def nodes_of(existing_bm25: Any) -> list[BaseNode]:
    """The nodes in a bm25s index. They are analysed again, so its scores are not used."""
    try:
        return [metadata_dict_to_node(record) for record in existing_bm25.corpus]
    except (AttributeError, TypeError, ValueError):
        raise ValueError("existing_bm25 holds no nodes. Pass them as nodes= instead.") from None


def read_folder(folder: Path, encoding: str) -> dict[str, Any]:
    """The constructor's arguments for a folder that the official retriever persisted."""
    corpus, settings = folder / "corpus.jsonl", folder / "retriever.json"
    if not (corpus.is_file() and settings.is_file()):
        raise FileNotFoundError(
            f"{folder} is no folder that persist() wrote. For an index file, pass index= to "
            "BM25Retriever.from_defaults."
        )
    with corpus.open(encoding="utf-8") as lines:
        nodes = [metadata_dict_to_node(json.loads(line)) for line in lines]
    saved = json.loads(settings.read_text(encoding))
    kept = {name: saved[name] for name in ("verbose", "corpus_weight_mask") if name in saved}
    return {"nodes": nodes, "k": saved["similarity_top_k"], **kept}
