"""The ids in a sheet's cell of labels.

A semicolon always separates ids. A comma may also be part of one, as in a file's name, so a label
with commas is read by its look at first, and again once the retriever has said which ids exist.
"""

import ast
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any

_BETWEEN_IDS = re.compile(r"[;；|\n]")
_COMMA = re.compile(r"(\s*[,，、][\s,，、]*)")
_UNANSWERABLE = ("none", "无", "無", "[]")
_QUOTED_LIST = re.compile(r"""[\[({]\s*['"].*[\])}]""", re.DOTALL)
_FILE_NAME = re.compile(r"\.[A-Za-z][A-Za-z0-9]{1,7}(#\S*)?$")
_QUOTES = "'\"‘’“” "
# The most parts that an id may have if it shares its label with others.
_MAX_PARTS = 4


def quoted_list(cell: str) -> Any:
    """The list, array or dict of grades that pandas has saved in a cell, or else None."""
    if _QUOTED_LIST.fullmatch(cell := cell.strip()):
        with suppress(ValueError, SyntaxError, TypeError):
            # An array has no commas, and Python would join its strings.
            return ast.literal_eval(re.sub(r"""(['"])\s+(?=['"])""", r"\1,", cell))
    return None


def labels_in(cell: str, question: object) -> list[str]:
    """The labels in a cell, or none if it marks the question as unanswerable."""
    cell = cell.strip()
    if cell.casefold() in _UNANSWERABLE:
        return []
    labels = [label.strip() for label in _BETWEEN_IDS.split(cell) if _COMMA.sub("", label).strip()]
    # A blank may only mean that nobody has labelled it yet.
    if not labels:
        raise ValueError(
            f"{question!r} has no id. Give one, write 'none' if nothing answers it, or remove the "
            "row."
        )
    return labels


def possible_ids(label: str) -> Iterator[str]:
    """Every id that a label may hold, for the retriever to look up."""
    yield label
    parts = _parts(label)
    for start in range(0, len(parts), 2):
        yield from filter(None, _runs(parts, start))


def ids_in(label: str, known: Container[str] = ()) -> list[str]:
    """The ids in a label. Commas separate them, except within a known id or a file's name.

    >>> ids_in("a1、a2"), ids_in("Q1, final.pdf, b.md"), ids_in("Li, Na, a2", {"Li, Na"})
    (['a1', 'a2'], ['Q1, final.pdf', 'b.md'], ['Li, Na', 'a2'])
    """
    if label in known:
        return [label]
    parts, ids, start = _parts(label), [], 0
    while start < len(parts):
        runs = _runs(parts, start)
        held = [run for run in runs if run in known]
        names = [run for run in runs if _FILE_NAME.search(run)]
        # An unknown id does not swallow a known one that follows it.
        if names and any(run in known for run in _COMMA.split(names[0])[2::2]):
            names = []
        id = held[-1] if held else (names or runs)[0]
        ids.append(id)
        start += 2 * (runs.index(id) + 1)
    return [id for id in ids if id] or [label]


def _parts(label: str) -> list[str]:
    """The text between commas and the commas, in turn, without a list's brackets."""
    return _COMMA.split(re.sub(r"^[\[【]([^\[\]【】]+)[\]】]$", r"\1", label))


def _runs(parts: list[str], start: int) -> list[str]:
    """The ids that could begin at this part, shortest first."""
    stops = range(start + 1, len(parts) + 1, 2)[:_MAX_PARTS]
    return ["".join(parts[start:stop]).strip(_QUOTES) for stop in stops]
