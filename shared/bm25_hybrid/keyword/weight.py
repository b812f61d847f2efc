"""A query weighed against a corpus's statistics: idf, synonyms, and which identifiers lead."""

from dataclasses import replace
from itertools import accumulate, chain
from typing import NamedTuple

from ..analysis.tokenizer import Shape
from ..cache import cached_property
from ..query.model import CONTENT, LIGHT, Evidence, Lead, Query, Term, Word
from ..query.term_weights import whole_key
from .bm25 import Corpus, TermStatistics

# An identifier leads while at most this many passages hold it, or one in a thousand.
_RARE_DOC_FREQ = 10
# A leading identifier's share of the query. A code needs more than half to win after fusion, where
# a passage with the same stack trace and another code is also the vector side's first.
_NAME_SHARE, _CODE_SHARE = 0.5, 0.75
# A word's spelling is checked in the passages themselves while at most this many hold it.
_MOST_CHECKED = 64


class Variant(NamedTuple):
    """A typed word, or one of its synonyms."""

    word: Word
    synonym: str | None
    terms: range
    """The numbers of its terms. The first is held by the passages that hold the word whole."""
    scale: float = 1.0
    """The factor that makes it as common as the commonest variant of its word."""


class Weight:
    """A query's terms with their statistics and weights. `weigh` makes one.

    Terms are numbered through one list: each typed word's in turn, and then the synonyms'.
    """

    def __init__(self, query: Query, corpus: Corpus) -> None:
        self.query, self.corpus = query, corpus
        self.terms = list(chain.from_iterable(query.terms))
        self.starts = [0, *accumulate(map(len, query.terms))]
        """The number of each word's first term, and last the count of the typed terms."""
        self._synonyms: dict[int, list[Variant]] = {}
        for position, synonyms in query.synonyms.items():
            for text, word in synonyms:
                numbers = range(len(self.terms), len(self.terms) + len(word.terms))
                self._synonyms.setdefault(position, []).append(Variant(word, text, numbers))
                self.terms += word.terms
        self.statistics = corpus.find(self.terms)

    @cached_property
    def term_weights(self) -> list[float]:
        """Each term's weight in the query times its idf."""
        return [
            term.weight * (max(found.idf, term.idf_floor) if term.idf_floor else found.idf)
            for term, found in zip(self.terms, self.statistics, strict=True)
        ]

    @cached_property
    def synonym_groups(self) -> dict[int, list[Variant]]:
        """The variants of each word that has synonyms, by position. A group scores as its best."""
        return {position: self._scaled_group(position) for position in self.query.synonyms}

    @cached_property
    def reference_score(self) -> float:
        """The score of a passage of average length that holds each term once."""
        expected, statistics = self._expected_weights, self.statistics
        score: float = sum(expected[: self.starts[-1]])
        for position, other in self.query.covered.items():
            if self.of_word(other).doc_freq and position not in self.synonym_groups:
                numbers = self._typed(position).terms
                score -= sum(expected[term] for term in numbers if not statistics[term].doc_freq)
        for typed, *_ in self.synonym_groups.values():
            score += (typed.scale - 1) * sum(expected[term] for term in typed.terms)
        return score

    def of_word(self, position: int) -> TermStatistics:
        """The statistics of a typed word as a whole."""
        return self.statistics[self.starts[position]]

    def content_words(self) -> list[int]:
        """The positions of the words that are more than grammar."""
        return [
            position for position, word in enumerate(self.query.words) if word.word_class < LIGHT
        ]

    def variants(self, position: int) -> list[Variant]:
        """A word as it was typed, and then its synonyms."""
        return self.synonym_groups.get(position) or [self._typed(position)]

    def stand_ins(self, position: int) -> list[int]:
        """The terms that answer for an absent word: its synonyms, or another reading of it."""
        numbers = [synonym.terms[0] for synonym in self._synonyms.get(position, ())]
        if position in self.query.covered:
            numbers.append(self.starts[self.query.covered[position]])
        return numbers

    @cached_property
    def _expected_weights(self) -> list[float]:
        """The term weights that a full match earns, which omit bonuses that no passage holds."""
        weighted = zip(self.terms, self.statistics, self.term_weights, strict=True)
        return [
            weight if found.doc_freq or not term.optional else 0.0
            for term, found, weight in weighted
        ]

    def _typed(self, position: int) -> Variant:
        numbers = range(self.starts[position], self.starts[position + 1])
        return Variant(self.query.words[position], None, numbers)

    def _scaled_group(self, position: int) -> list[Variant]:
        """Scale each variant to the commonest, so that a rare synonym cannot beat the word."""
        totals = [
            (variant, sum(self._expected_weights[term] for term in variant.terms))
            for variant in (self._typed(position), *self._synonyms[position])
        ]
        held = (total for variant, total in totals if self.statistics[variant.terms[0]].doc_freq)
        commonest = min(held, default=totals[0][1])
        # A total of 0 or less comes only with idf="okapi".
        return [
            variant._replace(scale=commonest / total) if total > 0 else variant
            for variant, total in totals
        ]


def weigh(query: Query, corpus: Corpus) -> Weight:
    """The query's weight, after the rewrites that depend on the corpus. They change `query`."""
    weight = Weight(query, corpus)
    if _promote_function_words(weight):
        weight = Weight(query, corpus)
    if _require_spellings(weight):
        weight = Weight(query, corpus)
    if _boost_identifiers(weight, corpus):
        weight = Weight(query, corpus)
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


def _boost_identifiers(weight: Weight, corpus: Corpus) -> bool:
    """Raise rare identifiers to their share of the query, and return whether any was raised."""
    query, rare = weight.query, _rare_identifiers(weight, corpus)
    if not rare:
        return False
    # Stack traces share their frames; it is the error code that tells them apart.
    strongest = max(shape for shape, _, _ in rare)
    leads = [(position, lead) for shape, position, lead in rare if shape == strongest]
    current = sum(
        term.weight
        for position, lead in leads
        for term in query.terms[position]
        if term.key == lead.key
    )
    typed = zip(weight.terms[: weight.starts[-1]], weight.statistics, strict=False)
    total = sum(term.weight for term, found in typed if found.doc_freq or not term.optional)
    share = _CODE_SHARE if strongest is Shape.CODE else _NAME_SHARE
    boost = (share * total - current) / (1 - share) / len(leads)
    for position, lead in leads if boost > 0 else ():
        boosted = lead._replace(weight=boost, evidence=Evidence.STRONG, optional=False)
        query.terms[position] += (boosted,)
    return boost > 0


def _rare_identifiers(weight: Weight, corpus: Corpus) -> list[tuple[Shape, int, Term]]:
    """The shape, position and term of each distinct identifier that few passages hold."""
    few = min(max(_RARE_DOC_FREQ, corpus.doc_count // 1000), max(corpus.doc_count - 1, 1))
    # For a plain word, the word's own count settles it without another read.
    leads = [
        (position, lead)
        for position, word in enumerate(weight.query.words)
        if word.leads and (word.leads[0].shape or 0 < _doc_freq(weight.of_word(position)) <= few)
        for lead in word.leads
    ]
    if not leads:
        return []
    found = corpus.find([term for _, lead in leads for term in (lead.exact, lead.joined)])
    by_word: dict[int, tuple[Shape, int, Term]] = {}
    for (position, lead), exact, joined in zip(leads, found[::2], found[1::2], strict=True):
        term = _rare_form(lead, _doc_freq(exact), _doc_freq(joined), few)
        if term and (position not in by_word or lead.shape > by_word[position][0]):
            by_word[position] = lead.shape, position, term
    by_key: dict[int, tuple[Shape, int, Term]] = {}
    for shape, position, term in by_word.values():
        by_key.setdefault(term.key, (shape, position, term))
    return list(by_key.values())


def _doc_freq(statistics: TermStatistics) -> int:
    """The document frequency, even of a term that arrived after the statistics were pinned."""
    return statistics.doc_freq or statistics.size


def _rare_form(lead: Lead, exact: int, joined: int, few: int) -> Term | None:
    """The identifier's exact or joined term, if at most `few` passages hold it."""
    if lead.needs_exact:
        is_code = 2 * exact >= joined if lead.shape else exact == joined
        return lead.exact if is_code and 0 < exact <= few else None
    if exact:
        return lead.exact if exact <= few else None
    return lead.joined if 0 < joined <= few else None
