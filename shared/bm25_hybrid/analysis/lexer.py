"""Cut text into units, and list the terms they give.

A unit is one token of a spaced script or one character of an unspaced one. Each gives its own
terms, and each two neighbours give a pair: 退货率 is 退, 货, 率, 退货 and 货率. White space
does not part neighbours, so OCR gaps and line wraps do no harm; punctuation does.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..cache import Memo
from . import batch
from .batch import ChunkTable
from .normalize import UNSPACED, fold, origins
from .numbers import find_numbers
from .stemming import Stemming
from .terms import Occurrences, pair_key, word_key
from .tokenizer import TOKEN, Token, analyse_token

_UNIT = re.compile(f"[{UNSPACED}]|{TOKEN.pattern}")
BLANK = "".join(map(chr, range(ord(" ") + 1)))
_MOST_CHUNKS = 500_000


class Unit(NamedTuple):
    start: int
    end: int
    text: str
    key: int
    token: Token | None
    """None for a character."""
    pair: int | None
    """The key of its pair with the unit before it."""


class Lexer:
    def __init__(self, language: str | None) -> None:
        self._stemming = Stemming(language)
        self._chunks = ChunkTable(self._stemming)
        self.tokens = Memo(lambda text: analyse_token(text, self._stemming), 2000)
        self.keys = Memo(word_key, 5000)

    def units(self, folded: str) -> Iterator[Unit]:
        last: Unit | None = None
        for match in _UNIT.finditer(folded):
            text, start = match[0], match.start()
            token = self.tokens[text] if match[1] else None
            key = self.keys[token.head] if token else ord(text)
            is_next = last and not folded[last.end : start].strip(BLANK)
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
        found = batch.occurrences(texts, self._chunks)
        self.trim(_MOST_CHUNKS)
        return found

    def trim(self, most: int) -> None:
        if self._chunks.exceeds(most):
            self._chunks = ChunkTable(self._stemming)
        self._stemming.memo.trim(most)


# A user's own tokenizer, in place of the built-in analysis. Its tokens are the terms, as given.

Tokenizer = Callable[[str], Iterable[str]]


def call_tokenizer(function: Tokenizer, text: str) -> list[str]:
    tokens = function(text)
    if isinstance(tokens, str) or not isinstance(tokens, Iterable):
        raise TypeError(
            f"{getattr(function, '__name__', function)} returned {type(tokens).__name__}; "
            "it must return a list of strings."
        )
    # Subword tokenizers return integers.
    return list(map(str, tokens))


class CustomLexer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self.keys = Memo(word_key)

    def tokens(self, text: str) -> list[str]:
        return call_tokenizer(self._tokenizer, text)

    def locate(self, text: str) -> Iterator[tuple[int, int, int]]:
        """Each token's key, start and end; an empty span where it is not in the text as given."""
        lowered = text.lower() if len(text.lower()) == len(text) else text
        done = 0
        for token in self.tokens(text):
            start = lowered.find(token.lower(), done, done + len(token) + 200)
            if start < 0:
                yield self.keys[token], done, done
            else:
                end = min(start + len(token), len(text))
                yield self.keys[token], start, end
                done = end

    def occurrences(self, texts: Sequence[str]) -> Occurrences:
        tokens = [self.tokens(text) for text in texts]
        lengths = np.array([len(each) for each in tokens], dtype=np.intp)
        keys = np.fromiter(map(self.keys.__getitem__, chain.from_iterable(tokens)), np.uint64)
        return Occurrences(keys, np.arange(len(texts)).repeat(lengths), lengths)

    def trim(self, most: int) -> None:
        self.keys.trim(most)
