"""Words, numbers and identifiers of the spaced scripts, each indexed whole and by part.

    Batteries        batteri
    1,250,000        1250000
    max_pool_size    =max_pool_size  maxpools  max pool size  maxpool pools
    v4.2.11          =v4.2.11  v4.2.11  v 4.2.11  ~4.2

"=" marks the spelling as written, "~" the start of a version or hash.
"""

import re
import unicodedata
from enum import Enum, IntEnum, auto
from itertools import pairwise
from typing import NamedTuple

from .scripts import UNSPACED
from .stemming import Stemming

# Longer words are kept whole and unanalysed, so that time stays linear in the input.
_LONGEST_WORD = 200
SHORT_HASH = 7

_WORD = rf"[^\x00-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x7f，{UNSPACED}]"
_SUFFIX = r"(?:\+\+|(?<=[A-Za-z])(?<![A-Za-z0-9].)#(?![A-Za-z])|(?<=[0-9]) ?%)?"
_WRAP = r"-[ \t]{0,8}[\r\n]\s{0,80}"
_JOINER = rf"(?:{_WRAP}|://|:\\|::|->|\\\\|[-./\\:@'&+]|(?<=[0-9]),(?=[0-9]{{3}}(?![0-9]))|(?<=,[0-9]{{3}}),(?=[0-9]))"
_DOT = rf"(?:\.(?<!{_WORD}\.)(?<![.)\]]\.)(?=[A-Za-z]))?"
TOKEN = re.compile(rf"({_DOT}{_WORD}+{_SUFFIX}(?:{_JOINER}{_WORD}+{_SUFFIX}){{0,40}})")

_GROUPED = re.compile(r"(?<![0-9.])(?<![0-9],)[1-9][0-9]{0,2}(?:,[0-9]{3})+(?!,?[0-9])")
# Loosest joint first: a path falls into names, a name into dotted parts, and so on.
_JOINTS = [
    re.compile(r"->|[/\\:@&,]+|(?<!\+)\+(?![+/]|$)"),
    re.compile(r"(?<![0-9])\.|\.(?![0-9])"),
    re.compile(r"-"),
]
_ATOM = re.compile(r"[^-./\\:@'&+,_>]+(?:(?<=[0-9])\.(?=[0-9])[^-./\\:@'&+,_>]+)*(?:\+\+)?")
_NUMBER = r"[0-9]+(?:\.[0-9]+)*%?"
_CAMEL_PART = re.compile(
    rf"{_NUMBER}|(?<![A-Za-z])[A-Za-z](?:\+\+|#)|[A-Z]{{2,}}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
)
_PART = re.compile(rf"{_NUMBER}|[^0-9+#]+")
_HASH = re.compile(rf"(?=.*[0-9])(?=.*[a-fA-F])[0-9a-fA-F]{{{SHORT_HASH},}}")
_BETWEEN_DIGITS = re.compile(r" (?<=[0-9] )(?=[0-9])")
_SWITCH = re.compile(r"[A-Za-z][0-9]+(?=[A-Za-z])")
_PLAIN = r"(?:[0-9.]{1,4}%?|[A-Z]?[^-/&'A-Z0-9._\\:@+#]+|[A-Z])"
_PROSE = re.compile(
    rf"{_PLAIN}(?:[-/&']{_PLAIN})*|[0-9.]{{1,4}}[A-Za-z]{{1,3}}|(?:[A-Za-z]\.)+[A-Za-z]"
    r"|[0-9]+(?:\.[0-9]+)?%?"
)
# ECONNRESET, INV-20240312-8831, E42, NullPointerException
_CODE = re.compile(
    r"[A-Z]{5,}|[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+|(?=.*[0-9]{3})[A-Za-z0-9_-]+|[A-Z]{1,2}-?[0-9]{2}"
    r"|[A-Z]\w+(?:Error|Exception)"
)
# max_pool_size, cart.items, v4.2.11, getUserById
_NAME = re.compile(
    r"[_@\\]|::|://|/.+/|\w\w\.\w|\.[0-9]+\.|v[0-9]+\.|[a-z]{2}[A-Z][a-z]{2}|^[a-z]{3,}[A-Z]\w"
)


class Role(Enum):
    EXACT = auto()
    """Spelt as written, case apart."""
    JOINED = auto()
    """Its parts run together, so that e-mail finds email and getUser finds get_user."""
    INNER = auto()
    """A stretch inside a longer identifier."""
    PREFIX = auto()


class Shape(IntEnum):
    """How strongly a token's spelling says that it names one thing."""

    PROSE = 0
    LABEL = 1
    """GPT-4o, DNA, C++: one unit, but what it names has other names too."""
    NAME = 2
    CODE = 3


class Identifier(NamedTuple):
    text: str
    shape: Shape
    exact: str
    joined: str


class Token(NamedTuple):
    head: str
    """The one term that stands for the token in pairs."""
    parts: list[tuple[str, tuple[str, ...]]]
    """Each part as written, with its stems."""
    pairs: list[str]
    """Each two neighbouring parts, joined."""
    others: dict[str, Role]
    identifiers: list[Identifier]
    """The token itself, then the names that a path or dotted name holds."""

    def terms(self) -> list[str]:
        stems = [stem for _, stems in self.parts for stem in stems]
        return stems + [term for term in self.others if term not in stems]


def _parts(text: str) -> list[str]:
    if text.isalpha() and text.islower():
        return [text]
    parts: list[str] = []
    for atom in _ATOM.findall(text):
        # The letters and digits of a hash or key mean nothing apart.
        if (atom.isalpha() and (atom.islower() or atom.isupper())) or (
            len(atom) > _LONGEST_WORD
            or (_HASH.fullmatch(atom) and not atom[1:].isdigit())
            or len(_SWITCH.findall(atom)) > 2
        ):
            parts.append(atom)
        else:
            parts += (_CAMEL_PART if atom.isascii() else _PART).findall(atom)
    return parts


def _join(parts: list[str], stemming: Stemming) -> str:
    # Digits stay apart, or 1-23 would be 12-3.
    joined = _BETWEEN_DIGITS.sub("-", " ".join(parts)).replace(" ", "")
    return _stems(joined, stemming)[0]


def _stems(word: str, stemming: Stemming) -> tuple[str, ...]:
    return (word.casefold(),) if len(word) > _LONGEST_WORD else stemming.stems(word)


def _exact(text: str) -> str:
    text = text.casefold()
    return "=" + (text if len(text) > _LONGEST_WORD else unicodedata.normalize("NFC", text))


def _shape(text: str) -> Shape:
    if len(text) > 2 * _LONGEST_WORD:
        return Shape.NAME
    if text.isdigit():
        # 58204 may be a ticket, but 10000 is an amount.
        return Shape.NAME if len(text) > 4 and not text.endswith("00") else Shape.PROSE
    if _PROSE.fullmatch(text):
        return Shape.NAME if text.count("/") > 2 else Shape.PROSE
    if _CODE.fullmatch(text) or _HASH.fullmatch(text):
        return Shape.CODE
    return Shape.NAME if _NAME.search(text) else Shape.LABEL


def is_hash(part: str) -> bool:
    return len(part) <= _LONGEST_WORD and bool(_HASH.fullmatch(part))


def _prefixes(part: str) -> list[str]:
    if len(part) > SHORT_HASH and is_hash(part):
        return [part[:SHORT_HASH].lower()]
    numbers = part[:_LONGEST_WORD].split(".")
    if len(numbers) == 2 and numbers[1].endswith("0") and numbers[1].strip("0"):
        return [part.rstrip("0")]
    return [".".join(numbers[:count]) for count in range(2, min(len(numbers), 4))]


def analyse_token(text: str, stemming: Stemming, with_identifiers: bool = True) -> Token:
    """The terms of one match of `TOKEN`."""
    if text.isalpha() and (text.islower() or (text.istitle() and text[1:].islower())):
        stems = _stems(text, stemming)
        # Outside English, folding and stemming join words that differ: पानी and पान, mà and má.
        exact = {} if text.isascii() else {_exact(text): Role.EXACT}
        return Token(stems[0], [(text, stems)], [], exact, [])

    text = "".join(text.split())
    if text.endswith(("'s", "'S")):
        text = text[:-2]
    if "," in text:
        text = _GROUPED.sub(lambda number: number[0].replace(",", ""), text)
    parts = _parts(text) or [text]
    others: dict[str, Role] = {}
    identifiers: list[Identifier] = []

    def add(node: str, depth: int) -> None:
        if depth and node.isascii() and node.isalpha() and node.islower():
            return
        inner = parts if depth == 0 else _parts(node)
        if not inner:
            return
        exact, joined = _exact(node), _join(inner, stemming)
        if inner != [node] or not node.isascii() or (len(node) > 1 and node.isupper()):
            others.setdefault(exact, Role.INNER if depth else Role.EXACT)
        if len(inner) > 1:
            others.setdefault(joined, Role.INNER if depth else Role.JOINED)
        if with_identifiers and depth < len(_JOINTS) and (shape := _shape(node)):
            identifiers.append(Identifier(node, shape, exact, joined))

    add(text, 0)
    nodes = [text]
    for depth, joint in enumerate(_JOINTS, start=1):
        split = [(node, joint.split(node)) for node in nodes]
        for node, pieces in split:
            if len(pieces) > 1:
                for piece in pieces:
                    add(piece, depth)
                if depth == 2 and node[-1].isalpha():
                    # ASP.NET holds .NET, and report.xlsx holds .xlsx.
                    others.setdefault(f"=.{pieces[-1].casefold()}", Role.INNER)
                    if not pieces[-1].islower():
                        others.setdefault(f"=.{pieces[-1].upper()}", Role.INNER)
        nodes = [piece for _, pieces in split for piece in pieces]
    pairs = [_join(list(pair), stemming) for pair in pairwise(parts)]
    for pair in pairs:
        others.setdefault(pair, Role.INNER)
    for part in parts:
        for prefix in () if part.isalpha() else _prefixes(part):
            others.setdefault("~" + prefix, Role.PREFIX)

    head = _join(parts, stemming)
    if "'" in text:
        # The t of don't and the l of l'eau are not words.
        parts = [part for part in parts if len(part) > 1] or parts
        pairs = pairs if len(pairs) == len(parts) - 1 else []
    return Token(
        head, [(part, _stems(part, stemming)) for part in parts], pairs, others, identifiers
    )
