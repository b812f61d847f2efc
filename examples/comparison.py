"""Show one question's vector-only and hybrid results side by side."""

import re
from itertools import zip_longest

from langchain_core.documents import Document

from .columns import GUTTER, side_by_side, width, wrap
from .loading import body
from .questions import Question

EXCERPT_LINES = 3
MIN_COLUMNS = 30


def render(question: Question, vector: list[Document], hybrid: list[Document], columns: int) -> str:
    columns = max(columns, MIN_COLUMNS)
    half = (columns - len(GUTTER)) // 2
    lines = [
        "=" * columns,
        *wrap(f"Q: {question.text}", columns),
        *side_by_side(["Vector only"], wrap("Hybrid (BM25 + vector)", half), half),
    ]
    for rank, pair in enumerate(zip_longest(vector, hybrid), start=1):
        left, right = (_cell(question, rank, hit, half) if hit else [] for hit in pair)
        lines += ["-" * half + "-+-" + "-" * half, *side_by_side(left, right, half)]
    return "\n".join(lines)


def _cell(question: Question, rank: int, hit: Document, columns: int) -> list[str]:
    number = f"{rank}. "
    room = columns - len(number)
    mark = "[answer] " if question.is_answered_by(hit) else ""
    page = f", page {label}" if (label := hit.metadata.get("page_label")) else ""
    lines = wrap(mark + hit.metadata["source"] + page, room)
    if heading := hit.metadata["heading"]:
        lines += wrap(heading, room, 2)
    lines += wrap(_excerpt(body(hit), question.text, room * EXCERPT_LINES), room, EXCERPT_LINES)
    return [number + lines[0], *(" " * len(number) + line for line in lines[1:])]


def _excerpt(text: str, question: str, room: int) -> str:
    """A long text starts at the sentence most like the question, in both columns alike."""
    if width(text) <= room * 1.5:
        return text
    asked = set(re.findall(r"[a-z0-9]{3,}|[^\W\x00-\x7f]", question.lower()))
    sentences = re.split(r"(?<=[。！？\n])|(?<=[.!?] )", text)
    shared = [sum(term in sentence.lower() for term in asked) for sentence in sentences]
    start = shared.index(max(shared))
    return ("..." if start else "") + "".join(sentences[start:])
