"""Read a folder of documents into chunks."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from langchain_core.documents import Document
from langchain_text_splitters import MarkdownHeaderTextSplitter, RecursiveCharacterTextSplitter

MARKDOWN = (".md", ".markdown")
CORPUS = "corpus.jsonl"
SUPPORTED = f".md and .txt files, and {CORPUS}"

# Bytes track tokens in both languages: this is about 170 Chinese characters or 90 English words,
# which is near what the models read before they truncate.
CHUNK_BYTES = 500


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


_SECTIONS = MarkdownHeaderTextSplitter([("#" * level, f"h{level}") for level in range(1, 7)])
_PIECES = RecursiveCharacterTextSplitter(
    separators=["\n\n", "\n", "。", "！", "？", ". ", "；", "，", " ", ""],
    keep_separator="end",
    chunk_size=CHUNK_BYTES,
    chunk_overlap=60,
    length_function=_size,
)


class BadRecord(ValueError):
    """A line of a corpus file is not a BEIR passage."""


def load_folder(folder: Path) -> tuple[list[Document], list[str]]:
    """The chunks of every supported file, and notes on what was left out."""
    chunks: list[Document] = []
    notes: list[str] = []
    unsupported: Counter[str] = Counter()
    for path in _visible_files(folder, notes):
        source, suffix = path.relative_to(folder).as_posix(), path.suffix.lower()
        if path.name.lower() != CORPUS and suffix not in (*MARKDOWN, ".txt"):
            unsupported[suffix or "no extension"] += 1
            continue
        try:
            text = path.read_text(encoding="utf-8-sig")
            if path.name.lower() == CORPUS:
                found = _records(text, source, notes)
            else:
                found = _split(text, source, is_markdown=suffix in MARKDOWN)
        except UnicodeDecodeError:
            notes.append(f"Skipped {source}: it is not UTF-8. Save it as UTF-8 and run again.")
        except OSError as error:
            notes.append(_unreadable(source, error))
        except BadRecord as error:
            notes.append(f"Skipped {source}: {error}")
        else:
            chunks += found
    if unsupported:
        counts = ", ".join(f"{count} {suffix}" for suffix, count in unsupported.most_common())
        notes.append(f"Skipped files of other types ({counts}). The demo reads {SUPPORTED}.")
    return chunks, notes


def body(chunk: Document) -> str:
    """A chunk's text without its heading."""
    return chunk.page_content.removeprefix(chunk.metadata["heading"]).strip()


def _visible_files(folder: Path, notes: list[str]) -> Iterator[Path]:
    def note(error: OSError) -> None:
        notes.append(_unreadable(error.filename, error))

    for parent, folders, files in os.walk(folder, onerror=note):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def _unreadable(name: str, error: OSError) -> str:
    return f"Skipped {name}: {error.strerror}. Check that it exists and that you may read it."


def _split(text: str, source: str, *, is_markdown: bool) -> list[Document]:
    # The Markdown splitter deletes tabs and wide or no-break spaces, which would join words.
    text = re.sub(r"[^\S\n]", " ", text)
    # It also finds no sections in a file that has only headings.
    sections = (_SECTIONS.split_text(text) if is_markdown else []) or [Document(text)]
    pieces = [
        (" > ".join(section.metadata.values()), piece)
        for section in sections
        for piece in _PIECES.split_text(section.page_content)
    ]
    return [
        _chunk(f"{source}#{number}", source, heading, piece)
        for number, (heading, piece) in enumerate(pieces, start=1)
    ]


def _records(text: str, source: str, notes: list[str]) -> list[Document]:
    """BEIR's passages stay whole, since its relevance labels refer to them."""
    chunks: dict[str, Document] = {}
    # Not splitlines(), which also splits at separators that JSON strings may hold.
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            name = f"{source}#{record['_id']}"
            chunk = _chunk(name, name, (record.get("title") or "").strip(), record["text"].strip())
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BadRecord(
                f'line {number} should look like {{"_id": "a1", "title": "...", "text": "..."}}.'
            ) from error
        if chunks.setdefault(name, chunk) is not chunk:
            raise BadRecord(f"line {number} repeats the _id {record['_id']!r}. Make it unique.")
    if any(_size(body(chunk)) > CHUNK_BYTES for chunk in chunks.values()):
        notes.append(
            f"The passages of {source} are not split. The model reads only the start of a long "
            "one and BM25 reads all of it, which favours the hybrid."
        )
    return [chunk for chunk in chunks.values() if chunk.page_content]


def _chunk(id: str, source: str, heading: str, text: str) -> Document:
    # BM25 searches `heading` metadata but a vector store embeds only the text, so a fair
    # comparison needs the heading there too.
    metadata = {"source": source, "heading": heading}
    return Document(f"{heading}\n{text}".strip(), id=id, metadata=metadata)
