"""Set HTML tags apart from a passage's prose.

In `<td style="border:0">Pens</td>` only Pens is text. The tags' words get terms of their own, which
a query reads as a looser match, so they cannot outrank prose and yet can be found. Links, scripts,
what a reader sees, such as a placeholder, and anything in backticks stay text.
"""

import re

_NAMES = """
    a abbr article aside b blockquote body br button caption center code col colgroup dd div dl dt
    em figcaption figure font footer form h[1-6] head header hr html i iframe img input label li
    link main meta nav ol option p pre script section select small span strong style sub sup svg
    table tbody td textarea tfoot th thead title tr u ul
"""
_MARKUP = re.compile(
    r"```.*?```|`[^`\n]*`"
    rf"|(<style[^<>]*>[^<]*(?=</style)|</?(?:{'|'.join(_NAMES.split())})(?:\s[^<>=]*=[^<>]*|\s*/?)>|&nbsp;)",
    re.DOTALL | re.IGNORECASE,
)
_SEEN = "href|src|alt|title|content|placeholder|value|aria-label|on[a-z]+"
# An attribute with a value that stays text, or else any other word of the markup.
_PIECE = re.compile(rf"""(?:({_SEEN})=("[^"]*"|'[^']*')|([\w-]+))""")

HAS_MARKUP = "~<>"
"""The term of every passage that has markup, so that other corpora pay for one look-up only."""


def markup_term(word: str) -> str:
    """The term of a word that stands inside a tag."""
    return f"~<{word.lower()}>"


def set_apart(text: str) -> tuple[str, dict[str, tuple[int, int]]]:
    """The text with its markup blanked and its offsets kept, and where each markup term starts."""
    terms: dict[str, tuple[int, int]] = {}

    def blanked(markup: re.Match[str]) -> str:
        if not markup[1]:
            return markup[0]
        terms.setdefault(HAS_MARKUP, markup.span())
        # A tag parts its neighbours, as two cells of a table are no phrase.
        kept = ["|"] * len(markup[0])
        for piece in _PIECE.finditer(markup[0]):
            if piece[2]:
                kept[piece.start(2) : piece.end(2)] = piece[2]
            name, start = piece[1] or piece[3], markup.start() + piece.start()
            for word in (name, *name.split("-")):
                terms.setdefault(markup_term(word), (start, start + len(name)))
        return "".join(kept)

    return _MARKUP.sub(blanked, text) if "<" in text else text, terms
