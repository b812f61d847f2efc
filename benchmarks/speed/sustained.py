"""Two processes searching one file, alone and beside a writer."""

import multiprocessing
import random
import tempfile
import time
from itertools import cycle, product
from pathlib import Path
from typing import Any

import numpy as np

from bm25_hybrid import Index, Passage

from ..tables import markdown_table
from . import workloads

_SECONDS = 10
_WRITES_A_SECOND = 10


def run(folder: Path) -> str:
    rows = []
    context = multiprocessing.get_context("spawn")
    for language in workloads.SETS:
        workload = workloads.load(folder, language, 12_000, questions=500)
        questions = [question for each in workload.questions.values() for question in each]
        with (
            tempfile.TemporaryDirectory() as scratch,
            Index(path := Path(scratch, "kb.db")) as index,
        ):
            index.upsert(Passage(str(at), text) for at, text in enumerate(workload.texts))
            for cache_mb, is_written in product((None, 64), (False, True)):
                ready, results = context.Barrier(3), context.Queue()
                workers = [
                    context.Process(
                        target=_search, args=(path, cache_mb, questions, seed, ready, results)
                    )
                    for seed in range(2)
                ]
                for worker in workers:
                    worker.start()
                ready.wait()
                writes = _write(index, workload.texts) if is_written else 0
                seconds = np.concatenate([results.get() for _ in workers])
                for worker in workers:
                    worker.join()
                rate, p99 = len(seconds) / _SECONDS, np.percentile(seconds, 99) * 1000
                name = f"{language}, cache_mb={cache_mb}"
                rows.append([name, f"{writes / _SECONDS:.0f}", f"{rate:,.0f}", f"{p99:.1f}"])
    return markdown_table(["Top 5", "Upserts a second", "Searches a second", "P99 ms"], rows)


def _search(
    path: Path, cache_mb: float | None, questions: list[str], seed: int, ready: Any, results: Any
) -> None:
    index, seconds = Index(path, cache_mb=cache_mb), []
    random.Random(seed).shuffle(questions)
    ready.wait()
    end = time.perf_counter() + _SECONDS
    for question in cycle(questions):
        if (started := time.perf_counter()) > end:
            break
        index.search(question)
        seconds.append(time.perf_counter() - started)
    results.put(seconds)


def _write(index: Index, texts: list[str]) -> int:
    rng, count, started = random.Random(0), 0, time.perf_counter()
    while time.perf_counter() < started + _SECONDS:
        index.upsert([Passage(str(rng.randrange(len(texts))), rng.choice(texts))])
        count += 1
        time.sleep(max(started + count / _WRITES_A_SECOND - time.perf_counter(), 0))
    return count
