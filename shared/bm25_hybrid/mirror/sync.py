"""Pick up what was changed directly in the store."""

from collections.abc import Callable

from ..errors import SyncError
from ..passage import Passage, digest, is_store_id
from ..progress import progress
from ..vector.outage import is_outage
from .changes import Changes
from .mirror import Mirror
from .store import PassageStore, look_up


def listing(store: PassageStore) -> list[Passage] | None:
    """None for a store that cannot be listed."""
    listed = []
    try:
        with progress("Reading the store") as advance:
            for passage in store.passages():
                listed.append(passage)
                advance(1)
    except NotImplementedError:
        return None
    except Exception as error:
        if not is_outage(error):
            raise
        raise SyncError(
            f"Listing {store.name} failed after {len(listed)} passages "
            f"({type(error).__name__}: {error}), so the index is unchanged. Try again."
        ) from error
    return listed


def sync(mirror: Mirror, force: bool = False) -> Changes:
    store = mirror.store
    if store is None:
        raise TypeError("This retriever has no store to sync with. Write with upsert and delete.")
    with mirror.lock:
        listed = None if mirror.is_chosen else listing(store)
        if listed is None:
            if not store.can_look_up:
                raise TypeError(
                    f"{store.name} can neither be listed nor asked for ids, so its changes cannot "
                    "be seen. Write through upsert and delete, or attach again with documents=."
                )
            ids = list(mirror.index.digests())
            listed = [
                *look_up(store, list(filter(is_store_id, ids))).values(),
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
    store, indexed = mirror.store, mirror.index.digests()
    assert store is not None
    if indexed and not listed and not force:
        raise SyncError(
            f"{store.name} lists nothing, but the index has {len(indexed)} passages, so none was "
            "removed. If the store is meant to be empty, call sync(force=True)."
        )
    current = {passage.id: passage for passage in listed}
    # A listing can stop early, or skip rows that move under it. Only a look-up proves one gone.
    unlisted = [id for id in indexed if id not in current and is_store_id(id)]
    if unlisted and store.can_look_up:
        current |= {id: each for id, each in look_up(store, unlisted).items() if is_wanted(each)}
    elif unlisted and not force:
        raise SyncError(
            f"{store.name} no longer lists {len(unlisted)} passages and cannot be asked about "
            "them, so none was removed. If they are meant to be gone, call sync(force=True)."
        )
    current = {id: passage for id, passage in current.items() if mirror.admits(passage)}
    fresh = [
        each for id, each in current.items() if id not in indexed or indexed[id] != digest(each)
    ]
    added = sum(passage.id not in indexed for passage in fresh)
    mirror.claim()
    removed = mirror.index.edit(fresh, indexed.keys() - current.keys())
    return Changes(added, len(fresh) - added, removed, len(current) - len(fresh))
