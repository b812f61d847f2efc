"""Turn a query into weighted words. A query is plain text: nothing in it is syntax."""

from bisect import bisect_left
from dataclasses import replace
from functools import cache

from ..analysis.lexer import BLANK, CustomLexer, Lexer, Unit
from ..analysis.normalize import fold
from ..analysis.numbers import Kind, Number, may_hold_numbers
from . import term_weights
from .model import LIGHT, NAME, Evidence, Query, Term, Word, any_form
from .segmenter import Segmenter
from .vocabulary import Entry, Signature, Vocabulary, as_synonym, tuned
from .words import Places, Span, Words, disjoint, meant, number_spans, overlapped

# Beyond this many units, nobody expects to find words just as they typed them.
_LONGEST_STRETCH = 8


class Parser:
    def __init__(self, lexer: Lexer, segmenter: Segmenter, stop_words: frozenset[str]) -> None:
        self._lexer = lexer
        self._segmenter = segmenter
        self._stop_words = stop_words
        self._words = Words(lexer, segmenter, stop_words)

    def signature(self, phrase: str) -> Signature:
        units = list(self._lexer.units(fold(phrase)))
        # An acronym is not stemmed: AIDS is not "aid".
        if len(units) == 1 and (units[0].text.isupper() or units[0].text.startswith(".")):
            return (self._spelling(units[0]),)
        return tuple(unit.pair or unit.key for unit in units)

    def parse(self, text: str, vocabulary: Vocabulary) -> Query:
        folded = fold(text)
        held: list[Span] = []
        forced: list[Span] = []
        overlaid: list[Number] = []
        if vocabulary.phrases or may_hold_numbers(folded):
            units = cache(lambda: list(self._lexer.units(folded)))
            numbers, overlaid = number_spans(folded, units)
            if vocabulary.phrases:
                held, forced = self._known(folded, units(), vocabulary)
            forced = disjoint(forced + numbers)
        words, places = self._words.cut(folded, forced)
        query = Query(text, words, [word.terms for word in words], places)
        if held:
            self._add_synonyms(query, places, forced)
        _reward_whole(query)
        self._link(query, places, folded)
        if held:
            _tune(query, places, held)
        starts = [start for start, _ in places] if overlaid else []
        for number in overlaid:
            self._overlay(query, places, starts, number)
        return (
            query
            if len({word.form for word in words}) == len(words) and not held
            else _without_repeats(query)
        )

    def _spelling(self, unit: Unit) -> str:
        return unit.text if unit.text.lower() in self._stop_words else unit.text.casefold()

    def _known(
        self, folded: str, units: list[Unit], vocabulary: Vocabulary
    ) -> tuple[list[Span], list[Span]]:
        follows = [unit.pair or unit.key for unit in units]
        found = [
            Span(units[start].start, units[stop - 1].end, entry=entry)
            for firsts in (list(map(self._spelling, units)), [unit.key for unit in units])
            for start, stop, entry in vocabulary.phrases.find(firsts, follows)
        ]
        if not found:
            return [], []
        return meant(found, self._words.cut(folded, [])[1], folded, self._segmenter.knows)

    def _add_synonyms(self, query: Query, places: Places, forced: list[Span]) -> None:
        for span in forced:
            if span.entry and span.entry.synonyms:
                typed = query.words[at := bisect_left(places, span[:2])]
                found = (
                    (phrase, self._words.synonym(phrase)) for phrase in span.entry.synonyms.values()
                )
                if others := [
                    (phrase, as_synonym(word, typed))
                    for phrase, word in found
                    if word.form != typed.form
                ]:
                    query.synonyms[at] = others

    def _link(self, query: Query, places: Places, folded: str) -> None:
        """Add the pairs between neighbouring words, and the bonus for a stretch of them."""
        words, terms = query.words, query.terms
        only_function = all(word.use >= LIGHT for word in words)
        content = first = size = 0
        longest = (0, 0, 0)
        left: Word | None = None
        end = 0
        for at, (word, (start, next_end)) in enumerate(zip(words, places, strict=True)):
            # A pair would favour one spelling of a number, or one of a word's synonyms.
            can_link = word.units and at not in query.synonyms
            is_next = left and can_link and (start == end or not folded[end:start].strip(BLANK))
            if left and is_next:
                terms[at - 1] += (term_weights.bridge(left, word),)
            if only_function or word.use <= LIGHT:
                content += len(word.units) or next_end - start
                if not (is_next and size):
                    first, size = at, 0
                size += len(word.units)
                if at > first and size > longest[0]:
                    longest = size, first, at + 1
            else:
                size = 0
            left, end = word if can_link else None, next_end

        size, first, stop = longest
        if content / 2 < size <= _LONGEST_STRETCH:
            other_forms: list[tuple[int, ...]] = []
            if all(word.tokens for word in words[first:stop]):  # third party, third-party
                joined = _as_one([folded[start:end] for start, end in places[first:stop]])
                other_forms.append((next(self._lexer.units(joined)).key,))
            terms[first] += (term_weights.stretch(words[first:stop], other_forms, size / content),)

    def _overlay(self, query: Query, places: Places, starts: list[int], number: Number) -> None:
        """Another reading of text that other words stand for already, so only a bonus."""
        word = term_weights.number(number, self._lexer.keys)
        if number.kind is Kind.GUESS:
            for at in overlapped(starts, number.start, number.end):
                query.covered[at] = len(query.words)
        query.words.append(
            replace(word, terms=(word.terms[0]._replace(optional=True),), leads=(), use=LIGHT)
        )
        query.terms.append(query.words[-1].terms)
        places.append((number.start, number.end))


def _as_one(tokens: list[str]) -> str:
    """Plain words run together have the key that hyphens give them, and are quicker to analyse."""
    together = "".join(tokens)
    return together.lower() if together.isascii() and together.isalpha() else "-".join(tokens)


def _reward_whole(query: Query) -> None:
    same = (
        {word.form for each in query.synonyms.values() for _, word in each}
        if query.synonyms
        else ()
    )
    content = {
        word.form if word.form not in same else None for word in query.words if word.use <= NAME
    }
    query.is_short = len(content) < term_weights.LONG_QUERY
    if query.is_short:
        for at, word in enumerate(query.words):
            if (
                word.use <= NAME
                and len(word.units) > 1
                and not word.tokens
                and at not in query.synonyms
            ):
                query.terms[at] = term_weights.in_short_query(word, len(content))


def _tune(query: Query, places: Places, held: list[Span]) -> None:
    starts = [start for start, _ in places]
    entries: dict[int, list[Entry]] = {}
    for span in held:
        for at in overlapped(starts, span.start, span.end):
            entries.setdefault(at, []).append(span.entry or Entry())
    for at, own in entries.items():
        query.terms[at] = tuned(query.terms[at], own)
        if at in query.synonyms:
            query.synonyms[at] = [
                (phrase, replace(word, terms=tuned(word.terms, own)))
                for phrase, word in query.synonyms[at]
            ]


def _without_repeats(query: Query) -> Query:
    """A word counts once, also through a synonym, or a stack trace's "at" would outweigh all."""
    groups: list[list[int]] = []
    numbers: dict[str, int] = {}
    for at, word in enumerate(query.words):
        if (number := numbers.setdefault(word.form, len(groups))) == len(groups):
            groups.append([at])
            for _, synonym in query.synonyms.get(at, ()):
                numbers.setdefault(synonym.form, number)
        elif groups[number][0] not in query.synonyms:
            groups[number].append(at)

    kept, terms = [], []
    for group in groups:
        at = group[0]
        own = query.terms[at]
        if len(group) > 1:
            # Its most telling spelling, with the neighbours of them all.
            at = min(group, key=lambda each: _rank(query.words[each]))
            own = query.terms[at]
            others = {term.key: term for each in group for term in query.terms[each]}
            for term in own:
                others.pop(term.key, None)
            own += tuple(others.values())
        kept.append(at)
        terms.append(own)
    places = {at: number for number, at in enumerate(kept)}
    return Query(
        query.text,
        [query.words[at] for at in kept],
        terms,
        [query.places[at] for at in kept],
        {places[at]: each for at, each in query.synonyms.items() if at in places},
        {
            places[at]: numbers[query.words[by].form]
            for at, by in query.covered.items()
            if at in places
        },
        query.is_short,
    )


def _rank(word: Word) -> tuple[int, int]:
    return word.use, -max((lead.shape for lead in word.leads), default=0)


# Queries for a user's own tokenizer: every token is a word of weight 1, as in rank-bm25.


class CustomParser:
    def __init__(self, lexer: CustomLexer) -> None:
        self._lexer = lexer

    def signature(self, phrase: str) -> Signature:
        return tuple(self._lexer.tokens(phrase))

    def parse(self, text: str, vocabulary: Vocabulary) -> Query:
        tokens = self._lexer.tokens(text)
        longest: dict[int, tuple[int, Entry]] = {}
        for start, stop, entry in vocabulary.phrases.find(tokens, tokens):
            longest.setdefault(start, (stop, entry))

        query = Query(text, [], [], [])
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
            others = (self._word(self._lexer.tokens(each)) for each in entry.synonyms.values())
            if synonyms := [
                (each.form, as_synonym(each, word)) for each in others if each.form != word.form
            ]:
                query.synonyms[number] = synonyms
                numbers = {form: number for form, _ in synonyms} | numbers
            query.words.append(word)
            repeats.append(1)
        query.places = [word.form for word in query.words]
        query.terms = [
            word.terms
            if count == 1
            else tuple(each._replace(weight=each.weight * count) for each in word.terms)
            for word, count in zip(query.words, repeats, strict=True)
        ]
        return query

    def _word(self, tokens: list[str]) -> Word:
        keys = tuple(self._lexer.keys[token] for token in tokens)
        terms = tuple(Term(key, 1.0, Evidence.STRONG) for key in keys)
        whole = (any_form([keys], 0.0, Evidence.WEAK, optional=True),) if len(keys) > 1 else ()
        return Word(" ".join(tokens), whole + terms)
