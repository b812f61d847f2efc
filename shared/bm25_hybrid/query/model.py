"""An analysed query: its own words, and the weighted terms behind each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from ..analysis.normalize import origins
from ..analysis.tokenizer import Shape


class Evidence(IntEnum):
    """What holding a term says about a passage."""

    NONE = 0
    """的, "the": adds to the score of a hit, but does not make one."""
    WEAK = 1
    """One character of a longer word: makes a hit if some passage has strong evidence."""
    STRONG = 2


class Use(IntEnum):
    CONTENT = 0
    NAME = 1
    """Three characters or more that the dictionary does not know: 岑望舒, 泊小满."""
    LIGHT = 2
    """Keeps its weight, but is too common to make a match alone: 上, 用."""
    GRAMMAR = 3
    """Weighs little, but may be a word after all, so it can make a match."""
    FUNCTION = 4


# Looking a member up on its class is slow enough to show in a query's profile.
CONTENT, NAME, LIGHT, GRAMMAR, FUNCTION = Use

Forms = tuple[tuple[int, ...], ...]


class Term(NamedTuple):
    key: int
    """Terms with one key have the same holders."""
    weight: float
    evidence: Evidence
    optional: bool = False
    """A bonus: a query is no less well matched where the corpus lacks this term."""
    is_bridge: bool = False
    """It reaches into the next word."""
    forms: Forms = ()
    """For a term that is not indexed. A passage holds it if it holds all the keys of any form."""
    spelling: str = ""
    """If set, the passage must also be seen to say this, as a word."""
    idf_floor: float | None = None

    @property
    def indexed_forms(self) -> Forms:
        """Its forms, or else its own key as the only one."""
        return self.forms or ((self.key,),)


def any_form(
    forms: Sequence[tuple[int, ...]], weight: float, evidence: Evidence, optional: bool = False
) -> Term:
    if len(forms) == len(forms[0]) == 1:
        return Term(forms[0][0], weight, evidence, optional)
    # Above every key of an indexed term.
    return Term(abs(hash(tuple(forms))) | 1 << 63, weight, evidence, optional, False, tuple(forms))


class Lead(NamedTuple):
    """An identifier, which leads the query if few passages hold it."""

    shape: Shape
    exact: Term
    joined: Term
    needs_exact: bool
    """Its spelling alone proves nothing (URGENT, econnreset): the corpus must write it as code."""


@dataclass(slots=True, eq=False)
class Word:
    """Shared between queries, so never changed once made."""

    form: str
    """As analysed: folded and stemmed."""
    terms: tuple[Term, ...]
    """The first is held by the passages that hold the word whole."""
    use: Use = Use.CONTENT
    is_literal: bool = False
    """A stop word in capitals, or the like, which counts only as it is spelt."""
    leads: tuple[Lead, ...] = ()
    units: tuple[int, ...] = ()
    """The keys of its characters or tokens; none where its neighbours are not to pair with it."""
    tokens: int = 0
    """How many of those are tokens."""

    @property
    def is_function(self) -> bool:
        return self.use >= LIGHT


@dataclass(slots=True)
class Query:
    text: str
    words: list[Word]
    terms: list[tuple[Term, ...]]
    """For each word: its own terms, and those that this query adds to it."""
    places: Sequence[tuple[int, int] | str]
    """Where each word stands in the folded text, or else its text."""
    synonyms: dict[int, list[tuple[str, Word]]] = field(default_factory=dict)
    """By the number of the word."""
    covered: dict[int, int] = field(default_factory=dict)
    """A word that may stand for another, as 第264条 does for the 264 of 264条."""
    is_short: bool = False
    """Then no other word will settle what one of them means."""

    def typed(self, numbers: Sequence[int]) -> list[str]:
        """These words as they were typed."""
        if not numbers:
            return []
        starts, ends = origins(self.text)
        places = (self.places[at] for at in numbers)
        return [
            each if isinstance(each, str) else self.text[starts[each[0]] : ends[each[1] - 1]]
            for each in places
        ]
