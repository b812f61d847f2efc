"""Score many settings on recorded questions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, get_args

import numpy as np

from .. import checks
from ..hybrid.fusion import fuse_all
from ..hybrid.options import ByIdentifier, Fusion
from ..hybrid.pipeline import Pipeline
from ..progress import progress
from .metrics import Floats, measure
from .replay import RecordedRun, labels_met, settings_of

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
    if any(hit.passage.metadata.get(name) for hit in hits for name in fields):
        return grid
    searches = [search for search in grid.searches if search["fields"] == fields]
    return Grid(searches, grid.fusions, grid.weights)


def sweep(pipeline: Pipeline, run: RecordedRun, grid: Grid, metric: str) -> Floats:
    """The metric by question and setting, in the order of `grid.settings()`."""
    assert pipeline.source is not None
    cases, k, is_distance = run.answerable, pipeline.options.k, pipeline.source.is_distance
    # Between 0 and 1, so that both sides put candidates forward.
    plain = pipeline.with_options(reranker=None, min_strength=0.0, vector_weight=0.5)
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
                met = np.append(labels_met(fused.passages, case.grades, run.source_keys), -1)
                table[row, column] = measure(
                    met[fused.orders[..., :k]], list(case.grades.values()), k
                )[metric]
                advance(1)
    return table.reshape(len(cases), -1)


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
