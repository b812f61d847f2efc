"""Tell the number that heads a passage from the numbers that it only cites.

    劳动合同法第四十七条⏎经济补偿…     ^第47条, ^第47条 劳动, …, ^第47条 同法$
    GDPR Article 23: Restrictions    ^23, ^23 gdpr
    4.2 Termination                  ^4.2
    依照劳动合同法第四十七条规定        nothing

A number is a heading if it begins a line or a sentence, or stands apart after the title that opens
the text. It gives one term alone, and one with each piece of that title. A query that names a
number asks for the same terms, as its words cannot tell the article from a passage that cites it.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from ..cache import Memo
from .normalize import EMOJI, HAN, UNSPACED
from .numbers import ARTICLE, article_terms

_DOTTED = r"[0-9]{1,3}(?:\.[0-9]{1,3}){1,4}"
_WORD = r"(?i:art(?:icle|ikel|[íi]culo|icolo)?|sec(?:tion)?|clause|chapter|rule)\.? {0,2}"
_NAMED = rf"(?<![A-Za-z]){_WORD}({_DOTTED}|[0-9]{{1,4}}[A-Za-z]?|(?<= )[IVX]{{1,7}})(?![A-Za-z0-9])"
# Its groups are a Latin number, a dotted Chinese one, and then those of `ARTICLE`.
_REFERENCE = re.compile(rf"{_NAMED}|第?({_DOTTED}) ?[条节]|{ARTICLE.pattern}(?<![款项])")
# Folding has made "|" of bullets and wide brackets.
_MARKS = rf"[ \t#*>|\[(={EMOJI}-]{{0,12}}+"
# A clause may have a bare number: "4.2 Termination", "7. Governing law".
_BARE = rf"({_DOTTED}|[0-9]{{1,3}}(?=\.\s))\.?(?=[\s*]+(?:[A-Z{HAN}\"|]|\([a-z]\)))"
_LINE = re.compile(rf"{_MARKS}(?=[0-9A-Za-z第])(?:{_REFERENCE.pattern}|{_BARE})")
# Where line breaks were lost, a heading still follows a full stop, and a space follows it.
_BREAK = r"[\n|.](?:(?<=\n)|(?= ?第)(?<=\|)|(?= [A-Z0-9])(?<=[a-z]\.))"
_NEXT_LINE = re.compile(_BREAK + _LINE.pattern)
# In prose, a citation is followed by more of its sentence.
_RUNS_ON = re.compile(r"(?:\([^)\n]{1,5}\))*(?:[,，;)第的至和或及所]|规定|\|第|[ \t]+[a-z])")
_MOST_ENTRIES, _LONGEST_ENTRY = 3, 81
_STANDS_APART = re.compile(r"[\s:(\[*-]|\.\s|\|?$")
_LONGEST_OPENING = 100
_OPENING = re.compile(rf"\s{{0,20}}([^\n，;!?]{{0,{_LONGEST_OPENING}}})")
# A title ends in a name or a number, where a sentence has "under", "see" or a full stop.
_PROSE_BEFORE = re.compile(r"\b(?:[a-z]+|See|Under|Per) +$|[a-z]{3}\. ")
_HAS_NUMBER = re.compile("[0-9第IVX]")
HEADING_CLUE = re.compile(rf"[^A-Za-z](?={_WORD}[0-9|]|[0-9](?:\.[0-9]|(?<![0-9]{{4}})\|))")
"""Without 第, a text has a heading only if this is found in one of its chunks, between two "|"."""
_TITLE_WORD = re.compile(rf"[^\W_{UNSPACED}]{{2,}}")
_NOT_HAN = re.compile(f"[^{HAN}]+")
_LONGEST_TITLE = 40


Reference = tuple[int, int, str]
"""The start and end of an article's or section's number, and the number: "第47条", "4.2"."""


def references(folded: str) -> Iterable[Reference]:
    """Every article or section that a folded text names, whether as a heading or not."""
    return map(_reference, _REFERENCE.finditer(folded)) if _HAS_NUMBER.search(folded) else ()


def find_headings(folded: str) -> tuple[list[Reference], Sequence[str]]:
    """A folded text's numbered headings, and the pieces that each makes a `heading_term` with."""
    opening = _OPENING.match(folded)
    assert opening is not None
    start, end = opening.span(1)
    lines = [_LINE.match(folded), *_NEXT_LINE.finditer(folded)]
    found = [_reference(line) for line in lines if line and _heads(line)]
    if len(found) > _MOST_ENTRIES:
        found = _without_entries(folded, found)
    first = _after_title(folded, start, end)
    if first and not (found and found[0][0] < first[1]):
        found.insert(0, first)
    if not found:
        return found, ()
    title = folded[start : min(found[0][0], end)].strip()
    # A chunk may open with the last sentence of another article. Brackets make an even count.
    is_cut = found[0][0] > end and folded.startswith("，", end)
    is_prose = is_cut or title.endswith(".") or (title.endswith("|") and title.count("|") % 2)
    return found, [""] if is_prose else _PIECES[title]


def heading_term(number: str, piece: str = "") -> str:
    """The term of a passage that has this number as a heading, under a title with this piece."""
    return f"^{number} {piece}"


def title_pieces(name: str, spaced: str) -> list[str]:
    """The pieces that a title is known by: pairs of characters, words, and the ending of each.

    The ending tells 劳动合同法 from 劳动合同法实施条例.
    """
    name = _NOT_HAN.sub("", name).rstrip("的中之")[-_LONGEST_TITLE:]
    words = _TITLE_WORD.findall(spaced.casefold())
    endings = [name[-size:] for size in (2, 3) if name[size - 1 :]] + words[-1:]
    pieces = [f"{ending}$" for ending in endings] + words + list(map("".join, pairwise(name)))
    return list(dict.fromkeys(pieces))[:_LONGEST_TITLE]


# A document's passages have the same title.
_PIECES = Memo(lambda title: ["", *title_pieces(title, title)], 1000)


def _heads(line: re.Match[str]) -> bool:
    """Whether the number at the start of a line or sentence is a heading, and no citation."""
    text, (start, end) = line.string, line.span()
    begins_line = start == 0 or text[start] == "\n"
    return not _RUNS_ON.match(text, end) and (begins_line or text[end : end + 1].isspace())


def _without_entries(folded: str, found: list[Reference]) -> list[Reference]:
    """The headings that have a text under them, if there are so many without that it is a list."""
    full = []
    for heading, (stop, _, _) in pairwise([*found, (len(folded), 0, "")]):
        # An entry in a table of contents, or in a list, is one short line that is no sentence.
        text = folded[heading[1] : stop].rstrip()
        if not 0 < len(text) <= _LONGEST_ENTRY or text[-1] in ".;|" or "\n" in text:
            full.append(heading)
    return full if len(found) - len(full) > _MOST_ENTRIES else found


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
    if numeral := match[3]:
        return match.start(), match.end(), article_terms(numeral, match[4], match[5])[0]
    return match.start(), match.end(), (match[1] or match[2] or match[6]).upper()
