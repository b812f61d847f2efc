"""Pack blocks into chunks that cross no heading or page, and cut no code that fits."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from langchain_text_splitters import RecursiveCharacterTextSplitter

from .formats import Block

CHUNK_CHARACTERS = 1300

_PROSE = RecursiveCharacterTextSplitter(
    separators=["\n\n", "\n", "。", "！", "？", ". ", "；", "，", " ", ""],
    keep_separator="end",
    chunk_size=CHUNK_CHARACTERS,
    chunk_overlap=0,
)
# It leaves room for a fence at either end.
_CODE = RecursiveCharacterTextSplitter(
    separators=["\n\n", "\n", ""],
    keep_separator="end",
    chunk_size=CHUNK_CHARACTERS - 40,
    chunk_overlap=0,
    strip_whitespace=False,
)


def packed(blocks: Iterable[Block]) -> Iterator[Block]:
    for (heading, page), section in groupby(blocks, lambda block: (block.heading, block.page)):
        chunk = ""
        for piece in (piece for block in section for piece in _pieces(block)):
            if chunk and len(chunk) + len("\n\n") + len(piece) > CHUNK_CHARACTERS:
                yield Block(chunk, heading, page)
                chunk = ""
            chunk = f"{chunk}\n\n{piece}" if chunk else piece
        if chunk or (heading and not page):
            yield Block(chunk, heading, page)


def _pieces(block: Block) -> list[str]:
    if len(block.text) <= CHUNK_CHARACTERS:
        return [block.text]
    if not block.fence:
        return _PROSE.split_text(block.text)
    opening, _, code = block.text.partition("\n")
    pieces = (each.strip("\n") for each in _CODE.split_text(code.removesuffix(block.fence)))
    return [f"{opening}\n{each}\n{block.fence}" for each in pieces if each] or [opening]
