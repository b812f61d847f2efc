"""The search options as Pydantic fields, so that assignment and `configurable_fields` work."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, SkipValidation

from bm25_hybrid.hybrid.options import SEARCH_OPTIONS, FusionWeight
from bm25_hybrid.hybrid.pipeline import Pipeline

_WEIGHTS = ("vector_weight", "bm25_weight")


class _Settled(float):
    """A weight that is already in force.

    `configurable_fields` passes the old weights beside the new one, which must still set the other
    to its complement.
    """


def _is_number(name: str, value: object) -> bool:
    """Whether it is a weight that needs `_Settled`. A rule in force is known by its identity."""
    return name in _WEIGHTS and not callable(value)


class Configured(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    # A field, because LangChain rebuilds a retriever from its fields for each configured call.
    pipeline: InstanceOf[Pipeline] = Field(repr=False, exclude=True)
    # The core checks every value, and names it in the error.
    k: SkipValidation[int] = 5
    min_strength: SkipValidation[float] = 0.0
    filter: Any = None
    """ANDed with every filter that came before it."""

    def __init__(self, **fields: Any) -> None:
        if "pipeline" not in fields:
            raise TypeError(f"Make a {type(self).__name__} with one of its from_ methods.")
        super().__init__(**fields)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        copy._settle(copy._current())
        return copy

    def model_post_init(self, context: Any, /) -> None:
        super().model_post_init(context)
        self._settle(self._current())

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "filter":
            raise AttributeError(
                "A filter cannot be replaced. Narrow it with scoped(), or pass one per call."
            )
        if name in SEARCH_OPTIONS:
            self._settle(self.pipeline.with_options(**{name: value}))
        else:
            super().__setattr__(name, value)

    def _current(self) -> Pipeline:
        """The pipeline with the fields applied."""
        changes = {
            name: value
            for name in self.model_fields_set.intersection(SEARCH_OPTIONS)
            if not isinstance(value := getattr(self, name), _Settled)
            and (_is_number(name, value) or value is not getattr(self.pipeline.options, name))
        }
        if self.filter is not None:
            changes["filter"] = self.filter
        return self.pipeline.with_options(**changes)

    def _settle(self, pipeline: Pipeline) -> None:
        # The filter moves into the pipeline, where editing the caller's dict cannot widen it.
        vars(self).update(pipeline=pipeline, filter=None)
        for name in type(self).model_fields.keys() & SEARCH_OPTIONS:
            value = getattr(pipeline.options, name)
            vars(self)[name] = _Settled(value) if _is_number(name, value) else value


class Fused(Configured):
    vector_weight: SkipValidation[FusionWeight] = 0.3
    bm25_weight: SkipValidation[FusionWeight] = 0.7
    fusion: SkipValidation[Literal["strength", "minmax", "rrf"]] = "strength"
    rrf_k: SkipValidation[float] = 60
