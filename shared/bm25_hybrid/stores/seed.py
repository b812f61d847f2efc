"""Fill an index that has no store from the passages given to a keyword retriever's constructor."""

import logging
from base64 import b64decode, b64encode
from collections.abc import Iterable
from hashlib import blake2b

from ..passage import Passage, digest, is_store_id, kept_apart
from .mirror import Mirror

_logger = logging.getLogger("bm25_hybrid")
_MARK_BYTES = 8


def seed(mirror: Mirror, passages: Iterable[Passage], reconcile: bool) -> None:
    """Index the passages that the filter admits, and remove those that are no longer given.

    Only what an earlier start gave is removed. A passage that came through `upsert` may have no
    other copy, so the index records a hash of each given passage to tell the two apart.
    """
    index, recorded = mirror.index, mirror.index.settings.mirror or {}
    mirror.check_identity(recorded)
    given, indexed = {passage.id: passage for passage in kept_apart(passages)}, index.digests()
    admitted = {id: passage for id, passage in given.items() if mirror.admits(passage)}
    digests = {id: digest(passage) for id, passage in admitted.items()}
    fresh = [passage for id, passage in admitted.items() if indexed.get(id) != digests[id]]
    earlier = _unpacked(recorded.get("given", ""))
    # An id that was made up here for a passage without one can only have come from a start.
    seeded = {
        (id, held)
        for id, held in indexed.items()
        if not is_store_id(id) or _mark(id, held) in earlier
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
        kept = {id: held for id, held in seeded if id not in removed}
        mirror.claim(given=_packed((kept | digests).items()))


def _mark(id: str, content: bytes) -> bytes:
    return blake2b(content + id.encode("utf-8", "surrogatepass"), digest_size=_MARK_BYTES).digest()


def _packed(passages: Iterable[tuple[str, bytes]]) -> str:
    marks = sorted(_mark(id, content) for id, content in passages if is_store_id(id))
    return b64encode(b"".join(marks)).decode()


def _unpacked(packed: str) -> set[bytes]:
    data = b64decode(packed)
    return {data[start : start + _MARK_BYTES] for start in range(0, len(data), _MARK_BYTES)}
