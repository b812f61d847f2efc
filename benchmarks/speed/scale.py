"""Upserts, filters and growth, on passages generated from the corpora."""

import multiprocessing
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

from bm25_hybrid import Index, Passage

from ..tables import markdown_table
from . import workloads
from .edge import serve
from .serve import peak_megabytes

_FILTERS = (None, {"tenant": "t7"}, {"half": 0})


def _passages(texts: list[str], count: int) -> Iterator[Passage]:
    for at, text in enumerate(workloads.generated(texts, count)):
        yield Passage(str(at), text, {"tenant": f"t{at % 100}", "half": at % 2})


def edits(folder: Path) -> str:
    workload, rows = workloads.load(folder, "zh"), []
    questions = workload.questions["real"]
    passages = list(_passages(workload.texts, 100_000))
    with tempfile.TemporaryDirectory() as scratch:
        for name, path in (("Memory", None), ("File", Path(scratch, "kb.db"))):
            with Index(path) as index:
                started = perf_counter()
                index.upsert(passages)
                build = perf_counter() - started
                _mean_ms(index, questions, None)
                # The first filter on a key reads that key of every passage.
                first_filter = _mean_ms(index, questions[:1], _FILTERS[1])
                _mean_ms(index, questions[:1], _FILTERS[2])
                rounds = [[_mean_ms(index, questions, each) for each in _FILTERS] for _ in range(3)]
                plain, *filtered = map(median, zip(*rounds, strict=True))
                upserts = [_upsert_ms(index, at, workload.texts[at]) for at in range(200)]
            figures = [
                f"{build:.1f}",
                f"{median(upserts):.1f}",
                f"1/{build * 1000 / max(upserts):,.0f}",
                f"{plain:.2f}",
            ]
            ratios = (f"{each / plain:.2f}" for each in filtered)
            rows.append([name, *figures, *ratios, f"{first_filter:.0f}"])
    header = [
        "100,000 passages",
        "Build s",
        "Upsert and find, ms",
        "Slowest, of a build",
        "Query ms",
        "× with 1%",
        "× with 50%",
        "A key's first filter, ms",
    ]
    return markdown_table(header, rows)


def _mean_ms(index: Index, questions: list[str], filter: Any) -> float:
    started = perf_counter()
    for question in questions:
        index.search(question, 50, filter=filter)
    return (perf_counter() - started) / len(questions) * 1000


def _upsert_ms(index: Index, at: int, text: str) -> float:
    started = perf_counter()
    index.upsert([Passage(str(at), f"{text} NEW{at}")])
    if index.search(f"NEW{at}")[0].id != str(at):
        raise RuntimeError("An upsert was not visible to the next search.")
    return (perf_counter() - started) * 1000


def million(folder: Path) -> str:
    rows = []
    for language in workloads.SETS:
        questions = workloads.load(folder, language, 1000).questions["real"]
        for count in (100_000, 1_000_000):
            with tempfile.TemporaryDirectory() as scratch:
                path = Path(scratch, "kb.db")
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    seconds, built = process.submit(_build, folder, language, count, path).result()
                _, mean, served = serve(path, questions)
                figures = (
                    f"{seconds:.0f}",
                    f"{built:,.0f}",
                    f"{path.stat().st_size / 2**20:,.0f}",
                    f"{mean:.1f}",
                    f"{served:.0f}",
                )
            rows.append([f"{language}, {count:,}", *figures])
    return markdown_table(
        [
            "In a file",
            "Build s",
            "Build peak MB",
            "File MB",
            "First-time query ms",
            "Serving peak MB",
        ],
        rows,
    )


def _build(folder: Path, language: str, count: int, path: Path) -> tuple[float, float]:
    texts = workloads.load(folder, language).texts
    started = perf_counter()
    with Index(path) as index:
        index.upsert(_passages(texts, count))
    return perf_counter() - started, peak_megabytes()
