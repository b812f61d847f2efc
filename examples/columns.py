"""Lay out text for a terminal, where a Chinese character takes two columns."""

import re
import unicodedata
from itertools import zip_longest

GUTTER = " | "


def printable(text: str) -> str:
    """One line, with nothing that a terminal would obey or an encoder reject."""
    return "".join(char if char.isprintable() else "\ufffd" for char in " ".join(text.split()))


def width(text: str) -> int:
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
        if unicodedata.category(char) not in ("Mn", "Me")  # Marks sit on the letter before.
    )


def wrap(text: str, columns: int, max_lines: int | None = None) -> list[str]:
    """Printable lines that fit. Where text is cut off, the last line ends in dots."""
    lines = [""]
    # Words of spaced scripts stay whole if they fit; Chinese may break anywhere but before a stop.
    for word in re.findall(r"(?:[!-\u07ff]+|.)[，。、；：！？）》”]*", printable(text)):
        for piece in [word] if width(word) <= columns else word:
            if width(lines[-1] + piece) <= columns:
                lines[-1] += piece
            elif len(lines) == max_lines:
                while lines[-1] and width(lines[-1] + "...") > columns:
                    lines[-1] = lines[-1][:-1]
                return [*lines[:-1], lines[-1].rstrip() + "..."]
            else:
                lines.append(piece.lstrip())
    return [line.rstrip() for line in lines]


def side_by_side(left: list[str], right: list[str], columns: int) -> list[str]:
    """Join two cells, each `columns` wide."""
    return [
        (one + " " * (columns - width(one)) + GUTTER + other).rstrip()
        for one, other in zip_longest(left, right, fillvalue="")
    ]
