"""Weigh a query's words against a corpus: idf, synonyms, and which identifiers lead."""

from dataclasses import replace
from itertools import accumulate, chain
from operator import attrgetter
from typing import NamedTuple

from ..analysis.tokens import Shape
from ..query.model import CONTENT, LIGHT, Evidence, Lead, Query, Term, Word
from ..query.weights import whole_key
from .reader import Reader, Weighted

# An identifier leads while at most this many passages hold it, or one in a thousand.
_FEW = 10
# Its share of the query's weight. A code needs more than half to win after fusion, where a passage
# with the same stack trace and another code is also the vector side's first.
_NAME_SHARE = 0.5
_CODE_SHARE = 0.75
_MOST_READ = 64

_IDEAL = attrgetter("ideal")


class Member(NamedTuple):
    """A typed word, or one of its synonyms."""

    word: Word
    synonym: str | None
    start: int
    stop: int
    """Its place among the plan's terms."""
    level: float = 1.0
    """A factor that makes a group as rare as its commonest member."""


class Plan:
    """A query's terms in one list: each word's in turn, and then the synonyms'."""

    def __init__(self, query: Query, reader: Reader) -> None:
        self.query = query
        self._weigh(reader)
        # Each of these seldom applies, and changes the terms when it does.
        for adjust in (self._promote, self._read, self._lead):
            if adjust(reader):
                self._weigh(reader)
        self.groups = {at: self._levelled(at) for at in query.synonyms}
        """By word: as typed, then its synonyms. A group scores as its best member."""
        self.ideal = self._ideal()
        """The score of a passage of average length that holds each term once."""

    def members(self, at: int) -> list[Member]:
        return self.groups.get(at) or [
            Member(self.query.words[at], None, *self.starts[at : at + 2])
        ]

    def stand_ins(self, at: int) -> list[int]:
        """The places of the terms that answer for a word: its synonyms, or another reading."""
        places = [each.start for each in self.groups.get(at, ())[1:]]
        return places + ([self.starts[self.query.covered[at]]] if at in self.query.covered else [])

    def _weigh(self, reader: Reader) -> None:
        query = self.query
        self.starts = [0, *accumulate(map(len, query.terms))]
        self.terms = list(chain.from_iterable(query.terms))
        self._synonyms: dict[int, list[Member]] = {}
        for at, synonyms in query.synonyms.items():
            for text, word in synonyms:
                start = len(self.terms)
                self.terms += word.terms
                self._synonyms.setdefault(at, []).append(Member(word, text, start, len(self.terms)))
        self.weighted = reader.weigh(self.terms)

    def _ideal(self) -> float:
        ideal: float = sum(map(_IDEAL, self.weighted[: self.starts[-1]]))
        for at, by in self.query.covered.items():
            if self.weighted[self.starts[by]].count and at not in self.groups:
                ideal -= sum(each.ideal for each in self._own(at) if not each.count)
        for at, (typed, *_) in self.groups.items():
            ideal += (typed.level - 1) * sum(map(_IDEAL, self._own(at)))
        return ideal

    def _own(self, at: int) -> list[Weighted]:
        return self.weighted[self.starts[at] : self.starts[at + 1]]

    def _levelled(self, at: int) -> list[Member]:
        """Otherwise a rare synonym would beat the word itself."""
        members = [
            Member(self.query.words[at], None, *self.starts[at : at + 2]),
            *self._synonyms[at],
        ]
        ideals = [sum(map(_IDEAL, self.weighted[each.start : each.stop])) for each in members]
        held = [
            ideal
            for each, ideal in zip(members, ideals, strict=True)
            if self.weighted[each.start].count
        ]
        shared = min(held, default=ideals[0])
        # An ideal of 0 or less comes only with idf="okapi".
        return [
            each._replace(level=shared / ideal) if ideal > 0 else each
            for each, ideal in zip(members, ideals, strict=True)
        ]

    def _promote(self, reader: Reader) -> bool:
        """Function words count when the query has nothing else."""
        query = self.query
        for word, start in zip(query.words, self.starts, strict=False):
            if word.use < LIGHT and (self.weighted[start].count or not word.is_literal):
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

    def _read(self, reader: Reader) -> bool:
        """Let a short query's words be checked against the passages, while those are few."""
        query, changed = self.query, False
        for at, word in enumerate(query.words if query.is_short else ()):
            if 0 < self.weighted[self.starts[at]].count <= _MOST_READ and len(word.units) > 1:
                spelling, key = word.form, whole_key(word)
                query.terms[at] = tuple(
                    each._replace(spelling=spelling) if each.key == key else each
                    for each in query.terms[at]
                )
                changed = True
        return changed

    def _lead(self, reader: Reader) -> bool:
        """Raise rare identifiers to their share of the query."""
        query = self.query
        few = min(max(_FEW, reader.size // 1000), max(reader.size - 1, 1))
        rare: dict[int, tuple[Shape, int, Term]] = {}
        for at, word in enumerate(query.words):
            if not word.leads:
                continue
            # For a plain word, the word's own count settles it without another read.
            if not word.leads[0].shape and not 0 < _holders(self.weighted[self.starts[at]]) <= few:
                continue
            found = [
                (lead.shape, at, term) for lead in word.leads if (term := _rare(lead, reader, few))
            ]
            if found:
                best = max(found, key=lambda each: each[0])
                rare.setdefault(best[2].key, best)
        if not rare:
            return False
        # Stack traces share their frames; it is the error code that tells them apart.
        strongest = max(shape for shape, _, _ in rare.values())
        leads = [(at, term) for shape, at, term in rare.values() if shape == strongest]
        own = sum(
            each.weight for at, term in leads for each in query.terms[at] if each.key == term.key
        )
        typed = zip(self.terms[: self.starts[-1]], self.weighted, strict=False)
        total = sum(term.weight for term, each in typed if each.count or not term.optional)
        share = _CODE_SHARE if strongest is Shape.CODE else _NAME_SHARE
        raised = (share * total - own) / (1 - share) / len(leads)
        for at, term in leads if raised > 0 else ():
            query.terms[at] += (
                term._replace(weight=raised, evidence=Evidence.STRONG, optional=False),
            )
        return raised > 0


def _holders(weighted: Weighted) -> int:
    """Also counts a term that arrived after the statistics were pinned."""
    return weighted.count or weighted.size


def _rare(lead: Lead, reader: Reader, few: int) -> Term | None:
    exact, joined = map(_holders, reader.weigh([lead.exact, lead.joined]))
    if lead.needs_exact:
        is_code = 2 * exact >= joined if lead.shape else exact == joined
        return lead.exact if is_code and 0 < exact <= few else None
    if exact:
        return lead.exact if exact <= few else None
    return lead.joined if 0 < joined <= few else None
