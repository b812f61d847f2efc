"""Weights that depend on the query."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from .. import checks

Rule = Callable[[str], float]
Weight = float | Rule

# Text is folded first, so full-width forms count.
_IDENTIFIER = re.compile(
    r"""
      \d                                          # E03, v4.2, 第23条, 2024
    | 第\s?[零〇一二两兩三四五六七八九十百千]+\s?[条條款章节節项項编編号號]
    | [A-Z]{5}                                    # ECONNRESET, but not DNA
    | [A-Za-z]_+[A-Za-z]                          # max_pool_size
    | [a-z]{2}[A-Z][A-Za-z]                       # getUserById, but not McDonald or iPhone
    | [A-Za-z]{2}(?:\.|::|->)[A-Za-z]{2}          # os.path, std::vector
    | [A-Za-z]\(\) | (?<![A-Za-z-])--[a-z]{2}     # close(), --force
    | (?<![A-Za-z])/[A-Za-z]+/[A-Za-z]            # /oauth/token, but not and/or
    """,
    re.VERBOSE,
)


def has_identifier(query: str) -> bool:
    """Whether the query holds a code, a number, an article number or an API name."""
    return _IDENTIFIER.search(unicodedata.normalize("NFKC", query)) is not None


@dataclass(frozen=True, slots=True)
class ByIdentifier:
    """A `vector_weight` that by default uses BM25 only where the query holds an identifier."""

    present: float = 0.3
    """The vector weight for a query with a code, a number or an API name."""
    absent: float = 1.0

    def __post_init__(self) -> None:
        checks.number("present", self.present, most=1)
        checks.number("absent", self.absent, most=1)

    def __call__(self, query: str) -> float:
        return self.present if has_identifier(query) else self.absent


@dataclass(frozen=True, slots=True)
class Complement:
    """The other side's weight, where one is a rule."""

    rule: Rule

    def __call__(self, query: str) -> float:
        return 1 - self.rule(query)
