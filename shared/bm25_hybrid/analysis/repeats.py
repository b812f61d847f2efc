"""Find the short words that a text repeats, without making a string of each."""

import numpy as np

from .arrays import Places
from .normalize import Codes

_WIDTH = 8
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(_WIDTH + 1)], dtype=np.uint64)
_BEYOND_ASCII = np.uint64(0x8080808080808080)
_SCATTER = np.uint64(0x9E3779B97F4A7C15)


def without_repeats(codes: Codes, starts: Places, ends: Places) -> tuple[Places, Places]:
    """Which stretches of a text to read, and for every stretch the one among those that it equals.

    Only short ASCII stretches are compared, and not all of them, so some repeats remain.
    """
    narrow = np.zeros(len(codes) + _WIDTH, dtype=np.uint8)
    np.minimum(codes, 0xFF, out=narrow[: len(codes)], casting="unsafe")
    windows = np.ndarray(len(codes), dtype="<u8", buffer=narrow, strides=(1,))
    sizes = ends - starts
    values = windows[starts] & _MASKS.take(sizes, mode="clip")
    numbers = np.arange(len(starts))
    # The others get a value that no ASCII has, each its own.
    is_other = (sizes > _WIDTH) | ((values & _BEYOND_ASCII) != 0)
    np.copyto(values, (~numbers).astype(np.uint64), where=is_other)

    # A hash table without probing: one stretch wins each slot, and stands for those equal to it.
    bits = len(starts).bit_length() + 1
    slots = (values * _SCATTER >> np.uint64(64 - bits)).astype(np.intp)
    winners = np.empty(1 << bits, dtype=np.intp)
    winners[slots] = numbers
    winners = winners.take(slots)
    equals = np.where(values.take(winners) == values, winners, numbers)
    is_read = equals == numbers
    return is_read.nonzero()[0], (is_read.cumsum() - 1).take(equals)
