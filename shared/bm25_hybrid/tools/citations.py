"""The citation checker: where each `[[cite:id]]` mark in an answer points."""

from dataclasses import dataclass, field
from typing import Literal

from ..hybrid.driver import Steps
from ..passage import Passage
from .call import Memory, View
from .labels import line, marks

_CAVEAT = "This checks where each citation points, not whether the claim is true."


@dataclass(frozen=True, slots=True)
class Citation:
    """One cited id. Only a valid one has a source, heading, page and passage."""

    id: str
    span: tuple[int, int]
    """Where its mark starts and ends in the answer."""
    status: Literal["valid", "stale", "not retrieved"]
    source: str | None = None
    heading: str | None = None
    page: str | None = None
    passage: Passage | None = field(default=None, repr=False)
    confirmed: bool = True
    """False if the store could not be asked, so that a change there would go unseen."""

    @property
    def text(self) -> str | None:
        """The cited passage's text, if the citation is valid."""
        return self.passage.text if self.passage else None

    def __str__(self) -> str:
        if self.status != "valid":
            return f"{line(self.id, 40)}: {self.status}"
        place = ", ".join(
            filter(None, [self.source, self.page and f"page {self.page}", self.heading])
        )
        doubt = "" if self.confirmed else " (not confirmed by the store)"
        text = (self.text or "").removeprefix(self.heading or "")
        return f"{self.id}: {place}{doubt}\n    {line(text, 100)}"


class Citations(list[Citation]):
    """An answer's citations, in its order: where each points, not whether the claim is true."""

    caveat = _CAVEAT

    @property
    def flagged(self) -> list[Citation]:
        """The citations that are stale, or that name an id which no tool returned."""
        return [citation for citation in self if citation.status != "valid"]

    def __str__(self) -> str:
        lines = dict.fromkeys(map(str, self)) or ["The answer cites nothing."]
        return "\n".join([*lines, self.caveat])


def check(view: View, memory: Memory, answer: str) -> Steps[Citations]:
    """Resolve every mark in the answer against what the model was shown and the store holds."""
    if not isinstance(answer, str):
        raise TypeError(
            f"The answer must be a string, not {type(answer).__name__}. Pass the message's text."
        )
    cited = list(marks(answer))
    shown = memory.among(view, {id for id, _ in cited})
    traceable = [seen.passage.id for seen in shown.values() if seen and seen.is_traceable]
    held = yield from view.current(traceable)
    citations = Citations()
    for id, span in cited:
        if (known := shown.get(id)) is None:
            citations.append(Citation(id, span, "stale" if id in shown else "not retrieved"))
            continue
        passage = held.get(known.passage.id) if known.is_traceable else known.passage
        label = passage and view.labeller.label(passage)
        is_same = label and (label.id == id or not known.is_traceable)
        if not (passage and label and is_same and passage.text == known.passage.text):
            citations.append(Citation(id, span, "stale"))
            continue
        confirmed = known.is_traceable and passage.id not in view.unconfirmed
        citations.append(
            Citation(
                id,
                span,
                "valid",
                label.source,
                label.heading,
                label.page,
                passage.copy(),
                confirmed,
            )
        )
    return citations
