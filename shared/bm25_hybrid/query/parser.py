"""Turn a query into weighted words. A query is plain text: nothing in it is syntax."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from ..analysis.folding import fold, origins
from ..analysis.lexer import Lexer, Unit
from ..analysis.numbers import Kind, Number
from . import token_weights, weights
from .model import Run, Term, Word
from .phrases import Signature
from .segmentation import Segmenter, Use
from .spans import Span, meant, number_spans, segmented
from .vocabulary import Entry, Vocabulary, add_synonyms, tune

# Beyond this many units, nobody expects to find words just as they typed them.
_LONGEST_STRETCH = 8
# People write these in capitals as if they were operators.
_OPERATORS = ("AND", "OR", "NOT")


class Parser:
    def __init__(self, lexer: Lexer, segmenter: Segmenter, stop_words: frozenset[str]) -> None:
        self._lexer = lexer
        self._keys = lexer.keys
        self._segmenter = segmenter
        self._stop_words = stop_words

    def signature(self, phrase: str) -> Signature:
        units = list(self._lexer.units(fold(phrase)))
        # An acronym is not stemmed: AIDS is not "aid".
        if len(units) == 1 and (units[0].text.isupper() or units[0].text.startswith(".")):
            return (self._spelling(units[0]),)
        return tuple(unit.pair or unit.key for unit in units)

    def parse(self, text: str, vocabulary: Vocabulary) -> list[Word]:
        folded = fold(text)
        units = list(self._lexer.units(folded))
        numbers, overlaid = number_spans(folded, units)
        held, forced = self._known(folded, units, vocabulary) if vocabulary.phrases else ([], [])
        spans = segmented(folded, units, forced + numbers, self._segmenter, self._stop_words)
        is_shouted = len(units) > 2 and folded.isascii() and folded.isupper()
        words = [self._word(units, span, is_shouted) for span in spans]

        entries = defaultdict(list)
        for span in held:
            for at in range(span.start, span.stop):
                entries[at].append(span.entry or Entry())
        starts, ends = origins(text)
        for span, word in zip(spans, words, strict=True):
            word.text = text[starts[units[span.start].start] : ends[units[span.stop - 1].end - 1]]
            if held:
                tune(word, [entry for at in range(span.start, span.stop) for entry in entries[at]])
            if span.entry:
                add_synonyms(word, map(self._phrase, span.entry.synonyms.values()))
        _add_bridges(units, spans, words)
        _add_stretches(units, spans, words, self._lexer)
        for number in overlaid:
            words.append(self._overlay(number, units, spans, words))
            words[-1].text = text[starts[number.start] : ends[number.end - 1]]
        words = _without_repeats(words)
        weights.reward_whole(words)
        return words

    def _spelling(self, unit: Unit) -> str:
        return unit.text if unit.text.lower() in self._stop_words else unit.text.casefold()

    def _known(
        self, folded: str, units: list[Unit], vocabulary: Vocabulary
    ) -> tuple[list[Span], list[Span]]:
        follows = [unit.pair or unit.key for unit in units]
        found = [
            Span(start, stop, entry=entry)
            for firsts in (list(map(self._spelling, units)), [unit.key for unit in units])
            for start, stop, entry in vocabulary.phrases.find(firsts, follows)
        ]
        if not found:
            return [], []
        natural = segmented(folded, units, [], self._segmenter, self._stop_words)
        return meant(found, natural, units, self._segmenter)

    def _word(self, units: Sequence[Unit], span: Span, is_shouted: bool = False) -> Word:
        if span.number:
            return weights.number(span.number, self._keys)
        own = units[span.start : span.stop]
        if len(own) == 1 and (token := own[0].token):
            text = own[0].text
            is_acronym = len(text) > 1 and text.isalpha() and text.isupper() and not is_shouted
            if is_acronym and text.lower() in self._stop_words and text not in _OPERATORS:
                return token_weights.literal(text, token, self._keys)
            if text.startswith(".") and len(token.parts) == 1 and len(text) < 6:
                return token_weights.literal(text, token, self._keys)
            if span.use is Use.FUNCTION:
                return token_weights.stop_word(token, self._keys)
            return token_weights.content(text, token, self._keys, self._stop_words)
        if not any(unit.token for unit in own):
            return weights.characters(own, span.use)
        # A phrase from the vocabulary: machine learning, 5G套餐.
        parts = [self._word(own, Span(at, at + 1)) for at in range(len(own))]
        pairs = [weights.bridge(left, right, False) for left, right in pairwise(own) if right.pair]
        return Word(
            " ".join(part.form for part in parts),
            [term for part in parts for term in part.terms]
            + [term._replace(is_bridge=False) for term in pairs],
            tuple(unit.pair or unit.key for unit in own[1:]),
            runs=[run for part in parts for run in part.runs],
        )

    def _phrase(self, phrase: str) -> Word:
        """A synonym, as one word that a passage must hold whole."""
        folded = fold(phrase)
        units = list(self._lexer.units(folded))
        numbers = [
            span for span in number_spans(folded, units)[0] if span.stop - span.start == len(units)
        ]
        word = self._word(units, numbers[0] if numbers else Span(0, len(units)))
        if len(units) == 1 and (token := units[0].token) and not numbers and not word.is_literal:
            text = units[0].text
            is_stemmed = text.isalpha() and text.isupper() and token.head != text.casefold()
            word.whole = (self._keys["=" + text.casefold()] if is_stemmed else units[0].key,)
        word.text = phrase
        return word

    def _overlay(
        self, number: Number, units: list[Unit], spans: list[Span], words: list[Word]
    ) -> Word:
        """Another reading of text that other words stand for already, so only a bonus."""
        word = weights.number(number, self._keys)
        word.terms, word.leads = [word.terms[0]._replace(optional=True)], []
        first = bisect_right(spans, number.start, key=lambda span: units[span.start].start) - 1
        last = bisect_left(spans, number.end, key=lambda span: units[span.start].start)
        for covered in words[first:last] if number.kind is Kind.GUESS else ():
            covered.covered_by = word.whole[0]
        return word


def _add_bridges(units: list[Unit], spans: list[Span], words: list[Word]) -> None:
    for at, (left, right) in enumerate(pairwise(spans)):
        # A pair would favour one spelling of a number, or one of a word's synonyms.
        if units[right.start].pair and not (left.has_other_spellings or right.has_other_spellings):
            touches_function = any(
                each.use in (Use.FUNCTION, Use.GRAMMAR) for each in (left, right)
            )
            words[at].terms.append(
                weights.bridge(units[left.stop - 1], units[right.start], touches_function)
            )


def _add_stretches(units: list[Unit], spans: list[Span], words: list[Word], lexer: Lexer) -> None:
    """A stretch is neighbouring words with no function word between them."""
    only_function = all(word.is_function for word in words)
    members = [
        at
        for at, span in enumerate(spans)
        if only_function or span.use in (Use.CONTENT, Use.NAME, Use.LIGHT)
    ]
    stretches: list[list[int]] = []
    for at in members:
        if spans[at].has_other_spellings:
            continue
        if stretches and stretches[-1][-1] == at - 1 and units[spans[at].start].pair:
            stretches[-1].append(at)
        else:
            stretches.append([at])
    content = sum(spans[at].stop - spans[at].start for at in members)
    for first, *_, last in (each for each in stretches if len(each) > 1):
        own = units[spans[first].start : spans[last].stop]
        if len(own) <= _LONGEST_STRETCH and 2 * len(own) > content:
            forms = [tuple(unit.pair or unit.key for unit in own[1:])]
            if all(unit.token for unit in own):  # third party, third-party
                forms.append((next(lexer.units("-".join(unit.text for unit in own))).key,))
            weights.reward_stretch(words[first : last + 1], own, Run.of(forms), len(own) / content)


def _without_repeats(words: list[Word]) -> list[Word]:
    """A word counts once, also through a synonym, or a stack trace's "at" would outweigh all."""
    first: dict[tuple[int, ...], Word] = {}
    repeats: dict[tuple[int, ...], list[Word]] = defaultdict(list)
    kept = []
    for word in words:
        if (earlier := first.get(word.whole)) is None:
            kept.append(word)
            for each in [word, *word.synonyms]:
                first.setdefault(each.whole, word)
        elif not earlier.synonyms:
            repeats[word.whole].append(word)
    for whole, others in repeats.items():
        # The same word may come with other neighbours, or in capitals.
        word = first[whole]
        every = [word, *others]
        terms: list[Term] = sorted(
            (term for each in every for term in each.terms), key=lambda term: term.weight
        )
        word.terms = list({term.key: term for term in terms}.values())
        word.runs = list(dict.fromkeys(run for each in every for run in each.runs))
        word.leads = list(dict.fromkeys(lead for each in every for lead in each.leads))
        word.is_function = all(each.is_function for each in every)
    return kept
