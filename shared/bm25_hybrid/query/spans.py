"""The stretches of a query that are one word whatever the segmenter says."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..analysis.lexer import Unit
from ..analysis.numbers import Kind, Number, find_numbers, guess_articles
from .vocabulary import Entry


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
