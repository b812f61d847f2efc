"""Choose among settings without mistaking luck for a gain.

A table of gains has a row for each question and a column for each setting, and holds the metric
less that of the settings in force, which are column 0.
"""

import zlib
from collections.abc import Sequence

import numpy as np

from .metrics import Floats

FOLDS = 5
_RESAMPLES = 2000
# One side alone is cheaper to run, so it wins when it comes this close to the best.
_NEGLIGIBLE = 0.005


def choose(gains: Floats, simpler: Sequence[int] = ()) -> int:
    """The column with the best mean less a standard error; the first of equals."""
    means = gains.mean(axis=0)
    errors = gains.std(axis=0, ddof=1) / np.sqrt(len(gains)) if len(gains) > 1 else np.inf
    bounds = np.round(means - errors, 12)
    best = int(bounds.argmax())
    close = [at for at in simpler if bounds[at] > 0 and means[at] >= means[best] - _NEGLIGIBLE]
    return max(close, key=lambda at: bounds[at], default=best)


def by_text(gains: Floats, texts: Sequence[str]) -> Floats:
    """A row for each text, as a repeat is no new evidence, in an order that says nothing."""
    rows: dict[str, list[int]] = {}
    for at, text in enumerate(texts):
        rows.setdefault(text, []).append(at)
    order = sorted(rows, key=lambda t: (zlib.crc32(t.encode("utf-8", "replace")), t))
    return np.array([gains[rows[text]].mean(axis=0) for text in order])


def held_out(gains: Floats, simpler: Sequence[int] = ()) -> Floats:
    """Each question's gain under the setting that was chosen without its fold."""
    result, folds = np.zeros(len(gains)), np.arange(len(gains)) % FOLDS
    for fold in np.unique(folds):
        result[folds == fold] = gains[folds == fold, choose(gains[folds != fold], simpler)]
    return result


def interval(differences: Floats, confidence: float) -> tuple[float, float]:
    """Of the mean, by Efron's percentile bootstrap. Seeded, so that a report can be reproduced."""
    random, values = np.random.default_rng(0), np.sort(differences)
    means = [
        values[random.integers(len(values), size=len(values))].mean() for _ in range(_RESAMPLES)
    ]
    low, high = np.quantile(means, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def held_out_interval(held_out: Floats, confidence: float) -> tuple[float, float]:
    """Wider than the bootstrap's, which takes the folds to be independent.

    Luck that two folds share counts twice, as each chooses the setting that the other is scored
    with. That doubles the variance where no setting is really better.
    """
    mean = held_out.mean()
    ends = mean + np.sqrt(2) * (np.array(interval(held_out, confidence)) - mean)
    low, high = ends.clip(-1, 1).round(12).tolist()
    return low, high
