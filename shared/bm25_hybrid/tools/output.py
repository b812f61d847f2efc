"""A tool's reply: JSON, so that no text can pass for the frame round it, and bounded in size."""

import json
from typing import Any

from .labels import Label, escape_citations

Entry = dict[str, Any]

LEAST_CHARACTERS = 5000
# For all of a reply but its entries: counts, notes and missing words.
_FRAME = 1500


class ToolInputError(Exception):
    """The model's own, with what it can do about it."""


def dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


class Budget:
    """One entry always fits: its text is a sixth of the whole, which escapes at most double."""

    def __init__(self, characters: int) -> None:
        self.part_size = characters // 6
        self._left = characters - _FRAME

    def takes(self, entry: object) -> bool:
        size = len(dumps(entry)) + len(", ")
        if size > self._left:
            return False
        self._left -= size
        return True

    def parts(self, text: str) -> list[str]:
        """A long passage in parts that add up to it, cut after a line or a sentence if possible."""
        size, parts, at = self.part_size, [], 0
        while len(text) - at > size:
            ends = (text.rfind(each, at + size // 2, at + size) for each in ("\n", "。", ". ", " "))
            end = next((each + 1 for each in ends if each >= 0), at + size)
            parts.append(text[at:end])
            at = end
        return [*parts, text[at:]]


def entry(label: Label, parts: list[str], part: int) -> Entry:
    fields = {name: value for name, value in label._asdict().items() if value}
    if len(parts) > 1:
        fields["part"] = f"{part + 1} of {len(parts)}"
    return fields | {"text": escape_citations(parts[part])}
