"""One user's use of a set of tools: its filter, and what it has retrieved."""

from contextvars import ContextVar
from typing import Self

from ..filters import both
from ..hybrid import driver
from ..hybrid.pipeline import Pipeline
from .citations import Citations, check
from .labels import Labeller
from .memory import Memory
from .view import View

# Both frameworks copy the context into the threads and tasks that call tools.
_ENTERED: ContextVar[tuple["Run", ...]] = ContextVar("bm25_hybrid_runs", default=())


class Run:
    """Inside `with run:`, the tools that made it obey its filter and remember what they return.

    It can be entered again, for the next turn of a conversation.
    """

    def __init__(self, owner: object, pipeline: Pipeline, labeller: Labeller) -> None:
        self.owner = owner
        self.pipeline = pipeline
        self.memory = Memory()
        self._labeller = labeller

    def __enter__(self) -> Self:
        _ENTERED.set((*_ENTERED.get(), self))
        return self

    def __exit__(self, *error: object) -> None:
        # Not a token's reset, which fails where a streaming response resumes in another context.
        entered = list(_ENTERED.get())
        if self in entered:
            del entered[-1 - entered[::-1].index(self)]
            _ENTERED.set(tuple(entered))

    @property
    def retrieved(self) -> list[str]:
        """The citation ids that the model has been shown."""
        return list(self.memory.shown)

    def check(self, answer: str) -> Citations:
        """Say where each `[[cite:id]]` points, and flag ids that are stale or were not retrieved.

        This does not check whether a passage supports the claim.
        """
        return driver.run(check(self.view(), self.memory, answer))

    async def acheck(self, answer: str) -> Citations:
        return await driver.arun(check(self.view(), self.memory, answer))

    def is_within(self, other: "Run") -> bool:
        own = self.pipeline.filter
        return both(own, other.pipeline.filter) in (own, both(own, own))

    def view(self) -> View:
        return View(self.pipeline.confined(), self._labeller)


def all_entered() -> tuple[Run, ...]:
    return _ENTERED.get()


def entered(owner: object) -> Run | None:
    return next((run for run in reversed(_ENTERED.get()) if run.owner is owner), None)
