"""A labelled question, and the ways of writing its labels."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from .. import checks

# Names for the keys of a record and the columns of a sheet, ours first.
NAMES = {
    "question": ("question", "questions", "query", "问题", "問題", "查询"),
    "relevant": (
        *("relevant", "relevant_id", "relevant_ids", "relevant_docs", "expected", "expected_ids"),
        *("passage_id", "doc_id", "source", "相关文档", "文档", "来源"),
    ),
    "kind": ("kind", "category", "类型", "类别"),
    "grade": ("grade", "relevance", "score", "相关度"),
}


@dataclass(frozen=True, slots=True, init=False)
class LabelledQuestion:
    """A question and what answers it.

    Args:
        relevant: ids of passages or of source documents: one, a list, or a mapping to grades.
            With none above grade 0, the question is unanswerable.
        kind: any label to group the results by.
        id: tells questions with the same text apart.
    """

    text: str
    relevant: dict[str, float]
    kind: str | None
    id: str | None

    def __init__(
        self, text: str, relevant: Any, kind: str | None = None, id: str | None = None
    ) -> None:
        if not checks.query(text).strip():
            raise ValueError("A question is blank. Write it in, or remove it.")
        object.__setattr__(self, "text", text)
        object.__setattr__(self, "relevant", _grades(text, relevant))
        object.__setattr__(self, "kind", None if kind in (None, "") else str(kind))
        object.__setattr__(self, "id", None if id is None else str(id))


def role_of(name: object) -> str | None:
    """Which of `NAMES` a key or a heading is, however it is capitalised and spaced."""
    plain = "_".join(str(name).casefold().replace("-", " ").split())
    return next((role for role, names in NAMES.items() if plain in names), None)


def columns_of(names: Iterable[Any]) -> dict[str, int]:
    """Where each role stands. Our own name wins, so that `source` can be a note beside it."""
    found: dict[str, list[tuple[int, str]]] = {}
    for at, name in enumerate(names):
        if role := role_of(name):
            found.setdefault(role, []).append((at, str(name).strip()))
    for role, places in found.items():
        own = [each for each in places if each[1].casefold() == role] or places
        if len(own) > 1:
            both = " and ".join(repr(name) for _, name in own)
            raise ValueError(f"{both} could each be {role!r}. Give only one of them that name.")
        found[role] = own
    return {role: places[0][0] for role, places in found.items()}


def from_record(record: object) -> LabelledQuestion:
    if isinstance(record, LabelledQuestion):
        return record
    if isinstance(record, tuple | list) and len(record) in (2, 3):
        return LabelledQuestion(*record)
    if isinstance(record, Mapping):
        values = list(record.values())
        given = {role: values[at] for role, at in columns_of(record).items()}
        if "question" in given and "relevant" in given:
            labels = given["relevant"]
            if "grade" in given and not isinstance(labels, Mapping):
                labels = dict.fromkeys(_grades(given["question"], labels), given["grade"])
            return LabelledQuestion(given["question"], labels, given.get("kind"), record.get("id"))
    raise ValueError(
        f'A question must look like {{"question": "...", "relevant": ["a1"]}}, not {record!r:.200}.'
    )


def merged(questions: Iterable[LabelledQuestion]) -> list[LabelledQuestion]:
    """Rows that repeat a question add their labels to it."""
    joined: dict[tuple[str | None, str], LabelledQuestion] = {}
    for each in questions:
        if earlier := joined.get((each.id, each.text)):
            if earlier.kind and each.kind and earlier.kind != each.kind:
                raise ValueError(
                    f"{each.text!r} is of kind {earlier.kind!r} and {each.kind!r}. Keep one."
                )
            both = [*earlier.relevant.items(), *each.relevant.items()]
            highest = dict(sorted(both, key=lambda label: label[1]))
            each = LabelledQuestion(each.text, highest, earlier.kind or each.kind, each.id)
        joined[each.id, each.text] = each
    return list(joined.values())


def _grades(text: str, relevant: Any) -> dict[str, float]:
    if not isinstance(relevant, Mapping):
        is_one = isinstance(relevant, str | bytes) or not isinstance(relevant, Iterable)
        pairs = [(id, 1) for id in ([relevant] if is_one else relevant)]
    else:
        pairs = list(relevant.items())
    for id, grade in pairs:
        if isinstance(id, bool) or not isinstance(id, str | Integral) or id == "":
            raise ValueError(
                f"{text!r} has the label {id!r:.80}. Give ids, or [] for an unanswerable question."
            )
        if not isinstance(grade, Real) or not math.isfinite(grade):
            raise ValueError(f"{text!r} grades {id!r} as {grade!r}. A grade is a number.")
    return {str(id): float(grade) for id, grade in pairs if grade > 0}
