"""The cache of decoded posting lists, which one reader hands to the next after a write."""

from collections import OrderedDict, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import compress

from .posting_list import Layout, PostingList

# What Python spends on a cached posting list, beyond its postings.
_ENTRY_BYTES = 350


class PostingCache:
    """The posting lists used last, by key, within `most_bytes`. Threads share it without a lock."""

    def __init__(self) -> None:
        self.most_bytes = 0.0
        self._bytes = 0
        self._lists: OrderedDict[int, PostingList] = OrderedDict()

    def current(self, keys: Sequence[int], layout: Layout) -> list[PostingList | None]:
        """For each key, the list that the reader with this layout made, or None."""
        lists = self._lists
        found = [it if it and it.layout is layout else None for it in map(lists.get, keys)]
        if 2 * self._bytes > self.most_bytes:  # Until then, the order decides nothing.
            with suppress(KeyError):  # Another thread may have dropped one just now.
                deque(map(lists.move_to_end, compress(keys, found)), maxlen=0)
        return found

    def earlier(self, keys: Sequence[int], layout: Layout) -> dict[int, PostingList]:
        """Those lists of these keys that readers before the one with this layout made."""
        found = zip(keys, map(self._lists.get, keys), strict=True) if layout.generation else ()
        return {key: it for key, it in found if it and it.layout.generation < layout.generation}

    def add(self, lists: Mapping[int, PostingList]) -> None:
        """Keep these lists in place of any with their keys, and drop the least recently used."""
        for key, postings in lists.items():
            self._forget(self._lists.pop(key, None))
            if self._lists.setdefault(key, postings) is postings:
                size = postings.nbytes + _ENTRY_BYTES
                self._bytes += size
        with suppress(KeyError):
            while self._bytes > self.most_bytes:
                self._forget(self._lists.popitem(last=False)[1])

    def _forget(self, postings: PostingList | None) -> None:
        if postings:
            size = postings.nbytes + _ENTRY_BYTES
            self._bytes -= size
