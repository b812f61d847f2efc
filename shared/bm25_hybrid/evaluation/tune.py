"""Sweep the settings, and change them only for a gain that holds on held-out questions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from .. import checks
from ..hybrid.pipeline import Pipeline
from . import metrics, sweep
from .evaluate import scored
from .metrics import METRICS, Floats, Threshold, suggest
from .questions import read_questions
from .replay import Ask, Case, RecordedRun, record, strict
from .sweep import Settings
from .tuning import Tuning

CONFIDENCE = 0.9
"""Only the lower end decides, so this is a one-sided test at 5%."""
_FEWEST = 2 * metrics.FOLDS
_SWEPT = (*sweep.GRID, "bm25_weight", "fields")


def tune(
    pipeline: Pipeline,
    questions: Any,
    ask: Ask,
    source_key: str | None,
    metric: str,
    grid: Mapping[str, Iterable[Any]] | None,
    confidence: float,
) -> Tuning:
    """Try the grid on the questions, and recommend a change only if it gains on held-out ones."""
    pipeline = strict(pipeline)
    checks.choice("metric", metric, METRICS)
    if not 0 < checks.number("confidence", confidence, most=1) < 1:
        raise ValueError(f"confidence must be between 0 and 1, such as 0.9, not {confidence!r}.")
    labelled, to_try = read_questions(questions), sweep.make_grid(pipeline, grid)
    _require_enough({question.text for question in labelled if question.relevant})
    widest = pipeline.with_options(fetch_k=max(search["fetch_k"] for search in to_try.searches))
    run = record(widest, labelled, ask, source_key)
    texts = [case.labelled.text for case in run.answerable]
    _require_enough(set(texts))

    to_try = sweep.without_idle_fields(to_try, run)
    table, tried = sweep.sweep(pipeline, run, to_try, metric), to_try.settings()
    best, gain, (low, high) = decide(table, tried, texts, confidence)
    chosen = tried[best if low > 0 else 0]
    settings = _changes(chosen, tried[0])
    tuned = pipeline.with_options(**settings)
    before = scored(pipeline, run, ask)
    return Tuning(
        settings=settings,
        metric=metric,
        gain=gain,
        interval=(low, high),
        confidence=confidence,
        switch_off=_idle_side(chosen["vector_weight"], pipeline),
        threshold=_threshold(tuned, run),
        before=before,
        after=scored(tuned, run, ask) if settings else before,
        sweep=[
            row | {metric: mean} for row, mean in zip(tried, table.mean(0).tolist(), strict=True)
        ],
    )


def unswept(options: dict[str, Any]) -> dict[str, Any]:
    """The options of one call to `tune`, unless they set what it chooses itself.

    A tuning's `settings` holds only changes, so it would lose a start that one call had moved.
    """
    if name := next((option for option in options if option in _SWEPT), None):
        raise TypeError(
            f"tune chooses {name} itself. Give the values to try in grid=, or start from another "
            f"with retriever.with_options({name}=...).tune(questions)."
        )
    return options


def decide(
    table: Floats, tried: Sequence[Settings], texts: Sequence[str], confidence: float
) -> tuple[int, float, tuple[float, float]]:
    """The best column, and what choosing in that way gains on held-out folds, with its interval."""
    # Of equals, the one that changes least.
    distances = np.array([len(_changes(settings, tried[0])) for settings in tried])
    order = np.argsort(distances, kind="stable")
    gains = metrics.by_text(table[:, order] - table[:, :1], texts)
    one_sided = [
        position
        for position, column in enumerate(order)
        if tried[column]["vector_weight"] in (0, 1)
    ]
    held_out = metrics.held_out(gains, one_sided)
    best = int(order[metrics.choose(gains, one_sided)])
    gain = float(held_out.mean().round(12))
    return best, gain, metrics.held_out_interval(held_out, confidence)


def _changes(settings: Settings, now: Settings) -> Settings:
    return {name: value for name, value in settings.items() if value != now[name]}


def _require_enough(texts: set[str]) -> None:
    if len(texts) < _FEWEST:
        raise ValueError(
            f"tune needs at least {_FEWEST} different answerable questions with known ids, and has "
            f"{len(texts)}. Label more (50 or so), or use evaluate."
        )


def _idle_side(vector_weight: object, pipeline: Pipeline) -> Literal["vectors", "bm25"] | None:
    """The side that this weight makes needless, if any."""
    if vector_weight == 1:
        return "bm25"
    # In re-ranking, the vectors still find the candidates.
    is_union = pipeline.has_index and pipeline.options.candidates == "union"
    return "vectors" if vector_weight == 0 and is_union else None


def _threshold(pipeline: Pipeline, run: RecordedRun) -> Threshold | None:
    """A suggested `min_strength`, if some questions are unanswerable and one helps."""
    plain = pipeline.with_options(reranker=None)

    def strengths(cases: list[Case]) -> Floats:
        ordered = sorted(cases, key=lambda case: case.labelled.text)
        return np.array([case.searched(plain).result().strength for case in ordered])

    if not run.unanswerable:
        return None
    return suggest(strengths(run.answerable), strengths(run.unanswerable))
