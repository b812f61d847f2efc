"""An analysed query: its own words, and the weighted terms behind each."""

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
    """A word of several unspaced characters. Its postings are worked out from its pairs'."""

    key: int
    pairs: tuple[int, ...]
    spelling: str


@dataclass(slots=True)
class Word:
    form: str
    """As analysed: folded and stemmed."""
    terms: list[Term]
    whole: tuple[int, ...]
    """A passage holds the word when it holds all of these."""
    is_function: bool = False
    run: Run | None = None
    leads: list[Lead] = field(default_factory=list)
    synonyms: list["Word"] = field(default_factory=list)
    boost: float = 1.0
    idf_floor: float | None = None
    text: str = ""
    """As typed."""
