"""Terms as integer keys, and the array steps that handle many at once.

Every term is one integer, so an index is built by sorting arrays. Indexes store the keys, so the
hashes here must not change.
"""

from collections import defaultdict
from collections.abc import Sequence, Sized
from functools import cache
from itertools import count
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

# The other 14 bits of a uint64 carry the row while postings are sorted.
KEY_BITS = 50

# A character's key is its code point. Words and pairs are hashed into ranges of their own.
_WORD = 1 << 49
_PAIR = 1 << 48
_LEFT, _MIX = 0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93
_LONGEST_TABLED = 64

Keys = NDArray[np.uint64]
Places = NDArray[np.intp]


class Occurrences(NamedTuple):
    """The terms of a batch of texts: `keys[i]` occurs in the text numbered `texts[i]`."""

    keys: Keys
    texts: Places
    lengths: Places
    """The length of each text, as BM25 counts it."""


def word_key(term: str) -> int:
    """The key of any term other than a single character or a pair."""
    data = term.encode("utf-8", "surrogatepass")
    # Forwards and backwards, CRC-32 gives two independent values, and is faster than any digest.
    return crc32(data) << 17 | crc32(data[::-1]) >> 15 | _WORD


def word_keys(terms: Sequence[str]) -> Keys:
    """`word_key` for many terms. An item may be several terms, with NUL between them.

    A CRC is linear: it is that of as many zeros, XORed with one value for each byte and its place.
    """
    if not terms:
        return np.empty(0, np.uint64)
    encoded = "\0".join([*terms, ""]).encode("utf-8", "surrogatepass")
    data = np.frombuffer(encoded, np.uint8)
    bounds = np.concatenate([[0], (data == 0).nonzero()[0] + 1])
    starts, ends, sizes = bounds[:-1], bounds[1:] - 1, sizes_between(bounds)
    table, of_zeros = _crc_tables()
    places, cells = np.arange(0, len(data) << 8, 1 << 8), (ends << 8).repeat(sizes)
    cells -= places
    cells += data
    forwards = np.bitwise_xor.reduceat(table.take(cells, mode="clip"), starts)
    places -= (starts - 1 << 8).repeat(sizes)
    places += data
    backwards = np.bitwise_xor.reduceat(table.take(places, mode="clip"), starts)
    keys: Keys = of_zeros.take(sizes - 1, mode="clip")
    keys ^= forwards.astype(np.uint64) << np.uint64(17) | backwards >> 15
    for long in (sizes > _LONGEST_TABLED).nonzero()[0].tolist():
        keys[long] = word_key(encoded[starts[long] : ends[long]].decode("utf-8", "surrogatepass"))
    return keys


@cache
def _crc_tables() -> tuple[NDArray[np.uint32], Keys]:
    """What each byte adds to a CRC, by its distance from the end, and the keys of runs of zeros."""
    table = np.zeros((_LONGEST_TABLED + 1, 256), np.uint32)
    table[1] = [crc32(bytes([byte])) ^ crc32(b"\0") for byte in range(256)]
    for place in range(1, _LONGEST_TABLED):
        table[place + 1] = table[place] >> 8 ^ table[1].take(table[place] & 0xFF)
    zeros = [word_key("\0" * size) for size in range(_LONGEST_TABLED)]
    return table.ravel(), np.array(zeros, np.uint64)


def pair_key(left: int, right: int) -> int:
    """The key of the bigram of two neighbouring characters or tokens, given their keys."""
    return ((left * _LEFT + right) * _MIX & 0xFFFFFFFFFFFFFFFF) >> 16 | _PAIR


def pair_keys(left: Keys, right: Keys) -> Keys:
    """`pair_key` for whole arrays."""
    mixed = left * np.uint64(_LEFT)
    mixed += right
    mixed *= np.uint64(_MIX)
    mixed >>= np.uint64(16)
    mixed |= np.uint64(_PAIR)
    return mixed


def distinct(texts: Sequence[str]) -> tuple[list[str], Places]:
    """Each text once, and for every one of `texts` its place among those."""
    places: dict[str, int] = defaultdict(count().__next__)
    which = np.fromiter(map(places.__getitem__, texts), np.intp, len(texts))
    return list(places), which


def sizes_of(items: Sequence[Sized]) -> Places:
    """The length of each item."""
    return np.fromiter(map(len, items), np.intp, len(items))


def bounds_of(sizes: Places) -> Places:
    """The offsets of items that lie end to end: sizes 2, 3 give bounds 0, 2, 5."""
    bounds = np.zeros(len(sizes) + 1, dtype=np.intp)
    np.add.accumulate(sizes, out=bounds[1:])
    return bounds


def ranges(starts: Places, sizes: Places) -> Places:
    """The numbers in each range, end to end: starts 7, 2 and sizes 2, 3 give 7, 8, 2, 3, 4."""
    bounds = bounds_of(sizes)
    numbers = (starts - bounds[:-1]).repeat(sizes)
    numbers += np.arange(len(numbers))
    return numbers


def sizes_between(bounds: Places) -> Places:
    """The inverse of `bounds_of`."""
    return bounds[1:] - bounds[:-1]
