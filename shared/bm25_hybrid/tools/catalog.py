"""Which sources and citation ids an index holds, within a filter.

A segment never changes, so it is read once, for all tools and runs. After that a count is array
work, and a write costs only the reading of the segments that it made.
"""

import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from ..concurrency.locks import ProcessLock
from ..filters import Filter
from ..index.base import KeywordIndex
from ..index.embedded import Index
from ..passage import Passage, locator
from ..segments.columns import Mask
from ..segments.snapshot import Part, Snapshot
from .labels import NO_SOURCE, Labeller

if TYPE_CHECKING:
    from .cluster_catalog import ClusterCatalog

_BATCH = 2000
_SERIALS = count()


class _SegmentListing:
    """One segment's rows: the source of each, and the locator of its citation id."""

    def __init__(self, size: int) -> None:
        self.serial = next(_SERIALS)
        self.names: list[str] = []
        self.codes: dict[str, int] = {}
        self.sources = np.full(size, -1, np.int32)
        self.locators = np.zeros(size, np.int64)
        self.name_hashes = np.zeros(size, np.int64)
        """Each name's hash by its code, so that sources can be counted across segments."""
        self._locks = ProcessLock()

    def fill(self, snapshot: Snapshot, base: int, wanted: Mask, labeller: Labeller) -> None:
        """Read the wanted rows that have not been read yet."""
        with self._locks.own():
            unread = np.flatnonzero(wanted & (self.sources < 0))
            for start in range(0, len(unread), _BATCH):
                rows = unread[start : start + _BATCH]
                passages = snapshot.passages((rows + base).tolist())
                self.locators[rows] = [locator(passage.id) for passage in passages]
                self.sources[rows] = [self._code(labeller.source(passage)) for passage in passages]

    def of_source(self, name: str) -> Mask:
        return np.equal(self.sources, self.codes.get(name, -2))

    def _code(self, name: str) -> int:
        if name not in self.codes:
            self.name_hashes[len(self.names)] = hash(name)
            self.names.append(name)
            # Last, so that a child forked in between never has a code without its name.
            self.codes[name] = len(self.names) - 1
        return self.codes[name]


_LISTINGS: dict[int, dict[Labeller, _SegmentListing]] = {}


def _listing_of(part: Part, labeller: Labeller) -> _SegmentListing:
    """The listing of a segment, which is kept for as long as the segment is."""
    key = id(part.segment)
    if key not in _LISTINGS:
        weakref.finalize(part.segment, _LISTINGS.pop, key, None)
    by_labeller = _LISTINGS.setdefault(key, {})
    return by_labeller.get(labeller) or by_labeller.setdefault(
        labeller, _SegmentListing(len(part.live))
    )


class Catalog:
    """The sources and citation ids of an embedded index, within a filter.

    It gives only the index's word, so nothing from it is shown before the store confirms it.
    """

    def __init__(self, index: Index, filter: Filter | None, labeller: Labeller) -> None:
        self._index = index
        self._filter = filter
        self._labeller = labeller

    def sources(self) -> Counter[str]:
        """The number of passages of each source."""
        counts: Counter[str] = Counter()
        with self._index._reading() as reader:
            for listing, _, visible in self._listings(reader.snapshot):
                sizes = np.bincount(listing.sources[visible])
                codes = np.flatnonzero(sizes)
                names = map(listing.names.__getitem__, codes.tolist())
                counts.update(dict(zip(names, sizes[codes].tolist(), strict=True)))
        return counts

    def size(self) -> tuple[int, int]:
        """The number of sources and the number of passages."""
        hashes, passages = [np.array([hash(NO_SOURCE)], np.int64)], 0
        with self._index._reading() as reader:
            for listing, _, visible in self._listings(reader.snapshot):
                codes = listing.sources[visible]
                hashes.append(listing.name_hashes[np.flatnonzero(np.bincount(codes))])
                passages += len(codes)
        # Counting the gaps between distinct hashes leaves out one, the one put in above.
        return int(np.count_nonzero(np.diff(np.sort(np.concatenate(hashes))))), passages

    def of_source(self, name: str, start: int = 0, stop: int | None = None) -> list[Passage]:
        """A slice of the source's passages, in the order in which they were indexed."""
        return self._where(lambda listing: listing.of_source(name), slice(start, stop))

    def stamp(self, name: str) -> Hashable:
        """A value that is the same for as long as the source has the same passages."""
        with self._index._reading() as reader:
            return tuple(
                (listing.serial, rows.tobytes())
                for listing, _, visible in self._listings(reader.snapshot)
                if len(rows := np.flatnonzero(visible & listing.of_source(name)))
            )

    def located(self, locator: int) -> list[Passage]:
        """The passages whose citation id starts with this locator."""
        return self._where(lambda listing: np.equal(listing.locators, locator), slice(None))

    def _where(self, test: Callable[[_SegmentListing], Mask], part: slice) -> list[Passage]:
        with self._index._reading() as reader:
            rows = [
                row
                for listing, base, visible in self._listings(reader.snapshot)
                for row in (np.flatnonzero(visible & test(listing)) + base).tolist()
            ]
            return reader.snapshot.passages(rows[part])

    def _listings(self, snapshot: Snapshot) -> Iterator[tuple[_SegmentListing, int, Mask]]:
        admitted = None if self._filter is None else snapshot.mask(self._filter)
        for part, base in zip(snapshot.parts, snapshot.bases, strict=True):
            visible = part.live
            if admitted is not None:
                visible = visible & admitted[base : base + len(visible)]
            listing = _listing_of(part, self._labeller)
            listing.fill(snapshot, base, visible, self._labeller)
            yield listing, base, visible


def catalog_of(
    index: KeywordIndex, filter: Filter | None, labeller: Labeller
) -> "Catalog | ClusterCatalog":
    """The catalog for this kind of index."""
    if isinstance(index, Index):
        return Catalog(index, filter, labeller)
    # Only here, as they need the opensearch extra.
    from ..opensearch import OpenSearchIndex
    from .cluster_catalog import ClusterCatalog

    assert isinstance(index, OpenSearchIndex)
    return ClusterCatalog(index, filter, labeller)
