"""Group a query's units into its words. A query is plain text: nothing in it is syntax."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ..analysis.folding import fold, origins
from ..analysis.lexer import Lexer, Unit
from ..analysis.numbers import Kind, Number, find_numbers, guess_articles
from ..analysis.scripts import KANA
from . import weights
from .model import Word
from .phrases import Signature
from .segmentation import Segmenter
from .vocabulary import Entry, Vocabulary, add_synonyms, tune

_KANA = re.compile(f"[{KANA}]")


class _Span(NamedTuple):
    """The units from `start` up to `stop` are one word."""

    start: int
    stop: int
    is_function: bool = False
    number: Number | None = None
    entry: Entry | None = None


class Parser:
    def __init__(self, lexer: Lexer, segmenter: Segmenter, stop_words: frozenset[str]) -> None:
        self._lexer = lexer
        self._segmenter = segmenter
        self._stop_words = stop_words

    def signature(self, phrase: str) -> Signature:
        firsts, follows = self._marks(list(self._lexer.units(fold(phrase))))
        return (*firsts[:1], *follows[1:])

    def parse(self, text: str, vocabulary: Vocabulary) -> list[Word]:
        folded = fold(text)
        units = list(self._lexer.units(folded))
        numbers, overlaid = _number_spans(folded, units)
        known = self._known_spans(folded, units, vocabulary) if vocabulary.phrases else []
        # A number outranks the phrases inside it, but not one that holds it.
        forced = _disjoint([*known, *numbers])
        spans = self._fill(folded, units, forced)
        words = [self._word(units, span) for span in spans]
        _add_bridges(units, spans, words)

        covering = defaultdict(list)
        for start, stop, _, _, entry in known:
            for at in range(start, stop):
                covering[at].append(entry or Entry())
        starts, ends = origins(text)
        for span, word in zip(spans, words, strict=True):
            word.text = text[starts[units[span.start].start] : ends[units[span.stop - 1].end - 1]]
            if known:
                tune(word, [entry for at in range(span.start, span.stop) for entry in covering[at]])
            if span.entry:
                add_synonyms(word, map(self._phrase, span.entry.synonyms.values()))
        for number in overlaid:
            word = weights.number(number, self._lexer.keys)
            word.text = text[starts[number.start] : ends[number.end - 1]]
            # The words around it already stand for this text, so it is only a bonus.
            word.terms = [word.terms[0]._replace(optional=True)]
            word.leads = []
            words.append(word)
        words = _without_repeats(words)
        weights.add_runs(words)
        return words

    def _marks(self, units: Sequence[Unit]) -> tuple[list[object], list[object]]:
        # The acronym IT is not the word "it".
        firsts: list[object] = [
            unit.text
            if unit.text.isupper() and unit.text.lower() in self._stop_words and len(unit.text) > 1
            else unit.key
            for unit in units
        ]
        return firsts, [unit.pair or unit.key for unit in units]

    def _known_spans(self, folded: str, units: list[Unit], vocabulary: Vocabulary) -> list[_Span]:
        found = [
            _Span(start, stop, entry=entry)
            for start, stop, entry in vocabulary.phrases.find(*self._marks(units))
        ]
        if not found:
            return []
        spans = self._fill(folded, units, [])
        edges = [0, *(span.stop for span in spans)]

        def is_meant(span: _Span) -> bool:
            """和服 is not in 产品和服务, nor 税 a word of 税务局."""
            if not (span.entry and span.entry.synonyms):
                return True
            first, last = bisect_right(edges, span.start) - 1, bisect_left(edges, span.stop)
            if edges[first] == span.start and edges[last] == span.stop:
                return True
            cut = [spans[first]] if edges[first] != span.start else []
            cut += [spans[last - 1]] if edges[last] != span.stop else []
            return span.stop - span.start > 1 and (
                last - first == 1
                or not any(
                    self._segmenter.knows(
                        "".join(unit.text for unit in units[each.start : each.stop])
                    )
                    for each in cut
                )
            )

        return list(filter(is_meant, found))

    def _fill(self, folded: str, units: list[Unit], forced: list[_Span]) -> list[_Span]:
        """Spans for all units: the forced ones, and the segmenter's between them."""
        japanese = bool(_KANA.search(folded))
        spans: list[_Span] = []
        done = 0
        for span in [*forced, _Span(len(units), len(units))]:
            for start, stop in _runs(units, done, span.start):
                if units[start].token:
                    spans.append(_Span(start, stop, self._is_stop_word(units, start)))
                    continue
                run = folded[units[start].start : units[stop - 1].end]
                for word, is_function in self._segmenter.words(run, japanese):
                    spans.append(_Span(start, start + len(word), is_function))
                    start += len(word)
            spans.append(span)
            done = span.stop
        return spans[:-1]

    def _is_stop_word(self, units: list[Unit], at: int) -> bool:
        text = units[at].text
        if text in ("A", "a"):
            # A股 and "plan A" name something.
            beside = units[max(at - 1, 0) : at + 2]
            if (text == "A" and units[at].pair) or not all(unit.token for unit in beside):
                return False
        return text.casefold().removesuffix("'s") in self._stop_words

    def _word(self, units: Sequence[Unit], span: _Span) -> Word:
        if span.number:
            return weights.number(span.number, self._lexer.keys)
        own = units[span.start : span.stop]
        first = own[0]
        if len(own) == 1 and first.token:
            return weights.token(
                first.text, first.token, self._lexer.keys, span.is_function, self._stop_words
            )
        if not any(unit.token for unit in own):
            return weights.characters(own, span.is_function)
        # A phrase from the vocabulary: machine learning, 5G套餐.
        terms = [
            term for at in range(len(own)) for term in self._word(own, _Span(at, at + 1)).terms
        ]
        pairs = [(left, right) for left, right in pairwise(own) if right.pair]
        terms += [
            weights.bridge(left, right, False)._replace(is_bridge=False) for left, right in pairs
        ]
        whole = tuple(right.pair or right.key for right in own[1:])
        return Word(
            " ".join(unit.token.head if unit.token else unit.text for unit in own), terms, whole
        )

    def _phrase(self, phrase: str) -> Word:
        """A synonym, as one word that a passage must hold whole."""
        folded = fold(phrase)
        units = list(self._lexer.units(folded))
        numbers = [
            span for span in _number_spans(folded, units)[0] if span.stop - span.start == len(units)
        ]
        word = self._word(units, numbers[0] if numbers else _Span(0, len(units)))
        word.text = phrase
        if len(units) == 1 and not numbers:
            is_acronym = isinstance(self._marks(units)[0][0], str)
            word.whole = (
                self._lexer.keys["=" + folded.strip().lower()] if is_acronym else units[0].key,
            )
        return word


def _number_spans(folded: str, units: list[Unit]) -> tuple[list[_Span], list[Number]]:
    """The numbers that replace the units they cover, and those that only add to them."""
    found = [*find_numbers(folded), *guess_articles(folded)]
    if not found:
        return [], []
    starts = [unit.start for unit in units]
    spans, overlaid = [], []
    for number in found:
        start, stop = bisect_left(starts, number.start), bisect_left(starts, number.end)
        aligned = (
            start < stop and starts[start] == number.start and units[stop - 1].end <= number.end
        )
        if aligned and number.kind is not Kind.GUESS:
            spans.append(_Span(start, stop, number=number))
        else:
            overlaid.append(number)
    return spans, overlaid


def _disjoint(spans: list[_Span]) -> list[_Span]:
    """Leftmost and longest first, but a phrase with synonyms before one without."""
    taken: set[int] = set()
    kept = []
    for span in sorted(spans, key=_precedence):
        if taken.isdisjoint(covered := range(span.start, span.stop)):
            taken.update(covered)
            kept.append(span)
    return sorted(kept, key=lambda span: span.start)


def _precedence(span: _Span) -> tuple[bool, int, int]:
    is_plain_entry = span.entry is not None and not span.entry.synonyms
    return is_plain_entry, span.start, -span.stop


def _runs(units: list[Unit], start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Each token alone, and each run of characters with nothing between them."""
    for at in range(start + 1, stop + 1):
        if (
            at == stop
            or units[at].token
            or units[at - 1].token
            or units[at].start > units[at - 1].end
        ):
            yield start, at
            start = at


def _add_bridges(units: list[Unit], spans: list[_Span], words: list[Word]) -> None:
    for at, (left, right) in enumerate(pairwise(spans)):
        # A pair would favour one spelling of a number, or one of a word's synonyms.
        if any(span.number or (span.entry and span.entry.synonyms) for span in (left, right)):
            continue
        if units[right.start].pair:
            touches_function = left.is_function or right.is_function
            term = weights.bridge(units[left.stop - 1], units[right.start], touches_function)
            words[at].terms.append(term)


def _without_repeats(words: list[Word]) -> list[Word]:
    """A word counts once, also through a synonym, or a stack trace's "at" would outweigh all."""
    first: dict[tuple[int, ...], Word] = {}
    kept = []
    for word in words:
        if (earlier := first.get(word.whole)) is None:
            kept.append(word)
            for each in [word, *word.synonyms]:
                first.setdefault(each.whole, word)
        elif not earlier.synonyms:
            # The same word may come with other neighbours, or in capitals.
            terms = sorted([*earlier.terms, *word.terms], key=lambda term: term.weight)
            earlier.terms = list({term.key: term for term in terms}.values())
            earlier.leads = list(dict.fromkeys([*earlier.leads, *word.leads]))
            earlier.is_function &= word.is_function
    return kept
