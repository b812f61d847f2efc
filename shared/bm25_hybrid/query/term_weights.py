"""How much each term of a query word weighs. docs/ranking.md gives the reasons."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from ..analysis.numbers import Kind, Number
from ..analysis.terms import pair_key
from ..analysis.tokenizer import SHORT_HASH, Role, Shape, Token, is_hash
from .model import CONTENT, FUNCTION, GRAMMAR, NAME, Evidence, Lead, Term, Use, Word, any_form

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


# The weighted terms of a word, number or identifier of a spaced script.

_PROSE = Shape.PROSE
# What people leave off: https://www.example.com is example.com, and v4.2 is 4.2.
_PREAMBLE = re.compile(r"v(?=[0-9]+\.)|(?:https?://)?(?:www\.)?", re.IGNORECASE)
_LONGEST_SHORT_HASH = 12

Keys = Mapping[str, int]


def stop_word(token: Token, keys: Keys) -> Word:
    terms = tuple(Term(keys[stems[0]], WORD * STOP_WORD, _NONE) for _, stems in token.parts)
    return Word(token.head, terms, FUNCTION, units=(keys[token.head],), tokens=1)


def literal(text: str, token: Token, keys: Keys) -> Word:
    """IT is not "it", nor .NET "net": only the spelling makes them what they are."""
    terms = [Term(keys["=" + text.casefold()], WORD, _STRONG), *stop_word(token, keys).terms]
    if text.startswith("."):  # Rather ASP.NET than example.net.
        terms.append(Term(keys["=" + text.upper()], WORD, _STRONG, optional=True))
    return Word(text.upper(), tuple(terms), is_literal=True, units=(keys[token.head],), tokens=1)


def content(text: str, token: Token, keys: Keys, stop_words: frozenset[str]) -> Word:
    if not token.others and len(token.parts) == 1 and text.isalpha():  # Most words.
        term = Term(keys[token.head], WORD, _STRONG)
        return Word(token.head, (term,), CONTENT, False, _as_code(text, term, keys), (term.key,), 1)
    shape = max((each.shape for each in token.identifiers), default=Shape.PROSE)
    count = len(token.parts)
    skipped = _preamble_parts(text, token) if count > 1 else 0
    forms = _forms(token, keys, shape, skipped)
    if count == 1:
        terms = [any_form(forms, WORD, _STRONG)]
    else:
        # The whole weighs as much as its parts together. However long, a name weighs two words.
        half = WORD / 2 * (count if shape is Shape.PROSE else 1.25 if shape is Shape.LABEL else 2)
        terms = [any_form(forms, half, _STRONG)]
        for at, (part, stems) in enumerate(token.parts):
            minor = at < skipped or part.casefold() in stop_words
            weight = half / count * (STOP_WORD if minor else 1.0)
            # Optional, as a corpus that says email does not lack the mail of e-mail.
            terms.append(Term(keys[stems[0]], weight, _NONE if minor else _STRONG, True))
    if token.others or not text.isalpha():
        terms += [
            Term(keys[term], weight, _STRONG, True) for term, weight in _bonuses(token, shape)
        ]

    def single(term: str) -> Term:
        return Term(keys[term], 1.0, _STRONG)

    leads = [
        Lead(
            each.shape,
            single(each.exact),
            terms[0] if each.joined == token.head else single(each.joined),
            each.text.isalpha() and each.text.isupper(),
        )
        for each in token.identifiers
        if each.shape > Shape.LABEL
    ]
    own = tuple(leads) or _as_code(text, terms[0], keys)
    return Word(token.head, tuple(terms), CONTENT, False, own, (keys[token.head],), 1)


def _as_code(text: str, whole: Term, keys: Keys) -> tuple[Lead, ...]:
    """A long word may be a code typed in small letters: econnreset."""
    if len(text) > 5 and text.isascii() and text.isalpha():
        return (Lead(_PROSE, Term(keys["=" + text.lower()], 1.0, _STRONG), whole, True),)
    return ()


def _preamble_parts(text: str, token: Token) -> int:
    preamble = found[0] if (found := _PREAMBLE.match(text)) else ""
    return min(len(re.findall("[a-z]+", preamble, re.IGNORECASE)), len(token.parts) - 1)


def _forms(token: Token, keys: Keys, shape: Shape, skipped: int) -> list[tuple[int, ...]]:
    """The ways in which a passage can hold the token whole: all the terms of any one."""
    part, stems = token.parts[-1]
    forms: list[tuple[int, ...]]
    if len(token.parts) == 1:
        forms = [(keys[stem],) for stem in (token.head, *stems)]
        if is_hash(part) and len(part) <= _LONGEST_SHORT_HASH:
            forms.append((keys["~" + part[:SHORT_HASH].lower()],))
        return list(dict.fromkeys(forms))
    own = [keys[stems[0]] for _, stems in token.parts[skipped:]]
    # Inside a longer path or name.
    inner = tuple(keys[pair] for pair in token.pairs[skipped:]) or tuple(own)
    forms = [(keys[token.head],), inner]
    if shape is Shape.PROSE:
        forms.append(tuple(own))
    elif len(own) > 1 and (shape is Shape.LABEL or part[0].isdigit()):
        forms.append(tuple(pair_key(*each) for each in pairwise(own)))  # GPT 4, SKU 12345
        if len(own) == 3:
            forms.append((pair_key(inner[0], own[2]),))  # iPhone 15
    return list(dict.fromkeys(forms))


def _bonuses(token: Token, shape: Shape) -> list[tuple[str, float]]:
    """Terms that rank the closer of two matches higher."""
    inner = [term for term, role in token.others.items() if role is Role.INNER]
    bonuses = [(term, WORD * min(0.125, 0.5 / len(inner))) for term in inner]
    exact = WORD if shape > Shape.LABEL else WORD / 4
    bonuses += [(term, exact) for term, role in token.others.items() if role is Role.EXACT]
    if shape is Shape.PROSE and len(token.parts) > 1:
        bonuses.append((token.head, WORD / 4))
    for part, _ in token.parts:
        if "." in part:  # 4.2 is in 4.2.11, and 19.9 in 19.90.
            bonuses.append(("~" + part, WORD / 4))
            if part.count(".") == 1 and (short := part.rstrip("0").rstrip(".")) != part:
                bonuses.append((short, WORD / 4))
        elif is_hash(part) and len(part) > SHORT_HASH:
            bonuses.append((part[:SHORT_HASH].lower(), WORD / 2))
    return bonuses
