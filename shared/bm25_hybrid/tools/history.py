"""What a conversation's own messages say that the model has been shown.

They stand in for a run's memory, so an agent that resumes in another process loses nothing.
"""

import json
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import chain, repeat
from typing import NamedTuple

from ..passage import Passage, locator
from ..stores.mirror import admitted
from .call import Memory, Shown, ToolInputError, View
from .labels import locator_in
from .specs import Spec


class Exchange(NamedTuple):
    """An earlier call of any tool, as the framework recorded it."""

    tool: str
    arguments: Mapping[str, object]
    reply: object
    passages: Iterable[Passage | None]
    """The reply's artifact. It is read only to resolve a citation id."""


class History(Memory):
    """The earlier replies of one set of tools. Whatever does not read as one is passed over."""

    def __init__(self, specs: Sequence[Spec], exchanges: Iterable[Exchange]) -> None:
        super().__init__()
        self._artifacts: list[tuple[list[str], Iterable[Passage | None]]] = []
        by_name = {spec.name: spec for spec in specs}
        for exchange in exchanges:
            try:
                spec = by_name[exchange.tool]
                reply = json.loads(str(exchange.reply))
                ids = [str(entry["id"]) for entry in reply.get("passages", ())]
                self._artifacts.append((ids, exchange.passages))
                self.recalled.update(ids)
                self.searches += "coverage" in reply
                arguments = spec.read((), exchange.arguments)
                self._recall_page(
                    (spec.name, arguments["query"]),
                    arguments["offset"],
                    reply["next_offset"],
                    ids or [entry["source"] for entry in reply["sources"]],
                )
            except (AttributeError, LookupError, TypeError, ValueError, ToolInputError):
                continue

    def _recall_page(self, key: Hashable, offset: int, end: int, items: Iterable[str]) -> None:
        """Note a page, if the pages before it are known."""
        if (before := self.paged(key, offset)) or not offset:
            self._paged[key, end] = before.union(items)

    def among(self, view: View, ids: Collection[str]) -> dict[str, Shown | None]:
        attached: dict[str, Passage | None] = {}
        for shown, passages in self._artifacts:
            for id, passage in zip(shown, chain(passages, repeat(None)), strict=False):
                if id in ids:
                    attached[id] = passage or attached.get(id)
        return {id: _traced(view, id, passage) for id, passage in attached.items()}


def _traced(view: View, id: str, passage: Passage | None) -> Shown | None:
    """The passage behind a citation id: the artifact's, or failing that the index's."""
    pipeline, wanted = view.pipeline, locator_in(id)
    if passage and locator(passage.id) == wanted and pipeline.mirror.can_confirm(passage):
        return Shown(passage, True)
    if pipeline.has_index and wanted is not None:
        return next((Shown(found, True) for found in view.catalog.located(wanted)), None)
    return Shown(passage, False) if passage and admitted([passage], pipeline.filter) else None
