"""Read qrels: the table of a query id, a passage id and a grade that BEIR and TREC use."""

import csv
import re
from pathlib import Path

from ..text_files import read_text

# The query's, the passage's and the grade's, in lower case and with letters only.
_HEADINGS = (
    ("queryid", "qid", "query", "questionid", "topic", "topicid"),
    ("corpusid", "docid", "documentid", "docno", "passageid", "pid", "doc", "document", "passage"),
    ("score", "relevance", "rel", "grade", "label"),
)


def read_qrels(path: Path, encoding: str | None = None) -> dict[str, dict[str, float]]:
    """Each query's grades by passage id. A header, if there is one, says which column is which."""
    lines = dict(enumerate(read_text(path, encoding).split("\n"), start=1))
    delimiter = _delimiter([line for line in lines.values() if line.strip()])
    rows = {number: row for number, line in lines.items() if any(row := _cells(line, delimiter))}
    # Titles may stand above the header, but no row with a grade does.
    header: list[str] = []
    columns = None
    for number, row in list(rows.items()):
        if columns or any(map(_is_number, row)):
            break
        header, columns = rows.pop(number), _named_columns(row)
    query, passage, grade = columns or _usual_columns(list(rows.values()))
    labels: dict[str, dict[str, float]] = {}
    for number, row in rows.items():
        if row == header:
            continue
        cells = [row[column] if column < len(row) else "" for column in (query, passage, grade)]
        if not (all(cells) and _is_number(cells[2])):
            raise ValueError(
                f"{path}, line {number}: expected a query id, a passage id and a number as the "
                f"grade, not {lines[number]!r:.80}. Put tabs between them, and for another order "
                "head the columns query-id, corpus-id and score."
            )
        labels.setdefault(cells[0], {})[cells[1]] = float(cells[2])
    if not labels:
        raise ValueError(
            f"{path} has no labels. Give rows of a query id, a passage id and a grade."
        )
    return labels


def _delimiter(lines: list[str]) -> str:
    """The first delimiter that gives at least half of the lines three cells."""
    for delimiter in "\t;, ":
        if 2 * sum(line.count(delimiter) >= 2 for line in lines) >= len(lines):
            return delimiter
    return "\t"


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:  # The quotation mark is part of an id, as in "Heroes"_(album).
        cells = line.split(delimiter)
    return [cell.strip() for cell in cells]


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", cell))


def _named_columns(row: list[str]) -> list[int] | None:
    """The three columns, if this row names at least two. The third is then the first one left."""
    names = [re.sub(r"[\W_]", "", cell.casefold()) for cell in row]
    found = [next((names.index(name) for name in role if name in names), -1) for role in _HEADINGS]
    if found.count(-1) > 1:
        return None
    left = next((column for column, name in enumerate(names) if name and column not in found), 2)
    return [left if column < 0 else column for column in found]


def _usual_columns(rows: list[list[str]]) -> list[int]:
    """BEIR's three columns, or TREC's, which has an iteration, most often 0, after the query."""
    is_trec = all(len(row) > 3 and _is_number(row[3]) for row in rows) and (
        all(row[1] in ("0", "Q0") for row in rows) or not all(_is_number(row[2]) for row in rows)
    )
    return [0, 2, 3] if is_trec else [0, 1, 2]
