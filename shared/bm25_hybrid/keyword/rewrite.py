"""The rewrites of a query that depend on the corpus, such as which identifiers lead.

An identifier's bonus replaces most of its own score. Codes lead over names, because stack traces
share their names and differ in their code, and they lead by so much because the vector side also
favours the same trace with another code. Short acronyms do not lead, because passages often use
another name for the same thing.

An article's heading counts by what else its passage shares with the query. Each other word earns
twice its weight again, and each word or pair of characters in its title earns a bonus. Citations
then count as little as a tenth.
"""

from dataclasses import replace
from itertools import islice, product
from typing import NamedTuple

from ..analysis.headings import heading_term, title_pieces
from ..analysis.numbers import Number, NumberKind
from ..analysis.terms import word_key
from ..analysis.tokenizer import Shape
from ..analysis.word_delimiter import form_term, has_form
from ..query.model import CONTENT, LIGHT, WORD, Evidence, Query, Term, any_form
from ..query.term_weights import ARTICLE, scaled, whole_key
from .bm25 import Corpus, TermStatistics
from .loosening import loosen
from .weight import Weight

# A word's spelling is checked in the passages themselves while at most this many hold it.
_MOST_CHECKED = 64
# The factor on the words of "Article 23" or 第23条, where some passage has that as its heading.
_CITED = 0.1
# A word counts this many times more in the passage that has the number as its heading.
_BESIDE_HEADING = 2.0
# Only the weightiest words of a long query are taken for the document's name.
_MOST_NAME_WORDS = 12
# How many times the rest of the query an identifier weighs. A code needs more than as much to win
# after fusion, where the same stack trace with another code is also the vector side's first.
_NAME_LEAD, _CODE_LEAD = 1.0, 3.0
# The lead fades to nothing at this many holders, or at one passage in as many if that is more.
_COMMON = 100
# Beside the other words, a leading identifier's own terms weigh this much. More would let the
# shortest holder win, whatever else it says.
_OWN_SHARE = 0.1
# They weigh this much beside "what" and "the", which must not decide among the holders.
_OVER_STOP_WORDS = 2.0
# A query of so few content words is short, and holding them all earns this weight for each.
_FEW_WORDS, _ALL_WORDS = 4, 1.0
# A cluster is sent no more forms of one term than this.
_MOST_FORMS = 20


def weigh(query: Query, corpus: Corpus) -> Weight:
    """The query's weight, after the rewrites that depend on the corpus. They change `query`."""
    weight = Weight(query, corpus)
    if loosen(weight):
        weight = Weight(query, corpus)
    if _promote_function_words(weight):
        weight = Weight(query, corpus)
    if _require_spellings(weight):
        weight = Weight(query, corpus)
    if _reward_headings(weight):
        weight = Weight(query, corpus)
    if leads := _identifiers(weight):
        weight = Weight(query, corpus, _lead_with(leads, weight))
    if _reward_short_query(weight, bool(leads or query.spellings)):
        weight = Weight(query, corpus, weight.lead)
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


def _reward_headings(weight: Weight) -> bool:
    """Favour the passages that the query's articles head, and return whether it names any.

    Every law has an article 23, so a heading counts by how much else of the query its passage has,
    in its text, its metadata or its title. As far as some passage has, citations are turned down.
    """
    query = weight.query
    if not query.articles:
        return False
    citing = [query.overlapping(article.start, article.end) for article in query.articles]
    others = [n for n in weight.content_words() if not any(n in words for words in citing)]
    worth = {n: weight.worth(n) for n in others if weight.of_word(n).doc_freq}
    others = sorted(worth, key=worth.__getitem__, reverse=True)[:_MOST_NAME_WORDS]
    # The document's name stands before the numbers, or else after them.
    before, after = query.folded[: query.articles[0].start], query.folded[query.articles[-1].end :]
    spaced = " ".join(query.folded[slice(*query.offsets[n])] for n in sorted(others))
    pieces = title_pieces(
        before if any(query.offsets[n][0] < len(before) for n in others) else after, spaced
    )
    for article, words in zip(query.articles, citing, strict=True):
        alone = _heading(
            article, ARTICLE if not others else float(article.kind != NumberKind.GUESS)
        )
        beside = [_heading(article, 0.0, keys=query.terms[n][0].indexed_forms[0]) for n in others]
        first, *found = weight.corpus.find([alone, *beside])
        if not (words and first.doc_freq):
            continue
        bonuses, named = [alone], 0.0
        bonuses += (_heading(article, ARTICLE if "$" in it else WORD, it) for it in pieces)
        for position, term, it in zip(others, beside, found, strict=True):
            if it.doc_freq and it.idf > 0:
                bonuses.append(term.weighing(_BESIDE_HEADING * worth[position] / it.idf))
                named += worth[position]
        query.bonuses += [(words[-1], term) for term in bonuses]
        total = sum(map(worth.__getitem__, others))
        factor = 1 - (1 - _CITED) * (named / total if total > 0 else 1.0)
        for position, terms in enumerate(query.terms):
            # A phrase that runs into the number is how a citation is written.
            query.terms[position] = tuple(
                term.weighing(factor * term.weight)
                if position in words or (term.is_cross_word and term.forms)
                else term
                for term in terms
            )
    return True


def _heading(article: Number, weight: float, piece: str = "", keys: tuple[int, ...] = ()) -> Term:
    """The term of the passages that an article heads, with this piece of title and these keys."""
    forms = [(word_key(heading_term(number, piece)), *keys) for number in article.terms]
    return any_form(forms, weight, Evidence.STRONG, optional=True)


def _reward_short_query(weight: Weight, has_unpaired: bool) -> bool:
    """Give bonuses for holding every word of a short query, and return whether there are any.

    A code or another spelling makes no pairs with its neighbours. With one in the query, a short
    passage that has a part of the query would otherwise beat a longer one that has all of it.
    """
    query, before = weight.query, len(weight.query.bonuses)
    loosened = {typed: word for typed, word in query.covered.items() if word in query.spellings}
    content = {loosened.get(position, position) for position in weight.content_words()}
    held = sorted(position for position in content if weight.of_word(position).doc_freq)
    if not 0 < len(held) <= _FEW_WORDS or query.lexer is None or query.synonyms:
        return False
    choices = product(*(query.terms[position][0].indexed_forms for position in held))
    forms = [sum(choice, ()) for choice in islice(choices, _MOST_FORMS)]
    all_words = any_form(forms, _ALL_WORDS * len(held), Evidence.STRONG, optional=True)
    if has_unpaired and len(held) > 1:
        query.bonuses.append((held[0], all_words))
    if len(held) == len(content):
        query.bonuses += _as_typed(weight, held, all_words)
    return len(query.bonuses) > before


def _as_typed(weight: Weight, words: list[int], all_words: Term) -> list[tuple[int, Term]]:
    """The bonus for holding all these words in the very forms typed: customs, not custom.

    There is none unless some passage has them so, and some other has them only in other forms.
    """
    query = weight.query
    typed: dict[int, tuple[int, ...]] = {}
    for position in words:
        if position in query.spellings:
            if weight.statistics[weight.starts[position] + 1].doc_freq:
                typed[position] = query.terms[position][1].indexed_forms[0]
        elif has_form(text := query.folded[slice(*query.offsets[position])]):
            typed[position] = (word_key(form_term(text)),)
    if not typed:
        return []
    forms = [sum(typed.values(), form) for form in all_words.indexed_forms]
    exact = any_form(forms, 0.0, Evidence.STRONG)
    in_any_form, in_these = weight.corpus.find([all_words, exact])
    if not (0 < in_these.doc_freq < in_any_form.doc_freq and in_these.idf > 0):
        return []
    worth = sum(map(weight.worth, typed))
    if not typed.keys().isdisjoint(query.spellings):
        # Against another spelling, it outweighs the most that a short passage can gain.
        worth = 2 * sum(map(weight.worth, range(len(query.words))))
    return [(min(typed), exact.weighing(worth / in_these.idf))]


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
            synonyms = [weight.terms[it.terms[0]] for it in weight.variants(position)[1:]]
            forms = [form for it in (term, *synonyms) for form in it.indexed_forms]
            bonus = any_form(forms, 0.0, Evidence.STRONG)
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
    rest = [position for position in range(len(query.words)) if position not in leading]
    others = sum(map(weight.worth, rest))
    small = sum(
        weight.worth(position, held=True)
        * (_OWN_SHARE if query.words[position].word_class <= LIGHT else _OVER_STOP_WORDS)
        for position in rest
    )
    rarities, rare, whole = sum(lead.rarity for lead in leads), 0.0, others
    for position, _, term, idf, times, rarity in leads:
        own = kept = weight.worth(position)
        if 0 < small / len(leads) < own:
            kept = small / len(leads)
            query.terms[position] = scaled(query.terms[position], kept / own)
        bonus = max(own - kept, rarity and times * others * rarity**2 / rarities)
        if bonus > 0:
            query.bonuses.append((position, term.weighing(bonus / idf)))
        rare, whole = rare + rarity * (kept + bonus), whole + kept + bonus
    return rare / whole if whole > 0 else 0.0


def _doc_freq(statistics: TermStatistics) -> int:
    """The document frequency, even of a term that arrived after the statistics were pinned."""
    return statistics.doc_freq or statistics.size
