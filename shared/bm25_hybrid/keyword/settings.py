"""Everything that an index remembers besides its passages."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from .. import checks
from ..analyzer import Analyzer
from ..filters.dialect import to_spec
from .bm25 import DEFAULT_FIELDS, Scoring, parse_boosts, parse_fields

INDEX_OPTIONS = ("analyzer", *(each.name for each in fields(Scoring)))


@dataclass(frozen=True, slots=True)
class Settings:
    analyzer: Analyzer = field(default_factory=Analyzer)
    scoring: Scoring = field(default_factory=Scoring)
    indexed: tuple[str, ...] = tuple(name for name, _ in DEFAULT_FIELDS)
    """The metadata fields that have postings."""
    mirror: dict[str, Any] | None = None
    """The collection, and the part of it, that the index follows."""
    version: str | None = None
    analysis: str | None = None
    """The stamp of the code that made the terms, unless the running code would make the same."""

    def updated(self, options: Mapping[str, Any], keep_vocabulary: bool = False) -> "Settings":
        """`keep_vocabulary` keeps the synonyms and words that a new analyzer does not mention."""
        checks.known(options, INDEX_OPTIONS)
        changes = {name: value for name, value in options.items() if value is not None}
        analyzer = changes.pop("analyzer", self.analyzer)
        if not isinstance(analyzer, Analyzer):
            raise TypeError(
                f"analyzer must be an Analyzer, not {type(analyzer).__name__}. "
                "For your own function, pass Analyzer(tokenizer=function)."
            )
        if "fields" in changes:
            changes["fields"] = parse_fields(changes["fields"])
        if "metadata_boosts" in changes:
            changes["metadata_boosts"] = parse_boosts(changes["metadata_boosts"])
        if keep_vocabulary:
            analyzer = analyzer.over(self.analyzer)
        return replace(self, analyzer=analyzer, scoring=replace(self.scoring, **changes))

    def for_new_terms(self) -> "Settings":
        return replace(self, indexed=tuple(name for name, _ in self.scoring.fields), analysis=None)

    def conflict(self, stored: "Settings") -> str | None:
        """What these settings need that passages indexed under `stored` lack."""
        if not self.analyzer.indexes_like(stored.analyzer):
            return "this language or tokenizer"
        unindexed = [name for name, _ in self.scoring.fields if name not in stored.indexed]
        return f"the field {unindexed[0]!r}" if unindexed else None

    def require_terms_of(self, stored: "Settings") -> "Settings":
        if conflict := self.conflict(stored):
            raise ValueError(
                f"The passages were not indexed with {conflict}. Leave it out, or apply it with "
                "index.reindex(...) or Index(path, ..., reindex=True)."
            )
        return self

    def same_as(self, other: "Settings") -> bool:
        is_scored_alike = _comparable(self.scoring) == _comparable(other.scoring)
        return is_scored_alike and self.analyzer.same_as(other.analyzer)


def _comparable(scoring: Scoring) -> tuple[object, ...]:
    """Filters as a file writes them, which is in its own order."""
    boosts = [(to_spec(filter), factor) for filter, factor in scoring.metadata_boosts]
    return replace(scoring, metadata_boosts=()), boosts
