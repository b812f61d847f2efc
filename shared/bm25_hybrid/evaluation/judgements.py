"""The file of a judge's grades, which a later run resumes from and a person can correct."""

import csv
import hashlib
import io
import math
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from threading import Lock

from ..display import shortened
from ..passage import Passage
from ..text_files import read_text
from .models import MAX_CHARACTERS

Row = dict[str, str]

_COLUMNS = ("question", "passage", "grade", "id", "key")
_KEY = re.compile(r"k[0-9a-f]{16}")
# A spreadsheet converts what does not start with a letter, and also booleans and dates.
_STAYS_TEXT = re.compile(r"(?!(true|false|[a-z]{3,9}[\s./-]*\d[\d\s,./:-]*)\s*$)[^\W\d_]", re.I)


def key_of(question: str, passage: Passage) -> str:
    """What identifies a pair: its texts, so that a new id keeps its grade and an edit does not."""
    texts = "\n".join(" ".join(text.split()) for text in (question, passage.text))
    return "k" + hashlib.sha256(texts.encode("utf-8", "surrogatepass")).hexdigest()[:16]


class Judgements:
    """Scores by key, each written to a CSV file at once if there is a path.

    Only the grade and the key are read back, so a spreadsheet may do as it likes to the rest.
    """

    def __init__(self, path: Path | None) -> None:
        self.scores: dict[str, float] = {}
        self._waiting: list[Row] = []
        self._path, self._columns, self._lock = path, list(_COLUMNS), Lock()
        self._read()

    def add(self, question: str, passage: Passage, score: float | None) -> None:
        """Record a pair's score. None leaves a blank for a person or a later run to fill."""
        key = key_of(question, passage)
        if score is not None:
            self.scores[key] = score
        if self._path:
            texts = {"question": question, "passage": passage.text, "id": passage.id}
            row = {name: _cell(text) for name, text in texts.items()}
            grade = "" if score is None else repr(score).removesuffix(".0")
            # A spreadsheet may have locked the file, which is no reason to pay for a grade again.
            with self._lock:
                self._waiting.append(row | {"grade": grade, "key": key})
                with suppress(OSError):
                    self._append(self._path)

    @property
    def is_written(self) -> bool:
        """Whether the file holds every score."""
        return not (self._waiting if self._path else self.scores)

    def tidy(self) -> None:
        """Write the file afresh, by question and in the form that `add` appends to."""
        if self._path:
            self._append(self._path)
            rows = sorted(self._read(), key=lambda row: (row.get("question", ""), row["key"]))
            for row in rows:  # A spreadsheet may have dropped the marks that keep text as text.
                row |= {n: _cell(row[n]) for n in ("question", "passage", "id") if n in row}
            draft = self._path.with_name(self._path.name + ".new")
            self._write(draft, "w", [{name: name for name in self._columns}, *rows])
            draft.replace(self._path)

    def _append(self, path: Path) -> None:
        if self._waiting:
            self._write(path, "a", self._waiting)
            self._waiting.clear()

    def _write(self, path: Path, mode: str, rows: Iterable[Row]) -> None:
        # Excel needs the byte order mark to read UTF-8.
        with path.open(mode, encoding="utf-8-sig", errors="replace", newline="") as file:
            csv.DictWriter(file, self._columns, quoting=csv.QUOTE_ALL).writerows(rows)

    def _read(self) -> list[Row]:
        """The file's rows, one for each key. Their grades go into `scores`."""
        if not (self._path and self._path.exists() and self._path.stat().st_size):
            return []
        text = read_text(self._path)
        for delimiter in ",;\t":
            header, *lines = [*csv.reader(io.StringIO(text), delimiter=delimiter)] or [[]]
            if "grade" in header and "key" in header:
                break
        else:
            raise ValueError(
                f"{self._path} has no columns 'grade' and 'key'. Restore them, or give "
                "judgements= the path of a new file."
            )
        self._columns = list(dict.fromkeys([*filter(None, header), *_COLUMNS]))
        rows: dict[str, Row] = {}
        for number, line in enumerate(lines, start=2):
            row = {name: cell for name, cell in zip(header, line, strict=False) if name and cell}
            key, grade = row.get("key", ""), row.get("grade", "").strip()
            if _KEY.fullmatch(key):
                rows[key] = rows.get(key, {}) | row
                if grade:
                    self.scores[key] = _score(grade, f"{self._path}, row {number}")
            # A run that was killed may have left half a row.
            elif grade and line is not lines[-1]:
                raise ValueError(f"{self._path}, row {number} has lost its key. Remove the row.")
        return list(rows.values())


def rescued(scores: dict[str, float]) -> str:
    """The path of a new temporary file of scores, without texts, as nobody chose its place."""
    with tempfile.NamedTemporaryFile("w", prefix="grades-", suffix=".csv", delete=False) as file:
        file.write("key,grade\n" + "".join(f"{key},{score}\n" for key, score in scores.items()))
    return file.name


def _cell(text: str) -> str:
    """The text, after an apostrophe if a spreadsheet would make it a formula, number or date."""
    text = shortened(text.replace("\0", " "), MAX_CHARACTERS)
    return text if text.startswith("'") or _STAYS_TEXT.match(text) else f"'{text}"


def _score(cell: str, where: str) -> float:
    try:
        score = float(cell.replace(",", "."))
    except ValueError:
        score = math.nan
    if not math.isfinite(score):
        raise ValueError(f"{where}: the grade {cell!r} must be a number, or blank to ask again.")
    return score
