"""How much each term of a query word weighs. docs/ranking.md gives the reasons."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from ..analysis.numbers import Kind, Number
from ..analysis.terms import pair_key
from ..analysis.tokenizer import Shape
from .model import FUNCTION, GRAMMAR, NAME, Evidence, Lead, Term, Use, Word, any_form

CHARACTER = 1.0
PAIR = 0.5
WORD = 2.0
WORD_PAIR = 0.4
ARTICLE = 6.0
DATE = 4.0
CHINESE_FUNCTION = 0.2
STOP_WORD = 0.1
# For each character of a word held whole. A short query divides it among its content words.
WHOLE = 0.5
LONG_QUERY = 4
WHOLE_IN_LONG_QUERY = WHOLE / 6
STRETCH = 0.5

_NONE, _WEAK, _STRONG = Evidence


def characters(spelling: str, use: Use) -> Word:
    """A word of an unspaced script."""
    keys = tuple(map(ord, spelling))
    pairs = tuple(map(pair_key, keys, keys[1:]))
    scale = CHINESE_FUNCTION if use >= GRAMMAR else 1.0
    is_content = use <= NAME
    single = _NONE if use is FUNCTION else _STRONG if is_content and not pairs else _WEAK
    double = _NONE if use is FUNCTION else _STRONG
    terms = [Term(key, PAIR * scale, double) for key in pairs]
    terms += [Term(key, CHARACTER * scale, single) for key in keys]
    if pairs and is_content:
        bonus = WHOLE_IN_LONG_QUERY * len(keys)
        if len(pairs) == 1:
            terms[0] = Term(pairs[0], PAIR + bonus, _STRONG)
        else:
            terms.insert(0, any_form([pairs], bonus, _STRONG, optional=True))
    leads = (Lead(Shape.PROSE, terms[0], terms[0], False),) if use is NAME else ()
    return Word(spelling, tuple(terms), use, False, leads, keys)


def in_short_query(word: Word, content_words: int) -> tuple[Term, ...]:
    """Its bonus is larger, and in a term that can be checked: 和服 is not in 产品和服务."""
    first, *rest = word.terms
    bonus = WHOLE * len(word.units) / content_words
    whole = Term(whole_key(word), bonus, _STRONG, True, False, first.indexed_forms)
    return first._replace(weight=0.0 if first.forms else PAIR), whole, *rest


def whole_key(word: Word) -> int:
    return abs(hash(word.units)) | 1 << 63


def bridge(left: Word, right: Word) -> Term:
    """The pair across the boundary of two neighbouring words."""
    key = pair_key(left.units[-1], right.units[0])
    is_light = left.use >= GRAMMAR or right.use >= GRAMMAR
    # Whoever holds the pair holds a part of each word.
    evidence = (
        _NONE
        if (left.use is FUNCTION or left.is_literal) and (right.use is FUNCTION or right.is_literal)
        else _WEAK
    )
    if left.tokens or right.tokens:
        return Term(key, WORD_PAIR * STOP_WORD if is_light else WORD_PAIR, evidence, True, True)
    if is_light:
        return Term(key, PAIR * CHINESE_FUNCTION, evidence, False, True)
    return Term(key, PAIR, _STRONG, False, True)


def stretch(words: Sequence[Word], other_forms: list[tuple[int, ...]], share: float) -> Term:
    """A bonus for holding neighbouring words as typed: 年假申请, a name that the segmenter cut.

    `share` is how much of the query's content they are.
    """
    keys = [key for word in words for key in word.units]
    tokens = sum(word.tokens for word in words)
    weight = (WORD * tokens + CHARACTER * (len(keys) - tokens)) * STRETCH * share**2
    scale = STOP_WORD if all(word.is_function for word in words) else 1.0
    forms = [tuple(pair_key(*each) for each in pairwise(keys)), *other_forms]
    return any_form(forms, weight * scale, _NONE, optional=True)._replace(is_bridge=True)


def phrase(parts: Sequence[Word]) -> Word:
    """A phrase from the vocabulary, of tokens or of both kinds: machine learning, 5G套餐."""
    bridges = [bridge(*each)._replace(is_bridge=False) for each in pairwise(parts)]
    keys = tuple(key for part in parts for key in part.units)
    held = any_form([tuple(map(pair_key, keys, keys[1:]))], 0.0, _WEAK, optional=True)
    terms = (held, *bridges, *(term for part in parts for term in part.terms))
    return Word(
        " ".join(part.form for part in parts),
        terms,
        units=keys,
        tokens=sum(part.tokens for part in parts),
    )


def number(found: Number, keys: Mapping[str, int]) -> Word:
    """An article number, date or percentage, the same however it was spelt."""
    key, *parts = (keys[term] for term in found.terms)
    weight = {Kind.ARTICLE: ARTICLE, Kind.DATE: DATE}.get(found.kind, WORD)
    terms = (Term(key, weight, _STRONG), *(Term(part, CHARACTER, _STRONG) for part in parts))
    leads = (Lead(Shape.NAME, terms[0], terms[0], False),) if found.kind is Kind.ARTICLE else ()
    return Word(found.terms[0].removeprefix("#"), terms, leads=leads)
