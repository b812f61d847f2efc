"""The keys under which loaders and splitters name a passage, and the searchable text in them.

Search, the agent tools' labels and printed results all read this one list. Many keys are gathered
into three fields, since each field costs memory for every passage, and a step in every build.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

SOURCE_KEYS = ("source", "file_path", "file_name", "filename", "url", "URL")
"""The keys under which loaders record where a passage came from."""
_LEVEL_NAMES = ("Header ", "Header_", "Header", "Heading ", "Heading_", "H")
LEVEL_KEYS = tuple(
    f"{spelling}{level}"
    for level in range(1, 7)
    for name in _LEVEL_NAMES
    for spelling in (name, name.lower())
)
"""The keys of one heading each, outermost first. LangChain's splitters leave them to the user."""
PATH_KEYS = ("header_path", "headings", "dl_meta")
"""The keys of all the headings above a passage: LlamaIndex's, and Docling's in each framework."""
_DOCUMENT_KEYS = ("title", "Title", "document_title")
TITLE_KEYS = ("section", "section_title", *_DOCUMENT_KEYS)
"""The keys of a section's or a document's title."""

PLAIN_FIELDS = ("title", "heading", "tags")
"""The default fields that each read the key of that name."""
GATHERED_FIELDS = HEADING, OUTLINE, FILE_NAME = "$heading", "$outline", "$file_name"
"""The fields of a passage's own heading, the headings and titles above that, and its file."""
HIDDEN_FIELDS = {name: f"$hidden_{name}" for name in PLAIN_FIELDS}
"""Where a plain field's text goes if its key is hidden, for a user who asks for that key."""

_HIDDEN_KEYS = {field: key for key, field in HIDDEN_FIELDS.items()}
_ORDER = {
    key: place
    for place, key in enumerate(("heading", *TITLE_KEYS, *LEVEL_KEYS, *PATH_KEYS, *SOURCE_KEYS))
}

# LangChain's HTMLSectionSplitter writes this above the text that comes before the first heading.
_NO_HEADING = "#TITLE#"
# LlamaIndex puts its separator at both ends of a path too.
_ENCLOSING = re.compile(r"(\W{1,8})(?:.*\1)?", re.DOTALL)
_URL = re.compile(r"(?:[a-z][a-z0-9+.-]+://|www\.)[^/?#]*([^?#;]*)", re.IGNORECASE)
_QUERY = re.compile(r"\?\w+=")
_EXTENSION = re.compile(r"(?P<stem>.+)\.(?P<format>[a-z][a-z0-9]{0,4}|markdown)", re.IGNORECASE)
_LETTERS = re.compile("[a-z]+")
# An upload is often named, or prefixed, by tempfile, a UUID or a hash. Their digits would match.
_RANDOM = re.compile(
    r"(?:tmp(?=[a-z_]{0,7}\d)\w{8}|[\da-f]{8}(?:-[\da-f]{4}){4}[\da-f]{8}|[\da-f]{32,})"
    r"(?:[_-]|(?:\.\w+)?$)",
    re.ASCII | re.IGNORECASE,
)
_LONGEST_SOURCE, _LONGEST_CACHED = 4096, 1000


class FieldText(NamedTuple):
    """One text of a field, and where it stands in the metadata."""

    text: str
    label: str
    """The key, with the item's number if the value is a list."""
    start: int
    stop: int
    """With `start`, its span in the value. That is longer than a name that had to be decoded."""


_Fields = Mapping[str, Sequence[FieldText]]


def read_fields(
    metadata: Mapping[str, Any], hidden: Collection[str], names: Iterable[str]
) -> Iterator[tuple[str, FieldText]]:
    """Each text of these fields, after its field's name. Default fields skip the `hidden` keys."""
    gathered = None
    for name in names:
        key = _HIDDEN_KEYS.get(name, name)
        if name in GATHERED_FIELDS:
            gathered = _gathered(metadata, hidden) if gathered is None else gathered
            texts = gathered.get(name, ())
        # A plain field has the text while its key is shown, and its twin while the key is hidden.
        elif key not in metadata or (key in PLAIN_FIELDS and (key in hidden) == (key == name)):
            continue
        else:
            texts = headings(metadata, key) if key == "heading" else _texts(metadata[key], key)
        for found in texts:
            yield name, found


def is_masked(metadata: Mapping[str, Any], hidden: Collection[str]) -> bool:
    """Whether hiding these keys takes a text out of the default fields.

    It often does not: SimpleDirectoryReader hides `file_name`, but `file_path` has the same name.
    """

    def searched(hidden: Collection[str]) -> list[tuple[str, str]]:
        fields = read_fields(metadata, hidden, (*PLAIN_FIELDS, *GATHERED_FIELDS))
        return [(name, found.text) for name, found in fields]

    return searched(hidden) != searched(())


def _gathered(metadata: Mapping[str, Any], hidden: Collection[str]) -> _Fields:
    items = [item for item in metadata.items() if item[0] in _ORDER and item[0] not in hidden]
    # A document's chunks have the same values, and the same passages are scored again and again.
    for _, value in items:
        if type(value) is not str or len(value) > _LONGEST_CACHED:
            return _gather.__wrapped__(tuple(items))
    return _gather(tuple(items)) if items else {}


@lru_cache(maxsize=256)
def _gather(items: tuple[tuple[str, Any], ...]) -> _Fields:
    """The gathered fields that have any text. A name that stands under several keys counts once."""
    metadata = dict(items)
    plain, own, outline, files = (list[FieldText]() for _ in range(4))
    for key in sorted(metadata, key=_ORDER.__getitem__):
        if key in SOURCE_KEYS:
            files += _file_name(metadata[key], key)
        elif key in PLAIN_FIELDS:
            plain += headings(metadata, key)
        elif texts := headings(metadata, key):
            outline += texts
            # LlamaIndex leaves a passage's own heading in its text, and out of the path.
            if key != "header_path" and key not in _DOCUMENT_KEYS:
                own = texts[-1:]
    seen = {found.text.casefold() for found in plain}
    fields: dict[str, list[FieldText]] = {}
    for name, texts in (HEADING, own), (OUTLINE, outline), (FILE_NAME, files):
        for found in texts:
            if (folded := found.text.casefold()) not in seen:
                seen.add(folded)
                fields.setdefault(name, []).append(found)
    return fields


def headings(metadata: Mapping[str, Any], key: str) -> list[FieldText]:
    """The headings under a key, with each level of a path as a text of its own."""
    value = metadata.get(key)
    if key == "dl_meta":
        return _texts(value.get("headings") if isinstance(value, dict) else None, f"{key}.headings")
    if key == "header_path" and isinstance(value, str):
        enclosing = _ENCLOSING.fullmatch(value)
        separator = enclosing[1] if enclosing else " > " if " > " in value else "/"
        return list(_levels(FieldText(value, key, 0, len(value)), separator))
    if key == "heading":
        return [level for path in _texts(value, key) for level in _levels(path, " > ")]
    return [found for found in _texts(value, key) if found.text.strip() not in ("", _NO_HEADING)]


@lru_cache(maxsize=256)
def unsearched_ending(file_name: str) -> str:
    """The end of a file's name that is not indexed by itself, though the whole name is.

    Otherwise a question about PDFs would match every passage of every PDF. In 差旅制度.docx, the
    query has .docx as a word of its own, so that stays and only docx goes.
    """
    found = _EXTENSION.fullmatch(file_name)
    if not found or found["format"].lower() in _LETTERS.findall(found["stem"].lower()):
        return ""
    last = found["stem"][-1]
    return f".{found['format']}" if last.isascii() and last.isalnum() else found["format"]


def _texts(value: Any, label: str) -> list[FieldText]:
    if isinstance(value, str):
        return [FieldText(value, label, 0, len(value))]
    value = value.tolist() if hasattr(value, "tolist") else value
    is_list = isinstance(value, list | tuple | set | frozenset)
    # NaN is how a table's empty cell arrives.
    texts = (
        item if isinstance(item, str) else str(item)
        for item in (value if is_list else [value])
        if isinstance(item, str | int | float) and not isinstance(item, bool) and item == item
    )
    return [
        FieldText(text, f"{label}[{number}]" if is_list else label, 0, len(text))
        for number, text in enumerate(texts)
    ]


def _levels(path: FieldText, separator: str) -> Iterator[FieldText]:
    start = 0
    for level in path.text.split(separator):
        if level.strip():
            yield FieldText(level, path.label, start, start + len(level))
        start += len(level) + len(separator)


def _file_name(source: Any, key: str) -> list[FieldText]:
    """The last part of a path or a URL, without any random prefix. A host is not a part."""
    source = os.fspath(source) if isinstance(source, os.PathLike) else source
    if not isinstance(source, str) or len(source) > _LONGEST_SOURCE:
        return []
    if url := _URL.match(source):
        start, stop = url.span(1)
    else:
        start, stop = 0, query.start() if (query := _QUERY.search(source)) else len(source)
    # Some services escape the slashes between folders.
    path = source[:stop].replace("\\", "/").replace("%2F", "///").replace("%2f", "///").rstrip("/")
    start, stop = max(start, path.rfind("/") + 1), len(path)
    if random := _RANDOM.match(source, start, stop):
        start = random.end()
    return [FieldText(unquote(source[start:stop]), key, start, stop)] if start < stop else []
