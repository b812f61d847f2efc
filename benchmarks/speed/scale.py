"""Upserts, filters and growth, on passages generated from the corpora."""

import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from statistics import fmean, median
from time import perf_counter
from typing import Any

from bm25_hybrid import Index, Passage

from ..tables import markdown_table
from . import engines, workloads
from .edge import serve
from .serve import peak_megabytes

_TENANTS = 1000
# The filter for the nth question.
_FILTERS: dict[str, Callable[[int], Any]] = {
    "1,000 tenants in turn": lambda n: {"tenant": f"t{n % _TENANTS}"},
    "half": lambda n: {"half": 0},
    "40 groups": lambda n: {"$or": [{"groups": {"$contains": group}} for group in range(40)]},
    "a new range each time": lambda n: {"number": {"$gte": 100 * n}},
}


def _passages(texts: list[str], count: int) -> Iterator[Passage]:
    for n, text in enumerate(workloads.generated(texts, count)):
        metadata = {"tenant": f"t{n % _TENANTS}", "half": n % 2, "number": n}
        yield Passage(str(n), text, metadata | {"groups": [n % 499, n % 503]})


def edits(folder: Path) -> str:
    workload, rows = workloads.load(folder, "zh", questions=_TENANTS), []
    questions = workload.questions["real"]
    passages = list(_passages(workload.texts, 100_000))
    with tempfile.TemporaryDirectory() as scratch:
        for name, path in (("Memory", None), ("File", Path(scratch, "kb.db"))):
            with Index(path) as index:
                started = perf_counter()
                index.upsert(passages)
                build = perf_counter() - started
                # The first filter on a key reads that key of every passage.
                first_filter, *_ = (_mean_ms(index, questions[:1], it) for it in _FILTERS.values())
                plain, *filtered = (
                    # A view has a cache of its own, so every question is new to it.
                    _mean_ms(index.with_options(), questions, filter)
                    for filter in (lambda n: None, *_FILTERS.values())
                )
                upserts = [_upsert_ms(index, n, workload.texts[n]) for n in range(200)]
            figures = [f"{build:.1f}", f"{median(upserts):.1f}", f"{plain:.2f}"]
            ratios = (f"{mean / plain:.1f}" for mean in filtered)
            rows.append([name, *figures, *ratios, f"{first_filter:.0f}"])
    header = ["100,000 passages", "Build s", "Upsert and find, ms", "Query ms"]
    header += [*(f"× with {name}" for name in _FILTERS), "A key's first filter, ms"]
    return markdown_table(header, rows)


def _mean_ms(index: Index, questions: list[str], filter: Callable[[int], Any]) -> float:
    started = perf_counter()
    for n, question in enumerate(questions):
        index.search(question, filter=filter(n))
    return (perf_counter() - started) / len(questions) * 1000


def _upsert_ms(index: Index, at: int, text: str) -> float:
    started = perf_counter()
    index.upsert([Passage(str(at), f"{text} NEW{at}")])
    if index.search(f"NEW{at}")[0].id != str(at):
        raise RuntimeError("An upsert was not visible to the next search.")
    return (perf_counter() - started) * 1000


def million(folder: Path) -> str:
    rows = []
    for language, count in product(workloads.SETS, (100_000, 1_000_000)):
        questions = workloads.load(folder, language, 1000, questions=900).questions["real"]
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "kb.db")
            seconds, built = _in_process(_build, folder, language, count, path)
            size = path.stat().st_size / 2**20
            _, *times, served = serve(path, questions)
        peer_seconds, *peer_times = _in_process(_tantivy, folder, language, count, questions)
        ours = (f"{seconds:.0f}", *_thirds(times), f"{size:,.0f}", f"{built:,.0f}", f"{served:.0f}")
        rows.append([f"{language}, {count:,}", *ours])
        rows.append(["tantivy", f"{peer_seconds:.0f}", *_thirds(peer_times), "", "", ""])
    header = ["New questions, top 5", "Build s", "First third, ms", "Last third, ms"]
    return markdown_table([*header, "File MB", "Build peak MB", "Serving peak MB"], rows)


def _thirds(times: list[float]) -> list[str]:
    """The mean time of the first third of the questions, on a cold cache, and of the last."""
    third = len(times) // 3
    return [f"{fmean(times[:third]):.1f}", f"{fmean(times[-third:]):.1f}"]


def _in_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _tantivy(folder: Path, language: str, count: int, questions: list[str]) -> list[float]:
    """The seconds that tantivy takes to build in memory, and then each question's ms."""
    texts = list(workloads.generated(workloads.load(folder, language).texts, count))
    started = perf_counter()
    search = engines.tantivy(texts, language, top=5)
    figures = [perf_counter() - started]
    for question in questions:
        started = perf_counter()
        search(question)
        figures.append((perf_counter() - started) * 1000)
    return figures


def _build(folder: Path, language: str, count: int, path: Path) -> tuple[float, float]:
    texts = workloads.load(folder, language).texts
    started = perf_counter()
    with Index(path) as index:
        index.upsert(_passages(texts, count))
    return perf_counter() - started, peak_megabytes()
