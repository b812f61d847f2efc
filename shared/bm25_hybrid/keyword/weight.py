"""A query weighed against a corpus: idf, synonyms, and what a full match would score."""

from itertools import accumulate, chain
from typing import NamedTuple

from ..cache import cached_property
from ..query.model import LIGHT, Query, Word
from ..query.word_lists import is_english
from .bm25 import Corpus, TermStatistics, lucene_idf

# A match is beyond chance with this many words that no other passage holds, or this sum of idf.
_ENOUGH_WORDS, _ENOUGH_IDF = 2.5, 10.0
# A word that no more passages hold than this is as good as a name.
FEW_HOLDERS = 3


class Variant(NamedTuple):
    """A typed word, or one of its synonyms."""

    word: Word
    synonym: str | None
    terms: range
    """The numbers of its terms. The first is held by the passages that hold the word whole."""
    scale: float = 1.0
    """The factor that makes it as common as the commonest variant of its word."""


class Weight:
    """A query's terms with their statistics and weights. `rewrite.weigh` makes one.

    Terms are numbered through one list: each typed word's in turn, the synonyms', and the bonuses.
    """

    def __init__(self, query: Query, corpus: Corpus, lead: float = 0.0) -> None:
        self.query, self.corpus = query, corpus
        self.lead = lead
        """The share of the query that its rare identifiers have."""
        self.terms = list(chain.from_iterable(query.terms))
        self.starts = [0, *accumulate(map(len, query.terms))]
        """The number of each word's first term, and last the count of the typed terms."""
        self._synonyms: dict[int, list[Variant]] = {}
        for position, synonyms in query.synonyms.items():
            for text, word in synonyms:
                numbers = range(len(self.terms), len(self.terms) + len(word.terms))
                self._synonyms.setdefault(position, []).append(Variant(word, text, numbers))
                self.terms += word.terms
        self.bonuses = range(len(self.terms), len(self.terms) + len(query.bonuses))
        """The numbers of the terms that add their weight to each holder, whatever its length."""
        self.terms += (term for _, term in query.bonuses)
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
        expected, statistics = self.expected_weights, self.statistics
        score: float = sum(expected[: self.starts[-1]]) + sum(expected[self.bonuses.start :])
        for position, other in self.query.covered.items():
            if self.of_word(other).doc_freq and position not in self.synonym_groups:
                numbers = self._typed(position).terms
                score -= sum(expected[term] for term in numbers if not statistics[term].doc_freq)
        for typed, *_ in self.synonym_groups.values():
            score += (typed.scale - 1) * sum(expected[term] for term in typed.terms)
        return score

    @cached_property
    def coverage_weights(self) -> list[float]:
        """Each term's share of the query. No bonus has more than all the words together."""
        expected, first = self.expected_weights, self.bonuses.start
        words = self.reference_score - sum(expected[first:])
        capped = [min(bonus, words) for bonus in expected[first:]]
        total = words + sum(capped)
        return [weight / total for weight in expected[:first] + capped] if total > 0 else []

    def evidence(self, coverage: float) -> float:
        """How far a passage with this coverage is beyond chance, from 0 to 1.

        Some passage holds one of a question's words by chance, above all in a small corpus, where
        every word is rare. So a match must be either most of the query or several words' worth,
        unless the query has a rare name, or nothing but rare words.
        """
        words = self.content_words()
        few = [word for word in words if 0 < self.of_word(word).size <= FEW_HOLDERS]
        if few == words or any(map(self._is_name, few)):
            return 1.0
        rare = lucene_idf(1, max(self.corpus.doc_count, 1))
        enough = self.query.word_weight * min(_ENOUGH_WORDS * rare, _ENOUGH_IDF)
        return min(coverage * max(self.reference_score / enough, 1.0), 1.0) ** 2

    def worth(self, position: int, held: bool = False) -> float:
        """A typed word's part of the reference score, or only that of its terms in the corpus."""
        typed = self.variants(position)[0]
        terms = (term for term in typed.terms if not held or self.statistics[term].doc_freq)
        return typed.scale * sum(self.expected_weights[term] for term in terms)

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
    def expected_weights(self) -> list[float]:
        """The term weights that a full match earns, less optional terms that no passage holds."""
        weighted = zip(self.terms, self.statistics, self.term_weights, strict=True)
        return [
            weight if found.doc_freq or not term.optional else 0.0
            for term, found, weight in weighted
        ]

    def _is_name(self, position: int) -> bool:
        """Whether a word is too unusual in its language to stand in a passage by chance."""
        if self.query.lexer is None:
            return False
        start, end = self.query.offsets[position]
        text = self.query.folded[start:end]
        if not self.query.words[position].tokens:
            return self.corpus.settings.analyzer.segmenter.is_proper(text)
        is_capitalized = text[0].isupper() and start > 0 and not self.query.folded.istitle()
        return len(text) > 2 and (is_capitalized or not is_english(text))

    def _typed(self, position: int) -> Variant:
        numbers = range(self.starts[position], self.starts[position + 1])
        return Variant(self.query.words[position], None, numbers)

    def _scaled_group(self, position: int) -> list[Variant]:
        """Scale each variant to the commonest, so that a rare synonym cannot beat the word."""
        totals = [
            (variant, sum(self.expected_weights[term] for term in variant.terms))
            for variant in (self._typed(position), *self._synonyms[position])
        ]
        held = (total for variant, total in totals if self.statistics[variant.terms[0]].doc_freq)
        commonest = min(held, default=totals[0][1])
        # A total of 0 or less comes only with idf="okapi".
        return [
            variant._replace(scale=commonest / total) if total > 0 else variant
            for variant, total in totals
        ]
