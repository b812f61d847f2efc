"""The sweep as a figure."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from ..display import optional
from .settings import described

Row = Mapping[str, Any]
_SEARCH = ("fetch_k", "k1", "b", "fields")


def sweep_figure(rows: Sequence[Row], changes: Row, metric: str, name: str) -> Any:
    """Two cuts through the sweep, both at the chosen settings."""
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
    others.plot([values[each] for each in ordered], ordered, "o")
    others.axvline(like(*chosen)[0][metric], color="grey", linewidth=1)
    others.set(xlabel=name)
    others.locator_params(axis="x", nbins=4)
    others.set_title("Other changes", loc="left")
    for axes in (weights, others):
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure


def _difference(row: Row, chosen: Row) -> str:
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
