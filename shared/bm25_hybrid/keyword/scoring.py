"""Add up a weighted query's BM25 scores, for every row at once."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..query.model import Evidence
from .bm25 import Scores
from .postings import Mask
from .reader import Decoded, RowNumbers
from .weighting import Member, Weighted, WeightedQuery


class Scored(NamedTuple):
    scores: Scores
    matched: Mask
    """Rows that share more than function words with the query."""
    strong: list[RowNumbers]
    """Rows that hold a content word or pair. Unless one is visible, nothing is a hit."""


def score(query: WeightedQuery, decoded: Mapping[int, Decoded], width: int) -> Scored:
    scores = np.zeros(width)
    plain = [term for group in query.groups if len(group) == 1 for term in group[0].terms]
    content = [term for term in plain if term.evidence]
    _add(scores, content, decoded)
    matched = scores > 0
    for term in content:
        if term.idf <= 0:  # Only with idf="okapi".
            matched[decoded[term.key].rows] = True
    _add(scores, [term for term in plain if not term.evidence], decoded)
    strong = [decoded[term.key].rows for term in content if term.evidence is Evidence.STRONG]

    for group in query.groups:
        if len(group) > 1:
            best = np.zeros(width)
            _add(best, group[0].terms, decoded)
            for term in group[0].terms:
                if term.evidence:
                    matched[decoded[term.key].rows] = True
                if term.evidence is Evidence.STRONG:
                    strong.append(decoded[term.key].rows)
            for synonym in group[1:]:
                # Only a whole synonym counts, or AI would find 工人 through 人工智能.
                if len(rows := holders(synonym, decoded)):
                    own = np.zeros(width)
                    _add(own, synonym.terms, decoded)
                    best[rows] = np.maximum(best[rows], own[rows])
                    matched[rows] = True
                    strong.append(rows)
            scores += best
    return Scored(scores, matched, strong)


def holders(member: Member, decoded: Mapping[int, Decoded]) -> RowNumbers:
    """The rows that hold a word whole."""
    rows, *others = (decoded[key].rows for key in member.word.whole)
    for other in others:
        rows = np.intersect1d(rows, other, assume_unique=True)
    return rows


def _add(scores: Scores, terms: list[Weighted], decoded: Mapping[int, Decoded]) -> None:
    for key, weight, idf, _ in terms:
        rows, impacts, dense = decoded[key]
        if dense is not None:
            scores += dense * (weight * idf)
        elif len(rows):
            np.add.at(scores, rows, impacts * (weight * idf))
