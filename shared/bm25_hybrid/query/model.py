"""An analysed query: its own words, and the weighted terms behind each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from ..analysis.tokens import Shape


class Evidence(IntEnum):
    """What holding a term says about a passage."""

    NONE = 0
    """的, "the": adds to the score of a hit, but does not make one."""
    WEAK = 1
    """One character of a longer word: makes a hit if some passage has strong evidence."""
    STRONG = 2


class Term(NamedTuple):
    key: int
    weight: float
    evidence: Evidence
    optional: bool = False
    """A bonus: a query is no less well matched where the corpus lacks this term."""
    is_bridge: bool = False
    """A pair with the next word."""


class Lead(NamedTuple):
    """An identifier, which leads the query if few passages hold it."""

    shape: Shape
    exact: int
    joined: int
    needs_exact: bool
    """Its spelling alone proves nothing (URGENT, econnreset): the corpus must write it as code."""


class Run(NamedTuple):
    """A term that is not indexed. A passage holds it if it holds all the terms of any one form."""

    key: int
    forms: tuple[tuple[int, ...], ...]
    spelling: str
    """For a word of an unspaced script, which can be checked against the text itself."""

    @classmethod
    def of(cls, forms: Sequence[tuple[int, ...]], spelling: str = "") -> "Run":
        # Above every key of an indexed term.
        return cls(
            hash(tuple(forms)) & (1 << 60) - 1 | (1 + bool(spelling)) << 60, tuple(forms), spelling
        )


@dataclass(slots=True)
class Word:
    form: str
    """As analysed: folded and stemmed."""
    terms: list[Term]
    whole: tuple[int, ...]
    """A passage holds the word when it holds all of these."""
    is_function: bool = False
    is_literal: bool = False
    """A stop word in capitals, or the like, which counts only as it is spelt."""
    covered_by: int | None = None
    """A term that may stand for it, as 第264条 does for the 264 of 264条."""
    runs: list[Run] = field(default_factory=list)
    leads: list[Lead] = field(default_factory=list)
    synonyms: list["Word"] = field(default_factory=list)
    boost: float = 1.0
    idf_floor: float | None = None
    text: str = ""
    """As typed."""
