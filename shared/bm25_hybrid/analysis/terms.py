"""Terms as integer keys, and the array steps that handle many at once.

Every term is one integer, so an index is built by sorting arrays. Indexes store the keys, so the
hashes here must not change.
"""

from collections import defaultdict
from collections.abc import Sequence, Sized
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
    """`word_key` for many terms, none of which holds NUL."""
    data = "\0".join(terms).encode("utf-8", "surrogatepass")
    forwards = np.fromiter(map(crc32, data.split(b"\0")), np.uint64, len(terms))
    backwards = np.fromiter(map(crc32, data[::-1].split(b"\0")), np.uint64, len(terms))[::-1]
    return forwards << np.uint64(17) | backwards >> np.uint64(15) | np.uint64(_WORD)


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
    sizes.cumsum(out=bounds[1:])
    return bounds


def sizes_between(bounds: Places) -> Places:
    """The inverse of `bounds_of`."""
    return bounds[1:] - bounds[:-1]
