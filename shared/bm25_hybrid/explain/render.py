"""An explanation as text for a terminal, and as HTML for a notebook."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ..display import escaped, printable
from ..results import REFUSED

if TYPE_CHECKING:
    from .report import Explanation, HitExplanation, WordScore


Span = tuple[int, int]


def merged(spans: Iterable[Span]) -> list[Span]:
    """The spans in order, with those that overlap joined and empty ones dropped."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        elif start < end:
            joined.append((start, end))
    return joined


def excerpt(text: str, spans: Sequence[Span], size: int) -> Iterator[tuple[str, bool]]:
    """About `size` characters from just before the first span, as (piece, is a match) pairs."""
    done = max(min(spans[0][0] - size // 5, len(text) - size), 0) if spans else 0
    stop = done + size
    if done:
        yield "…", False
    for start, end in merged(spans):
        if done <= start < stop:
            yield text[done:start], False
            done = min(end, stop + size)
            yield text[start:done], True
    yield text[done:stop], False
    if max(done, stop) < len(text):
        yield "…", False


_CELL = 'style="text-align:left;padding:1px 14px 1px 0"'


def as_text(report: "Explanation") -> str:
    """The explanation as lines of text, with matches between « and »."""
    lines = [f"Query: {report.query}", *_summary(report)]
    for rank, hit in enumerate(report.hits, start=1):
        pieces = excerpt(hit.text, _highlights(hit), 120)
        lines += [
            "",
            f"{rank}. {hit.id}  {_sides(hit, report)}",
            "   " + "".join(f"«{piece}»" if is_match else piece for piece, is_match in pieces),
        ]
        # The word comes last, so that wide characters cannot break the columns.
        lines += [
            f"   {word.score:7.3f}  {_frequency(word):>4}  idf {word.idf:5.2f}  " + _label(word)
            for word in hit.words
        ]
    if report.expected:
        lines += ["", *_verdict(report)]
    return "\n".join(map(printable, lines))


def as_html(report: "Explanation") -> str:
    """The explanation as HTML, in which all of the user's text is escaped."""
    hits = "".join(_hit_html(hit, report) for hit in report.hits)
    # The classes stop notebooks from reading "$5 to $9" as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escaped(report.query)}</b></p>'
        f"{_paragraph(_summary(report))}<ol>{hits}</ol>"
        f"{_paragraph(_verdict(report))}</div>"
    )


def _summary(report: "Explanation") -> list[str]:
    """The lines on how the query was read and how the search went."""
    status = report.status
    lines = [
        f"Read as: {' | '.join(report.typed_words)}",
        f"Match strength {report.strength:.2f}; candidates: {status.candidates}"
        + (f" ({status.reason})" if status.reason else ""),
    ]
    if trust := report.trust:
        lead = f", and at least {trust.lead:.2f} for an identifier" if trust.lead else ""
        lines.append(
            f"Trust in BM25 {trust.value:.2f}: match {trust.match:.2f} × evidence "
            f"{trust.evidence:.2f} × contrast {trust.contrast:.2f}{lead}"
        )
    if status.is_fallback:
        lines.append(f"The vector side failed ({status.vector}), so BM25 answered alone.")
    if status.bm25 == "unavailable":
        lines.append("The keyword index failed, so BM25 only re-ranked the vector side's hits.")
    lines += (f"Not found as typed: {typed} → {meant}" for typed, meant in report.read_as.items())
    if report.missing:
        lines.append(f"Found nowhere: {', '.join(report.missing)}")
    if status.behind:
        lines.append("The keyword index is behind the store, so a recent passage may be missed.")
    if not status.confirmed:
        lines.append("Not confirmed against the vector store.")
    if status.shortfall:
        lines.append(f"The vector side was {status.shortfall} candidates short.")
    for rank, hit in enumerate(report.hits, start=1):
        if hit.copies:
            more = f" and {len(hit.copies) - 5} more" if hit.copies[5:] else ""
            lines.append(f"Copies of hit {rank}: {', '.join(hit.copies[:5])}{more}")
    if not report.hits:
        lines.append(f"Refused: {REFUSED.lower()}" if status.refused else "No hits.")
    return lines


def _verdict(report: "Explanation") -> list[str]:
    """The lines on what became of the expected passage."""
    if (expected := report.expected) is None:
        return []
    name = expected.id
    if expected.source:
        name = f"{expected.source}, whose best passage is {expected.id}"
    lines = [f"Expected {name}: {expected.reason}. {expected.message}"]
    if expected.source and expected.hit:
        pieces = excerpt(expected.hit.text, _highlights(expected.hit), 120)
        lines.append("Text:    " + "".join(piece for piece, _ in pieces))
    if (hit := expected.hit) and hit.fused_rank:
        did = "left it out" if hit.rerank_score is None else f"put it at {expected.rank}"
        lines.append(f"Fusion ranked it {hit.fused_rank}, and the reranker {did}.")
    if expected.passage_words is not None:
        lines.append(f"Query:   {' | '.join(report.query_words)}")
        lines.append(f"Passage: {' | '.join(expected.passage_words)}")
    return lines


def _sides(hit: "HitExplanation", report: "Explanation") -> str:
    """What each side, and any reranker, gave a hit."""
    if hit.rerank_score is None:
        return _fused(hit, report)
    return f"reranker {hit.rerank_score:.3f}; fused rank {hit.fused_rank}, {_fused(hit, report)}"


def _fused(hit: "HitExplanation", report: "Explanation") -> str:
    boost = f", boosted ×{hit.boost:g}" if hit.boost != 1 else ""
    if report.status.vector == "unused":
        return f"BM25 {hit.bm25_score:.3f}{boost}"
    vector = f"rank {hit.vector_rank}" if hit.vector_rank else "not found"
    if hit.vector_score is not None:
        vector += f", score {hit.vector_score:.3f}"
    bm25 = f"rank {hit.bm25_rank}, " if hit.bm25_rank else ""
    coverage = f", coverage {hit.coverage:.2f}" if report.trust else ""
    bm25 = f"{bm25}score {hit.bm25_score:.3f}{boost}{coverage}" if hit.words else "not found"
    shares = f"vector {hit.vector_share:.3f} ({vector}) + BM25 {hit.bm25_share:.3f} ({bm25})"
    return f"{hit.score:.3f} = {shares}"


def _label(word: "WordScore") -> str:
    text = f"{word.word} → {word.synonym}" if word.synonym else word.word
    if word.field_spans:
        text += f" (in {', '.join(word.field_spans)})"
    return f"{text}, with a bonus of {word.bonus:.3f}" if word.bonus else text


def _frequency(word: "WordScore") -> str:
    return f"×{word.frequency}" if word.frequency else "part"


def _highlights(hit: "HitExplanation") -> list[Span]:
    """The matches worth marking: not 的, "the" or a stray character beside real ones."""
    least = max((word.score for word in hit.words), default=0) / 20
    spans = [
        (start, end)
        for word in hit.words
        for start, end in word.spans
        if word.score >= least and (word.frequency or end - start > 1)
    ]
    return sorted(spans) or hit.spans


def _paragraph(lines: list[str]) -> str:
    return f"<p>{'<br>'.join(map(escaped, lines))}</p>" if lines else ""


def _row(tag: str, *cells: str) -> str:
    return f"<tr>{''.join(f'<{tag} {_CELL}>{escaped(cell)}</{tag}>' for cell in cells)}</tr>"


def _hit_html(hit: "HitExplanation", report: "Explanation") -> str:
    text = "".join(
        f"<mark>{escaped(piece)}</mark>" if is_match else escaped(piece)
        for piece, is_match in excerpt(hit.text, _highlights(hit), 400)
    )
    rows = [
        _row("td", _label(word), f"{word.score:.3f}", _frequency(word), f"{word.idf:.2f}")
        for word in hit.words
    ]
    header = _row("th", "Word", "BM25", "Found", "idf")
    table = f'<table style="margin-left:0">{header}{"".join(rows)}</table>' if rows else ""
    return (
        f'<li style="margin-bottom:1em"><b>{escaped(hit.id)}</b> '
        f"{escaped(_sides(hit, report))}<p>{text}</p>{table}</li>"
    )
