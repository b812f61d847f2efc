"""Tell the number that heads a passage from the numbers that it only cites.

    劳动合同法第四十七条⏎经济补偿…     ^第47条, ^第47条 劳动, …, ^第47条 同法$
    GDPR Article 23: Restrictions    ^23, ^23 gdpr
    4.2 Termination                  ^4.2
    依照劳动合同法第四十七条规定        nothing

A number is a heading if it begins a line, or stands apart after the title that opens the text. It
gives one term alone, and one with each piece of that title. A query that names a number asks for
the same terms, so its other words need not tell the article from a passage that cites it.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from .normalize import HAN, UNSPACED
from .numbers import ARTICLE, article_terms

_DOTTED = r"[0-9]{1,3}(?:\.[0-9]{1,3}){1,4}"
_WORD = r"(?i:art(?:icle|ikel|[íi]culo|icolo)?|sec(?:tion)?|clause|chapter|rule)\.? {0,2}"
_NAMED = rf"(?<![A-Za-z]){_WORD}({_DOTTED}|[0-9]{{1,4}}[A-Za-z]?|(?<= )[IVX]{{1,7}})(?![A-Za-z0-9])"
# Its groups are a Latin number, a dotted Chinese one, and then those of `ARTICLE`.
_REFERENCE = re.compile(rf"{_NAMED}|第?({_DOTTED}) ?[条节]|{ARTICLE.pattern}(?<![款项])")
# Folding has made "|" of bullets and wide brackets.
_MARKS = r"[ \t#*>|\[(=-]{0,12}"
_LINE = re.compile(rf"{_MARKS}(?:{_REFERENCE.pattern}|({_DOTTED})\.?(?=[ *]+[A-Z{HAN}]))")
_NEXT_LINE = re.compile("\n" + _LINE.pattern)
# In prose, a citation is followed by more of its sentence.
_RUNS_ON = re.compile(r"(?:\([^)\n]{1,5}\))*(?:[,，;)第]|\s+[a-z])")
_STANDS_APART = re.compile(r"[\s:(\[*-]|\.\s|\|?$")
_LONGEST_OPENING = 100
_OPENING = re.compile(rf"\s{{0,20}}([^\n，;!?]{{0,{_LONGEST_OPENING}}})")
# A title ends in a name or a number, where a sentence has "under", "see" or a full stop.
_PROSE_BEFORE = re.compile(r"\b(?:[a-z]+|See|Under|Per) +$|[a-z]{3}\. ")
_HAS_NUMBER = re.compile("[0-9第IVX]")
_TITLE_WORD = re.compile(rf"[^\W_{UNSPACED}]{{2,}}")
_NOT_HAN = re.compile(f"[^{HAN}]+")
_LONGEST_TITLE = 40


class Reference(NamedTuple):
    """The number of an article or section, such as "第47条" or "4.2", with its offsets."""

    start: int
    end: int
    number: str


def references(folded: str) -> Iterator[Reference]:
    """Every article or section that a folded text names, whether as a heading or not."""
    return map(_reference, _REFERENCE.finditer(folded))


def heading_terms(folded: str) -> Iterator[tuple[str, int, int]]:
    """The terms of a folded text's numbered headings, each with the number's offsets."""
    opening = _OPENING.match(folded)
    assert opening is not None
    lines = filter(None, [_LINE.match(folded), *_NEXT_LINE.finditer(folded)])
    found = [_reference(line) for line in lines if not _RUNS_ON.match(folded, line.end())]
    first = _after_title(folded, *opening.span(1))
    if first and not (found and found[0].start < first.end):
        found.insert(0, first)
    if not found:
        return
    title = folded[opening.start(1) : min(found[0].start, opening.end(1))]
    pieces = ["", *title_pieces([title])]
    for start, end, number in found:
        for piece in pieces:
            yield heading_term(number, piece), start, end


def heading_term(number: str, piece: str = "") -> str:
    """The term of a passage that has this number as a heading, under a title with this piece."""
    return f"^{number} {piece}"


def title_pieces(texts: Sequence[str]) -> list[str]:
    """The pieces that a title is known by: its words, its pairs of characters, and its ending.

    The ending tells 劳动合同法 from 劳动合同法实施条例. It is that of the first text with a name.
    """
    names = [name for text in texts if (name := _NOT_HAN.sub("", text).rstrip("的中之"))]
    endings = [f"{name[-size:]}$" for name in names[:1] for size in (2, 3) if name[size - 1 :]]
    pairs = [left + right for name in names for left, right in pairwise(name[-_LONGEST_TITLE:])]
    words = _TITLE_WORD.findall(" ".join(texts).casefold())
    endings += [f"{word}$" for word in words[-1:]]
    return list(dict.fromkeys(endings + words + pairs))[:_LONGEST_TITLE]


def _after_title(folded: str, start: int, end: int) -> Reference | None:
    """The first number in the opening that stands apart, after nothing but a title."""
    if _HAS_NUMBER.search(folded, start, end):
        for match in _REFERENCE.finditer(folded, start, end):
            is_prose = _PROSE_BEFORE.search(folded, start, match.start())
            is_apart = _STANDS_APART.match(folded, match.end())
            if is_apart and not (is_prose or _RUNS_ON.match(folded, match.end())):
                return _reference(match)
    return None


def _reference(match: re.Match[str]) -> Reference:
    named, dotted, numeral, unit, inserted, *bare = match.groups()
    number = article_terms(numeral, unit, inserted)[0] if numeral else named or dotted or bare[0]
    return Reference(match.start(), match.end(), number.upper())
