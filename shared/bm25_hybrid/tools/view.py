"""The passages that one call may see, as the store holds them now."""

from collections.abc import Sequence

from ..hybrid.driver import Steps
from ..hybrid.pipeline import Pipeline
from ..hybrid.search import look_up
from ..passage import Passage
from .catalog import catalog_of
from .labels import Labeller

_BATCH = 500


class View:
    def __init__(self, pipeline: Pipeline, labeller: Labeller) -> None:
        self.pipeline = pipeline
        self.labeller = labeller
        self.catalog = catalog_of(pipeline.index, pipeline.filter, labeller)
        self.unconfirmed: set[str] = set()
        """The passages for which the store could not be asked."""

    def current(self, passages: Sequence[Passage]) -> Steps[dict[str, Passage]]:
        """By id, without those that are gone or have left the filter."""
        pipeline = self.pipeline
        asked = list(dict.fromkeys(p.id for p in passages if pipeline.mirror.can_confirm(p)))
        held: dict[str, Passage] = {}
        unanswered = {each.id for each in passages}
        for start in range(0, len(asked), _BATCH):
            ids = asked[start : start + _BATCH]
            if (found := (yield from look_up(pipeline, ids))) is not None:
                held |= {id: found[id] for id in ids if id in found}
                unanswered.difference_update(ids)
        if unanswered:
            self.unconfirmed |= unanswered
            held |= {each.id: each for each in pipeline.index.get(unanswered)}
        filter = pipeline.filter
        return {id: p for id, p in held.items() if filter is None or filter.admits(p.metadata)}
