"""The thresholds that tell answerable questions from unanswerable ones.

A question's evidence is a row: its strength, and its similarity with higher being better. It is
refused if every column is below that column's cut.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import comb

import numpy as np
from numpy.typing import NDArray

from ..hybrid.pipeline import Pipeline
from ..hybrid.relevance import strength_of
from ..hybrid.search import Search
from .metrics import FOLDS, Floats
from .replay import UNTHRESHOLDED, Case, RecordedRun, labels_met

# A wrong refusal costs an answer, whereas a model can still decline a poor passage.
MOST_WRONGLY_REFUSED = 0.1
# A long passage with every word of the query scores about this. A pair must keep such exact
# matches, even if the vectors happen to answer all the labelled questions.
_HIGHEST_STRENGTH = 0.75


@dataclass(frozen=True, slots=True)
class Threshold:
    """A suggested `min_strength`, and the shares of questions that it would refuse."""

    min_strength: float
    unanswerable_refused: float
    """The share, where each fold is judged by a threshold chosen without it."""
    answerable_refused: float


@dataclass(frozen=True, slots=True)
class ThresholdPair:
    """A `min_strength` and a `min_similarity` to use together, and what they would refuse."""

    min_strength: float
    min_similarity: float
    unanswerable_refused: float
    """The share, where each fold is judged by a pair chosen without it."""
    answerable_refused: float
    """The share that is refused, or whose labelled hits are all dropped."""


def suggest(
    pipeline: Pipeline, run: RecordedRun, confidence: float
) -> tuple[Threshold | None, ThresholdPair | None]:
    """The best `min_strength` alone and the best pair. Each is None if it would not help."""
    if not run.unanswerable:
        return None, None
    plain = pipeline.with_options(**UNTHRESHOLDED)
    signs: list[int] = []

    def evidence(cases: list[Case]) -> Floats:
        rows = []
        for case in sorted(cases, key=lambda case: case.labelled.text):
            search = case.searched(plain)
            rows.append([search.result().strength, *_evidence(search, case, run)])
            signs.append(search.sign)
        return np.array(rows)

    having, lacking = evidence(run.answerable), evidence(run.unanswerable)
    counts = np.array([len(lacking), len(having)])

    alone = pair = None
    cuts, refused = _validated(_best_alone, having[:, :1], lacking[:, :1])
    rightly, wrongly = (refused / counts).round(12).tolist()
    if cuts[0] and rightly > wrongly:
        alone = Threshold(cuts[0], rightly, wrongly)
    cuts, refused = _validated(_best_pair, having[:, 1:], lacking[:, 1:])
    if cuts[0] and _chance(*refused.tolist(), *counts.tolist()) <= (1 - confidence) / 2:
        pair = ThresholdPair(cuts[0], signs[-1] * cuts[1], *(refused / counts).round(12).tolist())
    return alone, pair


def _evidence(search: Search, case: Case, run: RecordedRun) -> tuple[float, float]:
    """The best strength and similarity of the answers found, or of all candidates if none was.

    The pair drops passages one by one, so it is the answer itself that has to pass.
    """
    shown = [same for hit in search.chosen for same in (hit, *search.copies.get(hit.id, ()))]
    met = labels_met(map(search.passage_of, shown), case, run.source_keys)
    hits = [hit for hit, label in zip(shown, met, strict=True) if label >= 0] or search.hits
    scores = [search.sign * hit.vector_score for hit in hits if hit.vector_score is not None]
    strength = max((strength_of(hit, search.searcher) for hit in hits), default=0.0)
    return strength, max(scores, default=-np.inf)


def _validated(
    best: Callable[[Floats, Floats], list[float]], answerable: Floats, unanswerable: Floats
) -> tuple[list[float], NDArray[np.intp]]:
    """The best cuts, and how many held-out unanswerable and answerable questions they refuse."""
    refused, groups = np.zeros(2, np.intp), (unanswerable, answerable)
    for fold in range(FOLDS):
        lacking, having = (np.delete(group, np.s_[fold::FOLDS], axis=0) for group in groups)
        if len(lacking) and len(having):
            cuts = best(having, lacking)
            refused += [(group[fold::FOLDS] < cuts).all(axis=1).sum() for group in groups]
    return best(answerable, unanswerable), refused


def _best_alone(answerable: Floats, unanswerable: Floats) -> list[float]:
    """The cut of one column with the most merit, or 0 if none has any."""
    cuts = np.append(0.0, _cuts(answerable[:, 0], unanswerable[:, 0]))
    rightly, wrongly = ((group < cuts).mean(axis=0) for group in (unanswerable, answerable))
    return [float(cuts[_merit(rightly, wrongly).argmax()])]


def _best_pair(answerable: Floats, unanswerable: Floats) -> list[float]:
    """The cuts of both columns with the most merit, or cuts that refuse nothing."""
    strengths, similarities = (_cuts(answerable[:, n], unanswerable[:, n]) for n in (0, 1))
    strengths = np.minimum(strengths, _HIGHEST_STRENGTH)
    rightly, wrongly = (
        (group[:, :1] < strengths).T.astype(float) @ (group[:, 1:] < similarities) / len(group)
        for group in (unanswerable, answerable)
    )
    merit = _merit(rightly, wrongly)
    if merit.max(initial=0) <= 0:
        return [0.0, -np.inf]
    row, column = np.unravel_index(merit.argmax(), merit.shape)
    return [float(strengths[row]), float(similarities[column])]


def _cuts(answerable: Floats, unanswerable: Floats) -> Floats:
    """The cuts worth trying, lowest first: midway from each unanswerable value to the next."""
    values = np.unique(np.concatenate([answerable, unanswerable]))
    values = values[np.isfinite(values)]
    following = np.append(values[1:], values[-1:] + 0.01)
    cuts: Floats = np.round((values + following) / 2, 4)[np.isin(values, unanswerable)]
    return cuts


def _merit(rightly: Floats, wrongly: Floats) -> Floats:
    """Youden's J: the share rightly refused less that wrongly refused, if that is small."""
    return np.where(wrongly <= MOST_WRONGLY_REFUSED, np.round(rightly - wrongly, 12), -1)


def _chance(rightly: int, wrongly: int, unanswerable: int, answerable: int) -> float:
    """How likely refusals at random are to do as well, by Fisher's one-sided exact test."""
    refused = rightly + wrongly
    ways = sum(
        comb(unanswerable, right) * comb(answerable, refused - right)
        for right in range(rightly, refused + 1)
    )
    return ways / comb(unanswerable + answerable, refused)
