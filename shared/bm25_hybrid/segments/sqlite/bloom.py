"""A blocked Bloom filter of the keys of words, at two bytes a key.

A key sets three bits of one 64-bit block, and about one absent word in a hundred passes. Characters
and pairs always pass. Files store these filters, so the choice of bits must not change.
"""

import numpy as np

from ...analysis.terms import KEY_BITS, Keys, Places

_FIRST_WORD = np.uint64(1 << KEY_BITS - 1)
_KEYS_A_BLOCK = 4
# So few words are quicker to look up than to sift.
_FEW_WORDS = 8
_SHIFTS = np.array([[0], [6], [12]], np.uint64)


def of(keys: Keys) -> Keys:
    """The filter of the words among these keys."""
    words = keys[keys >= _FIRST_WORD]
    blocks = np.zeros(len(words) // _KEYS_A_BLOCK + 1, "<u8")
    np.bitwise_or.at(blocks, *_places(words, len(blocks)))
    return blocks


def sifted(blocks: Keys, keys: Keys) -> Keys:
    """These keys, less most of the words that a filter was not made of."""
    is_kept = keys < _FIRST_WORD
    if len(keys) - np.count_nonzero(is_kept) <= _FEW_WORDS:
        return keys
    numbers, bits = _places(keys, len(blocks))
    is_kept |= blocks.take(numbers) & bits == bits
    return keys[is_kept]


def _places(keys: Keys, count: int) -> tuple[Places, Keys]:
    """Each key's block among `count`, and its bits there. A word's key is a hash already."""
    bits = np.bitwise_or.reduce(np.uint64(1) << (keys >> _SHIFTS & np.uint64(63)))
    return ((keys >> np.uint64(18)) % np.uint64(count)).astype(np.intp), bits
