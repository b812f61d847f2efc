"""The report that `tune` returns, and its figure."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from ..display import Block, Displayable, Table, optional
from . import report
from .metrics import METRICS, title
from .replay import described
from .report import Evaluation, Figures
from .settings import save_settings
from .thresholds import Threshold, ThresholdPair

Row = Mapping[str, Any]
_SEARCH = ("fetch_k", "k1", "b", "fields")


@dataclass(frozen=True, slots=True, repr=False)
class Tuning(Displayable):
    """The settings that a sweep recommends, with the evidence for them."""

    settings: dict[str, Any]
    """The changes, for `retriever.with_options(**settings)`. Empty if none should be made."""
    metric: str
    gain: float
    """The gain in `metric`, on questions that had no say in the choice."""
    interval: tuple[float, float]
    confidence: float
    switch_off: Literal["vectors", "bm25"] | None
    threshold: Threshold | None
    """A `min_strength` to use alone. It is not among `settings`, as the application decides."""
    before: Evaluation
    after: Evaluation
    """The evaluation with `settings`. It uses the questions that chose them, so it flatters."""
    sweep: list[dict[str, Any]]
    """Each setting tried, with its mean `metric`. Those in force come first."""
    pair: ThresholdPair | None = None
    """A `min_strength` and a `min_similarity` to use together, with what they would refuse."""
    is_credible: bool = True
    """False if a judge's grades follow the rankings no more than random ones would."""

    @property
    def thresholds(self) -> dict[str, Any]:
        """The `pair`, for `retriever.with_options(**thresholds)`. Empty if none beats chance."""
        names = ("min_strength", "min_similarity") if self.pair else ()
        return {name: getattr(self.pair, name) for name in names}

    @property
    def min_strength(self) -> float | None:
        """The `min_strength` to use alone, or None if none helps."""
        return self.threshold.min_strength if self.threshold else None

    @property
    def advice(self) -> str:
        """What to do, in a sentence or two."""
        if not self.settings and not self.is_credible:
            return (
                "Keep the current settings: the judge's grades cannot be told from random ones. "
                "Try a stronger judge, or more questions."
            )
        if not self.settings:
            return "Keep the current settings: no other beat them by more than chance."
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.settings.items())
        lead = {
            "bm25": "Switch BM25 off: the vectors do as well or better alone. ",
            "vectors": "Switch the vectors off: BM25 does as well or better alone, and a "
            "BM25Retriever would save the embedding calls too. ",
            None: "",
        }
        return f"{lead[self.switch_off]}Use retriever.with_options({arguments})."

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each setting tried, best first."""
        frame = optional("pandas").DataFrame(self.sweep)
        return frame.sort_values(self.metric, ascending=False, kind="stable")

    def plot(self) -> Any:
        """A Matplotlib figure of the sweep."""
        name = title(self.metric, self.before.k)
        return sweep_figure(self.sweep, self.settings, self.metric, name)

    def to_dict(self) -> dict[str, Any]:
        """The whole report, as values that JSON can hold."""
        return {
            "advice": self.advice,
            "settings": described(self.settings),
            "metric": self.metric,
            "gain": self.gain,
            "interval": list(self.interval),
            "confidence": self.confidence,
            "switch_off": self.switch_off,
            "threshold": self.threshold and asdict(self.threshold),
            "pair": self.pair and asdict(self.pair),
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
            "sweep": list(map(described, self.sweep)),
        }

    def save(self, path: report.FilePath) -> None:
        """Write the report to a JSON file, for `compare` and `Evaluation.load`."""
        report.write(path, self.to_dict())

    def save_settings(self, path: report.FilePath) -> None:
        """Write only the tuned settings to a JSON file, for `load_settings`."""
        save_settings(path, self.sweep[0], self.settings)

    def _blocks(self) -> list[Block]:
        before, k, (low, high) = self.before.metrics, self.before.k, self.interval
        shown: Figures = {name: before[name] for name in ("vectors", "bm25") if name in before}
        shown["current"] = before["hybrid"]
        if self.settings:
            shown["tuned"] = self.after.metrics["hybrid"]
        blocks: list[Block] = [
            self.advice,
            f"Tried {len(self.sweep)} settings. On held-out questions, tuning changed "
            f"{title(self.metric, k)} by {self.gain:+.3f} "
            f"({self.confidence:.0%} interval {low:+.3f} to {high:+.3f})."
            + (" A gain is likely, but not proven." if self.settings and low <= 0 else ""),
            Table(
                [f"All {len(self.before.questions)} questions", *(title(m, k) for m in METRICS)],
                [[name, *(f"{of[m]:.3f}" for m in METRICS)] for name, of in shown.items()],
            ),
        ]
        if pair := self.pair:
            blocks.append(
                f"Together, min_strength={pair.min_strength:g} and "
                f"min_similarity={pair.min_similarity:g} (.thresholds) would refuse about "
                f"{pair.unanswerable_refused:.0%} of unanswerable questions, and cost "
                f"{pair.answerable_refused:.0%} of answerable ones their answer."
            )
        if threshold := self.threshold:
            blocks.append(
                f"min_strength={threshold.min_strength:g} alone would refuse about "
                f"{threshold.unanswerable_refused:.0%} of unanswerable questions and "
                f"{threshold.answerable_refused:.0%} of answerable ones."
            )
        elif self.before.unanswerable:
            blocks.append(
                "No min_strength alone refuses these unanswerable questions without also "
                "refusing many answerable ones."
            )
        if "reranker" in self.before.settings:
            blocks.append("The sweep ran without the reranker; the table includes it.")
        if self.before.settings["min_strength"]:
            blocks.append("The sweep ran without min_strength; the table includes it.")
        if "min_similarity" in self.before.settings:
            blocks.append("The sweep ran without min_similarity; the table includes it.")
        return [*blocks, *self.after.label_notes()]


def sweep_figure(rows: Sequence[Row], changes: Row, metric: str, name: str) -> Any:
    """A figure of two cuts through the sweep, both at the chosen settings."""
    # Not pyplot, which would keep the figure for ever and show it twice in a notebook.
    figure = optional("matplotlib.figure").Figure(figsize=(10, 4), layout="constrained")
    figure._repr_png_ = lambda: _png(figure)
    weights, others = figure.subplots(1, 2, width_ratios=(3, 2))
    now = {key: value for key, value in rows[0].items() if key != metric}
    chosen = now | dict(changes)

    def like(*keys: str) -> list[Row]:
        return [row for row in rows if all(row[key] == chosen[key] for key in keys)]

    curves: dict[str, list[tuple[float, float]]] = {}
    for row in like(*_SEARCH):
        if not callable(row["vector_weight"]):
            label = f"rrf, k={row['rrf_k']:g}" if row["fusion"] == "rrf" else row["fusion"]
            curves.setdefault(label, []).append((row["vector_weight"], row[metric]))
    for label, points in curves.items():
        weights.plot(*zip(*sorted(points), strict=True), marker=".", label=label)
    marks = [("current", rows[0], "o"), *[("tuned", like(*chosen)[0], "*")] * bool(changes)]
    for label, row, marker in marks:
        if callable(row["vector_weight"]):
            weights.axhline(row[metric], color="black", linestyle=":", label=f"{label} (a rule)")
        else:
            style = {"color": "black", "fillstyle": "none", "markersize": 12, "label": label}
            weights.plot(row["vector_weight"], row[metric], marker, **style)
    weights.set(xlabel="vector_weight (0: BM25 alone, 1: vectors alone)", ylabel=name)
    weights.set_title("Weight and fusion", loc="left")
    weights.legend(frameon=False)

    shown = like("vector_weight", "fusion", "rrf_k")
    shown += [row for row in like("fusion", "rrf_k", *_SEARCH) if callable(row["vector_weight"])]
    values = {_difference(row, chosen): row[metric] for row in shown}
    ordered = sorted(values, key=values.__getitem__)
    others.plot([values[label] for label in ordered], ordered, "o")
    others.axvline(like(*chosen)[0][metric], color="grey", linewidth=1)
    others.set(xlabel=name)
    others.locator_params(axis="x", nbins=4)
    others.set_title("Other changes", loc="left")
    for axes in (weights, others):
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure


def _difference(row: Row, chosen: Row) -> str:
    """How a row's settings differ from the chosen ones, as an axis label."""
    changed = described({key: row[key] for key in chosen if row[key] != chosen[key]})
    if fields := changed.pop("fields", None):
        changed["field_weight"] = max(fields.values())
    parts = [
        value.replace("present=", "").replace("absent=", "")
        if isinstance(value, str)
        else f"{key}={value:g}"
        for key, value in changed.items()
    ]
    return ", ".join(parts) or "no change"


def _png(figure: Any) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png")
    return buffer.getvalue()
