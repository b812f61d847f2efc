"""Labelled questions from wherever users keep them."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from . import sheets
from .questions import LabelledQuestion, columns_of, from_record, merged, role_of


def read_questions(
    given: Any, *, split: str | None = None, encoding: str = "utf-8"
) -> list[LabelledQuestion]:
    """Read a dict, a list of records, a DataFrame, LlamaIndex's dataset, a file or a BEIR folder.

    Args:
        split: which of a BEIR folder's qrels to read; by default "test".
        encoding: of the files, such as "gb18030" for Excel's plain CSV on Chinese Windows.
    """
    path = Path(given) if isinstance(given, str | os.PathLike) else None
    if path and not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    if path and path.is_dir():
        found: Iterable[LabelledQuestion] = _beir(path, split or "test", encoding)
    elif split is not None:
        raise ValueError("Only a BEIR folder has splits. Give the folder, or leave out split=.")
    else:
        found = _file(path, encoding) if path else _objects(given)
    if not (questions := merged(found)):
        raise ValueError('There are no questions. Give some, such as {"退货率": ["a1"]}.')
    return questions


def _objects(given: Any) -> Iterable[LabelledQuestion]:
    if hasattr(given, "queries") and hasattr(given, "relevant_docs"):
        return _joined(given.queries, given.relevant_docs)
    if hasattr(given, "columns") and hasattr(given, "to_dict"):
        given = _rows(given)
    if isinstance(given, Mapping):
        if {"question", "relevant"} <= set(map(role_of, given)):
            raise ValueError(
                "This dict looks like one record, or like columns. Give a list of records, a "
                'DataFrame, or a dict from each question to its ids: {"退货率": ["a1"]}.'
            )
        if all(isinstance(given.get(key), Mapping) for key in ("queries", "relevant_docs")):
            return _joined(given["queries"], given["relevant_docs"])
        return [LabelledQuestion(text, relevant) for text, relevant in given.items()]
    if isinstance(given, Iterable) and not isinstance(given, str | bytes):
        return map(from_record, given)
    raise TypeError(
        "Give questions as a dict from each question to its ids, a list of records, a file, "
        f"a BEIR folder or LlamaIndex's retrieval dataset, not {type(given).__name__}."
    )


def _rows(frame: Any) -> Iterator[dict[Any, Any]]:
    """A frame is most often a sheet that pandas read, so its cells mean what a sheet's do."""
    names = {role: frame.columns[at] for role, at in columns_of(frame.columns).items()}
    # Empty cells are NaN, which would become a kind.
    for row in frame.astype(object).where(frame.notna(), None).to_dict("records"):
        if isinstance(cell := row.get(names.get("relevant")), str):
            row[names["relevant"]] = sheets.ids_in(cell, row.get(names.get("question")))
        yield row


def _joined(texts: Mapping[str, str], labels: Mapping[str, Any]) -> list[LabelledQuestion]:
    """Texts without labels are left out: BEIR keeps those of all its splits in one file."""
    if missing := [id for id in labels if id not in texts]:
        raise ValueError(f"Query {missing[0]!r} has labels but no text. Add it to the queries.")
    return [LabelledQuestion(text, labels[id], id=id) for id, text in texts.items() if id in labels]


def _file(path: Path, encoding: str) -> Iterable[LabelledQuestion]:
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", ".txt"):
        return sheets.read(_text(path, encoding), path)
    if suffix in (".jsonl", ".ndjson"):
        return _lines(path, encoding, from_record)
    if suffix == ".json":
        text = _text(path, encoding)
        try:
            return list(_objects(json.loads(text)))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path}: {error} (A record on each line needs .jsonl.)") from None
    raise ValueError(
        f"{path} is not a BEIR folder, or a .csv, .tsv, .jsonl or .json file. "
        'Save a spreadsheet as "CSV UTF-8".'
    )


def _beir(folder: Path, split: str, encoding: str) -> list[LabelledQuestion]:
    path = folder / "qrels" / f"{split}.tsv"
    if not path.is_file():
        others = ", ".join(sorted(each.stem for each in path.parent.glob("*.tsv"))) or "none"
        raise FileNotFoundError(
            f"There is no {path}. A BEIR folder has queries.jsonl and qrels/{split}.tsv; "
            f"read_questions(folder, split=...) reads another split (here: {others})."
        )
    labels: dict[str, dict[str, float]] = {}
    rows = [(n, row) for n, row in enumerate(_text(path, encoding).split("\n"), 1) if row.strip()]
    for number, row in rows:
        try:
            query, passage, grade = map(str.strip, row.strip().split("\t"))
            labels[query] = labels.get(query, {}) | {passage: float(grade)}
        except ValueError:
            if number != rows[0][0] or any(map(str.isdigit, row)):  # The header is optional.
                raise ValueError(
                    f"{path}, line {number}: expected a query id, a passage id and a grade, "
                    "with tabs between."
                ) from None
    return _joined(dict(_lines(folder / "queries.jsonl", encoding, _beir_query)), labels)


def _beir_query(record: Any) -> tuple[str, str]:
    if not (isinstance(record, dict) and "_id" in record and "text" in record):
        raise ValueError('A query must look like {"_id": "q1", "text": "..."}.')
    return str(record["_id"]), record["text"]


def _lines(path: Path, encoding: str, convert: Any) -> Iterator[Any]:
    # Not splitlines(), which also splits at separators that JSON strings may hold.
    for number, line in enumerate(_text(path, encoding).split("\n"), start=1):
        try:
            if line.strip():
                yield convert(json.loads(line))
        except json.JSONDecodeError as error:
            raise ValueError(
                f"{path}, line {number}: {error.msg}. Write one JSON object on each line."
            ) from None
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path}, line {number}: {error}") from None


def _text(path: Path, encoding: str) -> str:
    try:
        return path.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise ValueError(
            f"{path} is not in {encoding}. Save it as UTF-8, or name its "
            'encoding: read_questions(path, encoding="gb18030").'
        ) from None
