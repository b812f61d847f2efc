"""The `min_strength` that best tells unanswerable questions from answerable ones."""

from dataclasses import dataclass

import numpy as np

from .metrics import Floats
from .statistics import FOLDS

# Strength measures shared words, so a higher threshold would turn away every paraphrase.
MOST_WRONGLY_REFUSED = 0.1


@dataclass(frozen=True, slots=True)
class Threshold:
    min_strength: float
    unanswerable_refused: float
    """The share, where each fold is judged by a threshold chosen without it."""
    answerable_refused: float


def suggest(answerable: Floats, unanswerable: Floats) -> Threshold | None:
    """From each group's strengths, in an order that says nothing. None if no threshold helps."""
    refused = np.zeros(2)
    for fold in range(FOLDS):
        groups = (unanswerable, answerable)
        lacking, having = (np.delete(each, np.s_[fold::FOLDS]) for each in groups)
        cut = _best(having, lacking)
        refused += [(each[fold::FOLDS] < cut).sum() / len(each) for each in groups]
    cut = _best(answerable, unanswerable)
    if not cut or refused[0] <= refused[1]:
        return None
    return Threshold(cut, *refused.round(12).tolist())


def _best(answerable: Floats, unanswerable: Floats) -> float:
    """By Youden's J: the share rightly refused, less the share wrongly refused."""
    if not (len(answerable) and len(unanswerable)):
        return 0.0
    values = np.unique(np.concatenate([answerable, unanswerable]))
    # Midway between neighbours, and the lowest of equals, as a wrong refusal costs an answer.
    cuts = np.append(0.0, np.round((values[:-1] + values[1:]) / 2, 4))
    rightly, wrongly = (
        np.searchsorted(np.sort(each), cuts) / len(each) for each in (unanswerable, answerable)
    )
    merit = np.where(wrongly <= MOST_WRONGLY_REFUSED, np.round(rightly - wrongly, 12), -1)
    return float(cuts[merit.argmax()])
