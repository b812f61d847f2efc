"""Queries for a user's own tokenizer: every token is a word of weight 1, as in rank-bm25."""

from ..analysis.custom import CustomLexer
from .model import Evidence, Term, Word
from .phrases import Signature
from .vocabulary import Entry, Vocabulary, add_synonyms, tune


class CustomParser:
    def __init__(self, lexer: CustomLexer) -> None:
        self._lexer = lexer

    def signature(self, phrase: str) -> Signature:
        return tuple(self._lexer.tokens(phrase))

    def parse(self, text: str, vocabulary: Vocabulary) -> list[Word]:
        tokens = self._lexer.tokens(text)
        longest: dict[int, tuple[int, Entry]] = {}
        for start, stop, entry in vocabulary.phrases.find(tokens, tokens):
            longest.setdefault(start, (stop, entry))

        words: dict[tuple[int, ...], Word] = {}
        meant: set[tuple[int, ...]] = set()
        start = 0
        while start < len(tokens):
            stop, entry = longest.get(start, (start + 1, Entry()))
            word = self._word(tokens[start:stop])
            start = stop
            if word.whole in meant:
                continue
            if word.whole in words:
                words[word.whole].terms += word.terms
                continue
            tune(word, [entry])
            add_synonyms(word, (self._word(self._lexer.tokens(s)) for s in entry.synonyms.values()))
            if word.synonyms:
                meant.update(each.whole for each in [word, *word.synonyms])
            words[word.whole] = word
        return list(words.values())

    def _word(self, tokens: list[str]) -> Word:
        keys = tuple(self._lexer.keys[token] for token in tokens)
        text = " ".join(tokens)
        return Word(text, [Term(key, 1.0, Evidence.STRONG) for key in keys], keys, text=text)
