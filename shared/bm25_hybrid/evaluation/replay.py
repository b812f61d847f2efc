"""Ask the vector side each question once, and search with its answers as often as needed."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..display import progress
from ..hybrid import calls, driver
from ..hybrid.calls import Question, Recording
from ..hybrid.options import ByIdentifier, Options
from ..hybrid.pipeline import Pipeline
from ..hybrid.search import Search
from ..passage import Passage
from ..stores.fetch import Fetched
from ..stores.mirror import admitted
from .metrics import UNJUDGED
from .questions import LabelledQuestion, ids_to_look_up, resolved
from .twins import wait

Ask = Callable[[str], Question]
"""How an adapter makes a question of a text."""
Keys = Sequence[str | None]
"""The metadata keys that labels refer to, the most specific first. None is the passage's id."""

DEFAULT_KEYS: Keys = (None, "source", "ref_doc_id", "file_path")

_SEARCH = ("vector_weight", "fusion", "rrf_k", "fetch_k", "candidates", "min_strength")
UNTHRESHOLDED: dict[str, Any] = {"reranker": None, "min_strength": 0.0, "min_similarity": None}
"""The options that leave a ranking as it was fused and chosen."""


def settings_of(pipeline: Pipeline) -> dict[str, Any]:
    """The settings that shape a ranking, under the names that `with_options` takes."""
    options, scoring = pipeline.options, pipeline.index._settings.scoring
    settings = {name: getattr(options, name) for name in _SEARCH}
    settings |= {"k1": scoring.k1, "b": scoring.b, "fields": dict(scoring.fields)}
    for name in ("min_similarity", "max_per_source", "diversity"):
        if getattr(options, name) != getattr(Options(), name):
            settings[name] = getattr(options, name)
    if options.reranker is not None:
        settings |= {"reranker": options.reranker, "rerank_k": options.rerank_k}
    return settings


def described(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as values that JSON can hold."""
    return {name: _described(value) for name, value in settings.items()}


def _described(value: Any) -> Any:
    if isinstance(value, ByIdentifier):
        return repr(ByIdentifier(_described(value.present), _described(value.absent)))
    if hasattr(value, "item"):  # A NumPy number.
        return value.item()
    if isinstance(value, str | int | float | dict):
        return value
    # Only the name: a client's repr may hold its key.
    return getattr(value, "__name__", type(value).__name__)


def names_of(passage: Passage, source_keys: Keys) -> Iterator[str]:
    """The labels that a passage would meet, the most specific first."""
    for key in source_keys:
        value = passage.id if key is None else passage.metadata.get(key)
        # Some stores return every number as a float.
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, str | int):
            yield str(value)


def labels_met(passages: Iterable[Passage], case: "Case", source_keys: Keys) -> NDArray[np.intp]:
    """For each passage, the position of the case's label that it meets, -1 or `UNJUDGED`."""
    places = {label: position for position, label in enumerate(case.grades)}
    places |= dict.fromkeys(case.unjudged, UNJUDGED)
    met = [
        next((places[name] for name in names_of(passage, source_keys) if name in places), -1)
        for passage in passages
    ]
    return np.array(met, dtype=np.intp)


def credited(
    places: Iterable[Sequence[int]], grades: Sequence[float]
) -> tuple[NDArray[np.intp], NDArray[np.intp], list[float]]:
    """The label that each hit meets, and the same ranking and its grades as `measure` takes them.

    `places` has the labels met by each hit and its copies. Labels that share a place count as one,
    with the best of their grades, since a search is right to show that text once.
    """
    met: list[int] = []
    earned: set[int] = set()
    merged: set[int] = set()
    for labels in places:
        known = [label for label in dict.fromkeys(labels) if label >= 0]
        new = sorted((n for n in known if n not in earned), key=lambda label: -grades[label])
        met.append((new or known or labels)[0])
        earned.update(new)
        merged.update(new[1:])
    kept = [label for label in range(len(grades)) if label not in merged]
    renumbered = [kept.index(label) if label in kept else min(label, -1) for label in met]
    return np.array(met, np.intp), np.array(renumbered, np.intp), [grades[n] for n in kept]


def known_labels(
    pipeline: Pipeline,
    labels: Collection[str],
    source_keys: Keys,
    looked_up: dict[str, Passage | None],
) -> dict[str, str]:
    """For each label that names a visible passage which the store still holds, that one's id."""
    by_id = pipeline.index.get(labels) if None in source_keys else []
    known = _held(pipeline, by_id, source_keys, looked_up)
    if rest := [label for label in labels if label not in known]:
        values = [*rest, *(int(label) for label in rest if label.isdecimal() and len(label) < 19)]
        named = [{key: {"$in": values}} for key in source_keys if key]
        chunks = pipeline.index.where({"$or": named})
        known = _held(pipeline, chunks, source_keys, looked_up) | known
    return known


def _held(
    pipeline: Pipeline,
    indexed: list[Passage],
    source_keys: Keys,
    looked_up: dict[str, Passage | None],
) -> dict[str, str]:
    """The same as `known_labels`, for every label that these indexed passages meet."""
    held = held_passages(pipeline, indexed, looked_up)
    return {name: passage.id for passage in held for name in names_of(passage, source_keys)}


def held_passages(
    pipeline: Pipeline, indexed: list[Passage], looked_up: dict[str, Passage | None]
) -> list[Passage]:
    """Those of these indexed passages that the filter admits, as the store now holds them."""
    can_confirm, filter = pipeline.mirror.can_confirm, pipeline.filter
    held = [*admitted((p for p in indexed if not can_confirm(p)), filter).values()]
    if ids := [passage.id for passage in indexed if can_confirm(passage)]:
        verdicts = wait(calls.confirm(pipeline, ids, filter, looked_up))
        held += (passage for passage in verdicts.values() if passage)
    return held


class UnknownIdWarning(UserWarning):
    """Some labels name nothing that the retriever can see."""


class Case(NamedTuple):
    """One labelled question, ready to be searched with any settings."""

    labelled: LabelledQuestion
    question: Question
    """The question to search with, which carries the vector side's recorded answer."""
    grades: dict[str, float]
    """The labels that count."""
    unjudged: tuple[str, ...] = ()
    """The ids of the pooled passages that a judge failed to grade."""

    def searched(self, pipeline: Pipeline, confirm_all: bool = False) -> Search:
        """A finished search. With `confirm_all`, any of its candidates could be returned."""
        search = Search(pipeline, self.question)
        wait(search.run())
        if confirm_all:
            wait(search.confirm(every=True))
        return search


@dataclass(frozen=True, slots=True)
class RecordedRun:
    """The questions with the vector side's answers, and what became of their labels."""

    answerable: list[Case]
    unanswerable: list[Case]
    source_keys: Keys
    examples: dict[str, str] = field(default_factory=dict)
    """For each known label, the id of a passage that meets it."""
    unknown: list[str] = field(default_factory=list)
    """Labels that were left out."""
    unseen: list[str] = field(default_factory=list)
    """Labels that no vector search returned, where there is no index to check them against."""
    skipped: list[str] = field(default_factory=list)
    """Questions with only unknown labels, or for which a judge found no answer."""
    judge: str | None = None
    """The name of the model that gave the labels, if one did."""
    unjudged: dict[str, list[str]] = field(default_factory=dict)
    is_credible: bool = True
    """Whether the labels follow the rankings more than a random judge's would."""


def strict(pipeline: Pipeline) -> Pipeline:
    """The pipeline for a measurement: an outage raises, and production metrics hear nothing."""
    if pipeline.source is None:
        raise TypeError(
            "evaluate and tune compare BM25 with vectors, and this retriever has none. "
            "Use a HybridRetriever; its report has a row for BM25 alone."
        )
    return pipeline.confined().with_options(
        on_vector_error="raise",
        on_index_error="raise",
        allow_unconfirmed=False,
        observer=None,
        refresh=False,
    )


def record(
    pipeline: Pipeline, questions: Sequence[LabelledQuestion], ask: Ask, source_key: str | None
) -> RecordedRun:
    """Check the labels, and ask the vector side each distinct question once."""
    if source_key is not None and not (isinstance(source_key, str) and source_key):
        raise TypeError(f"source_key must be a metadata key, not {source_key!r}.")
    # That key alone, or the passage with the id "7" would pass for page 7.
    keys = (source_key,) if source_key else DEFAULT_KEYS
    possible = dict.fromkeys(id for labelled in questions for id in ids_to_look_up(labelled))
    if not possible:
        raise ValueError(
            "Every question is unanswerable. Label some with the ids that answer them."
        )
    looked_up: dict[str, Passage | None] = {}
    known = known_labels(pipeline, possible, keys, looked_up) if pipeline.has_index else {}
    asked, seen = _asked(pipeline, questions, ask, looked_up)
    # The store may hold what the index lacks.
    known = {name: p.id for p in seen.values() for name in names_of(p, keys)} | known
    questions = [resolved(labelled, known) for labelled in questions]
    labels = dict.fromkeys(label for labelled in questions for label in labelled.relevant)
    missing = [label for label in labels if label not in known]
    if len(missing) == len(labels):
        raise ValueError(_none_known(missing[0], next(iter(seen), None), keys))
    unknown, unseen = (missing, []) if pipeline.has_index else ([], missing)
    if missing:
        warnings.warn(label_note(unknown, unseen), UnknownIdWarning, stacklevel=5)

    left_out = set(unknown)
    cases = [
        Case(
            labelled,
            asked[labelled.text],
            {i: g for i, g in labelled.relevant.items() if i not in left_out},
        )
        for labelled in questions
    ]
    return RecordedRun(
        [case for case in cases if case.grades],
        [case for case in cases if not case.labelled.relevant],
        keys,
        known,
        unknown,
        unseen,
        [case.labelled.text for case in cases if case.labelled.relevant and not case.grades],
    )


def record_unlabelled(
    pipeline: Pipeline, questions: Sequence[LabelledQuestion], ask: Ask, source_key: str | None
) -> RecordedRun:
    """Ask the vector side each question once, for a judge to label the answers."""
    if source_key is not None:
        raise TypeError("A judge grades passages, not sources. Leave out source_key=.")
    asked, _ = _asked(pipeline, questions, ask, {})
    return RecordedRun([Case(plain, asked[plain.text], {}) for plain in questions], [], (None,))


def _asked(
    pipeline: Pipeline,
    questions: Sequence[LabelledQuestion],
    ask: Ask,
    looked_up: dict[str, Passage | None],
) -> tuple[dict[str, Question], dict[str, Passage]]:
    """Each distinct text's question with its recording, and every passage returned, by id."""
    asked: dict[str, Question] = {}
    seen: dict[str, Passage] = {}
    texts = dict.fromkeys(labelled.text for labelled in questions)
    with progress("Searching", len(texts), " questions") as advance:
        for text in texts:
            question = ask(text)
            try:
                fetched = wait(_vector_answer(pipeline, question))
            except Exception as error:
                error.add_note(
                    f"The vector side failed on question {len(asked) + 1} of {len(texts)}. "
                    "Falling back to BM25 would skew the figures, so the run stopped."
                )
                raise
            # One object for each passage, or memory would grow with questions times fetch_k.
            for position, hit in enumerate(fetched.hits):
                if (earlier := seen.setdefault(hit.passage.id, hit.passage)) == hit.passage:
                    fetched.hits[position] = hit._replace(passage=earlier)
            asked[text] = question._replace(recording=Recording(fetched, looked_up))
            advance(1)
    return asked, seen


def _vector_answer(pipeline: Pipeline, question: Question) -> driver.Steps[Fetched]:
    fetched: Fetched = yield calls.vector_search(pipeline, question, pipeline.options.width)
    return (yield from calls.deepen(pipeline, question, fetched))


def label_note(unknown: Sequence[str], unseen: Sequence[str]) -> str:
    """The warning about labels that name nothing, with what to do about them."""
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
