"""Ask the vector side each question once, and search with its answers as often as needed."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..hybrid import driver, search
from ..hybrid.candidates import Candidates
from ..hybrid.pipeline import Pipeline
from ..hybrid.recording import Recording
from ..hybrid.search import Question
from ..passage import Passage
from ..progress import progress
from .labels import DEFAULT_KEYS, Keys, known_labels, names_of
from .questions import LabelledQuestion

Ask = Callable[[str], Question]
"""How an adapter makes a question of a text."""


class UnknownIdWarning(UserWarning):
    """Some labels name nothing that the retriever can see."""


class Case(NamedTuple):
    labelled: LabelledQuestion
    question: Question
    """With its recording."""
    grades: dict[str, float]
    """The labels that count."""

    def searched(self, pipeline: Pipeline, confirm_all: bool = False) -> Candidates:
        return driver.run(search.gather(pipeline, self.question, confirm_all))


@dataclass(frozen=True, slots=True)
class Run:
    answerable: list[Case]
    unanswerable: list[Case]
    source_keys: Keys
    examples: dict[str, str]
    """For each known label, the id of a passage that meets it."""
    unknown: list[str]
    """Labels that were left out."""
    unseen: list[str]
    """With no index to check them against: labels that no vector search returned."""
    skipped: list[str]
    """Questions with only unknown labels."""


def strict(pipeline: Pipeline) -> Pipeline:
    """The pipeline for a measurement: an outage raises, and production metrics hear nothing."""
    if pipeline.source is None:
        raise TypeError(
            "evaluate and tune compare BM25 with vectors, and this retriever has none. "
            "Use a HybridRetriever; its report has a row for BM25 alone."
        )
    return pipeline.confined().with_options(
        on_vector_error="raise", allow_unconfirmed=False, observer=None, refresh=False
    )


def record(
    pipeline: Pipeline, questions: Sequence[LabelledQuestion], ask: Ask, source_key: str | None
) -> Run:
    if source_key is not None and not (isinstance(source_key, str) and source_key):
        raise TypeError(f"source_key must be a metadata key, not {source_key!r}.")
    # That key alone, or the passage with the id "7" would pass for page 7.
    keys = (source_key,) if source_key else DEFAULT_KEYS
    labels = dict.fromkeys(label for each in questions for label in each.relevant)
    if not labels:
        raise ValueError(
            "Every question is unanswerable. Label some with the ids that answer them."
        )
    looked_up: dict[str, Passage | None] = {}
    known = known_labels(pipeline, labels, keys, looked_up) if pipeline.has_index else {}

    asked: dict[str, Question] = {}
    seen: dict[str, Passage] = {}
    texts = dict.fromkeys(each.text for each in questions)
    with progress("Searching", len(texts), " questions") as advance:
        for text in texts:
            question = ask(text)
            try:
                fetched = driver.run(search.record(pipeline, question))
            except Exception as error:
                error.add_note(
                    f"The vector side failed on question {len(asked) + 1} of {len(texts)}. "
                    "Falling back to BM25 would skew the figures, so the run stopped."
                )
                raise
            # One object for each passage, or memory would grow with questions times fetch_k.
            for at, hit in enumerate(fetched.hits):
                if (earlier := seen.setdefault(hit.passage.id, hit.passage)) == hit.passage:
                    fetched.hits[at] = hit._replace(passage=earlier)
            asked[text] = question._replace(recording=Recording(fetched, looked_up))
            advance(1)
    # The store may hold what the index lacks.
    known = {name: each.id for each in seen.values() for name in names_of(each, keys)} | known
    missing = [label for label in labels if label not in known]
    if len(missing) == len(labels):
        raise ValueError(_none_known(missing[0], next(iter(seen), None), keys))
    unknown, unseen = (missing, []) if pipeline.has_index else ([], missing)
    if missing:
        warnings.warn(label_note(unknown, unseen), UnknownIdWarning, stacklevel=4)

    left_out = set(unknown)
    cases = [
        Case(each, asked[each.text], {i: g for i, g in each.relevant.items() if i not in left_out})
        for each in questions
    ]
    return Run(
        [case for case in cases if case.grades],
        [case for case in cases if not case.labelled.relevant],
        keys,
        known,
        unknown,
        unseen,
        [case.labelled.text for case in cases if case.labelled.relevant and not case.grades],
    )


def label_note(unknown: Sequence[str], unseen: Sequence[str]) -> str:
    ids = unknown or unseen
    listed = ", ".join(map(repr, ids[:5])) + (f" and {len(ids) - 5} more" if ids[5:] else "")
    if unknown:
        return f"Unknown ids, left out: {listed}. Correct the labels, or sync the index."
    return (
        f"No search returned {listed}. With no index to check such ids against, they count as "
        "misses: make sure that they exist."
    )


def _none_known(label: str, example: str | None, keys: Keys) -> str:
    ids = f"Passages have ids like {example!r}." if example else "The vector side found nothing."
    return (
        f"No label, such as {label!r}, is the {' or '.join(key or 'id' for key in keys)} of a "
        f"passage that this retriever can see. {ids} Check the filter, or name the metadata key "
        "that the labels refer to with source_key=."
    )
