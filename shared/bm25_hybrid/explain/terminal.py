"""An explanation as text."""

from typing import TYPE_CHECKING

from ..evaluation.views import printable
from . import wording
from .spans import excerpt

if TYPE_CHECKING:
    from .report import Explanation


def as_text(report: "Explanation") -> str:
    lines = [f"Query: {report.query}", *wording.summary(report)]
    for rank, hit in enumerate(report.hits, start=1):
        pieces = excerpt(hit.text, wording.highlights(hit), 120)
        lines += [
            "",
            f"{rank}. {hit.id}  {wording.sides(hit, report)}",
            "   " + "".join(f"«{piece}»" if is_match else piece for piece, is_match in pieces),
        ]
        # The word comes last, so that wide characters cannot break the columns.
        lines += [
            f"   {word.score:7.3f}  {wording.frequency(word):>4}  idf {word.idf:5.2f}  "
            + wording.label(word)
            for word in hit.words
        ]
    if report.expected:
        lines += ["", *wording.verdict(report)]
    return "\n".join(map(printable, lines))
