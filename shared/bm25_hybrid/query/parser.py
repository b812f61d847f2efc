"""Turn a query into weighted words. A query is plain text: nothing in it is syntax."""

from bisect import bisect_left
from dataclasses import replace
from itertools import islice, pairwise

from ..analysis.headings import references
from ..analysis.lexer import BLANK, CustomLexer, Lexer, Unit
from ..analysis.normalize import fold
from ..analysis.numbers import OVERLAID, Number, NumberKind, find_numbers
from ..analysis.terms import word_key
from . import term_weights
from .model import LIGHT, NAME, Evidence, Query, Term, Word, any_form
from .segmenter import Segmenter
from .vocabulary import Entry, Signature, Vocabulary, as_synonym, tuned
from .words import Offsets, Span, WordReader, disjoint, overlapped

# Beyond this many units, nobody expects to find words just as they typed them.
_LONGEST_PHRASE = 8
_MOST_ARTICLES = 5


class Parser:
    """Parses queries for the built-in analysis."""

    def __init__(self, lexer: Lexer, segmenter: Segmenter, stop_words: frozenset[str]) -> None:
        self._lexer = lexer
        self._stop_words = stop_words
        self._reader = WordReader(lexer, segmenter, stop_words)

    def parse(self, text: str, vocabulary: Vocabulary) -> Query:
        """The query's words, each with its own terms and those that its neighbours add."""
        folded = fold(text)
        written = list(find_numbers(folded))
        numbers, overlaid = self._reader.numbers(folded, written)
        phrases = self._phrases(folded, vocabulary) if vocabulary else []
        held, forced = self._reader.meant(folded, phrases) if phrases else ([], [])
        forced = disjoint(forced + numbers)
        words, places = self._reader.cut(folded, forced)
        starts = [start for start, _ in places]

        query = Query(text, words, [word.terms for word in words], places)
        self._add_synonyms(query, starts, forced)
        _reward_whole_words(query)
        linked = _linked(query, places, folded)
        for left in linked:
            query.terms[left] += (term_weights.cross_word_bigram(words[left], words[left + 1]),)
        self._boost_phrase(query, places, set(linked), folded)
        _tune(query, starts, held)
        for number in overlaid:
            _overlay(query, places, starts, number)
        query = _without_repeats(query)
        query.folded, query.lexer = folded, self._lexer
        query.articles = _articles(folded, overlaid)
        query.dates = [number for number in written if number.kind is NumberKind.DATE]
        return query

    def signature(self, phrase: str) -> Signature:
        """What the vocabulary knows a phrase by."""
        units = list(self._lexer.units(fold(phrase)))
        # An acronym is not stemmed: AIDS is not "aid".
        if len(units) == 1 and (units[0].text.isupper() or units[0].text.startswith(".")):
            return (self._spelling(units[0]),)
        return tuple(unit.pair or unit.key for unit in units)

    def _spelling(self, unit: Unit) -> str:
        """A unit's text, with its case only where that tells IT from "it"."""
        return unit.text if unit.text.lower() in self._stop_words else unit.text.casefold()

    def _phrases(self, folded: str, vocabulary: Vocabulary) -> list[Span]:
        """Every place where the text has a vocabulary phrase, by spelling or by stem."""
        units = list(self._lexer.units(folded))
        follows = [unit.pair or unit.key for unit in units]
        return [
            Span(units[start].start, units[stop - 1].end, entry=entry)
            for firsts in (list(map(self._spelling, units)), [unit.key for unit in units])
            for start, stop, entry in vocabulary.find(firsts, follows)
        ]

    def _add_synonyms(self, query: Query, starts: list[int], forced: list[Span]) -> None:
        for span in forced:
            number = bisect_left(starts, span.start)
            typed = query.words[number]
            for phrase in span.entry.synonyms.values() if span.entry else ():
                if (word := self._reader.synonym(phrase)).form != typed.form:
                    query.synonyms.setdefault(number, []).append((phrase, as_synonym(word, typed)))

    def _boost_phrase(self, query: Query, places: Offsets, linked: set[int], folded: str) -> None:
        """Add a bonus for the longest series of linked words, if it is most of the content."""
        words = query.words
        only_function = all(word.word_class >= LIGHT for word in words)
        content = first = size = 0
        longest = (0, 0, 0)
        for number, (word, (start, end)) in enumerate(zip(words, places, strict=True)):
            if word.word_class > LIGHT and not only_function:
                size = 0
                continue
            content += len(word.units) or end - start
            if not (size and number - 1 in linked):
                first, size = number, 0
            size += len(word.units)
            if number > first and size > longest[0]:
                longest = size, first, number + 1

        size, first, stop = longest
        if content / 2 < size <= _LONGEST_PHRASE:
            phrase = words[first:stop]
            other_forms: list[tuple[int, ...]] = []
            if all(word.tokens for word in phrase):  # third party, third-party
                joined = _as_one([folded[start:end] for start, end in places[first:stop]])
                other_forms.append((next(self._lexer.units(joined)).key,))
            query.terms[first] += (term_weights.phrase_boost(phrase, other_forms, size / content),)


def _as_one(tokens: list[str]) -> str:
    """The tokens written as one: plain words run together, and any others hyphenated."""
    together = "".join(tokens)
    return together.lower() if together.isascii() and together.isalpha() else "-".join(tokens)


def _linked(query: Query, places: Offsets, folded: str) -> list[int]:
    """The numbers of the words that pair with the next, across nothing but white space."""
    # A pair would favour one spelling of a number, or one of a word's synonyms.
    can_link = [word.units for word in query.words]
    for number in query.synonyms:
        can_link[number] = ()
    return [
        left
        for left, ((_, end), (start, _)) in enumerate(pairwise(places))
        if can_link[left] and can_link[left + 1]
        if end == start or not folded[end:start].strip(BLANK)
    ]


def _reward_whole_words(query: Query) -> None:
    """Decide whether the query is short, and if so raise the bonus for its unspaced words."""
    synonyms = {word.form for group in query.synonyms.values() for _, word in group}
    content = {
        None if word.form in synonyms else word.form
        for word in query.words
        if word.word_class <= NAME
    }
    query.is_short = len(content) < term_weights.LONG_QUERY
    for number, word in enumerate(query.words if query.is_short else ()):
        is_unspaced = len(word.units) > 1 and not word.tokens
        if is_unspaced and word.word_class <= NAME and number not in query.synonyms:
            query.terms[number] = term_weights.in_short_query(word, len(content))


def _tune(query: Query, starts: list[int], held: list[Span]) -> None:
    """Apply each phrase's boost and IDF floor to the words that it touches, and their synonyms."""
    touching: dict[int, list[Entry]] = {}
    for span in held:
        for number in overlapped(starts, span.start, span.end):
            touching.setdefault(number, []).append(span.entry or Entry())
    for number, entries in touching.items():
        query.terms[number] = tuned(query.terms[number], entries)
        if number in query.synonyms:
            query.synonyms[number] = [
                (phrase, replace(word, terms=tuned(word.terms, entries)))
                for phrase, word in query.synonyms[number]
            ]


def _overlay(query: Query, places: Offsets, starts: list[int], number: Number) -> None:
    """Add a number as an optional word, since other words already stand for its text."""
    if number.kind in OVERLAID:
        for covered in overlapped(starts, number.start, number.end):
            query.covered[covered] = len(query.words)
    word = term_weights.overlaid(number)
    query.words.append(word)
    query.terms.append(word.terms)
    places.append((number.start, number.end))


def _articles(folded: str, overlaid: list[Number]) -> list[Number]:
    """The articles and sections that a query names, unless it is a pasted text full of them."""
    guessed = [number for number in overlaid if number.terms[0].startswith("第")]
    named = guessed + [
        Number(start, end, NumberKind.ARTICLE, (number,))
        for start, end, number in islice(references(folded), 4 * _MOST_ARTICLES)
        if not any(other.start <= start < other.end for other in guessed)
    ]
    return sorted(named, key=lambda number: number.start) if len(named) <= _MOST_ARTICLES else []


def _without_repeats(query: Query) -> Query:
    """The query with each word once, or a stack trace's "at" would outweigh all the rest.

    A word that is a synonym of an earlier one is a repeat too.
    """
    if not query.synonyms and len({word.form for word in query.words}) == len(query.words):
        return query
    groups: list[list[int]] = []
    group_of: dict[str, int] = {}
    for number, word in enumerate(query.words):
        if (found := group_of.setdefault(word.form, len(groups))) == len(groups):
            groups.append([number])
            for _, synonym in query.synonyms.get(number, ()):
                group_of.setdefault(synonym.form, found)
        elif groups[found][0] not in query.synonyms:
            groups[found].append(number)

    # A group keeps its most telling spelling, and the terms of them all.
    kept = []
    for group in groups:
        best = group[0]
        if len(group) > 1:
            best = min(group, key=lambda number: _rank(query.words[number]))
            others = {term.key: term for number in group for term in query.terms[number]}
            for term in query.terms[best]:
                others.pop(term.key, None)
            query.terms[best] += tuple(others.values())
        kept.append(best)
    renumbered = {old: new for new, old in enumerate(kept)}
    return Query(
        query.text,
        [query.words[number] for number in kept],
        [query.terms[number] for number in kept],
        [query.places[number] for number in kept],
        {renumbered[old]: words for old, words in query.synonyms.items() if old in renumbered},
        {
            renumbered[old]: group_of[query.words[cover].form]
            for old, cover in query.covered.items()
            if old in renumbered
        },
        query.is_short,
    )


def _rank(word: Word) -> tuple[int, int]:
    """A sort key that puts content before function words, and codes before prose."""
    return word.word_class, -max((lead.shape for lead in word.leads), default=0)


class CustomParser:
    """Parses queries for a user's own tokenizer. Each token has weight 1, as in rank-bm25."""

    def __init__(self, lexer: CustomLexer) -> None:
        self._lexer = lexer

    def parse(self, text: str, vocabulary: Vocabulary) -> Query:
        """The query's words. A repeat adds to a word's weight, unless the word has synonyms."""
        tokens = self._lexer.tokens(text)
        longest: dict[int, tuple[int, Entry]] = {}
        for start, stop, entry in vocabulary.find(tokens, tokens):
            longest.setdefault(start, (stop, entry))

        query = Query(text, [], [], [], word_weight=1.0)
        numbers: dict[str, int] = {}
        repeats: list[int] = []
        start = 0
        while start < len(tokens):
            stop, entry = longest.get(start, (start + 1, Entry()))
            word = self._word(tokens[start:stop])
            start = stop
            if (number := numbers.setdefault(word.form, len(repeats))) < len(repeats):
                repeats[number] += number not in query.synonyms
                continue
            word = replace(word, terms=tuned(word.terms, [entry]))
            for phrase in entry.synonyms.values():
                if (other := self._word(self._lexer.tokens(phrase))).form != word.form:
                    synonym = other.form, as_synonym(other, word)
                    query.synonyms.setdefault(number, []).append(synonym)
                    numbers.setdefault(other.form, number)
            query.words.append(word)
            repeats.append(1)
        query.places = [word.form for word in query.words]
        query.terms = [
            tuple(term.weighing(term.weight * count) for term in word.terms)
            for word, count in zip(query.words, repeats, strict=True)
        ]
        return query

    def signature(self, phrase: str) -> Signature:
        """What the vocabulary knows a phrase by."""
        return tuple(self._lexer.tokens(phrase))

    def _word(self, tokens: list[str]) -> Word:
        keys = tuple(map(word_key, tokens))
        terms = tuple(Term(key, 1.0, Evidence.STRONG) for key in keys)
        whole = (any_form([keys], 0.0, Evidence.WEAK, optional=True),) if len(keys) > 1 else ()
        return Word(" ".join(tokens), whole + terms)
