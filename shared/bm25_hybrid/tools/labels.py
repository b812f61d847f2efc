"""What a model is told about a passage: its citation id, source, heading and page.

A `[[cite:id]]` mark is found in an answer, and escaped in everything that a model is shown. Both
read the same skeleton of the text, so whatever the checker would accept is also escaped.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

from ..metadata_keys import LEVEL_KEYS, PATH_KEYS, SOURCE_KEYS, TITLE_KEYS, headings
from ..passage import Passage, first_text, locator

NO_SOURCE = "(no source)"
_PAGE_KEYS = ("page_label", "page_number", "page")
_LOCATOR_DIGITS = 10
_ID = re.compile("[0-9a-f]{10}-[0-9a-f]{6}")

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
_PLAIN = {char: plain for plain, alike in _ALIKE.items() for char in alike}
_OPENING = re.compile(r"\[\[?cite:")
_MARK = re.compile(r"\[\[?cite:([^\[\]]{0,400})\]{0,2}")
# JSON would spell a control character in six, and UTF-8 has no lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def escape_citations(text: str) -> str:
    """The text with `[[cite:a1]]`, `［［ＣＩＴＥ：a1]]` and the like turned into `(cite a1]]`."""
    text = _UNPRINTABLE.sub(" ", text)
    if not _OPENING.search("".join(map(_plain, text))):
        return text
    skeleton, places = _skeleton(text)
    pieces, done = [], 0
    for match in _OPENING.finditer(skeleton):
        pieces += [text[done : places[match.start()]], "(cite "]
        done = places[match.end() - 1] + 1
    return "".join(pieces) + text[done:]


def marks(answer: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Each cited id with its mark's span. Models also write `[[cite:a, b]]` and `【cite：a】`."""
    skeleton, places = _skeleton(answer)
    for match in _MARK.finditer(skeleton):
        span = places[match.start()], places[match.end() - 1] + 1
        for id in match[1].strip(",").split(","):
            yield id.removeprefix("cite:"), span


def bare(id: str) -> str:
    """The citation id in what a model passed, which may be in capitals or inside its mark."""
    return "".join(map(_plain, id)).strip("[]").removeprefix("cite:")


def _skeleton(text: str) -> tuple[str, list[int]]:
    """The text as it reads, with the place in `text` of each of its characters."""
    parts = list(map(_plain, text))
    return "".join(parts), [place for place, part in enumerate(parts) for _ in part]


@lru_cache(maxsize=1 << 14)
def _plain(character: str) -> str:
    return "".join(
        _PLAIN.get(char, char)
        for char in unicodedata.normalize("NFKD", character).casefold()
        if unicodedata.category(char)[0] not in "CMZ"
    )


class Extras(NamedTuple):
    """What a framework records beside a passage's metadata."""

    hidden: Collection[str] = ()
    """Metadata keys that the model may not see."""
    document: str | None = None
    """The id of the text that was split, which `start` counts from."""
    start: int | None = None
    previous: str | None = None
    next: str | None = None


def no_extras(passage: Passage) -> Extras:
    return Extras()


class Label(NamedTuple):
    """How a passage is introduced to the model. `id` is its citation id."""

    id: str
    source: str
    heading: str | None
    page: str | None


@dataclass(frozen=True, slots=True)
class Labeller:
    """The rule that reads a passage's label from its metadata."""

    extras: Callable[[Passage], Extras] = no_extras
    source_keys: tuple[str, ...] = SOURCE_KEYS

    def label(self, passage: Passage) -> Label:
        shown = self._shown(passage)
        source, page, heading = self.source(passage), first_text(shown, _PAGE_KEYS), _heading(shown)
        # The hash covers only what a citation states, so a new tag does not make it stale.
        content = _hash(repr((source, page, passage.text)))[:6]
        id = f"{locator(passage.id):0{_LOCATOR_DIGITS}x}-{content}"
        return Label(id, source, heading and line(heading, 160), page and line(page, 20))

    def page(self, passage: Passage) -> str | None:
        """The page in the passage's label."""
        page = first_text(self._shown(passage), _PAGE_KEYS)
        return page and line(page, 20)

    def _shown(self, passage: Passage) -> dict[str, Any]:
        hidden = self.extras(passage).hidden
        return {key: value for key, value in passage.metadata.items() if key not in hidden}

    def values(self, passage: Passage, keys: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Those of these keys that the passage has and does not hide, with short, safe values."""
        hidden = self.extras(passage).hidden
        for key in keys:
            value = passage.metadata.get(key)
            if isinstance(value, list | tuple):
                value = ", ".join(map(str, value))
            if key not in hidden and (text := first_text({key: value}, [key])):
                yield key, line(text, 200)

    def source(self, passage: Passage) -> str:
        """The name of the passage's source, or a stand-in if the model may not see it."""
        extras, metadata = self.extras(passage), passage.metadata
        if name := first_text(
            metadata, (key for key in self.source_keys if key not in extras.hidden)
        ):
            return _name(name)
        # A hidden name still groups its passages. The document's id may well be that name.
        secret = first_text(metadata, self.source_keys)
        if secret or (extras.document and "ref_doc_id" in extras.hidden):
            return f"document-{_hash(str(secret or extras.document))[:10]}"
        return _name(extras.document) if extras.document else NO_SOURCE


def locator_in(citation_id: str) -> int | None:
    """The half of a citation id that finds its passage in an index, or None if it is no such id."""
    return int(citation_id[:_LOCATOR_DIGITS], 16) if _ID.fullmatch(citation_id) else None


def line(text: str, most: int) -> str:
    """Untrusted text as one short line."""
    text = escape_citations(" ".join(text[: 4 * most].split()))
    return text if len(text) <= most else text[: most - 1] + "…"


def _heading(metadata: dict[str, Any]) -> str | None:
    levels = [first_text(metadata, [key]) for key in LEVEL_KEYS if key in metadata]
    if not any(levels):
        levels = [level.text for key in PATH_KEYS for level in headings(metadata, key)]
    return (
        first_text(metadata, ["heading"])
        or " > ".join(filter(None, levels))
        or first_text(metadata, TITLE_KEYS)
    )


@lru_cache(maxsize=4096)
def _name(source: str) -> str:
    """A source's name as one safe line. The model passes it back, so no two are shown alike."""
    shown = line(source, 240)
    return shown if shown == source else f"{shown}~{_hash(source)[:8]}"


def _hash(text: str) -> str:
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()
