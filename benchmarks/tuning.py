"""What tuning on 50 questions gains on the rest: python -m benchmarks.tuning FOLDER [SET ...]

Each set is ranked once under every setting. Every draw then has its pools labelled by `tune`'s own
judging, and hands the figures to the function that `tune` decides with.
"""

import argparse
import io
import random
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from bm25_hybrid import read_questions
from bm25_hybrid.evaluation import replay, tune
from bm25_hybrid.evaluation.judging import Judge
from bm25_hybrid.evaluation.metrics import measure
from bm25_hybrid.evaluation.report import pooled
from bm25_hybrid.hybrid.calls import Question
from examples.embeddings import CrossEncoder
from langchain_bm25_hybrid import HybridRetriever

from .beir import find_sets, is_labelled, read_set
from .stores import Stores
from .tables import markdown_table

ASKED = 50
MOST_QUESTIONS = 600
Scorer = Callable[[str, list[str]], list[float]]


class Trial:
    """One set, with each setting's ranking of each question and its true nDCG."""

    def __init__(self, folder: Path, k: int, asked_from: int) -> None:
        data, self.k = read_set(folder), k
        pipeline = HybridRetriever.from_vectorstore(Stores(data).langchain, k=10).pipeline
        questions = [question for question in read_questions(folder) if question.relevant]
        random.Random(0).shuffle(questions)
        wide = pipeline.with_options(fetch_k=max(tune.GRID["fetch_k"]))
        run = replay.record(wide, questions[:MOST_QUESTIONS], lambda text: Question(text, {}), None)
        grid = tune.without_idle_fields(tune.make_grid(pipeline, None), run)
        self.answers = {
            (case.labelled.text, data.passages[id]) for case in run.answerable for id in case.grades
        }
        self.run = replace(run, answerable=run.answerable[:asked_from])
        self.pools = pooled(pipeline.with_options(k=k), self.run)
        truth: list[list] = [[] for _ in run.answerable]
        tops: list[list[list[int]]] = [[] for _ in self.pools]
        for row, rankings in tune.ranked(pipeline, run, grid):
            truth[row].extend(rankings.measured("ndcg"))
            if row < asked_from:
                chosen = rankings.add_to(self.pools[row], k)
                places = {id: place for place, id in enumerate(self.pools[row].passages)}
                known = [places.get(passage.id) for passage in rankings.passages]
                tops[row] += ([known[n] for n in top] + [-1] * (k - len(top)) for top in chosen)
        self.tried, self.truth, self.tops = grid.settings(), np.array(truth), np.array(tops)

    def erring(self, rate: float) -> Scorer:
        """A judge that gives the true labels, but the opposite for this share of the pairs."""

        def judge(query: str, texts: list[str]) -> list[float]:
            return [((query, text) in self.answers) != (chance.random() < rate) for text in texts]

        chance = random.Random(0)
        return judge

    def gains(self, judge: Scorer | None, draws: int) -> Iterator[float]:
        """For each draw, the true gain on the other questions. No judge means the true labels."""
        chance = np.random.default_rng(0)
        for _ in range(draws):
            rows = chance.permutation(len(self.pools))[:ASKED]
            run = replace(self.run, answerable=[self.run.answerable[row] for row in rows])
            table = self.truth[rows]
            if judge:
                run, table = self._judged(judge, run, rows)
            texts = [case.labelled.text for case in run.answerable]
            best, _, _ = tune.decide(table, self.tried, texts, tune.CONFIDENCE, run.is_credible)
            rest = np.delete(self.truth, rows, axis=0).mean(0)
            yield rest[best] - rest[0]

    def _judged(self, judge: Scorer, run: replay.RecordedRun, rows: np.ndarray) -> tuple:
        row_of = {id(case.labelled): row for case, row in zip(run.answerable, rows, strict=True)}
        with redirect_stderr(io.StringIO()):
            run = Judge(judge, None, 1, None).label(run, [self.pools[row] for row in rows])
        table = []
        for case in run.answerable:
            row = row_of[id(case.labelled)]
            met = replay.labels_met(self.pools[row].passages.values(), case, (None,))
            grades = list(case.grades.values())
            table.append(measure(np.append(met, -1)[self.tops[row]], grades, self.k)["ndcg"])
        return run, np.array(table)


def remembering(model: Scorer) -> Scorer:
    """The model, asked about each pair once over all the draws, and alone to save padding."""
    score = cache(lambda query, text: model(query, [text])[0])
    return lambda query, texts: [score(query, text) for text in texts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of BEIR-layout sets, each with vectors.npz")
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--k", type=int, default=10, help="to tune at; the score is nDCG@10")
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--judge", help="a cross-encoder, in place of the simulated judges")
    arguments = parser.parse_args()
    model = arguments.judge and remembering(CrossEncoder(arguments.judge))
    names = [arguments.judge] if model else ["True labels", "A tenth wrong", "Random"]
    rows = []
    for folder in find_sets(arguments.folder, arguments.sets):
        if not (is_labelled(folder) and (folder / "vectors.npz").is_file()):
            continue
        # A real judge is slow, so its draws come from fewer questions.
        trial = Trial(folder, arguments.k, 2 * ASKED if model else MOST_QUESTIONS)
        means = trial.truth.mean(0)
        vectors = means[trial.tried.index(trial.tried[0] | {"vector_weight": 1})]
        pairs = np.mean([len(pool.passages) for pool in trial.pools])
        rows.append([folder.name, f"{pairs:.0f}", f"{vectors:.3f}", f"{means[0]:.3f}"])
        for judge in [model] if model else [None, trial.erring(0.1), trial.erring(0.5)]:
            gains = list(trial.gains(judge, arguments.draws))
            rows[-1].append(f"{np.mean(gains):+.3f} ({min(gains):+.3f})")
        print(*rows[-1], flush=True)
    print("\nThe mean gain, and the worst draw's\n")
    print(markdown_table(["Set", "Pairs a question", "Vectors", "Default", *names], rows))


if __name__ == "__main__":
    main()
