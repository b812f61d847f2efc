"""Sweep the settings, and change them only for a gain that holds on held-out questions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, get_args

import numpy as np

from .. import checks
from ..display import progress
from ..hybrid.fusion import Fused, fuse_all
from ..hybrid.options import ByIdentifier, Fusion, Options
from ..hybrid.pipeline import Pipeline
from ..hybrid.selection import Selector
from ..metadata_keys import read_fields
from . import metrics
from .metrics import METRICS, Floats, measure
from .questions import read_questions
from .replay import (
    UNTHRESHOLDED,
    Ask,
    RecordedRun,
    credited,
    labels_met,
    record,
    settings_of,
    strict,
)
from .report import scored
from .thresholds import suggest
from .tuning import Tuning

GRID: dict[str, tuple[Any, ...]] = {
    "vector_weight": (*(n / 10 for n in range(11)), ByIdentifier(), ByIdentifier(absent=0.7)),
    "fusion": get_args(Fusion),
    "rrf_k": (10, 60),
    "fetch_k": (20, 50, 100),
    "k1": (0.9, 1.5, 2.0),
    "b": (0.4, 0.75, 0.9),
    "field_weight": (1.0, 2.0, 4.0),
}
Settings = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Grid:
    """The settings to try: every search, fused in every way, at every weight.

    The settings in force come first.
    """

    searches: list[Settings]
    """Each of these costs a BM25 search for every question; the others are arithmetic."""
    fusions: list[Settings]
    weights: list[Any]

    def settings(self) -> list[Settings]:
        """Every combination, in the order of the sweep's columns."""
        return [
            {"vector_weight": weight} | fusion | search
            for search, fusion, weight in product(self.searches, self.fusions, self.weights)
        ]


def make_grid(pipeline: Pipeline, grid: Mapping[str, Iterable[Any]] | None) -> Grid:
    """The grid to try, from the defaults and the user's own values."""
    grid = {} if grid is None else grid
    values, now = _values(pipeline, grid), settings_of(pipeline)
    can_widen = pipeline.source and pipeline.source.depth is not None
    for name, is_idle, reason in [
        ("rrf_k", "rrf" not in values["fusion"], 'grid["fusion"] has no "rrf"'),
        ("fetch_k", not can_widen, "the wrapped retriever decides how many it returns"),
        ("field_weight", not now["fields"], "this retriever searches no fields"),
    ]:
        if is_idle and name in grid and values[name] not in ([], [now.get(name)]):
            raise ValueError(f"grid[{name!r}] would have no effect: {reason}.")
    base = {name: now[name] for name in ("fetch_k", "k1", "b", "fields")}
    changes: list[Settings] = [{}]
    changes += [{"k1": k1, "b": b} for k1, b in product(values["k1"], values["b"])]
    if can_widen:
        changes += [{"fetch_k": fetch_k} for fetch_k in values["fetch_k"]]
    changes += [{"fields": dict.fromkeys(now["fields"], w)} for w in values["field_weight"]]
    fusions = [{"fusion": now["fusion"], "rrf_k": now["rrf_k"]}] + [
        {"fusion": fusion, "rrf_k": rrf_k}
        for fusion in values["fusion"]
        for rrf_k in (values["rrf_k"] if fusion == "rrf" else [now["rrf_k"]])
    ]
    return Grid(
        _distinct(base | change for change in changes),
        _distinct(fusions),
        _distinct([now["vector_weight"], *values["vector_weight"]]),
    )


def without_idle_fields(grid: Grid, run: RecordedRun) -> Grid:
    """The grid without other field weights, if no recorded passage has a field."""
    fields = grid.searches[0]["fields"]
    recordings = (case.question.recording for case in run.answerable)
    hits = (hit for recording in recordings if recording for hit in recording.fetched.hits)
    if any(any(read_fields(hit.passage.metadata, (), fields)) for hit in hits):
        return grid
    searches = [search for search in grid.searches if search["fields"] == fields]
    return Grid(searches, grid.fusions, grid.weights)


def sweep(pipeline: Pipeline, run: RecordedRun, grid: Grid, metric: str) -> Floats:
    """The metric by question and setting, in the order of `grid.settings()`."""
    assert pipeline.source is not None
    cases, is_distance = run.answerable, pipeline.source.is_distance
    # Between 0 and 1, so that both sides put candidates forward.
    plain = pipeline.with_options(**UNTHRESHOLDED, vector_weight=0.5)
    is_union = plain.has_index and plain.options.candidates == "union"
    fusions = [plain.options.updated(**fusion) for fusion in grid.fusions]
    weighted = [plain.options.updated(vector_weight=weight) for weight in grid.weights]
    weights = np.array(
        [[options.for_query(case.labelled.text).weights for options in weighted] for case in cases]
    )
    table = np.zeros((len(cases), len(grid.searches), len(fusions), len(weighted)))
    with progress("Tuning", len(cases) * len(grid.searches), " searches") as advance:
        # Settings outside, so that each view's cache of postings serves all the questions.
        for column, settings in enumerate(grid.searches):
            view = plain.with_options(**settings)
            for row, case in enumerate(cases):
                found = case.searched(view, confirm_all=True)
                assert found.fetched is not None
                fused = fuse_all(
                    found.fetched.hits, is_distance, found.keyword, fusions, weights[row], is_union
                )
                # With no weight, BM25 would have put forward no candidates of its own.
                is_own = fused.orders >= len(found.fetched.hits)
                fused.orders[is_own & (weights[row, :, 1:] == 0)] = -1
                stored = {hit.id: found.passage_of(hit) for hit in found.hits}
                passages = [stored[passage.id] for passage in fused.passages]
                met = labels_met(passages, case.grades, run.source_keys).tolist()
                grades, selector = (
                    list(case.grades.values()),
                    view.selector(passages, found.searcher),
                )
                table[row, column] = _measured(fused, selector, view.options, met, grades, metric)
                advance(1)
    return table.reshape(len(cases), -1)


def _measured(
    fused: Fused,
    selector: Selector,
    options: Options,
    met: list[int],
    grades: list[float],
    metric: str,
) -> Floats:
    """The metric of the hits that a search would choose, by fusion and pair of weights.

    `met` has the label that each candidate meets.
    """
    k = options.k
    if selector.is_idle and not options.diversity:
        return measure(np.array([*met, -1])[fused.orders[..., :k]], grades, k)[metric]
    scores = np.minimum(fused.vector_shares + fused.bm25_shares, 1.0)
    figures = np.zeros(fused.orders.shape[:2])
    known: dict[tuple[tuple[int, ...], ...], float] = {}
    for cell in np.ndindex(figures.shape):
        order = fused.orders[cell][fused.orders[cell] >= 0].tolist()
        places = selector.select(order, k, scores[cell].tolist(), options.diversity)
        labels = tuple(tuple(met[n] for n in (place.position, *place.copies)) for place in places)
        if labels not in known:
            known[labels] = float(measure(*credited(labels, grades)[1:], k)[metric])
        figures[cell] = known[labels]
    return figures


def _values(pipeline: Pipeline, grid: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    """The values to try for each option, checked before any question is embedded."""
    if not isinstance(grid, Mapping):
        raise TypeError(f'grid must be a dict such as {{"k1": [1.2, 1.5]}}, not {grid!r}.')
    checks.known(grid, GRID)
    values, now = {}, settings_of(pipeline)
    for name, given in (GRID | dict(grid)).items():
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise TypeError(f"grid[{name!r}] must be a list of values to try: [{given!r}].")
        values[name] = [value.item() if isinstance(value, np.generic) else value for value in given]
        for value in values[name]:
            if name == "field_weight" or value is None:
                checks.number(name, value)
            else:
                pipeline.with_options(**{name: value})
        if not values[name] and name in now:
            values[name] = [now[name]]
    return values


def _distinct(values: Iterable[Any]) -> list[Any]:
    kept: list[Any] = []
    for value in values:
        if value not in kept:
            kept.append(value)
    return kept


CONFIDENCE = 0.9
"""Only the lower end decides, so this is a one-sided test at 5%."""
_FEWEST = 2 * metrics.FOLDS
_SWEPT = (*GRID, "bm25_weight", "fields")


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
    labelled, to_try = read_questions(questions), make_grid(pipeline, grid)
    _require_enough({question.text for question in labelled if question.relevant})
    widest = pipeline.with_options(fetch_k=max(search["fetch_k"] for search in to_try.searches))
    run = record(widest, labelled, ask, source_key)
    texts = [case.labelled.text for case in run.answerable]
    _require_enough(set(texts))

    to_try = without_idle_fields(to_try, run)
    table, tried = sweep(pipeline, run, to_try, metric), to_try.settings()
    best, gain, (low, high) = decide(table, tried, texts, confidence)
    chosen = tried[best if low > 0 else 0]
    settings = _changes(chosen, tried[0])
    tuned = pipeline.with_options(**settings)
    before = scored(pipeline, run, ask)
    threshold, pair = suggest(tuned, run, confidence)
    return Tuning(
        settings=settings,
        metric=metric,
        gain=gain,
        interval=(low, high),
        confidence=confidence,
        switch_off=_idle_side(chosen["vector_weight"], pipeline),
        threshold=threshold,
        pair=pair,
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
