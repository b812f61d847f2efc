"""`StoreReader`: all that this package needs to know about a kind of vector store."""

from collections.abc import Awaitable, Callable, Iterable
from operator import is_
from typing import Any, NamedTuple

from ..filters import Condition, Filter
from ..passage import Passage


class StoreState(NamedTuple):
    """What a store can say cheaply about its content. Different states prove a change."""

    size: int
    stamp: object = None
    """Anything that changes when one passage takes another's place."""
    sees_edits: bool = False
    """Whether every change shows, so that an equal state proves the store unchanged."""
    is_private: bool = False
    """Whether the store lives in this process, so that another worker has a copy of its own."""

    @classmethod
    def of_records(cls, records: Iterable[object], size: int | None = None) -> "StoreState":
        """The state of a store in this process, whose every write makes new record objects."""
        stamp = _SameObjects(records)
        return cls(len(stamp) if size is None else size, stamp, sees_edits=True, is_private=True)


class _SameObjects(list[object]):
    """A list that equals one of the very same objects. Holding them keeps their addresses taken."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list) and len(self) == len(other) and all(map(is_, self, other))


class StoreReader:
    """Reads a vector store's passages, so that a keyword index can mirror it.

    A subclass needs only `passages` and `lookup`. Searches and writes still go through the
    framework. Any method may be called from several threads at once.
    """

    name: str = "the vector store"
    collection: str | None = None
    """The name that tells it from other collections, if it has one. An index records it."""
    is_distance: bool | None = None
    """Whether a lower score is better, or None to read that from the order of the hits."""
    added_keys: tuple[str, ...] = ()
    """The metadata keys that the store puts into every passage."""
    replaces_by_id: bool = False
    """Whether adding an id again replaces its passage in one step, so nothing need be staged."""
    skips_records: bool = False
    """Whether `state` may count records that are not listed. If not, a short listing is refused."""
    depth: int | None = 1000
    """The largest k worth asking for when a filter rejects hits."""
    max_k: int | None = None
    """The largest k that the store accepts."""
    max_conditions: int | None = None
    """The most conditions that a pushed filter may have."""
    max_batch: int | None = None
    """The most passages that one look-up, write or deletion may name."""
    doubts_filters: bool = False
    """Whether a pushed filter that is refused, or finds nothing, is tried again unpushed."""
    is_bound_to_loop: bool = False
    """Whether the store's client belongs to one event loop, so no other thread may call it."""
    can_look_up: bool = True
    alookup: Callable[[list[str]], Awaitable[Iterable[Passage]]] | None = None
    """A native async `lookup`. Without one, `lookup` runs in a thread."""

    def passages(self) -> Iterable[Passage]:
        """Every passage in the store. It must raise rather than stop early.

        NotImplementedError says that the store cannot be listed, so `documents=` is needed.
        """
        raise NotImplementedError

    def lookup(self, ids: list[str]) -> Iterable[Passage]:
        """The passages that the store holds now under these ids, in any order."""
        raise NotImplementedError

    def state(self) -> StoreState | None:
        """The store's state, if it can be had for far less than a listing costs."""
        return None

    def hit_id(self, hit: Passage) -> str:
        """The id of a search's hit, for a store that keeps it somewhere such as the metadata."""
        return hit.id

    def canonical(self, id: str) -> str:
        """The id as the store would return it. Raises ValueError for one that it cannot have."""
        return id

    def pushes(self, condition: Condition) -> Filter | None:
        """A filter that the store can apply and that admits at least what `condition` does.

        None leaves the condition to the core, which applies the whole filter to every hit anyway.
        """
        return None

    def search_arguments(self, pushed: Filter) -> dict[str, Any]:
        """The arguments that make the store's search apply a filter made of what it `pushes`.

        Given none, a LlamaIndex store is sent `MetadataFilters`.
        """
        return {}

    def find(self, pushed: Filter) -> Iterable[Passage]:
        """At least the passages that such a filter admits."""
        return self.passages()

    def note_refusal(self, error: Exception) -> None:
        """Learn a limit from a request that the store refused, which is then made within it."""

    def is_too_large(self, error: Exception) -> bool:
        """Whether the store refused a search for its size, so that one for fewer hits may pass."""
        return False


ReaderFactory = Callable[[Any], StoreReader]
_registered: dict[type, ReaderFactory] = {}


def register_reader(store_class: type, factory: ReaderFactory) -> None:
    """Read every store of this class or a subclass with `factory(store)`, in either framework.

    Example:
        register_reader(MyVectorStore, MyReader)
    """
    if not (isinstance(store_class, type) and callable(factory)):
        raise TypeError("register_reader takes a store's class and its reader's, not instances.")
    _registered[store_class] = factory


def reader_for(store: object, given: StoreReader | ReaderFactory | None) -> StoreReader | None:
    """The reader that was given or registered for a framework's store, if any."""
    if given is None:
        given = next((_registered[cls] for cls in type(store).__mro__ if cls in _registered), None)
        if given is None:
            return None
    reader = given(store) if callable(given) else given
    if not isinstance(reader, StoreReader) or type(reader).lookup is StoreReader.lookup:
        raise TypeError(
            f"{type(reader).__name__} is no reader. Subclass StoreReader, and define lookup."
        )
    return reader
