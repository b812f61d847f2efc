"""Paragraphs and tables, for a terminal and for a notebook. Users' text stays text."""

import html
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple


class Table(NamedTuple):
    """The first column holds words, and the others figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


Block = str | Table


class Displayable(ABC):
    __slots__ = ()

    @abstractmethod
    def _blocks(self) -> list[Block]: ...

    def __repr__(self) -> str:
        return "\n\n".join(
            printable(each) if isinstance(each, str) else _text(each) for each in self._blocks()
        )

    def _repr_html_(self) -> str:
        body = "".join(
            f"<p>{escaped(each)}</p>" if isinstance(each, str) else _html(each)
            for each in self._blocks()
        )
        # The classes stop notebooks from reading "$5 to $9" as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def optional(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise ImportError(f"This needs the reports extra: pip install {package}") from None


def printable(text: str) -> str:
    """One line, with nothing that a terminal would obey or an encoder reject."""
    return "".join(
        char if char.isprintable() else " " if char.isspace() else "\ufffd" for char in text
    )


def shortened(text: str, most: int = 60) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _text(table: Table) -> str:
    rows = [list(map(printable, row)) for row in (table.header, *table.rows)]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(at: int, cell: str) -> str:
        space = " " * (widths[at] - _width(cell))
        return space + cell if at else cell + space

    return "\n".join("  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in rows)


def _width(text: str) -> int:
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
        if not unicodedata.combining(char)
    )


def _html(table: Table) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        sides = ["left"] + ["right"] * len(cells)
        return "<tr>{}</tr>".format(
            "".join(
                f'<{tag} style="text-align:{side}">{escaped(cell)}</{tag}>'
                for side, cell in zip(sides, cells, strict=False)
            )
        )

    head, body = row("th", table.header), "".join(row("td", each) for each in table.rows)
    style = "margin-left:0;table-layout:auto"
    return f'<table style="{style}"><thead>{head}</thead><tbody>{body}</tbody></table>'


def escaped(text: str) -> str:
    return html.escape(printable(text))
