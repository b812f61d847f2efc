"""What a conversation's own messages say that the model has been shown.

They stand in for a run's memory, so an agent that resumes in another process loses nothing.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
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
    """The reply's artifact. It is read only to check citations."""


class History:
    """The earlier replies of one set of tools. Whatever does not read as one is passed over."""

    def __init__(self, specs: Sequence[Spec], exchanges: Iterable[Exchange]) -> None:
        self.memory = Memory()
        self._artifacts: list[tuple[list[str], Iterable[Passage | None]]] = []
        by_name = {spec.name: spec for spec in specs}
        for exchange in exchanges:
            try:
                spec = by_name[exchange.tool]
                reply = json.loads(str(exchange.reply))
                ids = [str(entry["id"]) for entry in reply.get("passages", ())]
                self._artifacts.append((ids, exchange.passages))
                self.memory.recalled.update(ids)
                self.memory.searches += "coverage" in reply
                arguments = spec.read((), exchange.arguments)
                self.memory.recall_page(
                    (spec.name, arguments["query"]),
                    arguments["offset"],
                    reply["next_offset"],
                    ids or [entry["source"] for entry in reply["sources"]],
                )
            except (AttributeError, LookupError, TypeError, ValueError, ToolInputError):
                continue

    def shown(self, view: View, cited: Collection[str]) -> dict[str, Shown | None]:
        """The cited passages that the model was shown. One that cannot be found again is None."""
        attached: dict[str, Passage | None] = {}
        for ids, passages in self._artifacts:
            for id, passage in zip(ids, chain(passages, repeat(None)), strict=False):
                if id in cited:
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
