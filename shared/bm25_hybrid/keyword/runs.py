"""Postings for terms that are not indexed, worked out from those that are.

They let the passage that says 泊小满 beat shorter ones that only share its characters, and one that
says email answer e-mail.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from ..passage import Passage
from ..query.model import Run, Word
from ..query.segmentation import Segmenter
from .bm25 import Scores
from .reader import Decoded, Reader, RowNumbers
from .scoring import impacts_at
from .segment import field_texts

# Pairs cannot tell 和服 from 产品和服务; only reading the passage can. That is worth its time in a
# short query, where no other word settles the matter, and while there is little to read.
_SHORT_QUERY = 3
_MOST_READ = 64
_LONGEST_READ = 10_000


def runs_of(words: list[Word]) -> Iterator[Run]:
    return (run for word in words for each in (word, *word.synonyms) for run in each.runs)


def to_read(words: list[Word], decoded: Mapping[int, Decoded]) -> set[int]:
    """The keys of the runs to check against the passages themselves."""
    if sum(not word.is_function for word in words) > _SHORT_QUERY:
        return set()
    return {
        run.key
        for run in runs_of(words)
        if run.spelling and min(len(decoded[pair].rows) for pair in run.forms[0]) <= _MOST_READ
    }


def decode_run(
    run: Run, decoded: Mapping[int, Decoded], reader: Reader, segmenter: Segmenter | None
) -> Decoded:
    """The rows that hold a run; with a segmenter, only those where it reads the word."""
    forms = [
        form for form in run.forms if all(len(decoded[key].rows) for key in form)
    ] or run.forms[:1]
    if len(forms) == len(forms[0]) == 1 and segmenter is None:
        return decoded[forms[0][0]]

    def decode() -> Decoded:
        rows, impacts = _all_of(forms[0], decoded)
        for other in (_all_of(form, decoded) for form in forms[1:]):
            both = np.union1d(rows, other[0])
            impacts = np.maximum(
                *(impacts_at(Decoded(*each, None), both) for each in ((rows, impacts), other))
            )
            rows = both
        if segmenter is not None:
            passages = reader.snapshot.passages(rows.tolist())
            held = np.array([_reads(run, reader, each, segmenter) for each in passages], dtype=bool)
            rows, impacts = rows[held], impacts[held]
        return Decoded(rows, impacts, None)

    return reader.cached((run.key, segmenter is None), decode)


def _all_of(keys: tuple[int, ...], decoded: Mapping[int, Decoded]) -> tuple[RowNumbers, Scores]:
    (rows, impacts, _), *others = sorted(
        (decoded[key] for key in keys), key=lambda each: len(each.rows)
    )
    for other in others:
        impacts = np.minimum(impacts, impacts_at(other, rows))
        rows, impacts = rows[impacts > 0], impacts[impacts > 0]
    return rows, impacts


def _reads(run: Run, reader: Reader, passage: Passage, segmenter: Segmenter) -> bool:
    return any(
        len(text) > _LONGEST_READ or segmenter.reads(run.spelling, text)
        for name in reader.weights
        for text in field_texts(passage, name)
    )
