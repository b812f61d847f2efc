"""Ranking metrics as trec_eval defines them, with linear gains, for many rankings at once."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

METRICS = ("recall", "mrr", "ndcg", "first_hit")


def title(metric: str, k: int) -> str:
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
