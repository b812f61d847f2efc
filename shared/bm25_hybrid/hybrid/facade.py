"""What the adapters' public classes share: options as attributes, and whole signatures."""

import asyncio
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar, cast, get_args

from .. import checks
from ..analyzer import Analyzer
from ..index.base import KeywordIndex
from ..observing import Observer
from ..segments.settings import DEFAULT_FIELDS, Scoring
from ..stores.mirror import Changes
from .options import ALL_OPTIONS, ELSEWHERE, Candidates, Fusion, FusionWeight, OnError, Options
from .pipeline import Pipeline

F = TypeVar("F", bound=Callable[..., Any])

DEFAULTS = asdict(Options()) | asdict(Scoring()) | {"fields": dict(DEFAULT_FIELDS)}
DEFAULTS["include_scores"] = False
# Names that people try, from the constructors and from other retrievers.
_NOT_ATTRIBUTES = ELSEWHERE | {
    "reconcile": "Give it to the constructor.",
    "token_pattern": "Give it to the constructor.",
}


class _Unchanged:
    def __repr__(self) -> str:
        return "<the retriever's>"


def spelled_out(method: F) -> F:
    """Make `help()` list a method's `**options: Unpack[...]`, and refuse any other name.

    A type checker reads the `TypedDict` itself, but `inspect.signature` would show only its name.
    """
    signature = inspect.signature(method)
    parameters = list(signature.parameters.values())
    if parameters[-1].kind is inspect.Parameter.VAR_KEYWORD:
        (options,) = get_args(parameters.pop().annotation)
        is_constructor = method.__name__.startswith(("__init__", "from_"))
        parameters += [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=DEFAULTS.get(name) if is_constructor else _Unchanged(),
                annotation=kind,
            )
            for name, kind in options.__annotations__.items()
        ]
    cast(Any, method).__signature__ = signature.replace(parameters=parameters)
    # Where these do not apply, the pipeline says why.
    return checks.keywords(method, also=("index", "reconcile", *ELSEWHERE))


class OptionAttributes:
    """Makes each option an attribute that reads from the pipeline, and assigns through it."""

    _ALIASES: ClassVar[Mapping[str, str]] = {}
    """A framework's names for options, each with the core's."""

    def _with(self, options: Mapping[str, Any]) -> Pipeline:
        """This object's pipeline, with `options` applied."""
        raise NotImplementedError

    def _assign(self, name: str, value: Any) -> None:
        """Replace this object's pipeline with one that has the option."""
        raise NotImplementedError

    def __dir__(self) -> Collection[str]:
        return {*super().__dir__(), *self._with({}).option_names, *self._ALIASES}

    if TYPE_CHECKING:
        k: int
        fetch_k: int
        vector_weight: FusionWeight
        bm25_weight: FusionWeight
        candidates: Candidates
        fusion: Fusion
        rrf_k: float
        min_strength: float
        min_similarity: float | None
        max_per_source: int | None
        diversity: float
        allow_unconfirmed: bool
        vector_timeout: float | None
        on_vector_error: OnError
        on_index_error: OnError
        observer: Observer | None
        reranker: Any
        rerank_k: int
        require_filter: Collection[str]
        refresh: bool
        version: str | None
        analyzer: Analyzer
        fields: Mapping[str, float]
        metadata_boosts: Iterable[tuple[Any, float]]
        k1: float
        b: float
        idf: Literal["lucene", "okapi"]
        epsilon: float

        @property
        def filter(self) -> Mapping[str, Any] | None:
            """A copy of the filter in force."""

    else:  # A type checker that saw these two would accept any name.

        def __getattr__(self, name):
            option = self._ALIASES.get(name, name)
            if option in ALL_OPTIONS and option in (pipeline := self._with({})).option_names:
                return pipeline.option(option)
            return getattr(super(), "__getattr__", self.__getattribute__)(name)

        def __setattr__(self, name, value):
            option = self._ALIASES.get(name, name)
            if option == "filter":
                raise AttributeError(
                    "A filter cannot be replaced. Narrow it with scoped() or with_options()."
                )
            if option in ALL_OPTIONS:
                if option not in self._with({}).option_names:
                    raise AttributeError(f"{name} does not apply to a {type(self).__name__}.")
                self._assign(option, value)
                return
            # A misspelt option would become a plain attribute, which no search reads.
            is_new = not name.startswith("_") and not hasattr(self, name)
            if is_new and name in _NOT_ATTRIBUTES:
                raise AttributeError(f"{name} cannot be assigned. {_NOT_ATTRIBUTES[name]}")
            if is_new and (
                close := get_close_matches(name, (*ALL_OPTIONS, *self._ALIASES), 1, 0.87)
            ):
                raise AttributeError(f"There is no option {name!r}. Did you mean {close[0]!r}?")
            super().__setattr__(name, value)


class Retriever(OptionAttributes):
    """The methods of a retriever that take and return nothing of a framework's."""

    @property
    def index(self) -> KeywordIndex:
        """The keyword index. A scoped retriever does not show it."""
        return self._with({}).live_index()

    @spelled_out
    def sync(self, force: bool = False) -> Changes:
        """Index what was changed directly in the store, and return the changes.

        Args:
            force: believe a store that lists nothing, and empty the index to match.
        """
        return self._with({}).sync(force)

    @spelled_out
    async def async_sync(self, force: bool = False) -> Changes:
        """Index what was changed directly in the store, as `sync` does, off the event loop."""
        return await asyncio.to_thread(self.sync, force)
