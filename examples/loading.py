"""Read a folder of documents into chunks."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from langchain_core.documents import Document

from .chunking import CHUNK_CHARACTERS, packed
from .formats import READERS, TEXT_READERS, Block, Unreadable, text_of

CORPUS = "corpus.jsonl"
SUPPORTED = f".md, .txt, .pdf and .docx files, and {CORPUS}"


@dataclass
class Loaded:
    chunks: list[Document] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """On what was left out."""
    unreadable: list[str] = field(default_factory=list)
    """Files and folders that are there but could not be read."""

    def skip(self, name: str, reason: str) -> None:
        self.unreadable.append(name)
        self.notes.append(f"Skipped {name}: {reason}")

    def unreadable_for(self, source: str) -> str | None:
        """The unreadable file or folder that a source came from, if any."""
        for name in self.unreadable:
            if source == name or source.startswith((f"{name}/", f"{name}#")):
                return name
        return None


def load_folder(folder: Path, ignored: Path | None = None, encoding: str | None = None) -> Loaded:
    """The chunks of every supported file, but for those in the folder `ignored`."""
    loaded = Loaded()
    unsupported: Counter[str] = Counter()
    for path in _visible_files(folder, ignored, loaded):
        source, suffix = path.relative_to(folder).as_posix(), path.suffix.lower()
        try:
            if path.name.lower() == CORPUS:
                loaded.chunks += _records(text_of(path, encoding), source, loaded.notes)
            elif suffix in TEXT_READERS:
                blocks = TEXT_READERS[suffix](text_of(path, encoding))
                loaded.chunks += _chunks(blocks, source, loaded.notes)
            elif suffix in READERS:
                loaded.chunks += _chunks(READERS[suffix](path), source, loaded.notes)
            else:
                unsupported[suffix or "no extension"] += 1
        except OSError as error:
            loaded.skip(source, _refused(error))
        except Unreadable as error:
            loaded.skip(source, str(error))
    if unsupported:
        counts = ", ".join(f"{count} {suffix}" for suffix, count in unsupported.most_common())
        loaded.notes.append(f"Skipped files of other types ({counts}). The demo reads {SUPPORTED}.")
    return loaded


def body(chunk: Document) -> str:
    """A chunk's text without its heading."""
    return chunk.page_content.removeprefix(chunk.metadata["heading"]).strip()


def _visible_files(folder: Path, ignored: Path | None, loaded: Loaded) -> Iterator[Path]:
    def note(error: OSError) -> None:
        loaded.skip(Path(error.filename).relative_to(folder).as_posix(), _refused(error))

    ignored = ignored and ignored.resolve()
    for parent, folders, files in os.walk(folder, onerror=note):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and Path(parent, name).resolve() != ignored
        )
        # Word keeps a "~$" file beside each open document.
        yield from (
            Path(parent, name) for name in sorted(files) if not name.startswith((".", "~$"))
        )


def _refused(error: OSError) -> str:
    return f"{error.strerror}. Check that it exists and that you may read it."


def _chunks(blocks: list[Block], source: str, notes: list[str]) -> list[Document]:
    pages = {block.page for block in blocks if block.page}
    if blank := len(pages - {block.page for block in blocks if block.text.strip()}):
        if blank == len(pages):
            raise Unreadable("its pages have no text. If it is a scan, run OCR on it.")
        notes.append(f"{blank} of the {len(pages)} pages of {source} have no text. Scans need OCR.")
    return [
        # The agent tools read a source in the order of `chunk_index`.
        _chunk(f"{source}#{number}", source, block, chunk_index=number)
        for number, block in enumerate(packed(blocks), start=1)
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
            title = (record.get("title") or "").strip()
            chunk = _chunk(name, name, Block(record["text"].strip(), title))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise Unreadable(
                f'line {number} should look like {{"_id": "a1", "title": "...", "text": "..."}}.'
            ) from error
        if chunks.setdefault(name, chunk) is not chunk:
            raise Unreadable(f"line {number} repeats the _id {record['_id']!r}. Make it unique.")
    if any(len(body(chunk)) > CHUNK_CHARACTERS for chunk in chunks.values()):
        notes.append(
            f"The passages of {source} are not split. The model reads only the start of a long "
            "one and BM25 reads all of it, which favours the hybrid."
        )
    return [chunk for chunk in chunks.values() if chunk.page_content]


def _chunk(id: str, source: str, block: Block, **more: object) -> Document:
    metadata = {"source": source, "heading": block.heading, **more}
    if block.page:
        metadata |= block.page._asdict()
    # BM25 searches `heading` metadata but a vector store embeds only the text, so a fair
    # comparison needs the heading there too.
    return Document(f"{block.heading}\n{block.text}".strip(), id=id, metadata=metadata)
