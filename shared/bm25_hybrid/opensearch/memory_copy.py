"""A copy in memory, to search an index whose terms another analysis made."""

from collections.abc import Iterator

from ..concurrency.locks import ProcessLocks
from ..errors import ClusterUnavailableError
from ..index.embedded import Index
from ..passage import Passage
from ..segments.memory import MemoryStorage
from . import buckets
from .connection import Connection
from .reader import totals
from .storage import State

# Or an upgrade could run every worker that it has not reached out of memory.
MOST_PASSAGES = 500_000


class TooLargeError(ClusterUnavailableError):
    pass


class MemoryCopy:
    """The passages of one state of an index, analysed by this process."""

    def __init__(self, connection: Connection, state: State) -> None:
        self.state = state
        self.storage = MemoryStorage.empty(state.settings.for_new_terms())
        self._connection = connection
        self._index = Index()._over(self.storage)
        self._stamps: dict[int, int] = {}
        self._ids: dict[int, list[str]] = {}
        self._locks = ProcessLocks()

    def catch_up(self) -> None:
        """Take in what has been written since the last call."""
        connection, name = self._connection, self.state.index
        if not self._stamps and totals(connection, name, self.state.settings)[0] > MOST_PASSAGES:
            raise TooLargeError(
                f"{name} was indexed by another release or dependency, and with over "
                f"{MOST_PASSAGES:,} passages it is too large to search from memory. Open the live "
                "index from an up-to-date worker, without read_only=True. For a saved version, "
                "switch to it, or copy it with OpenSearchIndex.from_index."
            )
        if not buckets.changed(connection, name, None, self._stamps):
            return
        with self._locks.own():
            # Again, as the thread that held the lock may have done the work.
            if changed := buckets.changed(connection, name, None, self._stamps):
                self._read(changed)

    def _read(self, changed: set[int]) -> None:
        stamps = dict(self._stamps)
        ids: dict[int, list[str]] = {shelf: [] for shelf in changed}

        def passages() -> Iterator[Passage]:
            found = buckets.read(self._connection, self.state.index, None, changed, stamps)
            for shelf, _, passage in found:
                ids[shelf].append(passage.id)
                yield passage

        self._index.edit(passages(), [id for shelf in changed for id in self._ids.get(shelf, ())])
        self._stamps, self._ids = stamps, self._ids | ids
