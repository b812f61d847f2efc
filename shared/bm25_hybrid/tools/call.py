"""What a tool call works with: its view of the passages, its run's memory and its reply's budget.

A reply is JSON, so that no text can pass for the frame round it.
"""

import json
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..hybrid.calls import Question, confirm
from ..hybrid.driver import Steps
from ..hybrid.pipeline import Pipeline
from ..passage import Passage
from ..stores.mirror import admitted
from .catalog import catalog_of
from .labels import Labeller, escape_citations

Entry = dict[str, Any]

LEAST_CHARACTERS = 5000
# The room kept for all of a reply but its entries: counts, notes and missing words.
_FRAME = 1500
_BREAKS = ("\n", "。", ". ", " ")


class ToolInputError(Exception):
    """A mistake in the model's arguments. The message tells the model what to do instead."""


def dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


class Budget:
    """The characters that one reply may still use.

    One entry always fits: its text is a sixth of the whole, which escapes at most double, and its
    chosen metadata an eighth.
    """

    def __init__(self, characters: int) -> None:
        self.part_size = characters // 6
        self.metadata_size = characters // 8
        self._left = characters - _FRAME

    def takes(self, entry: object) -> bool:
        """Spend the room for this entry, or return False if it does not fit."""
        size = len(dumps(entry)) + len(", ")
        if size > self._left:
            return False
        self._left -= size
        return True

    def parts(self, text: str) -> list[str]:
        """Cut a long passage into parts that add up to it, after a line or sentence if possible."""
        size, parts, start = self.part_size, [], 0
        while len(text) - start > size:
            ends = (text.rfind(mark, start + size // 2, start + size) for mark in _BREAKS)
            end = next((found + 1 for found in ends if found >= 0), start + size)
            parts.append(text[start:end])
            start = end
        return [*parts, text[start:]]


BEHIND = "Some recent documents are not indexed yet, so they may be missed."

_MOST_FROZEN = 32


class Shown(NamedTuple):
    """A passage as the model saw it."""

    passage: Passage
    is_traceable: bool
    """The store or the index can say later whether it is still there."""


class Memory:
    """What one run has been shown, and the rankings that it is paging through.

    A model may call several tools at once, so every change takes the lock.
    """

    def __init__(self) -> None:
        self.shown: dict[str, Shown] = {}
        """The passages that the model has seen, by citation id."""
        self.recalled: set[str] = set()
        """The citation ids in the conversation's earlier replies, for a call outside a run."""
        self.searches = 0
        self._paged: dict[tuple[Hashable, int], frozenset[str]] = {}
        self._frozen: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def show(self, passages: Iterable[tuple[str, Shown]]) -> None:
        with self._lock:
            self.shown.update(passages)

    def among(self, view: "View", ids: Collection[str]) -> dict[str, Shown | None]:
        """Those of these citation ids that were shown, with their passages, or None if lost."""
        return {id: self.shown[id] for id in ids if id in self.shown}

    def is_fruitless(self, ids: Iterable[str]) -> bool:
        """Count a search, and say whether it follows another and adds nothing."""
        with self._lock:
            self.searches += 1
            return self.searches > 1 and all(id in self.shown or id in self.recalled for id in ids)

    def paged(self, key: Hashable, offset: int) -> frozenset[str]:
        """What the conversation's pages up to this offset held, or nothing if that is not known."""
        return self._paged.get((key, offset), frozenset())

    def frozen(self, key: Hashable) -> Any:
        """The ranking kept under this key, or None."""
        return self._frozen.get(key)

    def freeze(self, key: Hashable, ranking: object) -> None:
        """Keep a ranking, so that its later pages continue it whatever is written meanwhile."""
        with self._lock:
            self._frozen.pop(key, None)
            self._frozen[key] = ranking
            if len(self._frozen) > _MOST_FROZEN:
                del self._frozen[next(iter(self._frozen))]


class View:
    """The passages that one call may see, as the store holds them now."""

    def __init__(self, pipeline: Pipeline, labeller: Labeller) -> None:
        self.pipeline = pipeline
        self.labeller = labeller
        self.catalog = catalog_of(pipeline.index, pipeline.filter, labeller)
        self.unconfirmed: set[str] = set()
        """The passages for which the store could not be asked."""

    def current(self, ids: Collection[str]) -> Steps[dict[str, Passage]]:
        """These passages by id as they are now, without those that are gone or filtered out."""
        pipeline = self.pipeline
        asked = [id for id in ids if pipeline.mirror.can_confirm(Passage(id, ""))]
        verdicts = (yield from confirm(pipeline, asked, pipeline.filter)) if asked else {}
        held = {id: passage for id, passage in verdicts.items() if passage}
        if unanswered := set(ids) - verdicts.keys():
            self.unconfirmed |= unanswered
            held |= admitted(pipeline.index.get(unanswered), pipeline.filter)
        return held


@dataclass(frozen=True, slots=True)
class ToolCall:
    """One call of a tool: what it may see, how much it may return, and its notes to the model."""

    view: View
    memory: Memory
    budget: Budget
    question: Callable[[str], Question]
    prefix: str
    """The start of the tools' names, for messages that point to another tool."""
    metadata_keys: Sequence[str]
    notes: list[str] = field(default_factory=list)
    passages: list[Passage] = field(default_factory=list)
    """The passage behind each entry of the reply."""
    scores: dict[str, float] = field(default_factory=dict)

    def entry(self, passage: Passage, parts: list[str], part: int) -> Entry:
        """One part of a passage as the model sees it."""
        labeller = self.view.labeller
        fields = {name: value for name, value in labeller.label(passage)._asdict().items() if value}
        chosen: dict[str, str] = {}
        for key, value in labeller.values(passage, self.metadata_keys):
            if len(dumps(chosen | {key: value})) <= self.budget.metadata_size:
                chosen[key] = value
        if chosen:
            fields["metadata"] = chosen
        if len(parts) > 1:
            fields["part"] = f"{part + 1} of {len(parts)}"
        return fields | {"text": escape_citations(parts[part])}

    def show(self, shown: Sequence[tuple[Entry, Passage]]) -> None:
        """Record these passages as retrieved. Only what reaches the model counts."""
        mirror, index = self.view.pipeline.mirror, self.view.pipeline.index
        self.passages.extend(passage for _, passage in shown)
        self.memory.show(
            [
                (entry["id"], Shown(passage, mirror.can_confirm(passage) or passage.id in index))
                for entry, passage in shown
            ]
        )
