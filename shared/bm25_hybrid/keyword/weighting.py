"""Weigh a query's words against a corpus: idf, boosts, and which identifiers lead."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..analysis.tokens import Shape
from ..query.model import Evidence, Lead, Term, Word

# An identifier leads while at most this many passages hold it, or one in a thousand.
_FEW = 10
# Its share of the query's weight. A code needs more than half to win after fusion, where a passage
# with the same stack trace and another code is also the vector side's first.
_NAME_SHARE = 0.5
_CODE_SHARE = 0.75


class Statistics(NamedTuple):
    doc_freq: Callable[[int], int]
    known_freq: Callable[[int], int]
    """Also counts a term that arrived after the statistics were pinned."""
    idf: Callable[[int], float]
    size: int


class Weighted(NamedTuple):
    key: int
    weight: float
    idf: float
    evidence: Evidence


class Member(NamedTuple):
    """A typed word, or one of its synonyms."""

    word: Word
    terms: list[Weighted]


@dataclass(frozen=True, slots=True)
class WeightedQuery:
    groups: list[list[Member]]
    """Each word as typed, then its synonyms. A group scores as its best member."""
    ideal: float
    """The score of a passage of average length that holds each term once."""


def keys_of(words: list[Word]) -> Iterator[int]:
    for word in words:
        for member in (word, *word.synonyms):
            yield from member.whole
            yield from (term.key for term in member.terms)
            yield from (key for run in member.runs for form in run.forms for key in form)
        for lead in word.leads:
            yield from (lead.exact, lead.joined)


def weigh(words: list[Word], statistics: Statistics) -> WeightedQuery:
    doc_freq, idf = statistics.doc_freq, statistics.idf
    if all(word.is_function or (word.is_literal and not doc_freq(word.whole[0])) for word in words):
        words = [_as_content(word) for word in words]
    extra = _lead_terms(words, statistics)
    groups, ideal = [], 0.0
    for at, word in enumerate(words):
        group, ideals = [], []
        for member in (word, *word.synonyms):
            terms, total = [], 0.0
            raised = extra.get(at, []) if member is word else []
            # A corpus that has a word whole does not lack the parts that it spells otherwise.
            is_held = all(map(doc_freq, member.whole)) or (
                member.covered_by and doc_freq(member.covered_by)
            )
            for key, weight, evidence, optional, is_bridge in member.terms + raised:
                held_by = doc_freq(key)
                value = (
                    idf(held_by) if word.idf_floor is None else max(idf(held_by), word.idf_floor)
                )
                terms.append(Weighted(key, weight * word.boost, value, evidence))
                if held_by or not (optional or (is_held and not is_bridge)):
                    total += weight * word.boost * value
            group.append(Member(member, terms))
            ideals.append(total)
        if word.synonyms:
            # The group is as rare as its commonest member, or a rare synonym would beat the word.
            held = [
                t for m, t in zip(group, ideals, strict=True) if all(map(doc_freq, m.word.whole))
            ]
            shared = min(held, default=ideals[0])
            group = [_levelled(each, own, shared) for each, own in zip(group, ideals, strict=True)]
            ideals = [shared]
        groups.append(group)
        ideal += ideals[0]
    return WeightedQuery(groups, ideal)


def _levelled(member: Member, own: float, shared: float) -> Member:
    if own <= 0:  # Only with idf="okapi".
        return member
    return member._replace(
        terms=[term._replace(idf=term.idf * shared / own) for term in member.terms]
    )


def _as_content(word: Word) -> Word:
    """Function words count when the query has nothing else."""
    terms = [
        term._replace(
            evidence=Evidence.STRONG
            if term.key in word.whole or word.is_literal
            else max(term.evidence, Evidence.WEAK)
        )
        for term in word.terms
    ]
    return replace(word, terms=terms, is_function=False)


def _lead_terms(words: list[Word], statistics: Statistics) -> dict[int, list[Term]]:
    """For the words with rare identifiers, what raises those to their share of the query."""
    doc_freq, known_freq, _, size = statistics
    few = min(max(_FEW, size // 1000), max(size - 1, 1))
    rare: dict[int, tuple[Shape, int]] = {}
    for at, word in enumerate(words):
        found = [
            (lead.shape, key) for lead in word.leads if (key := _rare_key(lead, known_freq, few))
        ]
        if found:
            shape, key = max(found, key=lambda each: each[0])
            rare.setdefault(key, (shape, at))
    if not rare:
        return {}
    # Stack traces share their frames; it is the error code that tells them apart.
    strongest = max(shape for shape, _ in rare.values())
    leads = {key: at for key, (shape, at) in rare.items() if shape == strongest}
    own = sum(
        term.weight for key, at in leads.items() for term in words[at].terms if term.key == key
    )
    total = sum(
        term.weight
        for word in words
        for term in word.terms
        if not term.optional or doc_freq(term.key)
    )
    share = _CODE_SHARE if strongest is Shape.CODE else _NAME_SHARE
    raised = (share * total - own) / (1 - share) / len(leads)
    return {at: [Term(key, raised, Evidence.STRONG)] for key, at in leads.items() if raised > 0}


def _rare_key(lead: Lead, doc_freq: Callable[[int], int], few: int) -> int | None:
    exact, joined = doc_freq(lead.exact), doc_freq(lead.joined)
    if lead.needs_exact:
        is_code = 2 * exact >= joined if lead.shape else exact == joined
        return lead.exact if is_code and 0 < exact <= few else None
    if exact:
        return lead.exact if exact <= few else None
    return lead.joined if 0 < joined <= few else None
