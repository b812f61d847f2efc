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
            scores += np.max(member_scores(group, decoded, width), axis=0)
            for term in group[0].terms:
                if term.evidence:
                    matched[decoded[term.key].rows] = True
                if term.evidence is Evidence.STRONG:
                    strong.append(decoded[term.key].rows)
            for synonym in group[1:]:
                strong.append(holders(synonym, decoded))
                matched[strong[-1]] = True
    return Scored(scores, matched, strong)


def member_scores(group: list[Member], decoded: Mapping[int, Decoded], width: int) -> Scores:
    """For a word with synonyms: what each member would give each row."""
    table = np.zeros((len(group), width))
    # The typed word may match in part. A synonym may not, or AI would find 工人 through 人工智能.
    _add(table[0], group[0].terms, decoded)
    for scores, member in zip(table, group, strict=True):
        rows = holders(member, decoded)
        # Characters count only as often as the word does, or 退款率 would add to 退货率.
        most = np.min([impacts_at(decoded[key], rows) for key in member.word.whole], axis=0)
        scores[rows] = sum(
            term.weight * term.idf * np.minimum(impacts_at(decoded[term.key], rows), most)
            for term in member.terms
        )
    return table


def impacts_at(term: Decoded, rows: RowNumbers) -> Scores:
    if not len(term.rows):
        return np.zeros(len(rows))
    at = term.rows.searchsorted(rows)
    return np.where(term.rows.take(at, mode="clip") == rows, term.impacts.take(at, mode="clip"), 0)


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
