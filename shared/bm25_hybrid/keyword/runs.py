"""Postings for a query's whole Chinese words, worked out from the postings of their pairs.

They let the passage that says 泊小满 beat shorter ones that only share its characters.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from ..passage import Passage
from ..query.model import Run, Word
from ..query.segmentation import Segmenter
from .reader import Decoded, Reader
from .scoring import impacts_at
from .segment import field_texts

# Pairs cannot tell 和服 from 产品和服务; only reading the passage can. That is worth its time in a
# short query, where no other word settles the matter, and while there is little to read.
_SHORT_QUERY = 3
_MOST_READ = 64
_LONGEST_READ = 10_000


def runs_of(words: list[Word]) -> Iterator[Run]:
    return (each.run for word in words for each in (word, *word.synonyms) if each.run)


def to_read(words: list[Word], decoded: Mapping[int, Decoded]) -> set[int]:
    """The keys of the runs to check against the passages themselves."""
    if sum(not word.is_function for word in words) > _SHORT_QUERY:
        return set()
    return {
        run.key
        for run in runs_of(words)
        if min(len(decoded[pair].rows) for pair in run.pairs) <= _MOST_READ
    }


def decode_run(
    run: Run, decoded: Mapping[int, Decoded], reader: Reader, segmenter: Segmenter | None
) -> Decoded:
    """The rows with all of a run's pairs; with a segmenter, only those where it reads the word."""
    if len(run.pairs) == 1 and segmenter is None:
        return decoded[run.pairs[0]]

    def decode() -> Decoded:
        (rows, impacts, _), *others = sorted(
            (decoded[pair] for pair in run.pairs), key=lambda each: len(each.rows)
        )
        for other in others:
            impacts = np.minimum(impacts, impacts_at(other, rows))
            rows, impacts = rows[impacts > 0], impacts[impacts > 0]
        if segmenter is not None:
            passages = reader.snapshot.passages(rows.tolist())
            held = np.array([_reads(run, reader, each, segmenter) for each in passages], dtype=bool)
            rows, impacts = rows[held], impacts[held]
        return Decoded(rows, impacts, None)

    return reader.cached((run.key, segmenter is None), decode)


def _reads(run: Run, reader: Reader, passage: Passage, segmenter: Segmenter) -> bool:
    return any(
        len(text) > _LONGEST_READ or segmenter.reads(run.spelling, text)
        for name in reader.weights
        for text in field_texts(passage, name)
    )
