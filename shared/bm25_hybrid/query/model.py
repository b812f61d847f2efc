"""An analysed query: its words, and the weighted terms behind each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, cast

from ..analysis.lexer import Lexer
from ..analysis.normalize import origins
from ..analysis.numbers import Number
from ..analysis.tokenizer import Shape

Forms = tuple[tuple[int, ...], ...]

WORD = 2.0
"""The weight of a Latin word, which says about as much as two Chinese characters."""


class Evidence(IntEnum):
    """What holding a term says about a passage."""

    NONE = 0
    """的, "the": adds to the score of a hit, but does not make one."""
    WEAK = 1
    """One character of a longer word: makes a hit if some passage has strong evidence."""
    STRONG = 2


class WordClass(IntEnum):
    """How much a word says about the subject of a query, from most to least."""

    CONTENT = 0
    NAME = 1
    """Three characters or more that the dictionary does not know: 岑望舒, 泊小满."""
    LIGHT = 2
    """Keeps its weight, but is too common to make a match alone: 上, 用."""
    GRAMMAR = 3
    """Weighs little, but may be a word after all, so it can make a match."""
    FUNCTION = 4


CONTENT, NAME, LIGHT, GRAMMAR, FUNCTION = WordClass


class Term(NamedTuple):
    """A weighted term of a query."""

    key: int
    """Terms with one key have the same posting list."""
    weight: float
    evidence: Evidence
    optional: bool = False
    """A bonus: a query is no less well matched where the corpus lacks this term."""
    is_cross_word: bool = False
    """It reaches into the next word: a cross-word bigram or a phrase boost."""
    forms: Forms = ()
    """For a term that is not indexed. A passage holds it if it holds all the keys of any form."""
    spelling: str = ""
    """If set, the passage must also be seen to say this, as a word."""
    idf_floor: float | None = None

    @property
    def indexed_forms(self) -> Forms:
        """Its forms, or else its own key as the only one."""
        return self.forms or ((self.key,),)

    def weighing(self, weight: float) -> "Term":
        """The same term with another weight."""
        return Term(self.key, weight, *self[2:])


def any_form(
    forms: Sequence[tuple[int, ...]], weight: float, evidence: Evidence, optional: bool = False
) -> Term:
    """A term that a passage holds if it holds all the keys of any one form."""
    if len(forms) == len(forms[0]) == 1:
        return Term(forms[0][0], weight, evidence, optional)
    # Above every key of an indexed term.
    return Term(abs(hash(tuple(forms))) | 1 << 63, weight, evidence, optional, forms=tuple(forms))


class Lead(NamedTuple):
    """An identifier, which leads the query if few passages hold it."""

    shape: Shape
    exact: Term
    joined: Term
    needs_exact: bool
    """Its spelling alone proves nothing (URGENT, econnreset): the corpus must write it as code."""


@dataclass(slots=True, eq=False)
class Word:
    """One word of a query, with its terms. Queries share words, so one is never changed."""

    form: str
    """As analysed: folded and stemmed."""
    terms: tuple[Term, ...]
    """The first is held by the passages that hold the word whole."""
    word_class: WordClass = CONTENT
    is_literal: bool = False
    """A stop word in capitals, or the like, which counts only as it is spelt."""
    leads: tuple[Lead, ...] = ()
    units: tuple[int, ...] = ()
    """The keys of its characters or tokens; none where its neighbours are not to pair with it."""
    tokens: int = 0
    """How many of those are tokens."""

    @property
    def is_function(self) -> bool:
        """Whether it is a function word, or has the stem of one."""
        return self.word_class is FUNCTION or self.is_literal


class Reading(NamedTuple):
    """A stretch of the folded query, and other spellings of it."""

    start: int
    end: int
    spellings: Sequence[str]
    """Each is a phrase, phrases with "|" between them, or a term that "#" or "~" marks."""
    is_number: bool = False
    is_sure: bool = True
    """If not, a spelling counts only if some passage has it beside another word of the query."""
    shape: Shape = Shape.PROSE
    """What kind of identifier the spellings are, even if the typed words are none."""


@dataclass(slots=True)
class Query:
    """A parsed query. `words`, `terms` and `places` have one entry for each word."""

    text: str
    words: list[Word]
    terms: list[tuple[Term, ...]]
    """For each word: its own terms, and those that this query adds to it."""
    places: Sequence[tuple[int, int] | str]
    """Where each word stands in the folded text, or else its text."""
    synonyms: dict[int, list[tuple[str, Word]]] = field(default_factory=dict)
    """Each synonym as written and as analysed, by the number of the word."""
    covered: dict[int, int] = field(default_factory=dict)
    """A word that may stand for another, as 第264条 does for the 264 of 264条."""
    is_short: bool = False
    """It has so few content words that the others will not settle what one of them means."""
    bonuses: list[tuple[int, Term]] = field(default_factory=list)
    """Terms that give every holder the same score, each after the number of its word.

    They mark what a passage is, such as the article asked for, which its length does not change.
    """
    articles: Sequence[Number] = ()
    """The articles and sections that it names, in order."""
    dates: Sequence[Number] = ()
    word_weight: float = WORD
    """The weight of an ordinary word."""
    folded: str = ""
    lexer: Lexer | None = None
    """What reads other spellings of the query, or None under a user's own tokenizer."""
    spellings: dict[int, list[str]] = field(default_factory=dict)
    """For a word that stands for other spellings: the text of each term after its first."""

    @property
    def offsets(self) -> list[tuple[int, int]]:
        """`places`, where the built-in analysis made the query."""
        return cast("list[tuple[int, int]]", self.places)

    @property
    def read(self) -> list[int]:
        """The numbers of the words that were read in the text, and do not stand for others."""
        return sorted(set(range(len(self.words))).difference(self.covered.values()))

    def overlapping(self, start: int, end: int) -> list[int]:
        """The numbers of the words that reach into a stretch of the folded text."""
        return [n for n, (first, last) in enumerate(self.offsets) if first < end and start < last]

    def typed(self, numbers: Sequence[int]) -> list[str]:
        """These words as they were typed."""
        if not numbers:
            return []
        starts, ends = origins(self.text)
        places = (self.places[number] for number in numbers)
        return [
            place if isinstance(place, str) else self.text[starts[place[0]] : ends[place[1] - 1]]
            for place in places
        ]
