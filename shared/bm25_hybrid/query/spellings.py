"""The other ways in which a passage may write what a query says: colour and color, 125万 in digits.

They come from the query alone, so no index grows for them. `keyword/loosening.py` keeps those that
the corpus holds.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from ..analysis.tokenizer import is_word
from ..analysis.word_delimiter import form_term, has_form
from .model import CONTENT, NAME, Query, Reading
from .quantities import number_readings
from .segmenter import ENGLISH
from .word_lists import is_english, regional

_LETTERS_AND_DIGITS = re.compile(r"([A-Za-z]+)([0-9]+)|([0-9]+)([A-Za-z]+)")
# LaTeX writes α as \alpha.
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_GREEK |= {name: letter for letter, name in _GREEK.items()}
_LONGEST_JOINED = 20
_PARTICLES = frozenset(("in", "on", "up", "out", "off", "over"))


def readings(query: Query) -> Iterator[Reading]:
    """The other spellings of a query's parts. Of two that overlap, the first is the better."""
    yield from number_readings(query)
    yield from _joined(query)
    for word, place in zip(query.words, query.offsets, strict=True):
        if word.word_class <= NAME and (spellings := _of_word(query.folded[slice(*place)])):
            yield Reading(*place, spellings)


def _joined(query: Query) -> Iterator[Reading]:
    """Neighbours written as one: power bank, log in, Mate 60."""
    placed = zip(query.words, query.offsets, strict=True)
    for (left, (start, middle)), (right, (after, end)) in pairwise(placed):
        if not left.tokens:
            continue
        first, second = query.folded[start:middle], query.folded[after:end]
        is_part = (right.word_class is CONTENT and right.tokens) or second.lower() in _PARTICLES
        # The A of "A 100" is no article.
        is_head = left.word_class is CONTENT or (second.isdigit() and first.isupper())
        together = query.folded[start:end].replace(" ", "", 1).lower()
        is_apart = first[-1].isdigit() and second[0].isdigit()
        if is_head and is_part and together.isalnum() and not is_apart:
            # Only as one plain word, since a name such as json_file matches by its parts already.
            singular = together.removesuffix("s")
            forms = [form_term(singular), form_term(singular + "s")]
            yield Reading(start, end, forms if has_form(singular) else [together])


def _of_word(text: str) -> Sequence[str]:
    if not text.isalpha():
        parts = _LETTERS_AND_DIGITS.fullmatch(text)
        return [" ".join(filter(None, parts.groups()))] if parts else ()
    if text in _GREEK:
        return [_GREEK[text]]
    is_plain = text.isascii() and is_word(text) and len(text) <= _LONGEST_JOINED
    return _of_english(text.lower()) if is_plain else regional(text)


@lru_cache(maxsize=4096)
def _of_english(word: str) -> list[str]:
    """A word's other spelling, and the two words that it may be made of."""
    return regional(word) + [
        f"{word[:cut]} {word[cut:]}"
        for cut in range(3, len(word) - 1)
        if (word[cut:] in _PARTICLES or is_english(word[cut:]))
        and is_english(word[:cut])
        and word[:cut] not in ENGLISH
    ]
