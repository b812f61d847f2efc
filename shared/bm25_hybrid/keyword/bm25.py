"""The BM25 formulas and their settings.

Fields follow Robertson, Zaragoza and Taylor's simple BM25F: a field of weight 2 counts as if its
text stood twice in the passage.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .. import checks
from ..filters import Filter, FilterSpec, parse_filter

Scores = NDArray[np.floating[Any]]

DEFAULT_FIELDS = (("title", 2.0), ("heading", 2.0), ("tags", 2.0))


def lucene_idf(doc_freq: int, size: int) -> float:
    """Always above 0, even in a corpus of one."""
    return math.log1p((size - doc_freq + 0.5) / (doc_freq + 0.5))


def okapi_idf(doc_freq: Any, size: int) -> Any:
    """Robertson and Spärck Jones's: negative for a term that most passages hold."""
    return np.log(size - doc_freq + 0.5) - np.log(doc_freq + 0.5)


def length_norms(lengths: Scores, average: float, scoring: "Scoring") -> Scores:
    norms = scoring.k1 * (1 - scoring.b + scoring.b * lengths / (average or 1.0))
    # Never 0, which would make 0 / 0 of a term that a row lacks.
    return np.maximum(norms, 1e-30).astype(scoring.score_type)


def term_scores(freqs: NDArray[Any], norms: Scores, most: float | Scores) -> Scores:
    """They rise with the frequency towards `most`, which is weight × idf × (k1 + 1)."""
    scores = freqs.astype(norms.dtype)
    # Dividing first keeps every frequency's score exactly the same where k1 is 0.
    scores /= scores + norms
    scores *= most
    return scores


@dataclass(frozen=True, slots=True)
class Scoring:
    k1: float = 1.5
    b: float = 0.75
    idf: Literal["lucene", "okapi"] = "lucene"
    epsilon: float = 0.25
    fields: tuple[tuple[str, float], ...] = DEFAULT_FIELDS
    metadata_boosts: tuple[tuple[Filter, float], ...] = ()

    def __post_init__(self) -> None:
        for name, most in (("k1", math.inf), ("b", 1), ("epsilon", math.inf)):
            # As Python's floats, since NumPy's would set the precision of what they multiply.
            object.__setattr__(self, name, checks.number(name, getattr(self, name), most))
        checks.choice("idf", self.idf, ("lucene", "okapi"))

    @property
    def score_type(self) -> type[np.floating[Any]]:
        """Single precision halves the memory that a search reads. rank-bm25's needs double."""
        return np.float64 if self.idf == "okapi" else np.float32


def parse_fields(fields: Mapping[str, float]) -> tuple[tuple[str, float], ...]:
    if not isinstance(fields, Mapping) or not all(isinstance(name, str) for name in fields):
        raise TypeError(
            f'fields must map metadata keys to weights, {{"title": 2}}, not {fields!r}.'
        )
    return tuple((name, checks.number(f"fields[{name!r}]", each)) for name, each in fields.items())


def parse_boosts(boosts: Iterable[tuple[FilterSpec, float]]) -> tuple[tuple[Filter, float], ...]:
    parsed = []
    for pair in boosts:
        if (
            not isinstance(pair, tuple | list)
            or len(pair) != 2
            or not (filter := parse_filter(pair[0]))
        ):
            raise ValueError(
                'metadata_boosts must be pairs of a filter and a factor, [({"type": "faq"}, 1.3)], '
                f"not {pair!r}."
            )
        parsed.append((filter, checks.positive("A factor in metadata_boosts", pair[1])))
    return tuple(parsed)
