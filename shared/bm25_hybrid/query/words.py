"""Cut folded text into weighted words. Most words recur from query to query, so they are kept."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ..analysis.lexer import Lexer, Unit
from ..analysis.normalize import KANA, UNSPACED, fold
from ..analysis.numbers import Kind, Number, find_numbers, guess_articles
from ..analysis.tokenizer import TOKEN
from ..cache import Memo
from . import term_weights
from .model import CONTENT, Term, Use, Word
from .segmenter import Segmenter
from .vocabulary import Entry

# The stretches of a query that are one word whatever the segmenter says.


class Span(NamedTuple):
    """Offsets into the folded text."""

    start: int
    end: int
    number: Number | None = None
    entry: Entry | None = None

    @property
    def has_synonyms(self) -> bool:
        return bool(self.entry and self.entry.synonyms)


def number_spans(folded: str, units: Callable[[], list[Unit]]) -> tuple[list[Span], list[Number]]:
    """The numbers that replace the text they cover, and those that only add to it."""
    found = [*find_numbers(folded), *guess_articles(folded)]
    if not found:
        return [], []
    starts, ends = {unit.start for unit in units()}, {unit.end for unit in units()}
    spans, overlaid = [], []
    for number in found:
        if number.start in starts and number.end in ends and number.kind is not Kind.GUESS:
            spans.append(Span(number.start, number.end, number))
        else:
            overlaid.append(number)
    return spans, overlaid


def meant(
    found: list[Span], natural: Sequence[tuple[int, int]], folded: str, knows: Callable[[str], bool]
) -> tuple[list[Span], list[Span]]:
    """The vocabulary's phrases that the query really holds, and those of them to read as words.

    和服 is not in 产品和服务, nor 税 in 税务局. 华东 is in 华东区, but need not cut it in two.
    `natural` has the places of the segmenter's own words.
    """
    starts = [start for start, _ in natural]
    held, forced = [], []
    for span in found:
        first, last = (
            natural[bisect_right(starts, span.start) - 1],
            natural[bisect_left(starts, span.end) - 1],
        )
        cut = [first] * (first[0] != span.start) + [last] * (last[1] != span.end)
        cuts_word = any(knows(folded[start:end]) for start, end in cut)
        length, is_inside = span.end - span.start, first == last
        if cuts_word and (length == 1 or (not is_inside and (length == 2 or span.has_synonyms))):
            continue
        held.append(span)
        if not (cuts_word and is_inside) or span.has_synonyms:
            forced.append(span)
    return held, forced


def overlapped(starts: Sequence[int], start: int, end: int) -> range:
    """The numbers of the words that a stretch reaches into, given where each word starts."""
    return range(bisect_right(starts, start) - 1, bisect_left(starts, end))


def disjoint(spans: list[Span]) -> list[Span]:
    """Leftmost and longest first."""
    kept: list[Span] = []
    for span in sorted(spans, key=lambda each: (each.start, -each.end)):
        if not kept or span.start >= kept[-1].end:
            kept.append(span)
    return kept


_PIECE = re.compile(f"[{UNSPACED}]+|{TOKEN.pattern}")
_KANA = re.compile(f"[{KANA}]")
_BESIDE_UNSPACED = re.compile(rf"[{UNSPACED}]\s?[Aa]|[Aa]\s?[{UNSPACED}]")
_AFTER_WORD = re.compile(r"\w\sA")
# People write these in capitals as if they were operators.
_OPERATORS = ("AND", "OR", "NOT")
_MOST_TOKENS, _MOST_KEPT = 5000, 2000

Places = list[tuple[int, int]]


class Words:
    def __init__(self, lexer: Lexer, segmenter: Segmenter, stop_words: frozenset[str]) -> None:
        self._lexer = lexer
        self._segmenter = segmenter
        self._stop_words = stop_words
        self._tokens = Memo(self._token, _MOST_TOKENS)
        self._characters = [
            Memo(partial(term_weights.characters, use=use), _MOST_KEPT) for use in Use
        ]

    def cut(self, folded: str, forced: list[Span]) -> tuple[list[Word], Places]:
        """Each of the `forced` spans is one word."""
        words: list[Word] = []
        places: Places = []
        japanese = not folded.isascii() and bool(_KANA.search(folded))
        is_shouted = folded.isupper() and folded.isascii() and len(folded.split()) > 2
        done = 0
        for span in (*forced, None):
            for match in _PIECE.finditer(folded, done, span.start if span else len(folded)):
                text, at = match[0], match.start()
                if match[1]:
                    word = self._tokens[text]
                    if word.use or word.is_literal:
                        word = self._in_context(word, text, folded, at, is_shouted)
                    words.append(word)
                    places.append(match.span())
                    continue
                for piece, use in self._segmenter.words(text, japanese):
                    words.append(self._characters[use][piece])
                    places.append((at, at := at + len(piece)))
            if span:
                words.append(self.whole(folded[span.start : span.end], span))
                places.append((span.start, done := span.end))
        return words, places

    def whole(self, folded: str, span: Span) -> Word:
        if span.number:
            return term_weights.number(span.number, self._lexer.keys)
        units = list(self._lexer.units(folded))
        if not any(unit.token for unit in units):
            word = term_weights.characters("".join(unit.text for unit in units), CONTENT)
        elif len(units) == 1:
            word = self._tokens[units[0].text]
            word = self._content(units[0].text) if word.use else word
        else:
            word = term_weights.phrase(
                [
                    self._tokens[each.text]
                    if each.token
                    else term_weights.characters(each.text, CONTENT)
                    for each in units
                ]
            )
        return word

    def synonym(self, phrase: str) -> Word:
        """One word, whose first term a passage must hold."""
        folded = fold(phrase).strip()
        numbers = number_spans(folded, lambda: list(self._lexer.units(folded)))[0]
        span = next(
            (each for each in numbers if each[:2] == (0, len(folded))), Span(0, len(folded))
        )
        word = self.whole(folded, span)
        if word.tokens != 1 or len(word.units) != 1 or word.is_literal:
            return word
        # Not in its looser forms, and an acronym not by its stem: AIDS is not "aid".
        is_stemmed = folded.isalpha() and folded.isupper() and word.form != folded.casefold()
        key = self._lexer.keys["=" + folded.casefold()] if is_stemmed else word.units[0]
        return replace(word, terms=(Term(key, *word.terms[0][1:3]), *word.terms[1:]))

    def _token(self, text: str) -> Word:
        token, keys = self._lexer.tokens[text], self._lexer.keys
        if text.casefold().removesuffix("'s") in self._stop_words:
            is_acronym = (
                len(text) > 1 and text.isalpha() and text.isupper() and text not in _OPERATORS
            )
            return (
                term_weights.literal(text, token, keys)
                if is_acronym
                else term_weights.stop_word(token, keys)
            )
        if text.startswith(".") and len(token.parts) == 1 and len(text) < 6:
            return term_weights.literal(text, token, keys)
        return self._content(text)

    def _content(self, text: str) -> Word:
        return term_weights.content(
            text, self._lexer.tokens[text], self._lexer.keys, self._stop_words
        )

    def _in_context(self, word: Word, text: str, folded: str, at: int, is_shouted: bool) -> Word:
        if is_shouted and text.isalpha():
            return self._tokens[text.lower()]
        # A股 and "plan A" name something.
        near = max(at - 2, 0), at + 3
        if text in ("A", "a") and (
            _BESIDE_UNSPACED.search(folded, *near) or _AFTER_WORD.match(folded, near[0], at + 1)
        ):
            return self._content(text)
        return word
