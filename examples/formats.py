"""Read a file into blocks of text, each with its heading and page."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pypdf
from markdown_it import MarkdownIt

from bm25_hybrid.text_files import read_text

from . import word

_MARKDOWN = MarkdownIt().enable("table").disable("inline")
_FRONT_MATTER = re.compile(r"\A---\n\w.*?\n---\n", re.DOTALL)


class Unreadable(Exception):
    """Why a file gave no text, and what to do about it."""


class Page(NamedTuple):
    """Under the names that LangChain's PDF loaders use."""

    page: int
    page_label: str


class Block(NamedTuple):
    """A paragraph, list, table or piece of code: not to be cut unless it is too long."""

    text: str
    heading: str = ""
    page: Page | None = None
    fence: str = ""
    """The ``` or ~~~ that `text` opens with, if it is fenced code."""


class _Outline:
    """Collects blocks under the headings in force."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._titles: dict[int, str] = {}

    def enter(self, level: int, title: str, page: Page | None = None) -> None:
        # A heading over nothing is kept as an empty block, unless a subheading carries it.
        if self.blocks and not self.blocks[-1].text and level > max(self._titles, default=level):
            self.blocks.pop()
        self._titles = {at: each for at, each in self._titles.items() if at < level}
        self._titles[level] = " ".join(title.split())
        self.blocks.append(Block("", self._heading(), page))

    def add(self, text: str, page: Page | None = None, fence: str = "") -> None:
        if text.strip():
            self.blocks.append(Block(text.strip("\n").rstrip(), self._heading(), page, fence))

    def _heading(self) -> str:
        return " > ".join(filter(None, self._titles.values()))


def text_of(path: Path, encoding: str | None) -> str:
    try:
        return read_text(path, encoding)
    except UnicodeError:
        problem = f"it is not in {encoding}" if encoding else "its encoding could not be told"
        raise Unreadable(
            f"{problem}. Save it as UTF-8, or name the right one with --encoding."
        ) from None


def read_plain(text: str) -> list[Block]:
    return [Block(text.strip())]


def read_markdown(text: str) -> list[Block]:
    """By a real parser: LangChain's header splitter strips the indentation from code."""
    outline = _Outline()
    # Its closing line would make it a heading.
    if front := _FRONT_MATTER.match(text):
        outline.add(front[0].strip("-\n"))
        text = text[front.end() :]
    lines, tokens, at = text.split("\n"), _MARKDOWN.parse(text), 0
    for number, token in enumerate(tokens):
        if token.level or not token.map:
            continue
        start, end = token.map
        outline.add("\n".join(lines[at:start]))  # Link definitions, which have no token.
        if token.type == "heading_open":
            outline.enter(int(token.tag[1]), tokens[number + 1].content)
        elif token.type != "hr":
            outline.add("\n".join(lines[start:end]), fence=token.markup * (token.type == "fence"))
        at = end
    outline.add("\n".join(lines[at:]))
    return outline.blocks


def read_pdf(path: Path) -> list[Block]:
    """Headings are the bookmarks. Each starts at its title's line, or else with its page."""
    bookmarks = defaultdict(list)
    with path.open("rb") as file, _parsing("a PDF"):
        reader = pypdf.PdfReader(file)
        texts, labels = [page.extract_text() for page in reader.pages], reader.page_labels
        for level, item in _flattened(reader.outline):
            bookmarks[reader.get_destination_page_number(item)].append((level, item.title or ""))
    outline = _Outline()
    for number, text in enumerate(texts):
        page = Page(number, labels[number])
        if not text.strip():
            outline.blocks.append(Block("", page=page))
        for level, title in bookmarks[number]:
            words = r"\s*".join(map(re.escape, title.split()))
            if words and (line := re.search(rf"^[\d. ]*{words} *$", text, re.MULTILINE)):
                outline.add(text[: line.start()], page)
                text = text[line.end() :]
            outline.enter(level, title, page)
        outline.add(text, page)
    return outline.blocks


def read_word(path: Path) -> list[Block]:
    """Without pages, which exist only once Word has laid the document out."""
    outline = _Outline()
    with path.open("rb") as file, _parsing("a Word document"):
        for level, text in word.paragraphs(file):
            if level is not None and text.strip():
                outline.enter(level, text)
            else:
                outline.add(text)
    return outline.blocks


TEXT_READERS: dict[str, Callable[[str], list[Block]]] = {
    ".md": read_markdown,
    ".markdown": read_markdown,
    ".txt": read_plain,
}
READERS: dict[str, Callable[[Path], list[Block]]] = {".pdf": read_pdf, ".docx": read_word}


@contextmanager
def _parsing(kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Parsers raise all kinds on a damaged file.
        raise Unreadable(
            f"it could not be read as {kind} ({error}). Save it again, without a password."
        ) from error


def _flattened(outline: list[Any], level: int = 1) -> Iterator[tuple[int, Any]]:
    for item in outline:
        yield from _flattened(item, level + 1) if isinstance(item, list) else [(level, item)]
