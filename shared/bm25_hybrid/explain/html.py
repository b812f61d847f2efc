"""An explanation for a notebook. Every piece of the users' text is escaped."""

from typing import TYPE_CHECKING

from ..display import escaped
from . import render
from .spans import excerpt

if TYPE_CHECKING:
    from .report import Explanation, HitExplanation

_CELL = 'style="text-align:left;padding:1px 14px 1px 0"'


def _paragraph(lines: list[str]) -> str:
    return f"<p>{'<br>'.join(map(escaped, lines))}</p>" if lines else ""


def _row(tag: str, *cells: str) -> str:
    return f"<tr>{''.join(f'<{tag} {_CELL}>{escaped(cell)}</{tag}>' for cell in cells)}</tr>"


def _hit(hit: "HitExplanation", report: "Explanation") -> str:
    text = "".join(
        f"<mark>{escaped(piece)}</mark>" if is_match else escaped(piece)
        for piece, is_match in excerpt(hit.text, render.highlights(hit), 400)
    )
    rows = [
        _row(
            "td",
            render.label(word),
            f"{word.score:.3f}",
            render.frequency(word),
            f"{word.idf:.2f}",
        )
        for word in hit.words
    ]
    header = _row("th", "Word", "BM25", "Found", "idf")
    table = f'<table style="margin-left:0">{header}{"".join(rows)}</table>' if rows else ""
    return (
        f'<li style="margin-bottom:1em"><b>{escaped(hit.id)}</b> '
        f"{escaped(render.sides(hit, report))}<p>{text}</p>{table}</li>"
    )


def as_html(report: "Explanation") -> str:
    hits = "".join(_hit(hit, report) for hit in report.hits)
    # The classes stop notebooks from reading "$5 to $9" as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escaped(report.query)}</b></p>'
        f"{_paragraph(render.summary(report))}<ol>{hits}</ol>"
        f"{_paragraph(render.verdict(report))}</div>"
    )
