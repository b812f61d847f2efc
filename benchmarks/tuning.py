"""What tuning on 50 questions gains on the rest: python -m benchmarks.tuning FOLDER [SET ...]

Each set is swept once. Every draw then hands its rows to the function that `tune` decides with.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from time import process_time

import numpy as np

from bm25_hybrid import read_questions
from bm25_hybrid.evaluation import replay
from bm25_hybrid.evaluation.tune import (
    CONFIDENCE,
    GRID,
    decide,
    make_grid,
    sweep,
    without_idle_fields,
)
from bm25_hybrid.hybrid.calls import Question
from bm25_hybrid.hybrid.pipeline import Pipeline
from langchain_bm25_hybrid import HybridRetriever

from .beir import find_sets, is_labelled, read_set
from .stores import Stores
from .tables import markdown_table

DRAWS = 40
# One setting that suits the sets, and one that does not: the weight that many tutorials give.
STARTS = (0.3, 0.7)


def sets_with_vectors(description: str | None) -> list[Path]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="of BEIR-layout sets, each with vectors.npz")
    parser.add_argument("sets", nargs="*")
    arguments = parser.parse_args()
    found = find_sets(arguments.folder, arguments.sets)
    return [each for each in found if is_labelled(each) and (each / "vectors.npz").is_file()]


def recorded(folder: Path, fetch_k: int) -> tuple[Pipeline, replay.RecordedRun]:
    pipeline = HybridRetriever.from_vectorstore(Stores(read_set(folder)).langchain, k=10).pipeline
    wide = pipeline.with_options(fetch_k=fetch_k)
    return pipeline, replay.record(wide, read_questions(folder), lambda q: Question(q, {}), None)


def draws(table: np.ndarray, tried: list[dict], texts: list[str], size: int) -> Iterator[tuple]:
    """For each draw: whether the settings changed, the gain on the rest, and the plain best's."""
    random = np.random.default_rng(0)
    for _ in range(DRAWS):
        labelled, rest = np.split(random.permutation(len(table)), [size])
        best, _, (low, _) = decide(table[labelled], tried, [texts[n] for n in labelled], CONFIDENCE)
        gains = table[rest].mean(0) - table[rest, 0].mean()
        yield low > 0, gains[best if low > 0 else 0], gains[table[labelled].mean(0).argmax()]


def main() -> None:
    rows: dict[float, dict[str, list[float]]] = {start: {} for start in STARTS}
    for folder in sets_with_vectors(__doc__):
        pipeline, run = recorded(folder, max(GRID["fetch_k"]))
        plan = without_idle_fields(make_grid(pipeline, None), run)
        started = process_time()
        table, tried = sweep(pipeline, run, plan, "ndcg"), plan.settings()
        print(f"{folder.name}: swept in {process_time() - started:.0f} s of CPU", flush=True)
        texts = [case.labelled.text for case in run.answerable]
        for start, by_set in rows.items():
            first = tried.index(tried[0] | {"vector_weight": start})
            order = [first, *(at for at in range(len(tried)) if at != first)]
            own, settings = table[:, order], [tried[at] for at in order]
            changed, gain, plain = np.array(list(draws(own, settings, texts, 50))).T
            best_possible = own.mean(0).max() - own[:, 0].mean()
            by_set[folder.name] = [
                *(own[:, 0].mean(), changed.mean(), gain.mean(), gain.min()),
                *(plain.mean(), plain.min(), best_possible),
            ]
    header = ["Set", "nDCG@10", "Changed", "Gain", "Worst", "Plain best", "Its worst", "Hindsight"]
    for start, by_set in rows.items():
        by_set["Mean"] = np.mean(list(by_set.values()), axis=0).tolist()
        cells = [
            [name, f"{now:.3f}", f"{changed:.0%}", *(f"{each:+.3f}" for each in gains)]
            for name, (now, changed, *gains) in by_set.items()
        ]
        print(f"\nFrom vector_weight={start}\n\n{markdown_table(header, cells)}")


if __name__ == "__main__":
    main()
