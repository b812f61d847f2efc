"""All that one call of a tool works with."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ..hybrid.search import Question
from ..passage import Passage
from .memory import Memory, Shown
from .output import Budget, Entry
from .view import View

BEHIND = "Some recent documents are not indexed yet, so they may be missed."


@dataclass(frozen=True, slots=True)
class ToolCall:
    view: View
    memory: Memory
    budget: Budget
    question: Callable[[str], Question]
    prefix: str
    """Of the tools' names, for messages that point to another tool."""
    notes: list[str] = field(default_factory=list)

    def show(self, shown: Iterable[tuple[Entry, Passage]]) -> None:
        """Only what reached the model counts as retrieved."""
        pipeline = self.view.pipeline
        self.memory.show(
            [
                (entry["id"], Shown(p, pipeline.mirror.can_confirm(p) or p.id in pipeline.index))
                for entry, p in shown
            ]
        )
