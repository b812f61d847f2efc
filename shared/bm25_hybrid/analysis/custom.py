"""A user's own tokenizer, in place of the built-in analysis. Its tokens are the terms, as given."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from ..memo import Memo
from .terms import Occurrences, word_key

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
