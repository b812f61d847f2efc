"""Tie an index to a store, and bring it up to date."""

import logging
from collections.abc import Iterable

from ..errors import SyncError
from ..passage import Passage
from .mirror import Mirror, other_mirror
from .protocol import PassageStore
from .resolve import resolve_by_lookup, resolve_in_listing
from .sync import apply_listing, check_overlap, listing, sync

_logger = logging.getLogger("bm25_hybrid")


def attach(
    mirror: Mirror, given: Iterable[Passage] | None, reconcile: bool, allow_unconfirmed: bool
) -> bool:
    """Tie the index to the store, and return whether the two were compared and now agree.

    `given` is the caller's `documents=`.
    """
    index, store = mirror.index, mirror.store
    assert store is not None
    recorded, is_empty = index.settings.mirror or {}, not len(index)
    mirror.check_identity(recorded)
    if "chosen" in recorded and not is_empty:
        if mirror.is_chosen and not recorded["chosen"]:
            raise other_mirror("every passage", "those chosen with documents=")
        # Without `documents=`, a restart keeps to the passages that were chosen before.
        mirror.is_chosen = recorded["chosen"]
    is_current = False
    if not index.is_read_only:
        if reconcile or is_empty:
            chosen = None if given is None else list(given)
            is_current = _fill(mirror, store, chosen, allow_unconfirmed)
        mirror.claim()
    mirror.joins_by_content = not store.can_look_up or (mirror.is_chosen and allow_unconfirmed)
    return is_current


def _fill(
    mirror: Mirror, store: PassageStore, given: list[Passage] | None, allow_unconfirmed: bool
) -> bool:
    index = mirror.index
    try:
        listed = None if given is None and mirror.is_chosen else listing(mirror)
        check_overlap(index, store, listed or [])
        if given is not None:
            chosen = (
                resolve_by_lookup(store, given, allow_unconfirmed)
                if listed is None
                else resolve_in_listing(store, given, listed)
            )
            texts = {passage.text for passage in given}
            apply_listing(
                mirror, chosen, lambda passage: passage.text in texts, force=not store.can_look_up
            )
        elif listed is not None:
            apply_listing(mirror, listed)
        elif not len(index):
            raise ValueError(
                f"{store.name} cannot be listed, so there is no text to index. Pass what it holds "
                "as documents=, or re-rank its hits without an index through from_retriever."
            )
        elif store.can_look_up:
            sync(mirror)
    except SyncError as error:
        if not len(index):
            raise
        # Searches still confirm each hit, so a start-up need not fail over this.
        _logger.warning("%s", error)
        return False
    return True
