"""Whether a change of model, corpus or settings made retrieval worse."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import checks
from ..display import Block, Displayable, Table, shortened
from .metrics import METRICS, interval, title
from .report import Evaluation, FilePath, QuestionResult
from .tuning import Tuning

_MOST_SHOWN = 5


class Change(NamedTuple):
    """One metric's mean in the two reports."""

    before: float
    after: float
    interval: tuple[float, float]
    """The 95% confidence interval of the difference."""


@dataclass(frozen=True, slots=True, repr=False)
class Comparison(Displayable):
    """The verdict on two reports, with each metric's change and the questions that got worse.

    It is true if it passed, so `assert comparison, comparison` shows the table on a failure.
    """

    k: int
    changes: dict[str, Change]
    failures: list[str]
    worse: list[tuple[QuestionResult, QuestionResult]]
    """Before and after, for each question whose nDCG fell; worst first."""
    is_model_labelled: bool = False

    @property
    def passed(self) -> bool:
        """Whether no metric fell too far, and no question or label went missing."""
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def _blocks(self) -> list[Block]:
        rows = [
            [
                title(m, self.k),
                f"{old:.3f}",
                f"{new:.3f}",
                f"{new - old:+.3f}",
                f"{low:+.3f} to {high:+.3f}",
            ]
            for m, (old, new, (low, high)) in self.changes.items()
        ]
        blocks: list[Block] = [
            "PASS" if self.passed else f"FAIL: {' '.join(self.failures)}",
            Table(["Hybrid", "Before", "After", "Change", "95% interval"], rows),
        ]
        if rows := [
            [shortened(pair[0].text), *(f"{_figure(result, 'ndcg'):.3f}" for result in pair)]
            for pair in self.worse[:_MOST_SHOWN]
        ]:
            blocks.append(
                Table([f"nDCG@{self.k} fell on {len(self.worse)}", "Before", "After"], rows)
            )
        if self.is_model_labelled:
            blocks.append("Model-labelled: each report is measured within its own pool.")
        return blocks


def compare(
    before: Evaluation | Tuning | FilePath,
    after: Evaluation | Tuning | FilePath,
    *,
    tolerance: float = 0.01,
    metrics: Sequence[str] = ("ndcg", "recall"),
) -> Comparison:
    """Compare two reports, given as objects or as the paths of saved ones.

    The comparison fails if one of `metrics` fell by more than `tolerance`, or if questions or
    labels went missing. Questions that only `after` has are left out.
    """
    checks.number("tolerance", tolerance, most=1)
    metrics = [metrics] if isinstance(metrics, str) else list(metrics)
    for metric in metrics or [""]:
        checks.choice("Each of metrics", metric, METRICS)
    old, new = _report(before), _report(after)
    if old.k != new.k:
        raise ValueError(f"The reports have k={old.k} and k={new.k}. Evaluate both at one k.")
    # An id only tells equal texts apart: a rebuilt dataset may have new ones.
    by_id = {(question.text, question.id): question for question in new.questions}
    by_text = {question.text: question for question in new.questions}
    pairs = [
        (question, by_id.get((question.text, question.id), by_text[question.text]))
        for question in old.questions
        if question.text in by_text
    ]
    if not pairs:
        raise ValueError("The reports have no question in common. Evaluate the same questions.")

    changes, failures = {}, []
    for metric in METRICS:
        was, now = np.array([[_figure(question, metric) for question in pair] for pair in pairs]).T
        changes[metric] = Change(float(was.mean()), float(now.mean()), interval(now - was, 0.95))
        if metric in metrics and (drop := was.mean() - now.mean()) > tolerance + 1e-12:
            failures.append(f"{title(metric, old.k)} fell by {drop:.3f}, more than {tolerance:g}.")
    # Deleting the answers to hard questions would otherwise raise the means.
    if lost := [question.text for question in old.questions if question.text not in by_text]:
        failures.append(f"Questions no longer scored: {len(lost)}, such as {lost[0]!r}.")
    known = {label for question in old.questions for label in question.relevant}
    if gone := [label for label in new.unknown if label in known]:
        failures.append(f"Labels no longer found: {len(gone)}, such as {gone[0]!r}.")
    worse = sorted((pair for pair in pairs if _gain(pair) < -1e-9), key=_gain)
    return Comparison(old.k, changes, failures, worse, bool(old.judge or new.judge))


def _report(given: Evaluation | Tuning | FilePath) -> Evaluation:
    if isinstance(given, Tuning):
        return given.after  # As for a saved one.
    return given if isinstance(given, Evaluation) else Evaluation.load(given)


def _figure(question: QuestionResult, metric: str) -> float:
    return question.outcomes["hybrid"].metrics[metric]


def _gain(pair: tuple[QuestionResult, QuestionResult]) -> float:
    return _figure(pair[1], "ndcg") - _figure(pair[0], "ndcg")
