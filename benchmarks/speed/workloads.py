"""The corpora and questions that every measure shares."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..beir import read_passages, read_set

_SEED = 0
_SENTENCE = re.compile(r"[^。！？；.!?\n]+")
# For each language: its corpus, and the set whose questions stand for real ones.
SETS = {"zh": ("bulk-zh", "stard"), "en": ("bulk-en", "scifact")}


@dataclass(frozen=True)
class Workload:
    language: str
    texts: list[str]
    questions: dict[str, list[str]]
    """ "real" ones were asked of another corpus; "drawn" ones are sentences of this one."""


def load(folder: Path, language: str, size: int | None = None, questions: int = 300) -> Workload:
    corpus, labelled = SETS[language]
    rng = random.Random(_SEED)
    texts = list(read_passages(folder / corpus).values())
    rng.shuffle(texts)
    texts = texts[:size]
    real = list(dict.fromkeys(read_set(folder / labelled).queries.values()))[:questions]
    return Workload(language, texts, {"real": real, "drawn": drawn(texts, language, questions)})


def drawn(texts: list[str], language: str, count: int) -> list[str]:
    """The longest sentence of a random passage, cut to the length of a question."""
    rng, found = random.Random(_SEED), {}
    for _ in range(20 * count):
        sentence = max(_SENTENCE.findall(rng.choice(texts)), key=len, default="").strip()
        found[sentence[:24] if language == "zh" else " ".join(sentence.split()[:12])] = None
    return [question for question in found if question][:count]


def generated(texts: list[str], count: int) -> Iterator[str]:
    """New passages: the first half of one, a code of their own, and the second half of another."""
    rng = random.Random(_SEED)
    for number in range(count):
        first, second = rng.choices(texts, k=2)
        yield f"{first[: len(first) // 2]} DOC{number} {second[len(second) // 2 :]}"
