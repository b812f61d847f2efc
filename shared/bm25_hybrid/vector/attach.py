"""Decide what to index for a store, under the store's own ids."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..passage import Passage, describes, has_store_id
from .source import PassageStore

_logger = logging.getLogger("bm25_hybrid")
_LOOKUP_BATCH = 500


class Attached(NamedTuple):
    stored: list[Passage]
    """As the store holds them."""
    unresolved: list[Passage]
    """Only the caller says that the store holds them, so they cannot be confirmed."""


def attach(
    store: PassageStore, given: Iterable[Passage] | None, allow_unconfirmed: bool
) -> Attached:
    try:
        listed = list(store.passages())
    except NotImplementedError:
        if given is None:
            raise ValueError(
                f"{store.name} cannot be listed, so there is no text to index. Pass what it holds "
                f"as documents=, or re-rank its hits without an index through from_retriever."
            ) from None
        return _by_lookup(store, list(given), allow_unconfirmed)
    if given is None:
        return Attached(listed, [])
    given = list(given)
    stored, absent = _resolve(given, listed)
    _report_absent(absent, len(given), store)
    return Attached(stored, [])


def _resolve(given: Sequence[Passage], listed: Sequence[Passage]) -> tuple[list[Passage], int]:
    by_id = {passage.id: passage for passage in listed}
    stored = {each.id: by_id[each.id] for each in given if each.id in by_id}
    by_text = defaultdict(list)
    for passage in listed:
        by_text[passage.text].append(passage)
    wanted = defaultdict(list)
    for passage in given:
        if passage.id not in by_id:
            wanted[passage.text].append(passage)

    absent = 0
    for text, passages in wanted.items():
        found = by_text[text]
        # With as many given as stored there is nothing to choose, and boilerplate is common.
        if len(found) > len(passages):
            found = [each for each in found if any(describes(one, each) for one in passages)]
        absent += max(len(passages) - len(found), 0)
        stored |= {each.id: each for each in found}
    return list(stored.values()), absent


def _by_lookup(store: PassageStore, given: list[Passage], allow_unconfirmed: bool) -> Attached:
    ids = list(dict.fromkeys(passage.id for passage in given if has_store_id(passage)))
    if not store.can_look_up:
        return Attached([], given)
    try:
        stored = [
            passage
            for start in range(0, len(ids), _LOOKUP_BATCH)
            for passage in store.lookup(ids[start : start + _LOOKUP_BATCH])
        ]
    except NotImplementedError:
        return Attached([], given)
    nameless = [passage for passage in given if not has_store_id(passage)]
    if nameless and not allow_unconfirmed:
        raise ValueError(
            f"{len(nameless)} of documents= have no id, and {store.name} cannot be listed to find "
            "them, so their deletion would go unnoticed. Give each the id that the store returned "
            "when it was added, or pass allow_unconfirmed=True."
        )
    _report_absent(len(ids) - len(stored), len(given), store)
    return Attached(stored, nameless)


def _report_absent(absent: int, total: int, store: PassageStore) -> None:
    if absent and absent == total:
        raise ValueError(
            f"None of documents= is in {store.name}. Add them to the store first, and pass the "
            "same chunks that it holds, with its ids if it cannot be listed."
        )
    if absent:
        _logger.warning("%d of documents= are not in %s and were not indexed.", absent, store.name)
