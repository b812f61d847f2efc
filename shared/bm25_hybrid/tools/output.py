"""A tool's reply: JSON, so that no text can pass for the frame round it, and bounded in size."""

import json
from typing import Any

from .labels import Label, escape_citations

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

    One entry always fits: its text is a sixth of the whole, and escapes at most double that.
    """

    def __init__(self, characters: int) -> None:
        self.part_size = characters // 6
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


def entry(label: Label, parts: list[str], part: int) -> Entry:
    """One part of a passage as the model sees it."""
    fields = {name: value for name, value in label._asdict().items() if value}
    if len(parts) > 1:
        fields["part"] = f"{part + 1} of {len(parts)}"
    return fields | {"text": escape_citations(parts[part])}
