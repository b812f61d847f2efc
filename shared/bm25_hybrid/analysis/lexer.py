"""Cut text into units, and list the terms they give.

A unit is one token of a spaced script or one character of an unspaced one. Each gives its own
terms, and each two neighbours give a pair: 退货率 is 退, 货, 率, 退货 and 货率. White space
does not part neighbours, so OCR gaps and line wraps do no harm; punctuation does.
"""

import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from .folding import fold, origins
from .numbers import find_numbers
from .scripts import IS_UNSPACED, UNSPACED
from .stemming import Stemming
from .terms import Occurrences, pair_key, pair_keys, word_key
from .tokens import TOKEN, Token, analyse_token

_UNIT = re.compile(f"[{UNSPACED}]|{TOKEN.pattern}")
_BLANK = "".join(map(chr, range(ord(" ") + 1)))
# Stands for a token among the characters. Folding leaves no private-use character behind.
_PLACEHOLDER = "\ue000"
_HEAD = 1 << 63

T = TypeVar("T")


class Unit(NamedTuple):
    start: int
    end: int
    text: str
    key: int
    token: Token | None
    """None for a character."""
    pair: int | None
    """The key of its pair with the unit before it."""


class Memo(dict[str, T]):
    """A bounded cache that `map` reads at the speed of a dict."""

    def __init__(self, compute: Callable[[str], T], size: int = 100_000) -> None:
        self._compute = compute
        self._size = size

    def __missing__(self, text: str) -> T:
        value = self._compute(text)
        if len(self) >= self._size:
            self.clear()
        if len(text) <= 100:
            self[text] = value
        return value


class Lexer:
    def __init__(self, language: str | None) -> None:
        self._stemming = Stemming(language)
        self._packed = Memo(self._pack)
        self._tokens = Memo(lambda text: analyse_token(text, self._stemming), 10_000)
        self.keys = Memo(word_key, 20_000)

    def _pack(self, text: str) -> bytes:
        token = analyse_token(text, self._stemming)
        terms = token.terms()
        keys = list(map(word_key, terms))
        keys[terms.index(token.head)] |= _HEAD
        return array("Q", keys).tobytes()

    def units(self, folded: str) -> Iterator[Unit]:
        last: Unit | None = None
        for match in _UNIT.finditer(folded):
            text, start = match[0], match.start()
            token = self._tokens[text] if match[1] else None
            key = self.keys[token.head] if token else ord(text)
            is_next = last and not folded[last.end : start].strip(_BLANK)
            pair = pair_key(last.key, key) if last and is_next else None
            last = Unit(start, match.end(), text, key, token, pair)
            yield last

    def locate(self, text: str) -> Iterator[tuple[int, int, int]]:
        """Each term's key, start and end in the original text."""
        folded = fold(text)
        starts, ends = origins(text)
        before = 0
        for unit in self.units(folded):
            start, end = starts[unit.start], ends[unit.end - 1]
            for key in [self.keys[t] for t in unit.token.terms()] if unit.token else [unit.key]:
                yield key, start, end
            if unit.pair is not None:
                yield unit.pair, before, end
            before = start
        for number in find_numbers(folded):
            for term in number.terms:
                yield self.keys[term], starts[number.start], ends[number.end - 1]

    def occurrences(self, texts: Sequence[str]) -> Occurrences:
        """The same terms as `locate`, without a Python step for each character."""
        packed, skeletons, number_keys, number_texts = [], [], [], []
        for at, text in enumerate(texts):
            folded = fold(text)
            pieces = TOKEN.split(folded)
            packed.append(b"".join(map(self._packed.__getitem__, pieces[1::2])))
            skeletons.append(_PLACEHOLDER.join(pieces[::2]) + "|")
            for number in find_numbers(folded):
                number_keys += [self.keys[term] for term in number.terms]
                number_texts += [at] * len(number.terms)

        every = np.arange(len(texts))
        words = np.frombuffer(b"".join(packed), dtype=np.uint64)
        word_texts = every.repeat([len(keys) // 8 for keys in packed])
        is_head = words >= np.uint64(_HEAD)
        words = words & np.uint64(_HEAD - 1)

        codes = np.frombuffer("".join(skeletons).encode("utf-32-le"), dtype="<u4")
        owners = every.repeat([len(skeleton) for skeleton in skeletons])
        kept = codes > ord(" ")
        codes, owners = codes[kept], owners[kept]

        is_char, is_token = IS_UNSPACED[codes], codes == ord(_PLACEHOLDER)
        units = codes.astype(np.uint64)
        units[is_token] = words[is_head]
        is_unit = is_char | is_token
        paired = is_unit[:-1] & is_unit[1:]
        pairs = pair_keys(units[:-1][paired], units[1:][paired])
        return Occurrences(
            np.concatenate([words, units[is_char], pairs, np.array(number_keys, dtype=np.uint64)]),
            np.concatenate(
                [word_texts, owners[is_char], owners[1:][paired], np.array(number_texts, np.intp)]
            ),
            np.bincount(owners[is_unit], minlength=len(texts)),
        )
