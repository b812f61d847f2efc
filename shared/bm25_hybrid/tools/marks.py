"""Find `[[cite:id]]` marks in an answer, and spoil them in everything that a model is shown.

Both read the same skeleton of the text, so whatever the checker would accept is also spoiled.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

# Look-alikes that Unicode's own decomposition leaves apart, and letters that print as nothing.
_ALIKE = {
    "[": "【〖〔〘⁅❲",
    "[[": "⟦〚",
    "]": "】〗〕〙⁆❳",
    "]]": "⟧〛",
    "c": "сςσᴄ",
    "i": "іιıɪӏ",
    "t": "тτᴛ",
    "e": "еεᴇ",
    ":": "∶꞉ː։׃˸",
    ",": "、;",
    "-": "‐‒–—−",
    "": "\u115f\u1160\u2800",
}
_PLAIN = {each: plain for plain, alike in _ALIKE.items() for each in alike}
_OPENING = re.compile(r"\[\[?cite:")
_MARK = re.compile(r"\[\[?cite:([^\[\]]{0,400})\]{0,2}")
# JSON would spell a control character in six, and UTF-8 has no lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def defused(text: str) -> str:
    """`[[cite:a1]]`, `［［ＣＩＴＥ：a1]]` and the like become `(cite a1]]`."""
    text = _UNPRINTABLE.sub(" ", text)
    if not _OPENING.search("".join(map(_plain, text))):
        return text
    skeleton, places = _skeleton(text)
    pieces, at = [], 0
    for match in _OPENING.finditer(skeleton):
        pieces += [text[at : places[match.start()]], "(cite "]
        at = places[match.end() - 1] + 1
    return "".join(pieces) + text[at:]


def marks(answer: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Each cited id with its mark's span. Models also write `[[cite:a, b]]` and `【cite：a】`."""
    skeleton, places = _skeleton(answer)
    for match in _MARK.finditer(skeleton):
        span = places[match.start()], places[match.end() - 1] + 1
        for id in match[1].strip(",").split(","):
            yield id.removeprefix("cite:"), span


def bare(id: str) -> str:
    """An id as a model may pass it: in capitals, or still inside its mark."""
    return "".join(map(_plain, id)).strip("[]").removeprefix("cite:")


def _skeleton(text: str) -> tuple[str, list[int]]:
    """The text as it reads, with the place in `text` of each of its characters."""
    parts = list(map(_plain, text))
    return "".join(parts), [at for at, part in enumerate(parts) for _ in part]


@lru_cache(maxsize=1 << 14)
def _plain(character: str) -> str:
    return "".join(
        _PLAIN.get(each, each)
        for each in unicodedata.normalize("NFKD", character).casefold()
        if unicodedata.category(each)[0] not in "CMZ"
    )
