"""Build and query times beside other engines, from text to the top 50 ids."""

import gc
from collections import defaultdict
from pathlib import Path
from statistics import median
from time import process_time

from ..tables import markdown_table
from . import workloads
from .engines import ENGINES, Search
from .workloads import Workload

_ROUNDS = 3
# It takes a tenth of a second for each question.
_SLOW, _SLOW_QUESTIONS = "rank-bm25", 20
_OURS = "bm25-hybrid"
COLUMNS = ["Build s", "Real, first", "Real, again", "Drawn, first", "Drawn, again"]

Figures = dict[str, list[float]]


def run(folder: Path, chart: Path | None = None) -> str:
    results = {}
    for language in workloads.SETS:
        for size in (12_000, None):
            workload = workloads.load(folder, language, size)
            results[f"{language}, {len(workload.texts):,}"] = _measure(workload)
    if chart:
        _draw(results, chart)
    rows = [
        [
            f"{corpus}: {name}",
            *(_cell(each, ours, name) for each, ours in zip(row, figures[_OURS], strict=True)),
        ]
        for corpus, figures in results.items()
        for name, row in figures.items()
    ]
    return markdown_table(["Queries in ms (× ours)", *COLUMNS], rows)


def _measure(workload: Workload) -> Figures:
    """Engines take turns, so that a slow spell of the machine falls on all of them."""
    rounds = defaultdict(list)
    for at in range(_ROUNDS):
        for name, engine in ENGINES.items():
            if name == _SLOW and at:
                continue
            # Imports, dictionaries and compilation are not what is measured.
            engine(workload.texts[:100], workload.language)(workload.texts[0])
            gc.collect()
            started = process_time()
            search = engine(workload.texts, workload.language)
            row = [process_time() - started]
            search(workload.texts[0][:10])
            gc.collect()
            for questions in workload.questions.values():
                asked = questions[:_SLOW_QUESTIONS] if name == _SLOW else questions
                row += [_mean_ms(search, asked), _mean_ms(search, asked)]
            rounds[name].append(row)
            del search
    return {name: list(map(median, zip(*rows, strict=True))) for name, rows in rounds.items()}


def _mean_ms(search: Search, questions: list[str]) -> float:
    started = process_time()
    for question in questions:
        search(question)
    return (process_time() - started) / len(questions) * 1000


def _cell(value: float, ours: float, name: str) -> str:
    ratio = value / ours
    figure = f"{value:.2f}" if value < 10 else f"{value:.0f}"
    return figure if name == _OURS else f"{figure} ({ratio:.{0 if ratio >= 20 else 1}f})"


def _draw(results: dict[str, Figures], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.8), layout="constrained")
    titles = ["Build, seconds", "A real question, first time, ms", "The same again, ms"]
    for column, (axes, title) in enumerate(
        zip(figure.subplots(1, 3, sharey=True), titles, strict=True)
    ):
        for at, name in enumerate(ENGINES):
            places = [row + (at - 2) * 0.16 for row in range(len(results))]
            values = [figures[name][column] for figures in results.values()]
            axes.barh(places, values, 0.16, label=None if column else name, log=True)
        axes.set_title(title, fontsize=10)
        axes.set_yticks(range(len(results)), list(results))
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=len(ENGINES), frameon=False)
    figure.savefig(path, dpi=100)
