"""Questions that an LLM writes from sampled passages, for a corpus that nobody has asked yet."""

import json
import random
import re
import tempfile
from itertools import islice
from statistics import fmean
from typing import Any

from .. import checks
from ..analyzer import Analyzer
from ..display import Block, Displayable, Table, shortened
from ..hybrid.options import has_identifier
from ..hybrid.pipeline import Pipeline
from ..passage import Passage
from .models import UnreadableReplyError, announce, as_llm, call_all, reply_to
from .questions import LabelledQuestion
from .replay import held_passages

_TASK = "Write one search query, in the passage's language, for someone who has not seen it."
_FORMS = {
    "paraphrase": "Write a question that the passage answers, in other words than its own.",
    "keywords": "Write the two to four keywords that someone would type to find the passage.",
    "identifier": "Write a question that the passage answers, naming a code or number from it.",
}
# Half are paraphrases, because both other kinds favour BM25.
_MIX = ("paraphrase", "keywords", "paraphrase", "identifier")
_MAX_OVERLAP = 0.5
"""A paraphrase with more of its terms in the passage is asked for once more."""
_MAX_LENGTH = 300
_LEAD_IN = re.compile(
    r"^(?:```\w*|[-*•]\s|\d[.、](?!\d)"
    r"|\W*(?:(?:search )?(?:question|query|keywords)|问题|查询|(?:搜索)?关键词)\W*?[:：])",
    re.I,
)
_JSON = re.compile(r'\{\s*"(?:question|query|search_query|keywords|问题)":\s*"([^"\\]*)"\s*}')
_GREETING = re.compile(r"(?:sure|certainly|okay|of course|here)\b|好的|当然|以下是", re.I)
_REFUSAL = re.compile(
    r"(?:I.m |I am )?sorry|I (?:can.?t|cannot|apologi)|As an AI|很?抱歉|对不起|我无法", re.I
)


class GeneratedQuestions(Displayable, list[str]):
    """A list of model-written questions, for `evaluate` or `tune` with a judge.

    Attributes:
        labelled: the same questions, each with its kind and the id of its passage.
        overlap: by kind, the mean share of a question's terms that its passage holds.
    """

    def __init__(self, written: list[tuple[LabelledQuestion, float]], asked: int) -> None:
        super().__init__(question.text for question, _ in written)
        self.labelled, self._asked = [question for question, _ in written], asked
        shares = {kind: [share for q, share in written if q.kind == kind] for kind in _FORMS}
        self.overlap = {kind: fmean(values) for kind, values in shares.items() if values}

    def _blocks(self) -> list[Block]:
        rows = []
        for kind, overlap in self.overlap.items():
            texts = [question.text for question in self.labelled if question.kind == kind]
            rows.append([kind, shortened(texts[0]), str(len(texts)), f"{overlap:.0%}"])
        return [
            f"{len(self.labelled)} distinct model-written questions, of {self._asked} asked for. "
            "They echo their passages, which favours BM25, so real questions are better.",
            Table(["Kind", "Example", "Questions", "Terms in the passage"], rows, word_columns=2),
        ]


def generate_questions(
    pipeline: Pipeline, model: Any, count: int, seed: int, concurrency: int
) -> GeneratedQuestions:
    """A question for each of `count` sampled passages, less repeats and unreadable replies."""
    checks.count("concurrency", concurrency)
    if not callable(llm := as_llm(model) or model):
        raise TypeError(
            f"llm must be the framework's LLM or a function of a prompt, not {type(llm).__name__}."
        )
    passages = _sample(pipeline, checks.count("n", count), seed)
    analyzer = pipeline.option("analyzer")
    written: dict[int, tuple[LabelledQuestion, float]] = {}

    def write(number: int, attempt: int) -> None:
        # On a second round of a small corpus, a passage gets the next kind.
        rounds, position = divmod(number, len(passages))
        passage, kind = passages[position], _MIX[(position + rounds) % len(_MIX)]
        if kind == "identifier" and not has_identifier(passage.text):
            kind = "paraphrase"
        data = {"passage": passage.text}
        form = _FORMS[kind] + " Reply with one short line." * (1 + attempt)
        drafts = [_question_in(reply_to(llm, _TASK, data, form))]
        if kind == "paraphrase" and _overlap(analyzer, drafts[0], passage) > _MAX_OVERLAP:
            form = f"The draft copies the passage. Use synonyms for its words. {form}"
            drafts.append(_question_in(reply_to(llm, _TASK, data | {"draft": drafts[0]}, form)))
        overlap, text = min((_overlap(analyzer, draft, passage), draft) for draft in drafts)
        written[number] = LabelledQuestion(text, passage.id, kind), overlap

    announce(
        f"Writing {count:,} questions takes {count:,} calls, and one more for each paraphrase "
        "that echoes its passage. Real questions are better, as written ones favour BM25."
    )
    try:
        failure = call_all("Writing", write, range(count), concurrency)
        if failure and 2 * len(written) < count:
            failure.add_note(f"The LLM wrote only {len(written)} of {count} questions.")
            raise failure
    except BaseException:  # This includes Ctrl-C, and they are paid for.
        if questions := [question for _, (question, _) in sorted(written.items())]:
            announce(f"The {len(questions):,} questions so far are in {_saved(questions)!r}.")
        raise
    distinct = {written[n][0].text.casefold(): written[n] for n in sorted(written)}
    return GeneratedQuestions(list(distinct.values()), count)


def _saved(questions: list[LabelledQuestion]) -> str:
    """The path of a new temporary file of these questions, which `evaluate` and `tune` read."""
    with tempfile.NamedTemporaryFile(
        "w", prefix="questions-", suffix=".jsonl", delete=False
    ) as file:
        for question in questions:
            record = {"question": question.text, "relevant": list(question.relevant)}
            print(json.dumps(record | {"kind": question.kind}), file=file)
    return file.name


def _sample(pipeline: Pipeline, count: int, seed: int) -> list[Passage]:
    """Up to `count` passages within the filter, as the store now holds them."""
    if not pipeline.has_index:
        raise TypeError("This retriever has no index to sample. Give your own questions.")
    pipeline = pipeline.confined().with_options(allow_unconfirmed=False)
    indexed = sorted(pipeline.passages(), key=lambda passage: passage.text)
    random.Random(seed).shuffle(indexed)
    held = (
        passage
        for start in range(0, len(indexed), count)
        for passage in held_passages(pipeline, indexed[start : start + count], {})
        if passage.text.strip()
    )
    if not (sample := list(islice(held, count))):
        raise ValueError("This retriever can see no passage. Check the filter, or add some.")
    return sample


def _question_in(reply: str) -> str:
    """The reply's first line that is not an introduction, without its label and quotes."""
    inner = found[1] if (found := _JSON.search(reply)) else reply
    bare = (_LEAD_IN.sub("", line.strip()).strip(' *`"“”') for line in inner.splitlines())
    lines = [line for line in bare if line and line[-1] not in ":："] or [""]
    text = lines[bool(lines[1:] and _GREETING.match(lines[0]))]
    is_json = '":' in text  # A small model may copy its prompt.
    is_refusal = _REFUSAL.match(text) and text[-1] not in "?？"
    if is_json or is_refusal or len(text) > _MAX_LENGTH or not re.search(r"\w", text):
        raise UnreadableReplyError(f"The LLM replied {shortened(reply)!r}, not one question.")
    return text


def _overlap(analyzer: Analyzer, question: str, passage: Passage) -> float:
    """The share of the question's terms that the passage holds."""
    asked, held = ({term for term, *_ in analyzer.locate(t)} for t in (question, passage.text))
    return len(asked & held) / max(len(asked), 1)
