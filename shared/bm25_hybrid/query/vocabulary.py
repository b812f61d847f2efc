"""The user's vocabulary: synonyms, dictionary words, boosts and IDF floors.

Synonyms and words come from Python values, or from files that people type. A line that could be
read in two ways is refused.
"""

import os
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..analysis.normalize import HAN
from ..text_files import read_text
from .model import Term, Word

Signature = tuple[Hashable, ...]
"""A phrase as analysed, so that its other spellings and inflections match too."""

FilePath = str | os.PathLike[str]
Synonyms = FilePath | Mapping[str, str | Iterable[str]] | Iterable[str | Iterable[str]]
WordList = FilePath | Iterable[str]

_COMMENT = re.compile(r"^#.*|\s#(?![0-9]).*")
_ARROW = re.compile(r"(?<!\\)=\s?>|→")
_MEMBER = re.compile(r'\s*"[^"]*"\s*(?=[,、;\t]|$)|(?:\\.|[^,、;\t])+')
# With no frequency before it, a tag must be short or follow Chinese: "apple pay" has none.
_ENTRY = re.compile(
    r"(.+?)(?:[\s,;]+([0-9]+)(?:[\s,;]+[a-z_]+)?|[\s,;]+[a-z]{1,2}|(?<=[^\x00-\x7f])[\s,;]+[a-z_]+)?"
)
_UNCLEAR_MEMBER = re.compile(r"=|\s->|->\s|^[\W_]+$")
_UNCLEAR_ENTRY = re.compile(rf"[,、;\t]|[{HAN}]\s|^[0-9]+\s")


class Rule(NamedTuple):
    """A query that holds one of `typed` also searches for each of `meant`."""

    typed: tuple[str, ...]
    meant: tuple[str, ...]


@dataclass(slots=True)
class Entry:
    """What the vocabulary says about one phrase."""

    synonyms: dict[Signature, str] = field(default_factory=dict)
    boost: float | None = None
    idf_floor: float | None = None


class Vocabulary:
    """The entry of every phrase that the settings name, by the phrase's signature."""

    def __init__(
        self,
        signature: Callable[[str], Signature],
        synonyms: Iterable[Rule],
        words: Iterable[str],
        boosts: Mapping[str, float],
        idf_floors: Mapping[str, float],
    ) -> None:
        self._entries: dict[Signature, Entry] = {}
        self._lengths: dict[Hashable, set[int]] = {}

        def required(phrase: str) -> Signature:
            if not (found := signature(phrase)):
                raise ValueError(f"{phrase!r} holds no letter or digit to search for. Remove it.")
            return found

        def entries(phrase: str) -> list[Entry]:
            return [self._entry(required(spelling)) for spelling in _spellings(phrase)]

        for word in words:
            # Dictionaries made for jieba list symbols too, which no query can hold.
            if found := signature(word):
                self._entry(found)
        for rule in synonyms:
            meant = {required(text): text for phrase in rule.meant for text in _spellings(phrase)}
            for phrase in rule.typed:
                for entry in entries(phrase):
                    entry.synonyms |= meant
        for phrase, boost in boosts.items():
            for entry in entries(phrase):
                entry.boost = boost
        for phrase, floor in idf_floors.items():
            for entry in entries(phrase):
                entry.idf_floor = floor

    def __bool__(self) -> bool:
        return bool(self._entries)

    def _entry(self, signature: Signature) -> Entry:
        self._lengths.setdefault(signature[0], set()).add(len(signature))
        return self._entries.setdefault(signature, Entry())

    def find(
        self, firsts: Sequence[Hashable], follows: Sequence[Hashable]
    ) -> Iterator[tuple[int, int, Entry]]:
        """Every phrase among some units as (start, stop, entry), leftmost and then longest first.

        A unit has two marks: `firsts[i]` where it begins a phrase, and `follows[i]` where it goes
        on with one, which tells 退货 from 退，货.
        """
        for start, first in enumerate(firsts):
            for length in sorted(self._lengths.get(first, ()), reverse=True):
                signature = (first, *follows[start + 1 : start + length])
                if len(signature) == length and signature in self._entries:
                    yield start, start + length, self._entries[signature]


def _lines(path: FilePath, argument: str, encoding: str | None) -> Iterator[tuple[str, str]]:
    """Each line of a file that has content, with its place for error messages."""
    try:
        text = read_text(path, encoding)
    except FileNotFoundError:
        raise FileNotFoundError(
            f"{argument}={os.fspath(path)!r} is not a file. Give a file's path, or a list."
        ) from None
    for number, line_text in enumerate(text.split("\n"), start=1):
        if content := _content(line_text):
            yield content, f"{path}, line {number}"


def _content(line: str) -> str:
    """A line without its comment and padding, and with full-width punctuation as ASCII."""
    line = unicodedata.normalize("NFKC", line).replace("\ufeff", "").replace("\u200b", "")
    # Spreadsheets pad short rows with separators.
    return _COMMENT.sub("", line.strip()).strip(" \t,;\x1a")


def _members(side: str) -> tuple[str, ...]:
    """The phrases on one side of a rule, without quotes or escapes."""
    members = (member.strip().strip('"').strip() for member in _MEMBER.findall(side))
    return tuple(re.sub(r"\\(.)", r"\1", member) for member in members if member)


def _rule(line: str, where: str) -> Rule:
    """The rule of one line in Solr's format: `AI, 人工智能` or `PTO => paid time off`."""
    sides = [_members(side) for side in _ARROW.split(line)]
    if not any(_UNCLEAR_MEMBER.search(member) for side in sides for member in side):
        if len(sides) == 1 and len(sides[0]) > 1:
            return Rule(sides[0], sides[0])
        if len(sides) == 2 and all(sides):
            return Rule(*sides)
    raise ValueError(
        f"{where}: cannot read {line!r}. Write two or more synonyms with commas between them "
        "(AI, 人工智能), or a one-way rule (PTO => paid time off)."
    )


def _strings(values: Iterable[str], argument: str) -> tuple[str, ...]:
    strings = tuple(values)
    for value in strings:
        if not isinstance(value, str) or not value.strip():
            raise ValueError(f"{argument} holds {value!r}; each entry must be a word or phrase.")
    return strings


def read_synonyms(source: Synonyms, encoding: str | None = None) -> tuple[Rule, ...]:
    """The rules in a file, a one-way mapping, or a list of groups or lines."""
    if isinstance(source, str | os.PathLike):
        return tuple(_rule(line, where) for line, where in _lines(source, "synonyms", encoding))
    if isinstance(source, Mapping):
        return tuple(
            Rule(
                _strings([typed], "synonyms"),
                _strings([meant] if isinstance(meant, str) else meant, "synonyms"),
            )
            for typed, meant in source.items()
        )
    rules = []
    for number, group in enumerate(source):
        if isinstance(group, Rule):
            rules.append(group)
        elif isinstance(group, str):
            rules.append(_rule(_content(group), f"synonyms[{number}]"))
        else:
            members = _strings(group, "synonyms")
            if len(members) < 2:
                raise ValueError(
                    f'synonyms[{number}] is {group!r}. Give two or more: ["AI", "人工智能"].'
                )
            rules.append(Rule(members, members))
    return tuple(rules)


def read_words(source: WordList, encoding: str | None = None) -> tuple[str, ...]:
    """The words in a list, or in a jieba dictionary, whose lines are such as `退货率 100 n`."""
    if not isinstance(source, str | os.PathLike):
        return _strings(source, "words")
    words = []
    for line, where in _lines(source, "words", encoding):
        entry = _ENTRY.fullmatch(line.replace('"', ""))
        if entry is None or _UNCLEAR_ENTRY.search(entry[1]):
            raise ValueError(
                f"{where}: cannot read {line!r}. Write one word on a line, then optionally "
                "a whole number and a tag (退货率 100 n)."
            )
        # In jieba's format, a frequency of 0 says that this is not a word.
        if entry[2] is None or int(entry[2]):
            words.append(entry[1])
    return tuple(words)


def _spellings(phrase: str) -> list[str]:
    """The ways to write a phrase: machine learning is also machine-learning."""
    words = phrase.split()
    if len(words) > 1 and all(word.isascii() and word.isalpha() for word in words):
        return ["-".join(words), phrase]
    return [phrase]


def tuned(terms: Sequence[Term], entries: Sequence[Entry]) -> tuple[Term, ...]:
    """The terms with the entries' boost and IDF floor. Of several, the highest value holds."""
    boost = max((entry.boost for entry in entries if entry.boost is not None), default=1.0)
    floor = max((entry.idf_floor for entry in entries if entry.idf_floor), default=None)
    if boost == 1 and floor is None:
        return tuple(terms)
    return tuple(term._replace(weight=term.weight * boost, idf_floor=floor) for term in terms)


def as_synonym(synonym: Word, typed: Word) -> Word:
    """The synonym, scaled to weigh what the typed word does, however many terms it has."""
    factor = sum(term.weight for term in typed.terms) / sum(term.weight for term in synonym.terms)
    return replace(
        synonym, terms=tuple(term.weighing(term.weight * factor) for term in synonym.terms)
    )
