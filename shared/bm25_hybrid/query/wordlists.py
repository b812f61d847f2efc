"""Read synonyms and user dictionaries, from Python values or from files that people type."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..analysis.scripts import HAN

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
