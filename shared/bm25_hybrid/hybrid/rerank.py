"""The optional last stage: a model that reads the query and each finalist together."""

import asyncio
import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import singledispatch
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar, cast

from ..concurrency.threads import Threads
from ..passage import Passage
from ..results import Hit
from ..stores.probing import off_the_loop
from .driver import Call, Steps

T = TypeVar("T")

Scores = Sequence[float | None]
"""One for each passage, higher being better. None leaves the passage out."""


class Reranker(ABC):
    """What scores the finalists, whatever form `reranker=` was given in."""

    @abstractmethod
    def scores(self, query: str, passages: Sequence[Passage]) -> Scores: ...

    async def ascores(self, query: str, passages: Sequence[Passage], threads: Threads) -> Scores:
        return await threads.run(lambda: self.scores(query, passages))


def rerank(
    given: Any,
    query: str,
    chosen: list[Hit],
    copies: dict[str, list[Hit]],
    passage_of: Callable[[Hit], Passage],
) -> Steps[list[Hit]]:
    """The chosen hits in the order of the reranker's scores. It reads each text once."""
    first_of = {copy.id: id for id, same in copies.items() for copy in same}
    finalists = [hit for hit in chosen if hit.id not in first_of]
    passages = [passage_of(hit).copy() for hit in finalists]
    reranker, threads = as_reranker(given), Threads()
    scores = yield Call(
        lambda: reranker.scores(query, passages),
        lambda: reranker.ascores(query, passages, threads),
        threads,
        None,
    )
    by_id = {hit.id: score for hit, score in zip(finalists, scores, strict=True)}
    for rank, hit in enumerate(chosen, start=1):
        hit.fused_rank, hit.rerank_score = rank, by_id[first_of.get(hit.id, hit.id)]
    kept = (hit for hit in chosen if hit.rerank_score is not None)
    return sorted(kept, key=lambda hit: (hit.id in first_of, -hit.final_score))


@singledispatch
def as_reranker(given: Any) -> Reranker:
    """The `Reranker` for what `reranker=` was given. Each adapter registers its own kind."""
    # LangChain's cross-encoders, and sentence-transformers', which are also callable.
    for name in ("predict", "score"):
        if callable(method := getattr(given, name, None)) and not isinstance(given, type):
            return _Function(lambda query, texts: method([(query, text) for text in texts]))
    if callable(given) and not isinstance(given, type):
        return _Function(given)
    raise TypeError(
        "reranker must be a function (query, texts) -> scores, a cross-encoder, or the "
        f"framework's own reranker, not {given!r}. Load the model and pass the object."
    )


class _Function(Reranker):
    def __init__(self, function: Callable[[str, list[str]], Any]) -> None:
        self._function = function

    def scores(self, query: str, passages: Sequence[Passage]) -> Scores:
        answer = self._function(query, [passage.text for passage in passages])
        if inspect.iscoroutine(answer):
            # Elsewhere, as this thread may be running a loop already, like a notebook's.
            with ThreadPoolExecutor(1) as thread:
                answer = thread.submit(asyncio.run, answer).result()
        return _checked(answer, len(passages))

    async def ascores(self, query: str, passages: Sequence[Passage], threads: Threads) -> Scores:
        texts = [passage.text for passage in passages]
        if inspect.iscoroutinefunction(self._function):
            answer = await off_the_loop(self._function, threads, query, texts)
        else:
            answer = await threads.run(lambda: self._function(query, texts))
        return _checked(await answer if inspect.isawaitable(answer) else answer, len(texts))


def _checked(answer: Any, count: int) -> list[float]:
    rule = f"The reranker must return one finite number for each of the {count} texts, in order"
    try:
        scores = [float(score) for score in answer]
    except (TypeError, ValueError):
        # Not the answer itself, which may be the passages' text.
        raise TypeError(f"{rule}; its {type(answer).__name__} is something else.") from None
    if len(scores) != count or not all(map(math.isfinite, scores)):
        raise ValueError(f"{rule}, not {scores}.")
    return scores


def returning_all(reranker: T, count: int) -> T:
    """A framework's reranker that returns `count` passages, since its `top_n` may be below k."""
    model: Any = reranker
    has_limit = "top_n" in type(model).model_fields
    return cast(T, model.model_copy(update={"top_n": count})) if has_limit else reranker


class Ranked(NamedTuple):
    """A passage as a framework's reranker took it or gave it back."""

    id: str | None
    text: str
    score: Any = None


def scores_from_order(given: Sequence[Ranked], returned: Iterable[Ranked]) -> Scores:
    """Scores that keep the order in which a reranker returned passages: its own, if they do."""
    free, places, reported = dict(enumerate(given)), [], []
    for passage in returned:
        # Some drop the id, and some shorten the text.
        likeness = {
            place: 2 * (passage.text == other.text)
            + (passage.id is not None and passage.id == other.id)
            for place, other in free.items()
        }
        if not any(likeness.values()):
            raise ValueError(
                "The reranker returned a passage that it was not given, or one twice. "
                "It must keep each passage's id or its text."
            )
        places.append(max(likeness, key=likeness.__getitem__))
        reported.append(passage.score)
        del free[places[-1]]
    try:
        scores = [float(score) for score in reported]
    except (TypeError, ValueError):
        scores = [math.nan]
    # A tie would be broken by the fused order, which must then be the returned one too.
    keys = [(score, -place) for score, place in zip(scores, places, strict=False)]
    if not all(map(math.isfinite, scores)) or any(a < b for a, b in pairwise(keys)):
        scores = [1 / rank for rank in range(1, len(places) + 1)]
    by_place = dict(zip(places, scores, strict=True))
    return [by_place.get(place) for place in range(len(given))]
