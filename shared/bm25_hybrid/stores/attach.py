"""Bring an index up to date when a retriever is made: from its store, or from given passages."""

import logging
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import blake2b

from ..errors import SyncError
from ..passage import Passage, describes, digest, has_store_id, is_store_id, kept_apart
from .mirror import Mirror, confirm, other_mirror
from .reader import StoreReader
from .sync import apply_listing, check_overlap, listing, sync

_logger = logging.getLogger("bm25_hybrid")
_MARK_BYTES = 8


def attach(
    mirror: Mirror, given: Iterable[Passage] | None, reconcile: bool, allow_unconfirmed: bool
) -> bool:
    """Tie the index to the store, and return whether the two were compared and now agree.

    `given` is the caller's `documents=`.
    """
    index, store = mirror.index, mirror.store
    assert store is not None
    recorded, is_empty = index._settings.mirror or {}, not len(index)
    mirror.check_identity(recorded)
    if "chosen" in recorded and not is_empty:
        if mirror.is_chosen and not recorded["chosen"]:
            raise other_mirror("every passage", "those chosen with documents=")
        # Without `documents=`, a restart keeps to the passages that were chosen before.
        mirror.is_chosen = recorded["chosen"]
    assert mirror.writer is not None
    mirror.writer.keyword_index, is_current = index, False
    if not index.is_read_only:
        if reconcile or is_empty:
            chosen = None if given is None else list(given)
            mirror.writer.expect(chosen or ())
            is_current = _fill(mirror, store, chosen, allow_unconfirmed)
        mirror.claim()
    may_lack_ids = mirror.is_chosen and (allow_unconfirmed or not mirror.writer.needs_ids)
    mirror.joins_by_content = not store.can_look_up or may_lack_ids
    return is_current


def _fill(
    mirror: Mirror, store: StoreReader, given: list[Passage] | None, allow_unconfirmed: bool
) -> bool:
    """Make the index hold the store's passages, or the given ones, and return whether it does."""
    index = mirror.index
    try:
        listed = None if given is None and mirror.is_chosen else listing(mirror)
        check_overlap(index, store, listed or [])
        if given is not None:
            if listed is None and not (getattr(store, "needs_ids", True) or allow_unconfirmed):
                store.can_look_up &= all(map(has_store_id, given))
            chosen = (
                _match_by_id(store, given, allow_unconfirmed)
                if listed is None
                else _match_in_listing(store, given, listed)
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


def _match_in_listing(
    store: StoreReader, given: Sequence[Passage], listed: Sequence[Passage]
) -> list[Passage]:
    """The listed passages that the caller's `documents=` stand for.

    A store may invent ids and change metadata keys, so a passage whose id is not listed is matched
    by its content.
    """
    by_id, by_text = defaultdict(list), defaultdict(list)
    for passage in listed:
        by_id[passage.id].append(passage)
        by_text[passage.text].append(passage)
        # A whole LlamaIndex document stands for the chunks that were made of it.
        if isinstance(source := passage.metadata.get("ref_doc_id"), str):
            by_id[source].append(passage)
    stored = {match.id: match for passage in given for match in by_id.get(passage.id, ())}
    wanted = defaultdict(list)
    for passage in given:
        if passage.id not in by_id:
            wanted[passage.text].append(passage)

    absent = 0
    for text, passages in wanted.items():
        found = by_text[text]
        # With as many given as stored there is nothing to choose, and boilerplate is common.
        if len(found) > len(passages):
            found = [
                match for match in found if any(describes(passage, match) for passage in passages)
            ]
        absent += max(len(passages) - len(found), 0)
        stored |= {match.id: match for match in found}
    _report_absent(absent, len(given), store)
    return list(stored.values())


def _match_by_id(
    store: StoreReader, given: list[Passage], allow_unconfirmed: bool
) -> list[Passage]:
    """The stored versions of `documents=`, for a store that cannot be listed.

    If it has no look-up either, the given passages are taken as they are.
    """
    if not store.can_look_up:
        return given
    ids = list(dict.fromkeys(passage.id for passage in given if has_store_id(passage)))
    try:
        stored = confirm(store, ids, None)
    except NotImplementedError:
        store.can_look_up = False
        return given
    nameless = [passage for passage in given if not has_store_id(passage)]
    if nameless and not allow_unconfirmed:
        raise ValueError(
            f"{len(nameless)} of documents= have no id, and {store.name} cannot be listed to find "
            "them, so their deletion would go unnoticed. Give each the id that the store returned "
            "when it was added, or pass allow_unconfirmed=True."
        )
    _report_absent(len(ids) - len(stored), len(given), store)
    return [*stored.values(), *nameless]


def _report_absent(absent: int, total: int, store: StoreReader) -> None:
    """Warn of given passages that the store lacks, and raise if it lacks them all."""
    if absent and absent == total:
        raise ValueError(
            f"None of documents= is in {store.name}. Add them to the store first, and pass the "
            "same chunks that it holds, with its ids if it cannot be listed."
        )
    if absent:
        _logger.warning("%d of documents= are not in %s and were not indexed.", absent, store.name)


def seed(mirror: Mirror, passages: Iterable[Passage], reconcile: bool) -> None:
    """Fill an index that has no store, and remove the passages that are no longer given.

    Only what an earlier start gave is removed. A passage that came through `upsert` may have no
    other copy, so the index records a mark for each given passage to tell the two apart.
    """
    index, recorded = mirror.index, mirror.index._settings.mirror or {}
    mirror.check_identity(recorded)
    given, indexed = {passage.id: passage for passage in kept_apart(passages)}, index._digests()
    admitted = {id: passage for id, passage in given.items() if mirror.admits(passage)}
    digests = {id: digest(passage) for id, passage in admitted.items()}
    fresh = [passage for id, passage in admitted.items() if indexed.get(id) != digests[id]]
    earlier = _unpacked(recorded.get("given", ""))
    # An id that was made up here for a passage without one can only have come from a start.
    seeded = {
        (id, content)
        for id, content in indexed.items()
        if not is_store_id(id) or _mark(id, content) in earlier
    }
    if reconcile and seeded and not given:
        _logger.warning("No documents were given, so none was removed from the index.")
    removed = {id for id, _ in seeded if reconcile and given} | (indexed.keys() & given.keys())
    removed -= admitted.keys()
    if not index.is_read_only and (given or mirror.subset):
        # First, so that a start which is cut short leaves nothing unrecorded.
        mirror.claim(given=_packed(seeded | digests.items()))
    index.edit(fresh, removed)
    if seeded and (fresh or removed):
        kept = {id: content for id, content in seeded if id not in removed}
        mirror.claim(given=_packed((kept | digests).items()))


def _mark(id: str, content: bytes) -> bytes:
    """A short hash of a given passage's id and digest."""
    return blake2b(content + id.encode("utf-8", "surrogatepass"), digest_size=_MARK_BYTES).digest()


def _packed(passages: Iterable[tuple[str, bytes]]) -> str:
    """The marks of these ids and digests, as the text that the index records."""
    marks = sorted(_mark(id, content) for id, content in passages if is_store_id(id))
    return b64encode(b"".join(marks)).decode()


def _unpacked(packed: str) -> set[bytes]:
    data = b64decode(packed)
    return {data[start : start + _MARK_BYTES] for start in range(0, len(data), _MARK_BYTES)}
