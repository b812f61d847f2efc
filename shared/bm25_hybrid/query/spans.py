"""Group a query's units into the spans of its words."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from ..analysis.lexer import Unit
from ..analysis.numbers import Kind, Number, find_numbers, guess_articles
from ..analysis.scripts import KANA
from .segmentation import Segmenter, Use
from .vocabulary import Entry

_KANA = re.compile(f"[{KANA}]")


class Span(NamedTuple):
    """The units from `start` up to `stop` are one word."""

    start: int
    stop: int
    use: Use = Use.CONTENT
    number: Number | None = None
    entry: Entry | None = None

    @property
    def has_other_spellings(self) -> bool:
        return bool(self.number or (self.entry and self.entry.synonyms))


def number_spans(folded: str, units: list[Unit]) -> tuple[list[Span], list[Number]]:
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
            spans.append(Span(start, stop, number=number))
        else:
            overlaid.append(number)
    return spans, overlaid


def segmented(
    folded: str,
    units: list[Unit],
    forced: list[Span],
    segmenter: Segmenter,
    stop_words: frozenset[str],
) -> list[Span]:
    """Spans for all units: the forced ones, leftmost and longest first, and the segmenter's."""
    japanese = bool(_KANA.search(folded))
    spans: list[Span] = []
    done = 0
    for span in [
        *sorted(forced, key=lambda each: (each.start, -each.stop)),
        Span(len(units), len(units)),
    ]:
        if span.start < done:
            continue
        for start, stop in _runs(units, done, span.start):
            if units[start].token:
                is_stop = _is_stop_word(units, start, stop_words)
                spans.append(Span(start, stop, Use.FUNCTION if is_stop else Use.CONTENT))
                continue
            for word, use in segmenter.words(
                folded[units[start].start : units[stop - 1].end], japanese
            ):
                spans.append(Span(start, start + len(word), use))
                start += len(word)
        spans.append(span)
        done = span.stop
    return spans[:-1]


def meant(
    found: list[Span], natural: list[Span], units: list[Unit], segmenter: Segmenter
) -> tuple[list[Span], list[Span]]:
    """The vocabulary's phrases that the query really holds, and those of them to read as words.

    和服 is not in 产品和服务, nor 税 in 税务局. 华东 is in 华东区, but need not cut it in two.
    """
    edges = [0, *(span.stop for span in natural)]
    held, forced = [], []
    for span in found:
        first, last = bisect_right(edges, span.start) - 1, bisect_left(edges, span.stop)
        cut = [natural[first]] * (edges[first] != span.start) + [natural[last - 1]] * (
            edges[last] != span.stop
        )
        length, is_inside = span.stop - span.start, bool(cut) and last - first == 1
        cuts_word = any(
            segmenter.knows("".join(u.text for u in units[each.start : each.stop])) for each in cut
        )
        if cuts_word and (
            length == 1 or (not is_inside and (length == 2 or span.has_other_spellings))
        ):
            continue
        held.append(span)
        if not (cuts_word and is_inside) or span.has_other_spellings:
            forced.append(span)
    return held, forced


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


def _is_stop_word(units: list[Unit], at: int, stop_words: frozenset[str]) -> bool:
    text = units[at].text
    if text in ("A", "a"):
        # A股 and "plan A" name something.
        beside = units[max(at - 1, 0) : at + 2]
        if (text == "A" and units[at].pair) or not all(unit.token for unit in beside):
            return False
    return text.casefold().removesuffix("'s") in stop_words
