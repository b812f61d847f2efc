"""Labelled questions from a CSV file that a spreadsheet saved."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from .questions import LabelledQuestion, columns_of

# Not commas, which file names hold.
_BETWEEN_IDS = re.compile(r"[;；|\n]")
_UNANSWERABLE = ("none", "无", "無")


def read(text: str, path: Path) -> Iterator[LabelledQuestion]:
    # The delimiter is the one under which some row is the header; titles may stand above that.
    for delimiter in ",;\t|":
        rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            if header := next(filter(_is_header, rows), None):
                break
        except (csv.Error, ValueError) as error:
            raise ValueError(f"{path}, line {rows.line_num}: {error}") from None
    else:
        raise ValueError(
            f"{path} needs a header row with the columns 'question' and 'relevant' "
            "(or 问题 and 相关文档)."
        )
    above, header = rows.line_num, _cells(header)
    rest = text.split("\n", above)[above:]
    # Strict, or a quote left open would swallow the questions below it.
    rows = csv.reader(io.StringIO("".join(rest)), rows.dialect, strict=True)
    try:
        for row in map(_cells, rows):
            if any(row) and row != header:
                yield _question(row, header)
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {above + rows.line_num}: {error}. Check the quotation marks."
        ) from None
    except ValueError as error:
        raise ValueError(f"{path}, line {above + rows.line_num}: {error}") from None


def ids_in(cell: str, question: object) -> list[str]:
    if cell.strip().casefold() in _UNANSWERABLE:
        return []
    # A blank may only mean that nobody has labelled it yet.
    if not (ids := [id for id in _cells(_BETWEEN_IDS.split(cell)) if id]):
        raise ValueError(
            f"{question!r} has no id. Give one, write 'none' if nothing answers it, or remove the "
            "row."
        )
    return ids


def _is_header(row: list[str]) -> bool:
    return {"question", "relevant"} <= columns_of(row).keys()


def _cells(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row]


def _question(row: list[str], header: list[str]) -> LabelledQuestion:
    if any(row[len(header) :]):
        raise ValueError("There are more cells than headings. Quote a cell that holds a delimiter.")
    cells = {role: row[at] if at < len(row) else "" for role, at in columns_of(header).items()}
    text, kind = cells["question"], cells.get("kind")
    if not text:
        raise ValueError("The question is blank. Repeat it on each of its rows, or remove the row.")
    if not (ids := ids_in(cells["relevant"], text)):
        return LabelledQuestion(text, [], kind)
    try:
        grade = float(cells.get("grade", 1))
    except ValueError:
        raise ValueError(f"The grade {cells['grade']!r} must be a number like 2 or 0.5.") from None
    return LabelledQuestion(text, dict.fromkeys(ids, grade), kind)
