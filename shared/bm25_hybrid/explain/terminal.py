"""An explanation as text."""

from typing import TYPE_CHECKING

from ..display import printable
from . import render
from .spans import excerpt

if TYPE_CHECKING:
    from .report import Explanation


def as_text(report: "Explanation") -> str:
    lines = [f"Query: {report.query}", *render.summary(report)]
    for rank, hit in enumerate(report.hits, start=1):
        pieces = excerpt(hit.text, render.highlights(hit), 120)
        lines += [
            "",
            f"{rank}. {hit.id}  {render.sides(hit, report)}",
            "   " + "".join(f"«{piece}»" if is_match else piece for piece, is_match in pieces),
        ]
        # The word comes last, so that wide characters cannot break the columns.
        lines += [
            f"   {word.score:7.3f}  {render.frequency(word):>4}  idf {word.idf:5.2f}  "
            + render.label(word)
            for word in hit.words
        ]
    if report.expected:
        lines += ["", *render.verdict(report)]
    return "\n".join(map(printable, lines))
