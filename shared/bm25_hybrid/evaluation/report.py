"""What `evaluate` returns."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from .. import checks
from ..display import Block, Displayable, Table, optional, shortened
from ..explain.report import Explanation
from .metrics import METRICS, title
from .replay import label_note

# Reports as JSON files.

FORMAT = 1
FilePath = str | os.PathLike[str]


def write(path: FilePath, data: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT} | data, ensure_ascii=False, indent=1)
    # A lone surrogate becomes the escape that JSON has for it.
    Path(path).write_text(text + "\n", "utf-8", "backslashreplace")


def read(path: FilePath) -> dict[str, Any]:
    try:
        data = json.loads(Path(path).read_bytes())
    except ValueError:
        data = None
    if not isinstance(data, dict) or "format" not in data:
        raise not_a_report(path)
    if data["format"] != FORMAT:
        raise ValueError(f"{path} has format {data['format']!r}. Upgrade bm25-hybrid to read it.")
    return data


def not_a_report(path: FilePath) -> ValueError:
    return ValueError(f"{path} is not a report. Make one with retriever.evaluate(...).save(path).")


_COLUMNS = (*METRICS, "found")
_MOST_SHOWN = 5
Figures = dict[str, dict[str, float]]
"""By system, then by metric."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """What one system returned for one question."""

    ids: list[str]
    labels: list[str | None]
    """The label that each hit meets."""
    metrics: dict[str, float]

    @property
    def rank(self) -> int | None:
        """Of the first relevant hit."""
        return next((at for at, label in enumerate(self.labels, 1) if label), None)


@dataclass(frozen=True, slots=True)
class QuestionResult:
    text: str
    id: str | None
    kind: str
    relevant: dict[str, float]
    example: str = field(repr=False)
    """The id of a passage that meets the best label, which may itself name a source."""
    outcomes: dict[str, Outcome] = field(repr=False)
    _explain: Callable[[str, str | None], Explanation] | None = field(
        default=None, repr=False, compare=False
    )

    @property
    def expected(self) -> str:
        """The relevant passage that the hybrid ranked furthest below another system."""
        hybrid = self.outcomes["hybrid"].labels
        drops = [
            ((hybrid.index(label) if label in hybrid else len(each.ids)) - at, id)
            for each in self.outcomes.values()
            for at, (id, label) in enumerate(zip(each.ids, each.labels, strict=True))
            if label
        ]
        return max(drops, key=lambda each: each[0])[1] if drops else self.example

    def explain(self) -> Explanation:
        """Search again, and say what became of the `expected` passage."""
        if self._explain is None:
            raise TypeError(
                "A loaded report has no retriever. "
                f"Call retriever.explain({self.text!r}, expected={self.expected!r})."
            )
        return self._explain(self.text, self.expected)

    def to_dict(self) -> dict[str, Any]:
        outcomes = {name: asdict(each) for name, each in self.outcomes.items()}
        own = {name: getattr(self, name) for name in ("text", "id", "kind", "relevant", "example")}
        return own | {"outcomes": outcomes}


@dataclass(frozen=True, slots=True, repr=False)
class Evaluation(Displayable):
    """Print it, display it in a notebook, or read `metrics["hybrid"]["ndcg"]`."""

    k: int
    settings: dict[str, Any]
    questions: list[QuestionResult]
    """Those that were scored: answerable, with a known label."""
    unknown: list[str]
    """Labels that name nothing that the retriever can see. They are left out."""
    unseen: list[str]
    """Where there is no index: labels that no search returned. They count as misses."""
    skipped: list[str]
    """Questions that have only unknown labels."""
    refused: int
    """How many answerable questions `min_strength` refused."""
    unanswerable: dict[str, bool]
    """For each such question, whether the hybrid returned nothing."""

    @property
    def metrics(self) -> Figures:
        return _means(self.questions)

    @property
    def by_kind(self) -> dict[str, Figures]:
        return {kind: _means(group) for kind, group in self._kinds().items()}

    @property
    def worse(self) -> list[QuestionResult]:
        """The questions on which the hybrid is below the vectors alone, worst first."""
        return self.worse_than("vectors")

    def worse_than(self, system: str) -> list[QuestionResult]:
        checks.choice("system", system, list(self.questions[0].outcomes))

        def gain(each: QuestionResult) -> float:
            return each.outcomes["hybrid"].metrics["ndcg"] - each.outcomes[system].metrics["ndcg"]

        return sorted((each for each in self.questions if gain(each) < -1e-9), key=gain)

    def to_pandas(self, by: str = "system") -> Any:
        """A row for each system; with "kind" or "question", for each of those and each system."""
        checks.choice("by", by, ("system", "kind", "question"))
        frame = optional("pandas").DataFrame(
            {"question": each.text, "kind": each.kind, "system": name} | outcome.metrics
            for each in self.questions
            for name, outcome in each.outcomes.items()
        )
        keys = ["kind", "system"] if by == "kind" else "system"
        return frame if by == "question" else frame.groupby(keys, sort=False)[list(_COLUMNS)].mean()

    def to_dict(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in self.__dataclass_fields__}
        questions = [each.to_dict() for each in own.pop("questions")]
        return own | {"metrics": self.metrics, "by_kind": self.by_kind, "questions": questions}

    def save(self, path: FilePath) -> None:
        write(path, self.to_dict())

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Of a saved `Tuning`, the evaluation with its settings."""
        data = read(path)
        try:
            data = data.get("after", data)
            questions = [
                QuestionResult(
                    **each | {"outcomes": {n: Outcome(**o) for n, o in each["outcomes"].items()}}
                )
                for each in data["questions"]
            ]
            own: dict[str, Any] = {name: data[name] for name in cls.__dataclass_fields__}
            own["questions"] = questions
            return cls(**own)
        except (KeyError, TypeError, AttributeError):
            raise not_a_report(path) from None

    def label_notes(self) -> list[str]:
        notes = [label_note(self.unknown, self.unseen)] if self.unknown or self.unseen else []
        if self.skipped:
            notes.append(f"Questions left out, having no known id: {len(self.skipped)}.")
        return notes

    def _notes(self) -> list[str]:
        """What the figures do not show."""
        notes = self.label_notes()
        if "bm25" not in self.questions[0].outcomes:
            notes.append("This retriever has no index, so BM25 only re-ranks and cannot run alone.")
        if self.unanswerable or self.refused:
            notes.append(
                f"Refused {sum(self.unanswerable.values())} of {len(self.unanswerable)} "
                f"unanswerable questions, and {self.refused} of {len(self.questions)} answerable."
            )
        return notes

    def _kinds(self) -> dict[str, list[QuestionResult]]:
        groups: dict[str, list[QuestionResult]] = {}
        for each in self.questions:
            groups.setdefault(each.kind, []).append(each)
        return dict(sorted(groups.items()))

    def _blocks(self) -> list[Block]:
        metrics, kinds = self.metrics, self._kinds()
        header = [f"{len(self.questions)} questions", *(title(each, self.k) for each in _COLUMNS)]
        rows = [[name, *(f"{of[each]:.3f}" for each in _COLUMNS)] for name, of in metrics.items()]
        blocks: list[Block] = [Table(header, rows)]
        if len(kinds) > 1:
            rows = [
                [kind, str(len(group)), *(f"{of['ndcg']:.3f}" for of in _means(group).values())]
                for kind, group in kinds.items()
            ]
            blocks.append(Table([f"nDCG@{self.k} by kind", "Questions", *metrics], rows))
        if worse := self.worse:
            rows = [
                [f"[{at}] {shortened(each.text)}"]
                + [str(outcome.rank or "-") for outcome in each.outcomes.values()]
                for at, each in enumerate(worse[:_MOST_SHOWN])
            ]
            blocks += [
                f"Worse than with vectors alone: {len(worse)}. To see why: .worse[0].explain()",
                Table(["Rank of the first answer", *metrics], rows),
            ]
        return [*blocks, *self._notes()]


def _means(questions: Sequence[QuestionResult]) -> Figures:
    return {
        name: {m: fmean(each.outcomes[name].metrics[m] for each in questions) for m in _COLUMNS}
        for name in questions[0].outcomes
    }
