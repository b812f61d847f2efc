"""The BM25 formulas.

Fields follow Robertson, Zaragoza and Taylor's simple BM25F: a field of weight 2 counts as if its
text stood twice in the passage.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..segments.settings import Scoring

Scores = NDArray[np.floating[Any]]


def lucene_idf(doc_freq: int, size: int) -> float:
    """Always above 0, even in a corpus of one."""
    return math.log1p((size - doc_freq + 0.5) / (doc_freq + 0.5))


def okapi_idf(doc_freq: Any, size: int) -> Any:
    """Robertson and Spärck Jones's: negative for a term that most passages hold."""
    return np.log(size - doc_freq + 0.5) - np.log(doc_freq + 0.5)


def length_norms(lengths: Scores, average: float, scoring: Scoring) -> Scores:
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
