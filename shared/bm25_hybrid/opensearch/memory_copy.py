"""A cluster's passages in memory, to search an index whose terms another analysis made.

An index never goes back to older libraries by itself, so old and new workers cannot re-index it in
turns. Which is newer is decided by this package's analysis, then Python's Unicode tables, then
OpenCC, then PyStemmer. A worker that waits for another's re-index takes over if that writes nothing
for a quarter of `write_timeout`.
"""

from collections.abc import Iterator

from ..concurrency.locks import ProcessLock
from ..errors import ClusterUnavailableError
from ..index.embedded import Index
from ..passage import Passage
from ..segments.storage import MemoryStorage
from . import reader
from .cluster import Cluster
from .storage import State


class TooLargeError(ClusterUnavailableError):
    """The index has too many passages to copy into memory."""


class MemoryCopy:
    """The passages of one state of an index, analysed by this process."""

    def __init__(self, cluster: Cluster, state: State) -> None:
        self.state = state
        self.storage = MemoryStorage.empty(state.settings.for_new_terms())
        self._cluster = cluster
        self._index = Index()._over(self.storage)
        self._stamps: dict[int, int] = {}
        self._ids: dict[int, list[str]] = {}
        self._locks = ProcessLock()

    def catch_up(self, most_passages: int) -> None:
        """Take in what has been written since the last call. The first refuses a large index."""
        cluster, name = self._cluster, self.state.index
        if (
            not self._stamps
            and reader.totals(cluster, name, self.state.settings)[0] > most_passages
        ):
            raise TooLargeError(
                f"{name} was indexed by another release or dependency, and with over "
                f"{most_passages:,} passages it is too large to search from memory. Open the live "
                "index from an up-to-date worker, without read_only=True. For a saved version, "
                "switch to it, or copy it with OpenSearchIndex.from_index."
            )
        if not reader.changed_buckets(cluster, name, None, self._stamps):
            return
        with self._locks.own():
            # Ask again, as the thread that held the lock may have done the work.
            if changed := reader.changed_buckets(cluster, name, None, self._stamps):
                self._read(changed)

    def _read(self, changed: set[int]) -> None:
        stamps = dict(self._stamps)
        ids: dict[int, list[str]] = {bucket: [] for bucket in changed}

        def passages() -> Iterator[Passage]:
            found = reader.read_buckets(self._cluster, self.state.index, None, changed, stamps)
            for bucket, _, passage in found:
                ids[bucket].append(passage.id)
                yield passage

        outdated = [id for bucket in changed for id in self._ids.get(bucket, ())]
        self._index.edit(passages(), outdated)
        self._stamps, self._ids = stamps, self._ids | ids
