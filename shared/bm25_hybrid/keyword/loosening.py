"""Let a query find passages that write a part of it in another way, at a discount.

Some spellings follow from the query alone, and others are discovered in the corpus. Those of one
stretch become one term, which the typed form holds too. So a passage that has it as typed scores
both the typed words and that term, and any other spelling only the term.
"""

from collections.abc import Iterator

from ..analysis.lexer import Lexer
from ..analysis.markup import HAS_MARKUP, markup_term
from ..analysis.terms import word_key
from ..analysis.tokenizer import Shape
from ..query import term_weights
from ..query.model import LIGHT, NAME, Evidence, Lead, Reading, Term, Word, any_form
from ..query.spellings import readings
from .discovery import discovered
from .weight import Weight

# The new term's share of the typed words' weight, where the corpus has them and where it has not.
_BESIDE_TYPED, _IN_PLACE_OF_TYPED = 0.4, 0.8
_MOST_SPELLINGS = 12
_HAS_MARKUP = Term(word_key(HAS_MARKUP), 0.0, Evidence.NONE)


def loosen(weight: Weight) -> bool:
    """Add a term for each part that the corpus spells otherwise, and return whether any is."""
    query, corpus = weight.query, weight.corpus
    if (lexer := query.lexer) is None:
        return False
    found = [*readings(query), *discovered(weight), *_in_markup(weight)]
    spelled = [
        (reading, text, _term(text, lexer)) for reading in found for text in reading.spellings
    ]
    if not spelled:
        return False
    by_place: dict[tuple[int, int], tuple[Reading, Term, dict[Term, str]]] = {}
    for (reading, text, term), it in zip(
        spelled, corpus.find([term for _, _, term in spelled]), strict=True
    ):
        if it.size and term != (typed := _term(query.folded[reading.start : reading.end], lexer)):
            by_place.setdefault(reading[:2], (reading, typed, {}))[2].setdefault(term, text)
    taken: set[int] = set()
    for reading, typed, spellings in by_place.values():
        positions = query.overlapping(reading.start, reading.end)
        if not reading.is_sure:
            spellings = _in_context(spellings, positions, weight)
        if spellings and positions and taken.isdisjoint(positions):
            taken.update(positions)
            _add(weight, reading, positions, typed, dict(list(spellings.items())[:_MOST_SPELLINGS]))
    return bool(query.spellings)


def _term(text: str, lexer: Lexer) -> Term:
    """The term, of no weight, that a passage holds if it has this spelling."""
    keys = [key for phrase in text.split("|") for key in lexer.phrase_keys(phrase)]
    return any_form([tuple(keys) or (0,)], 0.0, Evidence.NONE, optional=True)


def _in_context(
    spellings: dict[Term, str], positions: list[int], weight: Weight
) -> dict[Term, str]:
    """The spellings that a passage has beside one of the query's other words, if it has any."""
    others = [n for n in weight.content_words() if n not in positions][:_MOST_SPELLINGS]
    keys = [weight.query.terms[position][0].indexed_forms[0] for position in others]
    beside = [
        any_form([(*term.indexed_forms[0], *it) for it in keys or [()]], 0.0, Evidence.NONE)
        for term in spellings
    ]
    found = weight.corpus.find(beside)
    return {term: spellings[term] for term, it in zip(spellings, found, strict=True) if it.size}


def _add(
    weight: Weight, reading: Reading, positions: list[int], typed: Term, spellings: dict[Term, str]
) -> None:
    """Move a share of the typed words' weight to a new word, which any of the spellings holds."""
    query = weight.query
    is_held = bool(weight.corpus.find([typed])[0].size)
    share = _BESIDE_TYPED if is_held else _IN_PLACE_OF_TYPED
    total = sum(term.weight for n in positions for term in query.terms[n] if not term.is_cross_word)
    total = max(total, term_weights.ARTICLE) if reading.is_number and reading.is_sure else total
    forms = [form for term in (typed, *spellings) for form in term.indexed_forms]
    whole = any_form(forms, share * total, Evidence.STRONG)
    # A phrase is rarer than its words, but worth no more: "file name" as filename.
    if not reading.is_number and (idf := weight.corpus.find([whole])[0].idf) > 0:
        whole = whole.weighing(share * min(total, sum(map(weight.worth, positions)) / idf))
    shapes = [lead.shape for position in positions for lead in query.words[position].leads]
    shape = Shape.PROSE if is_held else max([reading.shape, *shapes])
    for position in positions:
        query.terms[position] = term_weights.scaled(query.terms[position], 1 - share)
        query.covered[position] = len(query.words)
    # A term's own mark is not shown, and a passage that has the typed form has no other spelling.
    shown = [text.strip("#~<>=").replace("|", " ") for text in spellings.values()]
    query.spellings[len(query.words)] = ["", *shown]
    leads = (Lead(shape, whole, whole, needs_exact=False),) if shape else ()
    query.words.append(Word(" / ".join(shown), (whole, typed, *spellings), LIGHT, leads=leads))
    query.terms.append(query.words[-1].terms)
    query.offsets.append((reading.start, reading.end))


def _in_markup(weight: Weight) -> Iterator[Reading]:
    query = weight.query
    if weight.corpus.find([_HAS_MARKUP])[0].size:
        for word, (start, end) in zip(query.words, query.offsets, strict=True):
            if word.tokens and word.word_class <= NAME:
                yield Reading(start, end, [markup_term(query.folded[start:end])])
