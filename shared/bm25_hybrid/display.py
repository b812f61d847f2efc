"""What a terminal and a notebook show: paragraphs, tables and progress. Users' text stays text."""

import re
import sys
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from itertools import zip_longest
from time import monotonic
from typing import Any, NamedTuple


class Table(NamedTuple):
    """A table whose first columns hold words, set left, and whose others hold figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    word_columns: int = 1


Cell = Sequence[tuple[str, int]]
"""Paragraphs, each with the most lines that it may take in a terminal."""


class Columns(NamedTuple):
    """Numbered lists by their titles, set side by side between a caption and notes."""

    caption: str
    lists: dict[str, list[Cell]]
    notes: Sequence[str]


Block = str | Table | Columns


class Displayable:
    """Something that shows itself as the same blocks in a terminal and in a notebook."""

    __slots__ = ()

    def _blocks(self) -> list[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(
            printable(block) if isinstance(block, str) else _text(block) for block in self._blocks()
        )

    def _repr_html_(self) -> str:
        body = "".join(
            f"<p>{escaped(block)}</p>" if isinstance(block, str) else _html(block)
            for block in self._blocks()
        )
        # The classes stop notebooks from reading "$5 to $9" as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def optional(module: str) -> Any:
    """Import a module of the reports extra, or say how to install it."""
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise ImportError(f"This needs the reports extra: pip install {package}") from None


def printable(text: str) -> str:
    """The text as one line, with nothing that a terminal would obey or an encoder reject."""
    return "".join(
        char if char.isprintable() else " " if char.isspace() else "\ufffd" for char in text
    )


def shortened(text: str, most: int = 60) -> str:
    """The text cut to `most` characters, with an ellipsis if it was longer."""
    return text if len(text) <= most else text[: most - 1] + "…"


def wrap(text: str, width: int | None = None, max_lines: int | None = None) -> list[str]:
    """Printable lines that fit a width, by default the terminal's. Dots mark a cut."""
    width, lines = width or _terminal_width(), [""]
    # Words and the parts of a path stay whole if they fit. Chinese breaks, but not before a stop.
    pattern = r"(?:[!-.0-\u07ff]+/?|.)[，。、；：！？）》”]*"
    for word in re.findall(pattern, printable(" ".join(text.split()))):
        for piece in [word] if _width(word) <= width else word:
            if _width(lines[-1] + piece) <= width:
                lines[-1] += piece
            elif len(lines) == max_lines:
                while lines[-1] and _width(lines[-1] + "...") > width:
                    lines[-1] = lines[-1][:-1]
                return [*lines[:-1], lines[-1].rstrip() + "..."]
            else:
                lines.append(piece.lstrip())
    return [line.rstrip() for line in lines]


def _terminal_width() -> int:
    import shutil  # Here, as it loads every compression library.

    return shutil.get_terminal_size((100, 24)).columns


def _column_lines(lists: dict[str, list[Cell]]) -> list[str]:
    """The lists side by side, or one below the other in a terminal too narrow for that."""
    width = (_terminal_width() + 3) // len(lists) - 3
    if width < 16 and len(lists) > 1:
        return [line for title in lists for line in ["", *_column_lines({title: lists[title]})]]

    def joined(cells: list[list[str]]) -> Iterator[str]:
        for row in zip_longest(*cells, fillvalue=""):
            yield " | ".join(line + " " * (width - _width(line)) for line in row).rstrip()

    def numbered(cell: Cell, number: str) -> list[str]:
        room = max(width - len(number), 3)
        wrapped = [line for text, most in cell for line in wrap(text, room, most)]
        return [("" if n else number).ljust(len(number)) + line for n, line in enumerate(wrapped)]

    lines = list(joined([wrap(title, width) for title in lists]))
    for rank, cells in enumerate(zip_longest(*lists.values(), fillvalue=()), start=1):
        lines.append("-+-".join(["-" * width] * len(lists)))
        lines += joined([numbered(cell, f"{rank}. ") for cell in cells])
    return lines


def _columns_html(columns: Columns) -> str:
    def cell_html(cell: Cell, rank: int) -> str:
        first, *rest = [escaped(shortened(text, 80 * most)) for text, most in cell] or [""]
        return "<br>".join([f"<b>{rank}. {first}</b>", *rest]) if cell else ""

    style = 'style="text-align:left;vertical-align:top;overflow-wrap:anywhere"'
    rows = ["".join(f"<th {style}>{escaped(title)}</th>" for title in columns.lists)]
    for rank, cells in enumerate(zip_longest(*columns.lists.values(), fillvalue=()), start=1):
        rows.append("".join(f"<td {style}>{cell_html(cell, rank)}</td>" for cell in cells))
    return (
        f'<p>{escaped(columns.caption)}</p><table style="width:100%;table-layout:fixed">'
        f"<tr>{'</tr><tr>'.join(rows)}</tr></table>"
    ) + "".join(f"<p>{escaped(note)}</p>" for note in columns.notes)


def _text(table: Table | Columns) -> str:
    if isinstance(table, Columns):
        notes = [line for note in table.notes for line in wrap(note)]
        return "\n".join([*wrap(table.caption), *_column_lines(table.lists), *notes])
    rows = [list(map(printable, row)) for row in (table.header, *table.rows)]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(column: int, cell: str) -> str:
        space = " " * (widths[column] - _width(cell))
        return space + cell if column >= table.word_columns else cell + space

    return "\n".join("  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows)


def _width(text: str) -> int:
    """The text's width in a terminal, where a Chinese character takes two cells."""
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
        if unicodedata.category(char) not in ("Mn", "Me")  # Marks sit on the letter before.
    )


def _html(table: Table | Columns) -> str:
    if isinstance(table, Columns):
        return _columns_html(table)

    def row(tag: str, cells: Sequence[str]) -> str:
        sides = ["left"] * table.word_columns + ["right"] * len(cells)
        return "<tr>{}</tr>".format(
            "".join(
                f'<{tag} style="text-align:{side}">{escaped(cell)}</{tag}>'
                for side, cell in zip(sides, cells, strict=False)
            )
        )

    head, body = row("th", table.header), "".join(row("td", cells) for cells in table.rows)
    style = "margin-left:0;table-layout:auto"
    return f'<table style="{style}"><thead>{head}</thead><tbody>{body}</tbody></table>'


def escaped(text: str) -> str:
    """The text as one line of HTML that shows exactly it."""
    import html  # Here, as a process that only searches does without its tables of entities.

    return html.escape(printable(text))


_QUIET_SECONDS = 2.0
_IS_SILENT = ContextVar("bm25_hybrid_is_silent", default=False)


def silence() -> None:
    """Show no bars in this context, for work that nobody is waiting for."""
    _IS_SILENT.set(True)


@contextmanager
def progress(
    what: str, total: int | None = None, unit: str = " passages"
) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount done. A bar appears once the work proves slow."""
    started, done = monotonic(), 0
    bar: Any = None

    def advance(amount: int) -> None:
        nonlocal bar, done
        done += amount
        if bar is not None:
            bar.update(amount)
        elif monotonic() - started > _QUIET_SECONDS and not _IS_SILENT.get() and _is_watched():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Without ipywidgets it warns, then draws text.
                from tqdm.auto import tqdm
            bar = tqdm(desc=what, total=total, initial=done, unit=unit, leave=False)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()


def _is_watched() -> bool:
    """Whether this process runs in a notebook or writes its errors to a terminal."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    try:
        return hasattr(shell, "kernel") or sys.stderr.isatty()
    except (AttributeError, ValueError):  # Servers close stderr, or put a logger in its place.
        return False
