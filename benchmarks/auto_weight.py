"""Can the weight be chosen without labels? python -m benchmarks.auto_weight FOLDER [SET ...]

Each rule is fitted on all the sets but one, and scored on that one.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bm25_hybrid import has_identifier
from bm25_hybrid.evaluation import sweep
from bm25_hybrid.hybrid.candidates import Candidates

from .tables import markdown_table
from .tuning import recorded, sets_with_vectors

WEIGHTS = [n / 10 for n in range(11)]
DEFAULT = WEIGHTS.index(0.3)


class Measured(NamedTuple):
    signals: np.ndarray
    """By question and signal."""
    ndcg: np.ndarray
    """By question and weight."""
    has_identifier: np.ndarray


Chooser = Callable[[list[Measured], np.ndarray], np.ndarray]
"""From the other sets and this one's signals to a position in WEIGHTS for each question."""


def signals(found: Candidates) -> list[float]:
    """All that a search knows, on scales that do not depend on the store's metric."""
    vector = [hit.passage.id for hit in found.fetched.hits]
    keyword = [passage.id for passage in found.keyword.passages]
    result = found.result()
    return [
        min(result.strength, 1.5),
        min(len(result.missing), 5),
        len(keyword) / 50,
        *_spread([hit.score for hit in found.fetched.hits]),
        *_spread([found.keyword.scores[id] for id in keyword]),
        len({*vector[:10]} & {*keyword[:10]}) / 10,
        len({*vector} & {*keyword}) / 50,
        _backing(vector, keyword),
        _backing(keyword, vector),
    ]


def _spread(scores: list[float]) -> list[float]:
    """How far the first stands above the second, the tenth and the mean, as shares of the range."""
    if len(scores) < 2 or scores[0] == scores[-1]:
        return [float(len(scores) == 1)] * 3
    below = [scores[1], scores[:10][-1], np.mean(scores)]
    return [(scores[0] - each) / (scores[0] - scores[-1]) for each in below]


def _backing(one: list[str], other: list[str]) -> float:
    """The reciprocal rank that the other side gives this one's first."""
    return 1 / (other.index(one[0]) + 1) if one and one[0] in other else 0.0


def measured(folder: Path) -> Measured:
    pipeline, run = recorded(folder, 50)
    table = sweep.sweep(pipeline, run, sweep.Grid([{}], [{}], WEIGHTS), "ndcg")
    return Measured(
        np.array([signals(case.searched(pipeline)) for case in run.answerable]),
        table,
        np.array([has_identifier(case.labelled.text) for case in run.answerable]),
    )


def _pooled(sets: list[Measured], own: np.ndarray) -> tuple[np.ndarray, ...]:
    """Standardised signals, gains over the default, and shares that weigh each set alike."""
    known = np.vstack([each.signals for each in sets])
    gains = np.vstack([each.ndcg - each.ndcg[:, [DEFAULT]] for each in sets])
    shares = np.concatenate([np.full(len(each.ndcg), 1 / len(each.ndcg)) for each in sets])
    mean, spread = known.mean(0), known.std(0) + 1e-9
    return (known - mean) / spread, gains, shares / len(sets), (own - mean) / spread


def one_threshold(sets: list[Measured], own: np.ndarray) -> np.ndarray:
    """One weight below a cut in one signal, and another above it."""
    known, gains, shares, own = _pooled(sets, own)
    splits = []
    for signal, values in enumerate(known.T):
        for cut in np.quantile(values, np.linspace(0.05, 0.95, 19)):
            low, high = ((shares * side) @ gains for side in (values < cut, values >= cut))
            splits.append((low.max() + high.max(), signal, cut, low.argmax(), high.argmax()))
    _, signal, cut, below, above = max(splits)
    return np.where(own[:, signal] < cut, below, above)


def ridge(sets: list[Measured], own: np.ndarray, averaged: bool = False) -> np.ndarray:
    """Predict each weight's gain. `averaged` picks one weight from a whole set's questions."""
    known, gains, shares, own = _pooled(sets, own)
    known, own = (np.column_stack([each, np.ones(len(each))]) for each in (known, own))
    weighed = known.T * shares
    predicted = own @ np.linalg.solve(weighed @ known + 0.1 * np.eye(len(weighed)), weighed @ gains)
    return np.full(len(own), predicted.mean(0).argmax()) if averaged else predicted.argmax(1)


def neighbours(sets: list[Measured], own: np.ndarray) -> np.ndarray:
    """The best weight for the 200 questions with the most similar signals."""
    known, gains, shares, own = _pooled(sets, own)
    nearest = (np.argsort(((known - each) ** 2).sum(1))[:200] for each in own)
    return np.array([(shares[rows] @ gains[rows]).argmax() for rows in nearest])


CHOOSERS: dict[str, Chooser] = {
    "Threshold": one_threshold,
    "Ridge": ridge,
    "Ridge, a set": partial(ridge, averaged=True),
    "Neighbours": neighbours,
}


def main() -> None:
    sets = {folder.name: measured(folder) for folder in sets_with_vectors(__doc__)}
    if len(sets) < 2:
        raise SystemExit("Leaving one set out needs at least two sets with vectors.npz.")
    rows = {}
    for name, own in sets.items():
        others = [each for each in sets.values() if each is not own]
        choices = [choose(others, own.signals) for choose in CHOOSERS.values()]
        choices.append(np.where(own.has_identifier, DEFAULT, len(WEIGHTS) - 1))
        scores = [own.ndcg[np.arange(len(own.ndcg)), each].mean() for each in choices]
        rows[name] = [own.ndcg[:, DEFAULT].mean(), *scores, own.ndcg.mean(0).max()]
    rows["Mean"] = means = np.mean(list(rows.values()), axis=0).tolist()
    cells = [[name, *(f"{each:.4f}" for each in row)] for name, row in rows.items()]
    closed = [(each - means[0]) / ((means[-1] - means[0]) or np.inf) for each in means]
    cells.append(["Distance closed", *(f"{each:.0%}" for each in closed)])
    print(markdown_table(["nDCG@10", "Default", *CHOOSERS, "ByIdentifier", "Hindsight"], cells))


if __name__ == "__main__":
    main()
