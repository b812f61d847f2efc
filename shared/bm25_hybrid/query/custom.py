"""Queries for a user's own tokenizer: every token is a word of weight 1, as in rank-bm25."""

from dataclasses import replace

from ..analysis.custom import CustomLexer
from .model import Evidence, Query, Term, Word, any_form
from .phrases import Signature
from .vocabulary import Entry, Vocabulary, as_synonym, tuned


class CustomParser:
    def __init__(self, lexer: CustomLexer) -> None:
        self._lexer = lexer

    def signature(self, phrase: str) -> Signature:
        return tuple(self._lexer.tokens(phrase))

    def parse(self, text: str, vocabulary: Vocabulary) -> Query:
        tokens = self._lexer.tokens(text)
        longest: dict[int, tuple[int, Entry]] = {}
        for start, stop, entry in vocabulary.phrases.find(tokens, tokens):
            longest.setdefault(start, (stop, entry))

        query = Query(text, [], [], [])
        numbers: dict[str, int] = {}
        repeats: list[int] = []
        start = 0
        while start < len(tokens):
            stop, entry = longest.get(start, (start + 1, Entry()))
            word = self._word(tokens[start:stop])
            start = stop
            if (number := numbers.setdefault(word.form, len(repeats))) < len(repeats):
                repeats[number] += number not in query.synonyms
                continue
            word = replace(word, terms=tuned(word.terms, [entry]))
            others = (self._word(self._lexer.tokens(each)) for each in entry.synonyms.values())
            if synonyms := [
                (each.form, as_synonym(each, word)) for each in others if each.form != word.form
            ]:
                query.synonyms[number] = synonyms
                numbers = {form: number for form, _ in synonyms} | numbers
            query.words.append(word)
            repeats.append(1)
        query.places = [word.form for word in query.words]
        query.terms = [
            word.terms
            if count == 1
            else tuple(each._replace(weight=each.weight * count) for each in word.terms)
            for word, count in zip(query.words, repeats, strict=True)
        ]
        return query

    def _word(self, tokens: list[str]) -> Word:
        keys = tuple(self._lexer.keys[token] for token in tokens)
        terms = tuple(Term(key, 1.0, Evidence.STRONG) for key in keys)
        whole = (any_form([keys], 0.0, Evidence.WEAK, optional=True),) if len(keys) > 1 else ()
        return Word(" ".join(tokens), whole + terms)
