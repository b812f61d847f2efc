"""Find the caller's `documents=` in the store, which invents ids and changes metadata keys."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from ..passage import Passage, describes, has_store_id
from .protocol import PassageStore, look_up

_logger = logging.getLogger("bm25_hybrid")


def resolve_in_listing(
    store: PassageStore, given: Sequence[Passage], listed: Sequence[Passage]
) -> list[Passage]:
    by_id, by_text = defaultdict(list), defaultdict(list)
    for passage in listed:
        by_id[passage.id].append(passage)
        by_text[passage.text].append(passage)
        # A whole LlamaIndex document stands for the chunks that were made of it.
        if isinstance(source := passage.metadata.get("ref_doc_id"), str):
            by_id[source].append(passage)
    stored = {each.id: each for passage in given for each in by_id.get(passage.id, ())}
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
    _report_absent(absent, len(given), store)
    return list(stored.values())


def resolve_by_lookup(
    store: PassageStore, given: list[Passage], allow_unconfirmed: bool
) -> list[Passage]:
    """For a store that cannot be listed. With no look-up either, the caller's word holds."""
    if not store.can_look_up:
        return given
    ids = list(dict.fromkeys(passage.id for passage in given if has_store_id(passage)))
    try:
        stored = look_up(store, ids)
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


def _report_absent(absent: int, total: int, store: PassageStore) -> None:
    if absent and absent == total:
        raise ValueError(
            f"None of documents= is in {store.name}. Add them to the store first, and pass the "
            "same chunks that it holds, with its ids if it cannot be listed."
        )
    if absent:
        _logger.warning("%d of documents= are not in %s and were not indexed.", absent, store.name)
