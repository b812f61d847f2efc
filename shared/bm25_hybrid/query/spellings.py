"""The other ways in which a passage may write what a query says.

    March 5, 2024    2024-03-05, 20240305, 5 Mar 2024        125万    1250000, 1.25 million
    Q3               第三季度, third quarter                  3号楼    三号楼
    power bank       powerbank                               colour   color

They come from the query alone, so no index grows for them. `keyword/loosening.py` keeps those that
the corpus holds. To add a kind, write a function that yields `Reading`s, and list it in `readings`.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from ..analysis.numbers import MEASURES, NUMERALS, NumberKind, find_numbers, value_of
from ..analysis.tokenizer import Shape, is_word
from .model import CONTENT, NAME, Query
from .word_lists import is_english, regional

_MONTHS = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
]
_MONTH_NUMBERS = {month[:3]: number for number, month in enumerate(_MONTHS, start=1)}
_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in _MONTHS) + "|Sept"
_DAY = r"([0-3]?[0-9])(?:st|nd|rd|th)?"
_YEAR = r"(?:19|20)[0-9]{2}"
_DATE = re.compile(
    rf"(?<![A-Za-z0-9.-])(?:(?:{_DAY}(?: of |[ -]))?({_MONTH})\.?(?: {_DAY})?(?:,?[ -]({_YEAR}))?"
    rf"|({_YEAR})([01][0-9])([0-3][0-9]))(?![A-Za-z0-9-])",
    re.IGNORECASE,
)
_ORDINALS = ("first", "second", "third", "fourth")
_PERIODS = [
    *(
        (f"Q{n}", f"{'一二三四'[n - 1]}季度", f"{n}季度", f"{word} quarter", f"{n}{ending} quarter")
        for n, word, ending in zip((1, 2, 3, 4), _ORDINALS, ("st", "nd", "rd", "th"), strict=True)
    ),
    ("H1", "上半年", "first half"),
    ("H2", "下半年", "second half"),
]
_PERIOD_OF = {name.lower(): period for period in _PERIODS for name in period}
_PERIOD = re.compile(
    rf"(?<![A-Za-z0-9])(?:({_YEAR})-?)?第?({'|'.join(_PERIOD_OF)})(?![A-Za-z0-9])", re.IGNORECASE
)
_SCALES = {"万": 4, "亿": 8, "千": 3, "百万": 6, "千万": 7, "万亿": 12}
_SCALES |= {" thousand": 3, " million": 6, " billion": 9, " trillion": 12, "k": 3, "M": 6, "bn": 9}
_UNITS = [
    names.split()
    for names in """
    kg 公斤 千克 kilogram|g 克 gram|mg 毫克 milligram|t 吨 tonne|km 公里 千米 kilometre kilometer
    |m 米 metre meter|cm 厘米 公分|mm 毫米|L 升 litre liter|ml 毫升|W 瓦 watt|kW 千瓦|GB gigabyte
    """.split("|")  # noqa: SIM905
]
_UNIT_OF = {name.lower(): names for names in _UNITS for name in names}
_QUANTITY = re.compile(
    rf"(?<![A-Za-z0-9.,-])(?:([0-9]{{1,3}}(?:,[0-9]{{3}}){{1,5}}|[0-9]{{1,15}}(?:\.[0-9]{{1,6}})?)"
    rf"(?: ?({'|'.join(scale.strip() for scale in sorted(_SCALES, key=len, reverse=True))})"
    rf"(?![A-Za-z克米瓦]))?|({NUMERALS}))(?![0-9]|[.,-][0-9])"
    rf"(?: ?((?i:{'|'.join(sorted(_UNIT_OF, key=len, reverse=True))}))s?(?![A-Za-z])|(?![A-Za-z]))"
)
_LETTERS_AND_DIGITS = re.compile(r"([A-Za-z]+)([0-9]+)|([0-9]+)([A-Za-z]+)")
# LaTeX writes α as \alpha.
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_GREEK |= {name: letter for letter, name in _GREEK.items()}
_LONGEST_JOINED = 20
_PARTICLES = frozenset(("in", "on", "up", "out", "off", "over"))


class Reading(NamedTuple):
    """A stretch of the folded query, and other spellings of it."""

    start: int
    end: int
    spellings: Sequence[str]
    """Each is a phrase, phrases with "|" between them, or a term that "#" or "~" marks."""
    is_number: bool = False
    shape: Shape = Shape.PROSE
    """What kind of identifier the spellings are, even if the typed words are none."""


def readings(query: Query) -> Iterator[Reading]:
    """The other spellings of a query's parts. Of two that overlap, the first is the better."""
    yield from _dates(query.folded)
    yield from _periods(query.folded)
    yield from _quantities(query)
    yield from _joined(query)
    for word, place in zip(query.words, query.offsets, strict=True):
        if word.word_class <= NAME and (spellings := _of_word(query.folded[slice(*place)])):
            yield Reading(*place, spellings)


def _dates(folded: str) -> Iterator[Reading]:
    for number in find_numbers(folded):
        if number.kind is NumberKind.DATE:
            fields = (int(part or 0) for part in f"{number.terms[0][1:]}-".split("-")[:3])
            yield Reading(number.start, number.end, _date(*fields), is_number=True)
    for match in _DATE.finditer(folded):
        before, name, after, year, *compact = match.groups("")
        written = year or 0, _MONTH_NUMBERS.get(name[:3].title(), 0), before or after or 0
        yield Reading(*match.span(), _date(*map(int, written if name else compact)), True)


def _date(year: int, month: int, day: int) -> list[str]:
    """The spellings of a date, of which the year or the day may be 0 for unknown."""
    if not ((year or day) and 1 <= month <= 12 and day <= 31):
        return []
    names = [_MONTHS[month - 1], _MONTHS[month - 1][:3], *["Sept"] * (month == 9)]
    if not day:
        return [f"{year}年{month}月", *(f"{name} {year}" for name in names)]
    ordinal = f"{day}{'th' if 10 < day < 20 else {1: 'st', 2: 'nd', 3: 'rd'}.get(day % 10, 'th')}"
    written = [
        spelling
        for name in names
        for number in (day, f"{day:02}", ordinal)
        for spelling in (f"{name} {number}", f"{number} {name}", f"{number} of {name}")
    ]
    if not year:
        return [f"{month}月{day}日", *written]
    whole = [f"{year}-{month:02}-{day:02}", f"{year}{month:02}{day:02}"]
    whole += [f"{number}-{names[1]}-{year}" for number in (day, f"{day:02}")]
    return whole + [f"{spelling}|{year}" for spelling in written]


def _periods(folded: str) -> Iterator[Reading]:
    for match in _PERIOD.finditer(folded):
        year = f"|{match[1]}" if match[1] else ""
        yield Reading(*match.span(), [name + year for name in _PERIOD_OF[match[2].lower()]], True)


def _quantities(query: Query) -> Iterator[Reading]:
    folded = query.folded
    for match in _QUANTITY.finditer(folded):
        (start, end), (digits, scale, numerals, unit) = match.span(), match.groups()
        power = _SCALES.get(scale) or _SCALES.get(f" {scale}", 0)
        value = Decimal(digits.replace(",", "") if digits else value_of(numerals)).scaleb(power)
        number, measure = _plain(value), folded[end : end + 1]
        if measure == "条" or re.fullmatch(_YEAR, match[0]):  # Articles and years are no amounts.
            continue
        if value >= 1000:
            scaled = {name: _plain(value.scaleb(-power)) for name, power in _SCALES.items()}
            amounts = [number, f"#{number}"] + [
                count + name
                for name, count in scaled.items()
                if re.fullmatch(r"[1-9]\d{0,4}(\.\d{1,4})?", count)
            ]
            yield Reading(start, end, amounts, is_number=True)
        elif unit:
            numbers = [number, number + ("0" if "." in number else ".0")]
            spelled = [
                f"{n}{gap}{name}"
                for n in numbers
                for name in _UNIT_OF[unit.lower()]
                for gap in ("", " ")
            ]
            yield Reading(start, end, spelled, is_number=True)
        # 一个 and 一些 are grammar, and 三星 is a name: the measure must end a word or follow one.
        elif measure and measure in MEASURES and (digits or value > 1 or measure != "个"):
            last = max(
                (stop for first, stop in query.offsets if first <= end < stop), default=end + 1
            )
            rest = folded[end:last]
            in_numerals = f"#{number}{measure}" + (f"|{rest}" if rest[1:] else "")
            yield Reading(start, last, [number + rest, in_numerals], is_number=True)


def _plain(value: Decimal) -> str:
    return f"{value.normalize():f}"


def _joined(query: Query) -> Iterator[Reading]:
    """Neighbours written as one: power bank, log in, Mate 60."""
    placed = zip(query.words, query.offsets, strict=True)
    for (left, (start, middle)), (right, (after, end)) in pairwise(placed):
        first, second = query.folded[start:middle], query.folded[after:end]
        is_part = (right.word_class is CONTENT and right.tokens) or second.lower() in _PARTICLES
        if (
            left.tokens
            and left.word_class is CONTENT
            and is_part
            and query.folded[middle:after] == " "
        ):
            together = first + second
            if together.isalnum() and not (first[-1].isdigit() and second[0].isdigit()):
                yield Reading(start, end, [together.lower()])


def _of_word(text: str) -> Sequence[str]:
    if not text.isalpha():
        parts = _LETTERS_AND_DIGITS.fullmatch(text)
        return [" ".join(filter(None, parts.groups()))] if parts else ()
    if text in _GREEK:
        return [_GREEK[text]]
    is_plain = text.isascii() and is_word(text) and len(text) <= _LONGEST_JOINED
    return _of_english(text.lower()) if is_plain else regional(text)


@lru_cache(maxsize=4096)
def _of_english(word: str) -> list[str]:
    """A word's other spelling, and the two words that it may be made of."""
    return regional(word) + [
        f"{word[:cut]} {word[cut:]}"
        for cut in range(3, len(word) - 1)
        if (word[cut:] in _PARTICLES or is_english(word[cut:])) and is_english(word[:cut])
    ]
