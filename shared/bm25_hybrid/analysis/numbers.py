"""Give numbers with several spellings one more term, the same for all of them.

    第二十三条, 第 23 条          第23条
    2024年3月12日, 2024-03-12    2024-03-12, with 2024-03, -03-12 and 2024
    百分之三十                    30%

To add a format, write its pattern and a function from the pattern's groups to terms, and list them
as a `Notation` in `CHINESE_NOTATIONS` or `ASCII_NOTATIONS`. Passages then give new terms, so raise
`ANALYSIS_VERSION` too.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import chain, starmap
from typing import NamedTuple

import numpy as np

from .normalize import HAN
from .terms import Keys, Places, sizes_of, word_keys

_SPELLINGS = "0零〇 1一壹 2二贰两 3三叁 4四肆 5五伍 6六陆 7七柒 8八捌 9九玖"
_DIGITS = {char: int(chars[0]) for chars in _SPELLINGS.split() for char in chars}
_UNITS = {"十": 10, "拾": 10, "百": 100, "佰": 100, "千": 1000, "仟": 1000}
_NUMERAL = "[" + "".join(char for char in _DIGITS | _UNITS if not char.isascii()) + "]"
_HAS_NUMERAL = re.compile(f"[0-9{_NUMERAL[1:]}")
# OCR and line wraps put spaces anywhere.
_GAP = r"\s{0,3}"
_NUMBER = rf"[0-9]{{1,6}}|(?:{_NUMERAL}{_GAP}){{1,9}}"
_SMALL = rf"[0-9]{{1,2}}|{_NUMERAL}{{1,3}}"

# An article that was inserted later is numbered after its neighbour: 第133条之一.
_INSERTED = rf"(?:之({_SMALL}))?"
NUMERALS = rf"{_NUMERAL}[{_NUMERAL[1:-1]}万亿]{{0,20}}+"
MEASURES = "号期年月天日周层楼级次届倍人名位岁元块件台套批版类等个种份家栋室轮项小分秒折成"
"""The first characters of the words that most often follow a number."""
_QUANTITY = re.compile(
    rf"({NUMERALS})(?:(?=([{MEASURES}]))|(?<={_NUMERAL}[百千万亿佰仟])|(?<=[百千万亿佰仟]{_NUMERAL}))"
)
ARTICLE = re.compile(rf"第{_GAP}({_NUMBER}){_GAP}([编章节条款项]){_INSERTED}")
# No noun or measure word follows: 刑法264条 and 民法典1079, but not 5条建议 or 罚款500元.
_UNCOUNTED = re.compile(r"[\s|，?的是怎规内说讲]|$")
_BARE_ARTICLE = re.compile(
    rf"(?<![0-9.])({_NUMBER}){_GAP}条{_INSERTED}"
    rf"|(?<=[{HAN}|)])\s?([0-9]{{1,4}})(?={_UNCOUNTED.pattern})"
)
# Folding has made "|" of 、.
_TO, _AND = rf"{_GAP}[-~至到]{_GAP}", rf"{_GAP}[|,，和及与]{_GAP}"
_ARTICLE_LIST = re.compile(
    rf"(?<![0-9.])(?:第{_GAP})?((?:{_NUMBER})(?:(?:条?{_TO}|{_AND})第?(?:{_NUMBER})){{1,9}}){_GAP}条"
)
_LISTED = re.compile(rf"({_TO})?第?({_NUMBER})")
_MOST_LISTED = 20
# Past this many characters, a query is a pasted text, which spells its numbers in full.
_LONGEST_GUESSED = 300
_WRITTEN_DATE = re.compile(
    rf"(?<![0-9])(?:([0-9]{{4}}|{_NUMERAL}{{4}}){_GAP}年{_GAP})?"
    rf"({_SMALL}){_GAP}月(?:{_GAP}({_SMALL}){_GAP}[日号])?"
)
_LONGEST_BEFORE_MONTH = 17
_NUMERIC_DATE = re.compile(
    r"([12](?<![0-9.].)[0-9]{3})(?:([-/.])([0-9]{1,2})\2([0-9]{1,2})|[-/]([01][0-9]))(?!\.?[0-9])"
)
_PERCENTAGE = re.compile(rf"百分之({_NUMBER})(?:[点.]([0-9]{{1,6}}|{_NUMERAL}{{1,6}}))?")
_WIDE_GROUP = re.compile("，(?<=[0-9]，)[0-9]{3}")
_WIDE_GROUPED = re.compile(
    r"([1-9](?<![0-9.].)[0-9]{0,2}(?:，[0-9]{3}){1,6}(?![0-9])(?:\.[0-9]+)?)"
)

Terms = tuple[str, ...]


class NumberKind(Enum):
    """What a number is, which decides its weight in a query."""

    ARTICLE = auto()
    DATE = auto()
    PERCENTAGE = auto()
    QUANTITY = auto()
    """A number in Chinese numerals. A query finds it through `query/quantities.py`."""
    GUESS = auto()
    """One reading of text that has others, so its own terms count too."""
    LIST = auto()
    """Articles as only a query spells them. Any one of them answers it."""


OVERLAID = (NumberKind.GUESS, NumberKind.LIST)
"""The kinds that add to a query's words, and do not replace them."""


class Number(NamedTuple):
    """A number found in folded text, with its offsets."""

    start: int
    end: int
    kind: NumberKind
    terms: Terms
    """The whole first, then its parts; or each member of a guess or list."""


class Notation(NamedTuple):
    """One way to write a number."""

    kind: NumberKind
    find: Callable[[str], Iterable[re.Match[str]]]
    read: Callable[..., Terms]
    """The terms of a match's groups, or none if it is no number after all, such as month 13."""


@lru_cache(maxsize=4096)
def value_of(numeral: str) -> int:
    """The value of a numeral: 一百零八, 一〇八 and 108 are all 108."""
    for scale, size in (("亿", 10**8), ("万", 10**4)):
        if scale in numeral:
            high, low = numeral.split(scale, 1)
            # 三万六 is 36,000.
            low_value = _DIGITS[low] * size // 10 if low in _DIGITS else value_of(low)
            return value_of(high) * size + low_value
    total = digits = 0
    for char in numeral:
        if char in _UNITS:
            total += (digits or 1) * _UNITS[char]
            digits = 0
        elif char in _DIGITS:
            digits = digits * 10 + _DIGITS[char]
    # 两千五 is 2,500.
    return total + digits * (100 if numeral[-2:-1] == "千" else 1)


@lru_cache(maxsize=1024)
def _quantity_terms(numerals: str, measure: str) -> Terms:
    """The term of an amount, or of a small count with its measure word: #36000, #3号."""
    value = value_of(numerals)
    return (f"#{value}",) if value >= 1000 else (f"#{value}{measure}",) if measure else ()


def _date_terms(*fields: str | None) -> Terms:
    """The terms of a year, month and day, of which the year or the day may be missing."""
    year, month, day = (value_of(field) if field else 0 for field in fields)
    if not 1 <= month <= 12 or day > 31:
        return ()
    terms = []
    if year and day:
        terms.append(f"{year}-{month:02}-{day:02}")
    if year:
        terms.append(f"{year}-{month:02}")
    if day:
        terms.append(f"-{month:02}-{day:02}")
    # "#" keeps these apart from identifiers; the year is an ordinary number.
    return (*("#" + term for term in terms), *([str(year)] if year else []))


def _numeric_date_terms(year: str, _: str, month: str, day: str, last_month: str) -> Terms:
    return _date_terms(year, month or last_month, day)


@lru_cache(maxsize=4096)
def article_terms(numeral: str, unit: str = "条", inserted: str | None = None) -> Terms:
    """The terms of an article's number. An inserted article also has its neighbour's."""
    term = f"第{value_of(numeral)}{unit}"
    return (f"{term}之{value_of(inserted)}", term) if inserted else (term,)


def _percentage_terms(whole: str, decimals: str | None) -> Terms:
    digits = "".join(str(_DIGITS.get(char, "")) for char in decimals or "")
    return (f"{value_of(whole)}.{digits}".rstrip(".") + "%",)


def _written_dates(text: str) -> Iterator[re.Match[str]]:
    """Dates such as 2024年3月12日. Searching only around each 月 is many times faster."""
    done, month = 0, text.find("月")
    while month >= 0:
        match = _WRITTEN_DATE.search(text, max(done, month - _LONGEST_BEFORE_MONTH), month + 11)
        if match and match.start() < month:
            yield match
            done = match.end()
        month = text.find("月", month + 1)


def _wide_grouped(text: str) -> Iterable[re.Match[str]]:
    """Numbers grouped with full-width commas: 1，250，000."""
    return _WIDE_GROUPED.finditer(text) if _WIDE_GROUP.search(text) else ()


# A batch looks for these one chunk at a time. So they must hold no space and no `_BREAK` character
# of batch.py, and must have no punctuation at either end. A new one raises `ANALYSIS_VERSION`.
ASCII_NOTATIONS = (Notation(NumberKind.DATE, _NUMERIC_DATE.finditer, _numeric_date_terms),)
CHINESE_NOTATIONS = (
    Notation(NumberKind.ARTICLE, ARTICLE.finditer, article_terms),
    Notation(NumberKind.DATE, _written_dates, _date_terms),
    Notation(NumberKind.PERCENTAGE, _PERCENTAGE.finditer, _percentage_terms),
    Notation(NumberKind.QUANTITY, _QUANTITY.finditer, _quantity_terms),
    Notation(NumberKind.GUESS, _wide_grouped, lambda number: (number.replace("，", ""),)),
)
_NOTATIONS = ASCII_NOTATIONS + CHINESE_NOTATIONS


def find_numbers(text: str) -> list[Number]:
    """The article numbers, dates and percentages of folded text."""
    return [
        Number(match.start(), match.start() + len(match[0].rstrip()), kind, terms)
        for kind, find, read in (_NOTATIONS if _HAS_NUMERAL.search(text) else ())
        for match in find(text)
        if (terms := read(*match.groups()))
    ]


def number_keys(text: str, notations: Iterable[Notation]) -> tuple[Keys, Places]:
    """The keys of the terms that `find_numbers` gives, and for each where its number starts."""
    starts: list[int] = []
    terms: list[Terms] = []
    for _, find, read in notations:
        matches = list(find(text))
        starts += map(re.Match.start, matches)
        terms += starmap(read, map(re.Match.groups, matches))
    keys = word_keys(list(chain.from_iterable(terms)))
    return keys, np.array(starts, np.intp).repeat(sizes_of(terms))


def guess_articles(query: str) -> Iterator[Number]:
    """The articles that a query names as no passage would: 第36-38条, 刑法264条, 民法典1079."""
    query = query[:_LONGEST_GUESSED]
    if not _HAS_NUMERAL.search(query):
        return
    taken = [match.span() for match in ARTICLE.finditer(query)]
    for match in _ARTICLE_LIST.finditer(query) if "条" in query else ():
        listed: list[int] = []
        for to, numeral in _LISTED.findall(match[1]):
            last = value_of(numeral)
            listed += range(listed[-1] + 1, last + 1)[:_MOST_LISTED] if to and listed else [last]
        terms = tuple(article_terms(str(number))[0] for number in listed[:_MOST_LISTED])
        taken.append(match.span())
        yield Number(*match.span(), _kind(match), terms)
    for match in _BARE_ARTICLE.finditer(query):
        numeral, (start, end) = match[1] or match[3], match.span(3 if match[3] else 0)
        # 一条 and 三条 nearly always count things.
        is_count = not numeral.isdigit() and value_of(numeral) < 10
        if not is_count and not any(first < end and start < last for first, last in taken):
            yield Number(start, end, _kind(match), article_terms(numeral, "条", match[2])[:1])


def _kind(match: re.Match[str]) -> NumberKind:
    """Whether a match of a query surely names articles, or only may."""
    is_uncounted = "条" in match[0] and _UNCOUNTED.match(match.string, match.end())
    return NumberKind.LIST if is_uncounted or match[0].startswith("第") else NumberKind.GUESS
