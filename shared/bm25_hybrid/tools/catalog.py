"""Which sources and citation ids an index holds, within a filter.

A segment never changes, so it is read once, for all tools and runs. After that a count is array
work, and a write costs only the reading of the segments that it made.
"""

import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..concurrency.locks import ProcessLocks
from ..filters import Filter
from ..index.base import KeywordIndex
from ..index.embedded import Index
from ..passage import Passage, locator
from ..segments.postings import Mask
from ..segments.snapshot import Part, Snapshot
from .labels import NO_SOURCE, Labeller

if TYPE_CHECKING:
    from .cluster_catalog import ClusterCatalog

_BATCH = 2000


class _Shelf:
    """One segment's rows: the source of each, and the locator of its citation id."""

    def __init__(self, size: int) -> None:
        self.names: list[str] = []
        self.codes: dict[str, int] = {}
        self.sources = np.full(size, -1, np.int32)
        self.locators = np.zeros(size, np.int64)
        self.name_hashes = np.zeros(size, np.int64)
        """By code, so that sources can be counted across segments without their names."""
        self._locks = ProcessLocks()

    def fill(self, snapshot: Snapshot, base: int, wanted: Mask, labeller: Labeller) -> None:
        with self._locks.own():
            unread = np.flatnonzero(wanted & (self.sources < 0))
            for start in range(0, len(unread), _BATCH):
                rows = unread[start : start + _BATCH]
                passages = snapshot.passages((rows + base).tolist())
                self.locators[rows] = [locator(each.id) for each in passages]
                self.sources[rows] = [self._code(labeller.source(each)) for each in passages]

    def of_source(self, name: str) -> Mask:
        return np.equal(self.sources, self.codes.get(name, -2))

    def _code(self, name: str) -> int:
        if name not in self.codes:
            self.name_hashes[len(self.names)] = hash(name)
            self.names.append(name)
            # Last, so that a child forked in between never has a code without its name.
            self.codes[name] = len(self.names) - 1
        return self.codes[name]


_SHELVES: dict[int, dict[Labeller, _Shelf]] = {}


def _shelf(part: Part, labeller: Labeller) -> _Shelf:
    key = id(part.segment)
    if key not in _SHELVES:
        weakref.finalize(part.segment, _SHELVES.pop, key, None)
    own = _SHELVES.setdefault(key, {})
    return own.get(labeller) or own.setdefault(labeller, _Shelf(len(part.live)))


class Catalog:
    """The index's word: nothing from here is shown before the store has confirmed it."""

    def __init__(self, index: Index, filter: Filter | None, labeller: Labeller) -> None:
        self._index = index
        self._filter = filter
        self._labeller = labeller

    def sources(self) -> Counter[str]:
        """How many passages each source has."""
        counts: Counter[str] = Counter()
        with self._index._reading() as reader:
            for shelf, _, visible in self._shelves(reader.snapshot):
                sizes = np.bincount(shelf.sources[visible])
                codes = np.flatnonzero(sizes)
                names = map(shelf.names.__getitem__, codes.tolist())
                counts.update(dict(zip(names, sizes[codes].tolist(), strict=True)))
        return counts

    def size(self) -> tuple[int, int]:
        """How many sources, and how many passages."""
        hashes, passages = [np.array([hash(NO_SOURCE)], np.int64)], 0
        with self._index._reading() as reader:
            for shelf, _, visible in self._shelves(reader.snapshot):
                codes = shelf.sources[visible]
                hashes.append(shelf.name_hashes[np.flatnonzero(np.bincount(codes))])
                passages += len(codes)
        # Counting the gaps between distinct hashes leaves out one, the one put in above.
        return int(np.count_nonzero(np.diff(np.sort(np.concatenate(hashes))))), passages

    def of_source(self, name: str, start: int = 0, stop: int | None = None) -> list[Passage]:
        return self._where(lambda shelf: shelf.of_source(name), slice(start, stop))

    def located(self, locator: int) -> list[Passage]:
        return self._where(lambda shelf: np.equal(shelf.locators, locator), slice(None))

    def _where(self, test: Callable[[_Shelf], Mask], part: slice) -> list[Passage]:
        with self._index._reading() as reader:
            rows = [
                row
                for shelf, base, visible in self._shelves(reader.snapshot)
                for row in (np.flatnonzero(visible & test(shelf)) + base).tolist()
            ]
            return reader.snapshot.passages(rows[part])

    def _shelves(self, snapshot: Snapshot) -> Iterator[tuple[_Shelf, int, Mask]]:
        admitted = None if self._filter is None else snapshot.mask(self._filter)
        for part, base in zip(snapshot.parts, snapshot.bases, strict=True):
            visible = part.live
            if admitted is not None:
                visible = visible & admitted[base : base + len(visible)]
            shelf = _shelf(part, self._labeller)
            shelf.fill(snapshot, base, visible, self._labeller)
            yield shelf, base, visible


def catalog_of(
    index: KeywordIndex, filter: Filter | None, labeller: Labeller
) -> "Catalog | ClusterCatalog":
    if isinstance(index, Index):
        return Catalog(index, filter, labeller)
    # Only here, as they need the opensearch extra.
    from ..opensearch import OpenSearchIndex
    from .cluster_catalog import ClusterCatalog

    assert isinstance(index, OpenSearchIndex)
    return ClusterCatalog(index, filter, labeller)
