"""The word lists in data/, which are read on first use. Sets of them would take 10 MB."""

import zlib
from bisect import bisect_left
from functools import cache
from pathlib import Path

import numpy as np

_DATA = Path(__file__).parent / "data"


@cache
def _english() -> memoryview:
    """The sorted CRC-32 of every word."""
    return np.fromfile(_DATA / "english.crc32", "<u4").astype(np.uint32, copy=False).data


@cache
def _regional() -> bytes:
    return zlib.decompress((_DATA / "regional.txt.gz").read_bytes(), wbits=31)


def is_english(word: str) -> bool:
    """Whether a word is in the English dictionary, in any case."""
    if not word.isascii():
        return False
    checksums, wanted = _english(), zlib.crc32(word.lower().encode())
    return checksums[bisect_left(checksums, wanted, hi=len(checksums) - 1)] == wanted


def regional(word: str) -> list[str]:
    """The word as other countries have it: colour and color, 伺服器 and 服务器."""
    lines = _regional()
    start = lines.find(f"\n{word.lower()} ".encode(errors="ignore"))
    return lines[start : lines.index(b"\n", start + 1)].decode().split()[1:] if start >= 0 else []
