"""Spans of a passage's text, and an excerpt around them."""

from collections.abc import Iterable, Iterator, Sequence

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
