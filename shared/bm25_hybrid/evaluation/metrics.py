"""Ranking metrics, and the statistics that keep luck from passing for a gain.

The metrics are trec_eval's, with linear gains, computed for many rankings at once. A table of gains
has a row for each question and a column for each setting. It holds the metric less that of the
settings in force, which are column 0.
"""

import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

FOLDS = 5
_RESAMPLES = 2000
# One side alone is cheaper to run, so it wins when it comes this close to the best.
_NEGLIGIBLE = 0.005

Floats = NDArray[np.float64]

METRICS = ("recall", "mrr", "ndcg", "first_hit")


def title(metric: str, k: int) -> str:
    """A metric's name as a table shows it."""
    names = {"recall": f"Recall@{k}", "mrr": f"MRR@{k}", "ndcg": f"nDCG@{k}"}
    return names.get(metric) or {"first_hit": "First hit", "found": "In candidates"}[metric]


def measure(met: NDArray[np.intp], grades: Sequence[float], k: int) -> dict[str, Floats]:
    """Each metric, for each ranking.

    Args:
        met: by rank along the last axis, which of `grades` each hit meets; -1 for none.
    """
    padding = np.full((*met.shape[:-1], max(k - met.shape[-1], 0)), -1)
    met = np.concatenate([met[..., :k], padding], axis=-1)
    # A source's later chunks take up places and earn nothing.
    order = np.argsort(met, kind="stable")
    is_first = np.empty(met.shape, dtype=bool)
    np.put_along_axis(is_first, order, np.diff(np.sort(met), prepend=-1) > 0, -1)
    ranks = np.arange(1, k + 1)
    discounts = 1 / np.log2(ranks + 1)
    best = sorted(grades, reverse=True)[:k]
    gains = np.asarray(grades)[met] * is_first
    return {
        "recall": is_first.sum(-1) / len(grades),
        "mrr": (is_first / ranks).max(-1),
        "ndcg": (gains * discounts).sum(-1) / (best * discounts[: len(best)]).sum(),
        "first_hit": is_first[..., 0].astype(float),
    }


def choose(gains: Floats, simpler: Sequence[int] = ()) -> int:
    """The column with the best mean less a standard error; the first of equals."""
    means = gains.mean(axis=0)
    errors = gains.std(axis=0, ddof=1) / np.sqrt(len(gains)) if len(gains) > 1 else np.inf
    bounds = np.round(means - errors, 12)
    best = int(bounds.argmax())
    close = [
        column
        for column in simpler
        if bounds[column] > 0 and means[column] >= means[best] - _NEGLIGIBLE
    ]
    return max(close, key=lambda column: bounds[column], default=best)


def by_text(gains: Floats, texts: Sequence[str]) -> Floats:
    """The gains averaged for each distinct text, in a fixed shuffled order.

    A repeated question is no new evidence.
    """
    rows: dict[str, list[int]] = {}
    for row, text in enumerate(texts):
        rows.setdefault(text, []).append(row)
    order = sorted(rows, key=lambda t: (zlib.crc32(t.encode("utf-8", "replace")), t))
    return np.array([gains[rows[text]].mean(axis=0) for text in order])


def held_out(gains: Floats, simpler: Sequence[int] = ()) -> Floats:
    """Each question's gain under the setting that was chosen without its fold."""
    result, folds = np.zeros(len(gains)), np.arange(len(gains)) % FOLDS
    for fold in np.unique(folds):
        result[folds == fold] = gains[folds == fold, choose(gains[folds != fold], simpler)]
    return result


def interval(differences: Floats, confidence: float) -> tuple[float, float]:
    """The confidence interval of the mean, by Efron's percentile bootstrap.

    It is seeded, so that a report can be reproduced.
    """
    random, values = np.random.default_rng(0), np.sort(differences)
    means = [
        values[random.integers(len(values), size=len(values))].mean() for _ in range(_RESAMPLES)
    ]
    low, high = np.quantile(means, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def held_out_interval(held_out: Floats, confidence: float) -> tuple[float, float]:
    """The confidence interval of the mean held-out gain.

    It is wider than the bootstrap's, which takes the folds to be independent. Luck that two folds
    share counts twice, as each chooses the setting that the other is scored with. That doubles the
    variance where no setting is really better.
    """
    mean = held_out.mean()
    ends = mean + np.sqrt(2) * (np.array(interval(held_out, confidence)) - mean)
    low, high = ends.clip(-1, 1).round(12).tolist()
    return low, high
