"""Ranking metrics, and the statistics that keep luck from passing for a gain.

The metrics are trec_eval's, with linear gains, computed for many rankings at once. A table of gains
has a row for each question and a column for each setting. It holds the metric less that of the
settings in force, which are column 0.
"""

import zlib
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

FOLDS = 5
UNJUDGED = -2
"""In place of a label's position, for a hit that has no grade."""
_RESAMPLES = 2000
# One side alone is cheaper to run, so it wins when it comes this close to the best.
_NEGLIGIBLE = 0.005
# The width of the Gaussian that blends weights: one step of the default grid.
_NEIGHBOURHOOD = 0.1

Floats = NDArray[np.float64]

METRICS = ("recall", "mrr", "ndcg", "first_hit")


def title(metric: str, k: int) -> str:
    """A metric's name as a table shows it."""
    names = {"recall": f"Recall@{k}", "mrr": f"MRR@{k}", "ndcg": f"nDCG@{k}"}
    return names.get(metric) or {"first_hit": "First hit", "found": "In candidates"}[metric]


def measure(met: NDArray[np.intp], grades: Sequence[float], k: int) -> dict[str, Floats]:
    """Each metric, for each ranking.

    Args:
        met: by rank along the last axis, which of `grades` each hit meets; -1 for none. An
            `UNJUDGED` hit is skipped, and those below it move up.
    """
    met = met[..., :k]
    met = np.take_along_axis(met, np.argsort(met == UNJUDGED, kind="stable"), -1).clip(-1)
    padding = np.full((*met.shape[:-1], max(k - met.shape[-1], 0)), -1)
    met = np.concatenate([met, padding], axis=-1)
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


def _bounds(values: Floats, margin: float) -> Floats:
    """Each column's mean, less `margin` standard errors."""
    errors = values.std(axis=0, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.inf
    return np.asarray(np.round(values.mean(axis=0) - margin * errors, 12))


def is_above_chance(values: Floats) -> bool:
    """Whether the mean is two standard errors above 0."""
    return bool(_bounds(values, 2) > 0)


def choose(gains: Floats, margin: float, simpler: Sequence[int], blend: Floats | None) -> int:
    """The column with the best mean less `margin` standard errors; the first of equals.

    With `blend`, a column is judged together with its neighbours, but must also gain by itself.
    """
    means = gains.mean(axis=0)
    bounds = _bounds(gains if blend is None else gains @ (blend - blend[:, :1]), margin)
    bounds[1:][means[1:] <= 0] = -np.inf
    best = int(bounds.argmax())
    close = [
        column
        for column in simpler
        if bounds[column] > 0 and means[column] >= means[best] - _NEGLIGIBLE
    ]
    return max(close, key=lambda column: bounds[column], default=best)


def blending(weights: Sequence[object]) -> Floats:
    """A matrix that averages each weight's column with those of the weights near it.

    The true curve is smooth, so this cancels some noise. A rule has no neighbours, and nor has 0,
    at which the vectors stop adding candidates.
    """
    places = np.array([w if isinstance(w, int | float) and w else np.nan for w in weights], float)
    kernel = np.nan_to_num(np.exp(-0.5 * ((places[:, None] - places) / _NEIGHBOURHOOD) ** 2))
    np.fill_diagonal(kernel, 1)
    return np.asarray(kernel / kernel.sum(axis=0))


def by_text(gains: Floats, texts: Sequence[str]) -> Floats:
    """The gains averaged for each distinct text, in a fixed shuffled order.

    A repeated question is no new evidence.
    """
    rows: dict[str, list[int]] = {}
    for row, text in enumerate(texts):
        rows.setdefault(text, []).append(row)
    order = sorted(rows, key=lambda t: (zlib.crc32(t.encode("utf-8", "replace")), t))
    return np.array([gains[rows[text]].mean(axis=0) for text in order])


def held_out(gains: Floats, choice: Callable[[Floats], int]) -> Floats:
    """Each question's gain under the setting that was chosen without its fold."""
    result, folds = np.zeros(len(gains)), np.arange(len(gains)) % FOLDS
    for fold in np.unique(folds):
        result[folds == fold] = gains[folds == fold, choice(gains[folds != fold])]
    return result


def interval(differences: Floats, confidence: float) -> tuple[float, float]:
    """The confidence interval of the mean, by Efron's percentile bootstrap.

    It is seeded, so that a report can be reproduced.
    """
    random, values = np.random.default_rng(0), np.sort(differences)
    batch = (_RESAMPLES // 100, len(values))
    means = [values[random.integers(len(values), size=batch)].mean(axis=1) for _ in range(100)]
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
