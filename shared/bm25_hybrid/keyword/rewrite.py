"""The rewrites of a query that depend on the corpus, such as which identifiers lead."""

from dataclasses import replace
from typing import NamedTuple

from ..analysis.tokenizer import Shape
from ..query.model import CONTENT, LIGHT, Evidence, Query, Term
from ..query.term_weights import whole_key
from .bm25 import Corpus, TermStatistics
from .weight import Weight

# A word's spelling is checked in the passages themselves while at most this many hold it.
_MOST_CHECKED = 64
# The factor on the words of "Article 23" or 第23条, where some passage has that as its heading.
_CITED = 0.1
# How many times the rest of the query an identifier weighs. A code needs more than as much to win
# after fusion, where the same stack trace with another code is also the vector side's first.
_NAME_LEAD, _CODE_LEAD = 1.0, 3.0
# The lead fades to nothing at this many holders, or at one passage in as many if that is more.
_COMMON = 100
# Beside the other words, a leading identifier's own terms weigh this much. More would let the
# shortest holder win, whatever else it says.
_OWN_SHARE = 0.1


def weigh(query: Query, corpus: Corpus) -> Weight:
    """The query's weight, after the rewrites that depend on the corpus. They change `query`."""
    weight = Weight(query, corpus)
    if _promote_function_words(weight):
        weight = Weight(query, corpus)
    if _require_spellings(weight):
        weight = Weight(query, corpus)
    if _discount_citations(weight):
        weight = Weight(query, corpus)
    if leads := _identifiers(weight):
        weight = Weight(query, corpus, _lead_with(leads, weight))
    return weight


def _promote_function_words(weight: Weight) -> bool:
    """Make function words count if the query has nothing else, and return whether it did."""
    query = weight.query
    for position, word in enumerate(query.words):
        if word.word_class < LIGHT and (weight.of_word(position).doc_freq or not word.is_literal):
            return False
    for position, word in enumerate(query.words):
        whole, *parts = query.terms[position]
        least = Evidence.STRONG if word.is_literal else Evidence.WEAK
        query.words[position] = replace(word, word_class=CONTENT)
        query.terms[position] = (
            whole._replace(evidence=Evidence.STRONG),
            *(part._replace(evidence=max(part.evidence, least)) for part in parts),
        )
    return bool(query.words)


def _require_spellings(weight: Weight) -> bool:
    """Have a short query's rare words checked in the passages, and return whether any is."""
    query, changed = weight.query, False
    for position, word in enumerate(query.words if query.is_short else ()):
        if 0 < weight.of_word(position).doc_freq <= _MOST_CHECKED and len(word.units) > 1:
            key = whole_key(word)
            # The checked term has fewer postings, so it is cached under a key of its own.
            query.terms[position] = tuple(
                term._replace(key=key ^ 1, spelling=word.form) if term.key == key else term
                for term in query.terms[position]
            )
            changed = True
    return changed


def _discount_citations(weight: Weight) -> bool:
    """Turn down the words of an article's number if it heads a passage, and return whether so."""
    query = weight.query
    is_heading = any(weight.statistics[term].doc_freq for term in weight.bonuses)
    for position, terms in enumerate(query.terms if is_heading else ()):
        # A phrase that runs into the number is how a citation is written.
        query.terms[position] = tuple(
            term._replace(weight=_CITED * term.weight)
            if position in query.citing or (term.is_cross_word and term.forms)
            else term
            for term in terms
        )
    return is_heading


class _Identifier(NamedTuple):
    """An identifier of the query, as the corpus holds it."""

    position: int
    shape: Shape
    term: Term
    idf: float
    times: float
    """How many times the rest of the query it should weigh."""
    rarity: float
    """From 1 for a single holder down to 0."""


def _identifiers(weight: Weight) -> list[_Identifier]:
    """The identifiers that lead: at most one for a word, and all of one shape."""
    count = weight.corpus.doc_count
    common = min(max(_COMMON, count // _COMMON), count)
    # For a plain word, the word's own count settles it without another read.
    leads = [
        (position, lead)
        for position, word in enumerate(weight.query.words)
        if word.leads and (word.leads[0].shape or 0 < _doc_freq(weight.of_word(position)) < common)
        for lead in word.leads
    ]
    if not leads:
        return []
    found = weight.corpus.find([term for _, lead in leads for term in (lead.exact, lead.joined)])
    by_key: dict[int, _Identifier] = {}
    for (position, lead), exact, joined in zip(leads, found[::2], found[1::2], strict=True):
        term, statistics = (lead.exact, exact) if lead.needs_exact else (lead.joined, joined)
        holders, is_code = _doc_freq(statistics), lead.shape is Shape.CODE
        # The corpus must write it as a code: always for a plain word, mostly for one in capitals.
        is_written_so = 0 < _doc_freq(joined) <= holders * (2 if lead.shape else 1)
        if is_written_so and statistics.idf > 0 and (holders < common or is_code):
            bonus = Term(term.key, 0.0, Evidence.STRONG, forms=term.forms)
            times = _CODE_LEAD if is_code or lead.needs_exact else _NAME_LEAD
            rarity = max(common - holders, 0) / max(common - 1, 1)
            by_key.setdefault(
                term.key, _Identifier(position, lead.shape, bonus, statistics.idf, times, rarity)
            )
    # Stack traces share their frames; it is the error code that tells them apart.
    best = max(((lead.rarity > 0, lead.shape) for lead in by_key.values()), default=None)
    chosen = [lead for lead in by_key.values() if (lead.rarity > 0, lead.shape) == best]
    return list({lead.position: lead for lead in reversed(chosen)}.values())


def _lead_with(leads: list[_Identifier], weight: Weight) -> float:
    """Give the identifiers' holders a bonus, and return the share of the query that is rare ones'.

    A long question would drown the one token that matters. Each holder gets the same bonus, in
    place of most of the identifier's own terms, so that among the holders the other words decide.
    """
    query, leading = weight.query, {lead.position for lead in leads}
    totals, held = [], []
    for position in range(len(query.words)):
        typed = weight.variants(position)[0]
        weights = {term: typed.scale * weight.expected_weights[term] for term in typed.terms}
        totals.append(sum(weights.values()))
        held.append(sum(weights[term] for term in weights if weight.statistics[term].doc_freq))
    others = sum(total for position, total in enumerate(totals) if position not in leading)
    deciding = sum(held[position] for position in weight.content_words() if position not in leading)
    rarities, rare, whole = sum(lead.rarity for lead in leads), 0.0, others
    for position, _, term, idf, times, rarity in leads:
        own = kept = totals[position]
        if 0 < _OWN_SHARE * deciding / len(leads) < own:
            kept = _OWN_SHARE * deciding / len(leads)
            query.terms[position] = tuple(
                part._replace(weight=part.weight * kept / own) for part in query.terms[position]
            )
        bonus = max(own - kept, rarity and times * others * rarity**2 / rarities)
        if bonus > 0:
            query.bonuses.append((position, term._replace(weight=bonus / idf)))
        rare, whole = rare + rarity * (kept + bonus), whole + kept + bonus
    return rare / whole if whole > 0 else 0.0


def _doc_freq(statistics: TermStatistics) -> int:
    """The document frequency, even of a term that arrived after the statistics were pinned."""
    return statistics.doc_freq or statistics.size
