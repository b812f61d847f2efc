"""The BM25 formulas, and the statistics that they take.

Fields follow Robertson, Zaragoza and Taylor's simple BM25F: a field of weight 2 counts as if its
text stood twice in the passage.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ..analysis.terms import Keys
from ..cache import Cache
from ..passage import Passage
from ..query.model import Term
from ..segments.settings import Scoring, Settings

Scores = NDArray[np.floating[Any]]

DISCOVERY_BYTES = 1 << 20


@dataclass(slots=True, eq=False)
class TermStatistics:
    """How common a term is in a corpus."""

    doc_freq: int
    """How many passages hold the term, by statistics that may be pinned."""
    idf: float
    size: int
    """How many passages hold it now, after any check of its spelling."""


class Corpus(Protocol):
    """The statistics of the passages that a search may find, wherever those are kept."""

    settings: Settings
    doc_count: int
    average_length: float
    discoveries: Cache[Any, list[str]]
    """The spellings that were found here for absent words, within `DISCOVERY_BYTES`."""

    def find(self, terms: Sequence[Term]) -> Sequence[TermStatistics]:
        """The statistics of each term."""

    def sizes(self, keys: Keys) -> dict[int, int]:
        """How many passages hold each of these distinct keys, less the many that none does."""

    def sample(self, term: Term, count: int) -> list[Passage]:
        """Some passages that hold a term: those of lowest checksum, so that every index agrees."""


def lucene_idf(doc_freq: int, doc_count: int) -> float:
    """Lucene's idf, which is above 0 even in a corpus of one passage."""
    return math.log1p((doc_count - doc_freq + 0.5) / (doc_freq + 0.5))


def okapi_idf(doc_freq: Any, doc_count: int) -> Any:
    """Robertson and Spärck Jones's idf, which is negative for a term that most passages hold."""
    return np.log(doc_count - doc_freq + 0.5) - np.log(doc_freq + 0.5)


def length_norms(lengths: Scores, average_length: float, scoring: Scoring) -> Scores:
    """Each passage's k1 × (1 − b + b × length / average length)."""
    norms = scoring.k1 * (1 - scoring.b + scoring.b * lengths / (average_length or 1.0))
    # A norm of 0 would make 0 / 0 of a term that a row lacks.
    return np.maximum(norms, 1e-30).astype(scoring.score_type)


def term_scores(freqs: NDArray[Any], norms: Scores, max_score: float | Scores) -> Scores:
    """Each max_score × freq / (freq + norm), where `max_score` is the term weight × (k1 + 1)."""
    scores = freqs.astype(norms.dtype)
    # Dividing first keeps every frequency's score exactly the same where k1 is 0.
    scores /= scores + norms
    scores *= max_score
    return scores
