"""Cut a query into words: tokens, segmented characters, numbers and vocabulary phrases."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from ..analysis.lexer import Lexer
from ..analysis.normalize import KANA, UNSPACED, fold
from ..analysis.numbers import OVERLAID, Number, NumberKind, find_numbers, guess_articles
from ..analysis.terms import word_key
from ..analysis.tokenizer import TOKEN
from ..cache import Memo
from . import term_weights
from .model import CONTENT, Term, Word
from .segmenter import Segmenter
from .vocabulary import Entry

Offsets = list[tuple[int, int]]
"""The start and end of each word in the folded text."""

_PIECE = re.compile(f"[{UNSPACED}]+|{TOKEN.pattern}")
_KANA = re.compile(f"[{KANA}]")
_BESIDE_UNSPACED = re.compile(rf"[{UNSPACED}]\s?[Aa]|[Aa]\s?[{UNSPACED}]")
_AFTER_WORD = re.compile(r"\w\sA")
# People write these in capitals as if they were operators.
_OPERATORS = ("AND", "OR", "NOT")


class Span(NamedTuple):
    """A number or a vocabulary phrase, with its offsets in the folded text."""

    start: int
    end: int
    number: Number | None = None
    entry: Entry | None = None


class WordReader:
    """Reads folded text as words. Tokens recur from query to query, so their words are cached."""

    def __init__(self, lexer: Lexer, segmenter: Segmenter, stop_words: frozenset[str]) -> None:
        self._lexer = lexer
        self._segmenter = segmenter
        self._stop_words = stop_words
        self._tokens = Memo(self._token, 5000)

    def cut(self, folded: str, forced: list[Span]) -> tuple[list[Word], Offsets]:
        """The words and their offsets. Each `forced` span is one word, whatever it holds."""
        words: list[Word] = []
        places: Offsets = []
        japanese = bool(_KANA.search(folded))
        is_shouted = folded.isupper() and folded.isascii() and len(folded.split()) > 2
        done = 0
        for span in (*forced, None):
            for match in _PIECE.finditer(folded, done, span.start if span else len(folded)):
                text, start = match[0], match.start()
                if match[1]:
                    words.append(self._in_context(text, folded, start, is_shouted))
                    places.append(match.span())
                    continue
                for piece, word_class in self._segmenter.words(text, japanese):
                    words.append(term_weights.characters(piece, word_class))
                    places.append((start, start := start + len(piece)))
            if span:
                words.append(self._whole(folded[span.start : span.end], span.number))
                places.append((span.start, span.end))
                done = span.end
        return words, places

    def numbers(self, folded: str, written: Iterable[Number]) -> tuple[list[Span], list[Number]]:
        """The numbers that replace the text they cover, and those that only add to it."""
        found = [number for number in written if number.kind != NumberKind.QUANTITY]
        found += guess_articles(folded)
        if not found:
            return [], []
        tokens = [match.span() for match in TOKEN.finditer(folded)]
        lists = [number for number in found if number.kind is NumberKind.LIST]
        spans, overlaid = [], []
        for number in found:
            edges = number.start, number.end
            if number.kind in OVERLAID or any(_cuts(edge, tokens) for edge in edges):
                overlaid.append(number)
            elif not any(other.start <= number.start < other.end for other in lists):
                spans.append(Span(number.start, number.end, number))
        return spans, overlaid

    def meant(self, folded: str, phrases: list[Span]) -> tuple[list[Span], list[Span]]:
        """Those vocabulary phrases that the query really holds, and those to read as one word.

        和服 is not in 产品和服务, nor 税 in 税务局. 华东 is in 华东区, but need not cut it in two.
        """
        natural = self.cut(folded, [])[1]
        starts = [start for start, _ in natural]
        held, forced = [], []
        for span in phrases:
            numbers = overlapped(starts, span.start, span.end)
            first, last = natural[numbers.start], natural[numbers.stop - 1]
            cut = [first] * (first[0] != span.start) + [last] * (last[1] != span.end)
            cuts_word = any(self._segmenter.knows(folded[start:end]) for start, end in cut)
            length, is_inside = span.end - span.start, first == last
            has_synonyms = span.entry and span.entry.synonyms
            if cuts_word and (length == 1 or (not is_inside and (length == 2 or has_synonyms))):
                continue
            held.append(span)
            if not (cuts_word and is_inside) or has_synonyms:
                forced.append(span)
        return held, forced

    def synonym(self, phrase: str) -> Word:
        """A synonym as one word, whose first term a passage must hold."""
        folded = fold(phrase).strip()
        spans, _ = self.numbers(folded, find_numbers(folded))
        numbers = (span.number for span in spans if span[:2] == (0, len(folded)))
        word = self._whole(folded, next(numbers, None))
        if word.tokens != 1 or len(word.units) != 1 or word.is_literal:
            return word
        # It does not match in its looser forms, nor an acronym by its stem: AIDS is not "aid".
        is_stemmed = folded.isalpha() and folded.isupper() and word.form != folded.casefold()
        key = word_key("=" + folded.casefold()) if is_stemmed else word.units[0]
        first, *rest = word.terms
        return replace(word, terms=(Term(key, first.weight, first.evidence), *rest))

    def _whole(self, folded: str, number: Number | None) -> Word:
        """All of a text as one content word."""
        if number:
            return term_weights.number(number)
        units = list(self._lexer.units(folded))
        if not any(unit.token for unit in units):
            return term_weights.characters("".join(unit.text for unit in units), CONTENT)
        parts = [
            self._tokens[unit.text] if unit.token else term_weights.characters(unit.text, CONTENT)
            for unit in units
        ]
        if len(parts) > 1:
            return term_weights.multi_word(parts)
        return parts[0] if parts[0].word_class is CONTENT else self._content(units[0].text)

    def _in_context(self, text: str, folded: str, start: int, is_shouted: bool) -> Word:
        """The word of a token, where the rest of the query may show what a stop word means."""
        word = self._tokens[text]
        if word.word_class is CONTENT and not word.is_literal:
            return word
        if is_shouted and text.isalpha():
            return self._tokens[text.lower()]
        # A股 and "plan A" name something.
        before = max(start - 2, 0)
        if text in ("A", "a") and (
            _BESIDE_UNSPACED.search(folded, before, start + 3)
            or _AFTER_WORD.match(folded, before, start + 1)
        ):
            return self._content(text)
        return word

    def _token(self, text: str) -> Word:
        """The word of a token by itself: a stop word, a literal such as IT, or content."""
        token = self._lexer.tokens[text]
        if text.casefold().removesuffix("'s") in self._stop_words:
            if len(text) > 1 and text.isalpha() and text.isupper() and text not in _OPERATORS:
                return term_weights.literal(text, token)
            return term_weights.stop_word(token)
        if text.startswith(".") and len(token.parts) == 1 and len(text) < 6:
            return term_weights.literal(text, token)
        return self._content(text)

    def _content(self, text: str) -> Word:
        return term_weights.content(text, self._lexer.tokens[text], self._stop_words)


def _cuts(offset: int, tokens: Offsets) -> bool:
    """Whether an offset falls inside one of these tokens, which are in order."""
    before = bisect_left(tokens, (offset,))
    return before > 0 and offset < tokens[before - 1][1]


def overlapped(starts: list[int], start: int, end: int) -> range:
    """The numbers of the words that a span reaches into, given where each word starts."""
    return range(bisect_right(starts, start) - 1, bisect_left(starts, end))


def disjoint(spans: list[Span]) -> list[Span]:
    """The spans in order and without overlaps. The leftmost wins, and then the longest."""
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if not kept or span.start >= kept[-1].end:
            kept.append(span)
    return kept
