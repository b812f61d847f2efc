"""Reads sets in BEIR layout: corpus.jsonl, queries.jsonl and qrels/test.tsv."""

import gzip
import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bm25_hybrid.evaluation.qrels import read_qrels

LABELS = Path("qrels", "test.tsv")


class SetError(Exception):
    """A folder is not what the benchmark needs. The message is for the user."""


@dataclass(frozen=True)
class LabelledSet:
    """Texts by id, in file order, and each query's grades by passage id."""

    folder: Path
    passages: dict[str, str]
    queries: dict[str, str]
    labels: dict[str, dict[str, int]]


def find_sets(folder: Path, names: Sequence[str] = ()) -> list[Path]:
    """The sets in a folder, or the folder itself if it is one."""
    if not folder.is_dir():
        raise SetError(f"{folder} is not a folder.")
    # Resolved, so that "." has a name.
    places = [folder.resolve()] if _file(folder, "corpus") else sorted(folder.iterdir())
    found = {place.name: place for place in places if _file(place, "corpus")}
    if not found:
        raise SetError(f"There is no corpus.jsonl in {folder} or in its subfolders.")
    if unknown := [name for name in names if name not in found]:
        raise SetError(f"No set named {', '.join(unknown)}. {folder} has: {', '.join(found)}.")
    return [found[name] for name in names or found]


def is_labelled(folder: Path) -> bool:
    return (folder / LABELS).is_file()


def read_passages(folder: Path) -> dict[str, str]:
    passages = {}
    for row in _rows(folder, "corpus"):
        id, title = str(row["_id"]), row.get("title")
        if id in passages:
            raise SetError(f"The corpus of {folder} has the id {id} twice.")
        passages[id] = f"{title}\n{row['text']}" if title else row["text"]
    return passages


def read_set(folder: Path) -> LabelledSet:
    labels = _read_labels(folder / LABELS)
    # BEIR keeps the queries of all its splits in one file.
    queries = {
        str(row["_id"]): row["text"]
        for row in _rows(folder, "queries")
        if str(row["_id"]) in labels
    }
    if missing := labels.keys() - queries.keys():
        raise SetError(f"{folder} has labels for query {min(missing)}, but not its text.")
    passages = read_passages(folder)
    if not (passages and queries):
        raise SetError(f"{folder} needs at least one passage and one labelled query.")
    return LabelledSet(folder, passages, queries, labels)


def samples(data: LabelledSet, size: int, most: int = 15) -> Iterator[LabelledSet]:
    """Seeded corpora of `size` passages, a third of which each answer one of their questions."""
    rng, ids = random.Random(size), list(data.passages)
    answers = {
        query: sorted(id for id, grade in grades.items() if grade > 0 and id in data.passages)
        for query, grades in data.labels.items()
    }
    queries = [query for query in answers if answers[query]]
    rng.shuffle(queries)
    step = max(size // 3, 1)
    for start in range(0, len(queries), step)[:most]:
        asked = queries[start : start + step]
        drawn = [rng.choice(answers[query]) for query in asked] + rng.sample(
            ids, min(size, len(ids))
        )
        kept = set(list(dict.fromkeys(drawn))[:size])
        yield LabelledSet(
            data.folder,
            {id: text for id, text in data.passages.items() if id in kept},
            {query: data.queries[query] for query in asked},
            {
                query: {id: data.labels[query][id] for id in kept.intersection(answers[query])}
                for query in asked
            },
        )


def _read_labels(path: Path) -> dict[str, dict[str, int]]:
    try:
        labels = read_qrels(path)
    except ValueError as error:
        raise SetError(str(error)) from None
    if not all(grade.is_integer() for grades in labels.values() for grade in grades.values()):
        raise SetError(f"{path} has a grade that is not a whole number, which trec_eval needs.")
    return {query: {id: int(grade) for id, grade in labels[query].items()} for query in labels}


def _file(folder: Path, stem: str) -> Path | None:
    paths = (folder / f"{stem}.jsonl", folder / f"{stem}.jsonl.gz")
    return next((path for path in paths if path.is_file()), None)


def _rows(folder: Path, stem: str) -> Iterator[dict[str, Any]]:
    path = _file(folder, stem)
    if path is None:
        raise SetError(f"{folder} has no {stem}.jsonl.")
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as lines:
        yield from (json.loads(line) for line in lines if line.strip())
