"""Make the index match what was changed directly in the store, at once or in steps."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from time import monotonic

from ..concurrency.locks import giving_way
from ..display import progress
from ..errors import SyncError
from ..index.base import KeywordIndex
from ..passage import Passage, digest, is_store_id
from .fetch import is_outage
from .mirror import Changes, Mirror, admitted, confirm
from .protocol import PAGE, in_pages
from .reader import StoreReader

Digests = dict[str, bytes | None]
"""Each passage's digest by id, or None for one that the filter does not admit."""

_SAMPLE = 1000
_TRIES = 3


def whole(store: StoreReader) -> Iterator[Passage]:
    """The store's passages, and then a SyncError if its own count shows that some were left out."""
    before, listed = None if store.skips_records else store.state(), 0
    for passage in store.passages():
        listed += 1
        yield passage
    if before and listed < before.size and listed < (store.state() or before).size:
        raise SyncError(
            f"{type(store).__name__} listed {listed} of {before.size} passages, so its listing is "
            "not trusted. Make passages() read every page, or else set skips_records."
        )


def listing(mirror: Mirror) -> list[Passage] | None:
    """Everything in the store, or None for a store that cannot be listed."""
    store, listed, started = mirror.store, [], monotonic()
    assert store is not None
    try:
        with progress("Reading the store") as advance:
            for passage in whole(store):
                listed.append(passage)
                advance(1)
    except NotImplementedError:
        return None
    except Exception as error:
        if isinstance(error, SyncError) or not is_outage(error):
            raise
        raise SyncError(
            f"Listing {store.name} failed after {len(listed)} passages "
            f"({type(error).__name__}: {error}), so the index is unchanged. Try again."
        ) from error
    mirror.listing_seconds = monotonic() - started
    return listed


def sync(mirror: Mirror, force: bool = False) -> Changes:
    """Make the index match the store. `force` allows removals that the store cannot confirm."""
    store = mirror.store
    if store is None:
        raise TypeError("This retriever has no store to sync with. Write with upsert and delete.")
    with mirror.lock:
        listed = None if mirror.is_chosen else listing(mirror)
        if listed is None:
            if not store.can_look_up:
                raise TypeError(
                    f"{store.name} can neither be listed nor asked for ids, so its changes cannot "
                    "be seen. Write through upsert and delete, or attach again with documents=."
                )
            ids = list(mirror.index._digests())
            listed = [
                *confirm(store, list(filter(is_store_id, ids)), None).values(),
                *mirror.index.get(id for id in ids if not is_store_id(id)),
            ]
        return apply_listing(mirror, listed, force=force)


def apply_listing(
    mirror: Mirror,
    listed: list[Passage],
    is_wanted: Callable[[Passage], bool] = lambda _: True,
    force: bool = False,
) -> Changes:
    """Make the index hold `listed`, in one write, analysing only what differs."""
    store, indexed = mirror.store, mirror.index._digests()
    assert store is not None
    if indexed and not listed and not force:
        raise _nothing_listed(store, len(indexed))
    current = {passage.id: passage for passage in listed}
    # A listing can stop early, or skip rows that move under it. Only a look-up proves one gone.
    unlisted = [id for id in indexed if id not in current and is_store_id(id)]
    if unlisted and store.can_look_up:
        held = confirm(store, unlisted, None)
        current |= {id: passage for id, passage in held.items() if is_wanted(passage)}
    elif unlisted and not force:
        raise SyncError(
            f"{store.name} no longer lists {len(unlisted)} passages and cannot be asked about "
            "them, so none was removed. If they are meant to be gone, call sync(force=True)."
        )
    current = admitted(current.values(), mirror.subset)
    fresh = [
        passage
        for id, passage in current.items()
        if id not in indexed or indexed[id] != digest(passage)
    ]
    added = sum(passage.id not in indexed for passage in fresh)
    mirror.claim()
    gone = indexed.keys() - current.keys()
    # While a spare copy stands in for a passage, only its index entry lets a delete find it.
    assert mirror.writer is not None
    gone -= mirror.writer.with_spares([id for id in unlisted if id in gone])
    removed = mirror.index.edit(fresh, gone)
    return Changes(added, len(fresh) - added, removed, len(current) - len(fresh))


def sync_in_steps(
    mirror: Mirror, is_trusted: bool, listed: Digests | None
) -> Generator[None, None, Changes]:
    """A sync that yields as it goes, and holds up no write.

    The listing only points to the ids that differ, and the store is asked about each again. For a
    read-only index, the changes are counted and not made.

    Args:
        is_trusted: skip the check that the index has something in common with the store.
        listed: the store's digests at the last sync, which are brought up to date. With these, only
            what the store has changed since is applied, so other workers' writes are left alone.
    """
    index, store = mirror.index, mirror.store
    assert store is not None
    recorded = index._settings.mirror or {}
    mirror.check_identity(recorded)
    is_chosen = mirror.is_chosen or recorded.get("chosen", False)
    indexed = index._digests()
    yield
    unlisted, suspects = dict(indexed if listed is None else listed), []
    is_empty, overlaps = True, False
    for passage in giving_way(_held(store, list(indexed), is_chosen)):
        current = digest(passage) if mirror.admits(passage) else None
        if unlisted.pop(passage.id, None) != current != indexed.get(passage.id):
            suspects.append(passage.id)
        if listed is not None:
            listed[passage.id] = current
        is_empty, overlaps = False, overlaps or passage.id in indexed
        yield
    if indexed and is_empty and not is_chosen:
        raise _nothing_listed(store, len(indexed))
    if not (is_trusted or overlaps):
        check_overlap(index, store, list(confirm(store, suspects[:_SAMPLE], None).values()))
    if listed:
        for id in unlisted:
            del listed[id]
    # A chosen passage would never come back, and a store may be slow to show a new one.
    suspects += () if is_chosen else filter(is_store_id, unlisted)
    added = changed = removed = 0
    for start in range(0, len(suspects), PAGE):
        # Again if one of our own writes came in between, which this batch may have undone.
        for _ in range(_TRIES):
            writes = mirror.writes
            found = confirm(store, ids := suspects[start : start + PAGE], None)
            yield
            batch = _apply(mirror, [id for id in ids if id in found or not is_chosen], found)
            added, changed = added + batch.added, changed + batch.changed
            removed += batch.removed
            yield
            if mirror.writes == writes:
                break
    return Changes(added, changed, removed)


def _apply(mirror: Mirror, ids: list[str], found: dict[str, Passage]) -> Changes:
    """Make the index hold what the store was found to hold under these ids."""
    held = admitted(found.values(), mirror.subset)
    indexed = {passage.id: digest(passage) for passage in mirror.index.get(ids)}
    fresh = [passage for id, passage in held.items() if indexed.get(id) != digest(passage)]
    gone = indexed.keys() - held.keys()
    if not mirror.index.is_read_only:
        mirror.index.edit(fresh, gone)
    added = sum(passage.id not in indexed for passage in fresh)
    return Changes(added, len(fresh) - added, len(gone))


def _held(store: StoreReader, indexed: list[str], is_chosen: bool) -> Iterator[Passage]:
    """The store's passages, or only the indexed ones if they were chosen or it cannot be listed."""
    if not is_chosen:
        with suppress(NotImplementedError):
            yield from whole(store)
            return
    yield from in_pages(store, list(filter(is_store_id, indexed)))


def _nothing_listed(store: StoreReader, indexed: int) -> SyncError:
    """The error for an empty listing, which is likelier a fault than a real deletion."""
    return SyncError(
        f"{store.name} lists nothing, but the index has {indexed} passages, so none was "
        "removed. If the store is meant to be empty, call sync(force=True)."
    )


def check_overlap(index: KeywordIndex, store: StoreReader, listed: list[Passage]) -> None:
    """Raise if the index has nothing in common with the store, and so mirrors another.

    A store may have no name, or the same one as a collection on another server.
    """
    if not listed or not len(index) or listed[0].id in index:
        return
    if not index._digests().keys().isdisjoint(passage.id for passage in listed):
        return
    if not any(
        index._with_texts(passage.text for passage in listed[start : start + _SAMPLE])
        for start in range(0, len(listed), _SAMPLE)
    ):
        raise ValueError(
            f"This index has no passage in common with {store.name}, so it mirrors another "
            "collection. Use another file, or attach with reconcile=False and call sync()."
        )
