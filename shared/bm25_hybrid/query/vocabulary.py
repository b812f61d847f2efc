"""The business's own vocabulary: synonyms, dictionary words, boosts and IDF floors."""

import os
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from ..analysis.normalize import HAN
from .model import Term, Word

# Find known phrases in a sequence of units.

T = TypeVar("T")

Signature = tuple[Hashable, ...]


class Phrases(Generic[T]):
    """Maps phrases to values.

    A unit has two marks: `firsts[i]` where it begins a phrase, and `follows[i]` where it goes on
    with one, which tells 退货 from 退，货.
    """

    def __init__(self) -> None:
        self.values: dict[Signature, T] = {}
        self._lengths: dict[Hashable, set[int]] = {}

    def __bool__(self) -> bool:
        return bool(self.values)

    def setdefault(self, signature: Signature, value: T) -> T:
        self._lengths.setdefault(signature[0], set()).add(len(signature))
        return self.values.setdefault(signature, value)

    def find(
        self, firsts: Sequence[Hashable], follows: Sequence[Hashable]
    ) -> Iterator[tuple[int, int, T]]:
        """Every occurrence as (start, stop, value): leftmost first, then longest first."""
        for start, first in enumerate(firsts):
            for length in sorted(self._lengths.get(first, ()), reverse=True):
                signature = (first, *follows[start + 1 : start + length])
                if len(signature) == length and signature in self.values:
                    yield start, start + length, self.values[signature]


# Read synonyms and user dictionaries, from Python values or from files that people type.

FilePath = str | os.PathLike[str]
Synonyms = FilePath | Mapping[str, str | Iterable[str]] | Iterable[str | Iterable[str]]
Words = FilePath | Iterable[str]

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


def _lines(path: FilePath, argument: str) -> Iterator[tuple[str, str]]:
    """Each line with content, and where it is."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise FileNotFoundError(
            f"{argument}={os.fspath(path)!r} is not a file. Give a file's path, or a list."
        ) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: not UTF-8. Save the file as UTF-8.") from None
    for number, line_text in enumerate(text.split("\n"), start=1):
        if "\0" in line_text:
            raise ValueError(f"{path}, line {number}: not UTF-8. Save the file as UTF-8.")
        if content := _content(line_text):
            yield content, f"{path}, line {number}"


def _content(line: str) -> str:
    line = unicodedata.normalize("NFKC", line).replace("\ufeff", "").replace("\u200b", "")
    # Spreadsheets pad short rows with separators.
    return _COMMENT.sub("", line.strip()).strip(" \t,;\x1a")


def _members(side: str) -> tuple[str, ...]:
    members = (member.strip().strip('"').strip() for member in _MEMBER.findall(side))
    return tuple(re.sub(r"\\(.)", r"\1", member) for member in members if member)


def _rule(line: str, where: str) -> Rule:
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


def read_synonyms(source: Synonyms) -> tuple[Rule, ...]:
    if isinstance(source, str | os.PathLike):
        return tuple(_rule(line, where) for line, where in _lines(source, "synonyms"))
    if isinstance(source, Mapping):
        return tuple(
            Rule(
                _strings([typed], "synonyms"),
                _strings([meant] if isinstance(meant, str) else meant, "synonyms"),
            )
            for typed, meant in source.items()
        )
    rules = []
    for at, group in enumerate(source):
        if isinstance(group, Rule):
            rules.append(group)
        elif isinstance(group, str):
            rules.append(_rule(_content(group), f"synonyms[{at}]"))
        else:
            members = _strings(group, "synonyms")
            if len(members) < 2:
                raise ValueError(
                    f'synonyms[{at}] is {group!r}. Give two or more: ["AI", "人工智能"].'
                )
            rules.append(Rule(members, members))
    return tuple(rules)


def read_words(source: Words) -> tuple[str, ...]:
    """A jieba dictionary has a word on each line, then optionally a frequency and a tag."""
    if not isinstance(source, str | os.PathLike):
        return _strings(source, "words")
    words = []
    for line, where in _lines(source, "words"):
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


@dataclass(slots=True)
class Entry:
    """What the vocabulary says about one phrase."""

    synonyms: dict[Signature, str] = field(default_factory=dict)
    boost: float | None = None
    idf_floor: float | None = None


class Vocabulary:
    def __init__(
        self,
        signature: Callable[[str], Signature],
        synonyms: Iterable[Rule],
        words: Iterable[str],
        boosts: Mapping[str, float],
        idf_floors: Mapping[str, float],
    ) -> None:
        self.phrases: Phrases[Entry] = Phrases()

        def required(phrase: str) -> Signature:
            if not (found := signature(phrase)):
                raise ValueError(f"{phrase!r} holds no letter or digit to search for. Remove it.")
            return found

        def entries(phrase: str) -> list[Entry]:
            return [self.phrases.setdefault(required(each), Entry()) for each in _spellings(phrase)]

        for word in words:
            # Dictionaries made for jieba list symbols too, which no query can hold.
            if found := signature(word):
                self.phrases.setdefault(found, Entry())
        for rule in synonyms:
            meant = {required(each): each for phrase in rule.meant for each in _spellings(phrase)}
            for phrase in rule.typed:
                for entry in entries(phrase):
                    entry.synonyms |= meant
        for phrase, boost in boosts.items():
            for entry in entries(phrase):
                entry.boost = boost
        for phrase, floor in idf_floors.items():
            for entry in entries(phrase):
                entry.idf_floor = floor


def _spellings(phrase: str) -> list[str]:
    """Machine learning is also written machine-learning."""
    words = phrase.split()
    if len(words) > 1 and all(word.isascii() and word.isalpha() for word in words):
        return ["-".join(words), phrase]
    return [phrase]


def tuned(terms: Sequence[Term], entries: Sequence[Entry]) -> tuple[Term, ...]:
    """Apply the entries that touch a word. Where phrases overlap, the highest value holds."""
    boost = max((each.boost for each in entries if each.boost is not None), default=1.0)
    floor = max((each.idf_floor for each in entries if each.idf_floor), default=None)
    if boost == 1 and floor is None:
        return tuple(terms)
    return tuple(term._replace(weight=term.weight * boost, idf_floor=floor) for term in terms)


def as_synonym(synonym: Word, typed: Word) -> Word:
    """It weighs what the typed word does, however many terms it has."""
    factor = _weight(typed) / _weight(synonym)
    return replace(
        synonym, terms=tuple(each._replace(weight=each.weight * factor) for each in synonym.terms)
    )


def _weight(word: Word) -> float:
    return sum(term.weight for term in word.terms)
