"""Labels from a model, which grades the pool of passages that the compared settings return."""

import os
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import checks
from ..concurrency.threads import Threads
from ..display import shortened
from ..hybrid.calls import encodable
from ..hybrid.driver import Call, Steps
from ..hybrid.rerank import Scores, as_reranker
from ..passage import Passage
from ..stores.views import view_of
from .judgements import Judgements, key_of, rescued
from .metrics import is_above_chance
from .models import Llm, UnreadableReplyError, announce, as_llm, call_all, reply_to
from .replay import Case, RecordedRun
from .twins import wait

_TASK = "Judge whether a passage answers a search query."
_FORM = (
    "Does the passage answer the query? Reply with one digit: 2 if it does, 1 if it gives a part "
    "of the answer, or 0 if it does not, even if it is on the same topic."
)
_REMINDERS = ("", " Write nothing but the digit.", " Your whole reply must be 0, 1 or 2.")
# Not the start of a longer number, a quantity, a range or a list of the choices.
_GRADE = (
    r"([012])(?:\.0|分| ?/ ?2| out of 2)?"
    r"(?![\w%]|[.:]\d|\s*(?:[,/、–-]|or|to|或)\s*\d| (?!because|since|as )(?-i:[a-z]))"
)
_LABEL = (
    r"(?:(?:grade|score|rating|relevance|answer|digit|verdict|评分|得分|分数|相关[度性]|答案|回答)"
    r"(?:\W*[:=>为是]|\s+is)|\b(?:rate|grade|score|give) (?:it|this)(?: passage)?(?: as)?(?: a)?"
    r"|我认为是|我给)"
)
_QUOTED = re.compile(r'["“][^"“”\n]*["”]')
# The surest first: a line to itself, a label within a sentence, and a start that opens no list.
_READINGS = (
    re.compile(rf"^[^\w\n-]*(?:{_LABEL}[^\w\n-]*)?{_GRADE}[^\w\n]*$", re.I | re.MULTILINE),
    re.compile(rf"{_LABEL}[^\w-]*{_GRADE}", re.I),
    re.compile(rf"^[^\w-]*{_GRADE}(?!.*\n\W*[12][.:)、 ])", re.DOTALL),
)
_NONE_RELEVANT = re.compile(
    r"^\W*(?:none|no|n/a|无|没有)?\W*$|\b(?:no|none|neither|not)\b(?! (?:able|sure))[^.\n]*"
    r"\b(?:relevant|related)|irrelevant|unrelated|没有[^。]*相关|[无不]相?关",
    re.I,
)
# Shares of the way up from the lowest scores: to a question's best, and to the best of all.
_NEAR, _FLOOR = 0.75, 0.1


class UnjudgedWarning(UserWarning):
    """The judge gave no grade for some passages."""


class Pool:
    """The passages that any of the compared settings returns for one question."""

    def __init__(self) -> None:
        self.passages: dict[str, Passage] = {}
        self.votes: dict[str, float] = defaultdict(float)
        """Each passage's reciprocal ranks, added up over the settings."""

    def add(self, ranking: Sequence[Passage], settings: int = 1) -> None:
        """Add a ranking, which this many settings gave."""
        for rank, passage in enumerate(ranking, start=1):
            self.passages[passage.id] = passage
            self.votes[passage.id] += settings / rank


@dataclass(frozen=True, slots=True)
class Judge:
    """A model that grades passages, with the arguments that say how to call it."""

    model: Any
    path: str | os.PathLike[str] | None
    concurrency: int
    max_calls: int | None
    _saved: list[Judgements] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        checks.count("concurrency", self.concurrency)
        checks.number("max_calls", self.max_calls or 0)
        if self.model is None and self.path is not None:
            raise TypeError("judgements= is the file of a judge's grades. Give judge= too.")
        try:
            if self.model is not None and as_llm(self.model) is None:
                as_reranker(self.model)
        except TypeError:
            raise TypeError(
                "judge must be the framework's LLM, a function (query, texts) -> scores, or a "
                f"reranker, not {type(self.model).__name__}. Load the model and pass the object."
            ) from None

    def __bool__(self) -> bool:
        return self.model is not None

    @contextmanager
    def keeping_grades(self) -> Iterator[None]:
        """Save the grades to a temporary file if the work fails, and no file holds them all."""
        try:
            yield
        except BaseException:
            for saved in self._saved:
                if not saved.is_written:
                    path = rescued(saved.scores)
                    announce(f"To resume with the grades so far, give judgements={path!r}.")
            raise

    def label(self, run: RecordedRun, pools: Sequence[Pool]) -> RecordedRun:
        """The run with labels, given the pool of each of its questions."""
        by_case = [
            {id: key_of(case.labelled.text, passage) for id, passage in pool.passages.items()}
            for case, pool in zip(run.answerable, pools, strict=True)
        ]
        pairs = {
            keys[id]: (case.labelled.text, passage)
            for case, pool, keys in zip(run.answerable, pools, by_case, strict=True)
            for id, passage in pool.passages.items()
        }
        grades = _grades(self._scores(pairs), (keys.values() for keys in by_case))
        cases = [
            case._replace(
                grades={id: grades[key] for id, key in keys.items() if grades.get(key)},
                unjudged=tuple(id for id, key in keys.items() if key not in grades),
            )
            for case, keys in zip(run.answerable, by_case, strict=True)
        ]
        if not any(case.grades for case in cases):
            raise ValueError(
                f"The judge found no answer among {len(pairs)} passages. Check the filter, and "
                "that the judge scores an answer above 0."
            )
        agreement = [_agreement(*both) for both in zip(cases, pools, strict=True) if both[0].grades]
        return replace(
            run,
            answerable=[case for case in cases if case.grades],
            skipped=[case.labelled.text for case in cases if not case.grades],
            judge=getattr(self.model, "__name__", type(self.model).__name__),
            unjudged={case.labelled.text: list(case.unjudged) for case in cases if case.unjudged},
            is_credible=is_above_chance(np.array(agreement)),
        )

    def _scores(self, pairs: dict[str, tuple[str, Passage]]) -> dict[str, float]:
        """The score of each pair by its key, from the file or else from the model."""
        saved, llm = Judgements(None if self.path is None else Path(self.path)), as_llm(self.model)
        self._saved.append(saved)
        # The keys are hashes, so their order says nothing of rank.
        new = sorted(pairs.keys() - saved.scores.keys())
        batches: dict[str, list[str]] = defaultdict(list)
        for key in new:
            batches[key if llm else pairs[key][0]].append(key)

        def judge(keys: list[str], attempt: int) -> None:
            question, passages = pairs[keys[0]][0], [pairs[key][1] for key in keys]
            if llm:
                scores = [_llm_grade(llm, question, passages[0], attempt)]
            else:
                scores = _comparable(wait(_reranked(self.model, question, passages)))
            for passage, score in zip(passages, scores, strict=True):
                saved.add(question, passage, score)

        failure = None
        if new:
            cost = (
                f"Judging {len(new):,} of {len(pairs):,} question-passage pairs takes "
                f"{len(batches):,} calls"
            )
            if self.max_calls is not None and len(batches) > self.max_calls:
                raise ValueError(f"{cost}, but max_calls={self.max_calls}. None was made.")
            saved.tidy()
            announce(f"{cost}." if self.path else f"{cost}. Give judgements= a path to save them.")
            failure = call_all("Judging", judge, list(batches.values()), self.concurrency)
        missing = [key for key in new if key not in saved.scores]
        for key in missing:
            saved.add(*pairs[key], None)
        if new:
            saved.tidy()
        if failure and missing:
            note = f"The judge gave no grade for {len(missing):,} of {len(pairs):,} pairs"
            if 2 * len(missing) > len(pairs):
                failure.add_note(f"{note}. A run that resumes asks only for those.")
                raise failure
            cause = f", which the figures skip. The last failure was {type(failure).__name__}."
            warnings.warn(note + cause, UnjudgedWarning, stacklevel=6)
        return {key: saved.scores[key] for key in pairs if key in saved.scores}


def _llm_grade(llm: Llm, question: str, passage: Passage, attempt: int) -> float:
    """The LLM's grade. Each retry has another prompt, or a cache would give the same reply."""
    data = {"query": question, "passage": passage.text}
    reply = reply_to(llm, _TASK, data, _FORM + _REMINDERS[attempt])
    # A quoted phrase may be the passage's own, such as an instruction to give it a 2.
    plain = _QUOTED.sub(
        lambda quote: "…" if re.search(r"\w\W+\d", quote[0]) else quote[0],
        unicodedata.normalize("NFKC", reply),
    )
    found = next(filter(None, (set(reading.findall(plain)) for reading in _READINGS)), set())
    if len(found) != 1:
        raise UnreadableReplyError(f"The judge replied {shortened(reply)!r}, not 0, 1 or 2.")
    return float(found.pop())


def _reranked(model: Any, question: str, passages: list[Passage]) -> Steps[Scores]:
    reranker, threads = as_reranker(_reading_strictly(model)), Threads()
    query, copies = encodable(question), [passage.copy() for passage in passages]
    scores: Scores = yield Call(
        lambda: reranker.scores(query, copies),
        lambda: reranker.ascores(query, copies, threads),
        threads,
        None,
    )
    return scores


def _reading_strictly(model: Any) -> Any:
    """The model, or a view of an `LLMRerank` that does not read a refusal as "none is relevant"."""
    if (parse := getattr(model, "_parse_choice_select_answer_fn", None)) is None:
        return model

    def checked(reply: str, *arguments: Any) -> Any:
        if not ((choices := parse(reply, *arguments))[0] or _NONE_RELEVANT.search(reply)):
            raise UnreadableReplyError(f"The judge replied {shortened(reply)!r}, not its choices.")
        return choices

    return view_of(model, _parse_choice_select_answer_fn=checked)


def _comparable(scores: Scores) -> list[float]:
    """One call's scores as `_grades` should read them. A reranker drops what is irrelevant."""
    kept = [score for score in scores if score is not None]
    if kept == [1 / rank for rank in range(1, len(kept) + 1)]:  # A filter, which has no scores.
        return [float(score is not None) for score in scores]
    # A logit that happens to be whole, as half-precision ones often are, must not pass for a grade.
    nudge = 0.0 if all(score.is_integer() for score in kept) else 1e-4
    return [s + nudge if s and s != 1 and s.is_integer() else s or 0.0 for s in scores]


def _grades(scores: dict[str, float], questions: Iterable[Collection[str]]) -> dict[str, float]:
    """The scores as grades, of which 0 is irrelevant. `questions` has each question's keys.

    A whole number is a grade already, whether a model or a person gave it. Any other is on the
    model's own scale, such as logits, and earns 1 if it is near its question's best. One cut for
    all questions would drop the paraphrases, which score low, and so favour BM25.
    """
    grades = {key: max(score, 0.0) for key, score in scores.items() if score.is_integer()}
    # A person's corrections must not stretch the scale.
    levels = {key: min(s, 1.0) if key in grades else s for key, s in scores.items()}
    low = float(np.quantile(list(levels.values()) or [0], 0.1, method="lower"))
    floor = low + _FLOOR * (max(levels.values(), default=0) - low)
    for keys in questions:
        best = max((levels[key] for key in keys if key in levels and grades.get(key, 1)), default=0)
        cut = max(low + _NEAR * (best - low), floor)
        grades |= {k: float(scores[k] >= cut) for k in keys if k in scores and k not in grades}
    return grades


def _agreement(case: Case, pool: Pool) -> float:
    """How far the judge prefers the passages that the settings rank high. By chance it is 0."""
    ids = [id for id in pool.votes if id not in case.unjudged]
    grades = np.array([case.grades.get(id, 0.0) for id in ids])
    return float((grades - grades.mean()) @ [pool.votes[id] for id in ids])
