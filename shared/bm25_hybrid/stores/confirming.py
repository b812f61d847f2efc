"""The main safety rule: a passage is shown only as its store holds it now, and within the filter.

The index may lag behind the store, so whatever only the index found goes through here first.
"""

from collections.abc import Iterable

from ..filters import Filter
from ..passage import Passage
from .protocol import PassageStore, in_pages


def confirm(store: PassageStore, ids: list[str], filter: Filter | None) -> dict[str, Passage]:
    """The passages with these ids that the store holds and the filter admits, by id."""
    return admitted(in_pages(store, ids), filter)


async def aconfirm(
    store: PassageStore, ids: list[str], filter: Filter | None
) -> dict[str, Passage]:
    """`confirm` for one page of ids, through the store's own async look-up."""
    assert store.alookup is not None
    return admitted(await store.alookup(ids), filter)


def admitted(passages: Iterable[Passage], filter: Filter | None) -> dict[str, Passage]:
    """The passages that the filter admits, by id."""
    return {
        passage.id: passage
        for passage in passages
        if filter is None or filter.admits(passage.metadata)
    }
