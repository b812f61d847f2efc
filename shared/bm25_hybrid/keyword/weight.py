"""Weigh a query's words against a corpus: idf, synonyms, and which identifiers lead."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import NamedTuple, Protocol

from ..analysis.tokenizer import Shape
from ..query.model import CONTENT, LIGHT, Evidence, Lead, Query, Term, Word
from ..query.term_weights import whole_key
from .posting_list import PostingList

# An identifier leads while at most this many passages hold it, or one in a thousand.
_FEW = 10
# Its share of the query's weight. A code needs more than half to win after fusion, where a passage
# with the same stack trace and another code is also the vector side's first.
_NAME_SHARE = 0.5
_CODE_SHARE = 0.75
_MOST_READ = 64


class Corpus(Protocol):
    size: int

    def find(self, terms: Sequence[Term]) -> list[PostingList]: ...


class Member(NamedTuple):
    """A typed word, or one of its synonyms."""

    word: Word
    synonym: str | None
    start: int
    stop: int
    """Its place among the plan's terms."""
    level: float = 1.0
    """A factor that makes a group as rare as its commonest member."""


class Weight:
    """A query's terms in one list: each word's in turn, and then the synonyms'."""

    def __init__(self, query: Query, corpus: Corpus) -> None:
        self.query = query
        self._find(corpus)
        # Each of these seldom applies, and changes the terms when it does.
        for adjust in (self._promote, self._read, self._lead):
            if adjust(corpus):
                self._find(corpus)
        terms, holders = self.terms, self.holders
        self.gains = gains = [
            term.weight * (max(each.idf, term.idf_floor) if term.idf_floor else each.idf)
            for term, each in zip(terms, holders, strict=True)
        ]
        """Each term's weight times its idf."""
        self._ideals = [
            gain if each.count or not term.optional else 0.0
            for term, each, gain in zip(terms, holders, gains, strict=True)
        ]
        self.groups = {at: self._levelled(at) for at in query.synonyms}
        """By word: as typed, then its synonyms. A group scores as its best member."""
        self.ideal = self._ideal()
        """The score of a passage of average length that holds each term once."""

    def members(self, at: int) -> list[Member]:
        return self.groups.get(at) or [self._typed(at)]

    def stand_ins(self, at: int) -> list[int]:
        """The places of the terms that answer for a word: its synonyms, or another reading."""
        places = [each.start for each in self.groups.get(at, ())[1:]]
        return places + ([self.starts[self.query.covered[at]]] if at in self.query.covered else [])

    def _typed(self, at: int) -> Member:
        return Member(self.query.words[at], None, *self.starts[at : at + 2])

    def _find(self, corpus: Corpus) -> None:
        query = self.query
        self.starts = [0, *accumulate(map(len, query.terms))]
        self.terms = list(chain.from_iterable(query.terms))
        self._synonyms: dict[int, list[Member]] = {}
        for at, synonyms in query.synonyms.items():
            for text, word in synonyms:
                start = len(self.terms)
                self.terms += word.terms
                self._synonyms.setdefault(at, []).append(Member(word, text, start, len(self.terms)))
        self.holders = corpus.find(self.terms)

    def _ideal(self) -> float:
        ideals, starts = self._ideals, self.starts
        ideal: float = sum(ideals[: starts[-1]])
        for at, by in self.query.covered.items():
            if self.holders[starts[by]].count and at not in self.groups:
                own = range(starts[at], starts[at + 1])
                ideal -= sum(ideals[each] for each in own if not self.holders[each].count)
        for typed, *_ in self.groups.values():
            ideal += (typed.level - 1) * sum(ideals[typed.start : typed.stop])
        return ideal

    def _levelled(self, at: int) -> list[Member]:
        """Otherwise a rare synonym would beat the word itself."""
        members = [self._typed(at), *self._synonyms[at]]
        ideals = [sum(self._ideals[each.start : each.stop]) for each in members]
        held = [
            ideal
            for each, ideal in zip(members, ideals, strict=True)
            if self.holders[each.start].count
        ]
        shared = min(held, default=ideals[0])
        # An ideal of 0 or less comes only with idf="okapi".
        return [
            each._replace(level=shared / ideal) if ideal > 0 else each
            for each, ideal in zip(members, ideals, strict=True)
        ]

    def _promote(self, corpus: Corpus) -> bool:
        """Function words count when the query has nothing else."""
        query = self.query
        for word, start in zip(query.words, self.starts, strict=False):
            if word.use < LIGHT and (self.holders[start].count or not word.is_literal):
                return False
        for at, word in enumerate(query.words):
            first, *rest = query.terms[at]
            least = Evidence.STRONG if word.is_literal else Evidence.WEAK
            query.words[at] = replace(word, use=CONTENT)
            query.terms[at] = (
                first._replace(evidence=Evidence.STRONG),
                *(each._replace(evidence=max(each.evidence, least)) for each in rest),
            )
        return bool(query.words)

    def _read(self, corpus: Corpus) -> bool:
        """Let a short query's words be checked against the passages, while those are few."""
        query, changed = self.query, False
        for at, word in enumerate(query.words if query.is_short else ()):
            if 0 < self.holders[self.starts[at]].count <= _MOST_READ and len(word.units) > 1:
                key = whole_key(word)
                query.terms[at] = tuple(
                    each._replace(key=key ^ 1, spelling=word.form) if each.key == key else each
                    for each in query.terms[at]
                )
                changed = True
        return changed

    def _lead(self, corpus: Corpus) -> bool:
        """Raise rare identifiers to their share of the query."""
        query = self.query
        few = min(max(_FEW, corpus.size // 1000), max(corpus.size - 1, 1))
        # For a plain word, the word's own count settles it without another read.
        hopes = [
            (at, lead)
            for at, word in enumerate(query.words)
            if word.leads
            and (word.leads[0].shape or 0 < _count(self.holders[self.starts[at]]) <= few)
            for lead in word.leads
        ]
        if not hopes:
            return False
        found = corpus.find([term for _, lead in hopes for term in (lead.exact, lead.joined)])
        best: dict[int, tuple[Shape, int, Term]] = {}
        for (at, lead), exact, joined in zip(hopes, found[::2], found[1::2], strict=True):
            term = _rare(lead, _count(exact), _count(joined), few)
            if term and (at not in best or lead.shape > best[at][0]):
                best[at] = lead.shape, at, term
        rare: dict[int, tuple[Shape, int, Term]] = {}
        for each in best.values():
            rare.setdefault(each[2].key, each)
        if not rare:
            return False
        # Stack traces share their frames; it is the error code that tells them apart.
        strongest = max(shape for shape, _, _ in rare.values())
        leads = [(at, term) for shape, at, term in rare.values() if shape == strongest]
        own = sum(
            each.weight for at, term in leads for each in query.terms[at] if each.key == term.key
        )
        typed = zip(self.terms[: self.starts[-1]], self.holders, strict=False)
        total = sum(term.weight for term, each in typed if each.count or not term.optional)
        share = _CODE_SHARE if strongest is Shape.CODE else _NAME_SHARE
        raised = (share * total - own) / (1 - share) / len(leads)
        for at, term in leads if raised > 0 else ():
            query.terms[at] += (
                term._replace(weight=raised, evidence=Evidence.STRONG, optional=False),
            )
        return raised > 0


def _count(holders: PostingList) -> int:
    """Also counts a term that arrived after the statistics were pinned."""
    return holders.count or holders.size


def _rare(lead: Lead, exact: int, joined: int, few: int) -> Term | None:
    if lead.needs_exact:
        is_code = 2 * exact >= joined if lead.shape else exact == joined
        return lead.exact if is_code and 0 < exact <= few else None
    if exact:
        return lead.exact if exact <= few else None
    return lead.joined if 0 < joined <= few else None
