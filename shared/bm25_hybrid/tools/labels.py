"""What a model is told about a passage: its citation id, source, heading and page."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

from ..passage import Passage, locator
from .marks import defused

NO_SOURCE = "(no source)"
SOURCE_KEYS = ("source", "file_path", "file_name", "filename", "url", "URL")
_PAGE_KEYS = ("page_label", "page_number", "page")
_LEVELS = [(f"Header {level}", f"Header_{level}", f"h{level}") for level in range(1, 7)]
_LOCATOR_DIGITS = 10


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
    id: str
    source: str
    heading: str | None
    page: str | None


@dataclass(frozen=True, slots=True)
class Labeller:
    extras: Callable[[Passage], Extras] = no_extras
    source_keys: tuple[str, ...] = SOURCE_KEYS

    def label(self, passage: Passage) -> Label:
        hidden = self.extras(passage).hidden
        shown = {key: value for key, value in passage.metadata.items() if key not in hidden}
        source, page, heading = self.source(passage), _first(shown, _PAGE_KEYS), _heading(shown)
        # Of all that a citation states, and nothing else: a new tag does not make it stale.
        content = _hash(repr((source, page, passage.text)))[:6]
        id = f"{locator(passage.id):0{_LOCATOR_DIGITS}x}-{content}"
        return Label(id, source, heading and line(heading, 160), page and line(page, 20))

    def source(self, passage: Passage) -> str:
        extras, metadata = self.extras(passage), passage.metadata
        if name := _first(metadata, (key for key in self.source_keys if key not in extras.hidden)):
            return _name(name)
        # A hidden name still groups its passages. The document's id may well be that name.
        secret = _first(metadata, self.source_keys)
        if secret or (extras.document and "ref_doc_id" in extras.hidden):
            return f"document-{_hash(str(secret or extras.document))[:10]}"
        return _name(extras.document) if extras.document else NO_SOURCE


def locator_in(citation_id: str) -> int:
    return int(citation_id[:_LOCATOR_DIGITS], 16)


def line(text: str, most: int) -> str:
    """Untrusted text as one short line."""
    text = defused(" ".join(text[: 4 * most].split()))
    return text if len(text) <= most else text[: most - 1] + "…"


def _heading(metadata: dict[str, Any]) -> str | None:
    levels = [_first(metadata, keys) for keys in _LEVELS]
    if not any(levels):
        levels = list((_first(metadata, ["header_path"]) or "").split("/"))
    return (
        _first(metadata, ["heading"])
        or " > ".join(filter(None, levels))
        or _first(metadata, ["section", "title"])
    )


@lru_cache(maxsize=4096)
def _name(source: str) -> str:
    """A model passes this back, so two sources must never be shown alike."""
    shown = line(source, 240)
    return shown if shown == source else f"{shown}~{_hash(source)[:8]}"


def _first(metadata: dict[str, Any], keys: Iterable[str]) -> str | None:
    for key in keys:
        if (value := metadata.get(key)) is not None:
            # Some stores return every number as a float.
            text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
            if text.strip():
                return text
    return None


def _hash(text: str) -> str:
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()
