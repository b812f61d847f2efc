"""The weighted terms of a word, number or identifier of a spaced script."""

import re
from collections.abc import Mapping
from itertools import pairwise

from ..analysis.terms import pair_key
from ..analysis.tokens import SHORT_HASH, Role, Shape, Token, is_hash
from .model import Evidence, Lead, Run, Term, Word
from .weights import STOP_WORD, WORD

_NONE, _WEAK, _STRONG = Evidence
# What people leave off: https://www.example.com is example.com, and v4.2 is 4.2.
_PREAMBLE = re.compile(r"(?:https?://)?(?:www\.)?|v(?=[0-9]+\.)", re.IGNORECASE)
_LONGEST_SHORT_HASH = 12

Keys = Mapping[str, int]


def stop_word(token: Token, keys: Keys) -> Word:
    terms = [Term(keys[stems[0]], WORD * STOP_WORD, _NONE) for _, stems in token.parts]
    return Word(token.head, terms, tuple(term.key for term in terms), is_function=True)


def literal(text: str, token: Token, keys: Keys) -> Word:
    """IT is not "it", nor .NET "net": only the spelling makes them what they are."""
    exact = keys["=" + text.casefold()]
    terms = [*stop_word(token, keys).terms, Term(exact, WORD, _STRONG)]
    if text.startswith("."):  # Rather ASP.NET than example.net.
        terms.append(Term(keys["=" + text.upper()], WORD, _STRONG, optional=True))
    return Word(text.casefold(), terms, (exact,), is_literal=True)


def content(text: str, token: Token, keys: Keys, stop_words: frozenset[str]) -> Word:
    shape = max((each.shape for each in token.identifiers), default=Shape.PROSE)
    skipped = _preamble_parts(text, token)
    forms = _forms(token, keys, shape, skipped)
    count = len(token.parts)
    # The whole weighs as much as its parts together; an identifier as two words however long it is.
    total = WORD * (
        1 if count == 1 else min(count, 2) if shape > Shape.LABEL else count if not shape else 1.25
    )

    terms, runs, whole = [], [], forms[0]
    if len(forms) > 1 or len(whole) > 1:
        runs = [Run.of(forms)]
        whole = (runs[0].key,)
    if count == 1:
        terms.append(Term(whole[0], total, _STRONG))
    else:
        terms.append(Term(whole[0], total / 2, _STRONG))
        for at, (part, stems) in enumerate(token.parts):
            minor = at < skipped or part.casefold() in stop_words
            weight = total / 2 / count * (STOP_WORD if minor else 1.0)
            terms.append(Term(keys[stems[0]], weight, _NONE if minor else _STRONG))
    terms += [Term(keys[term], weight, _STRONG, True) for term, weight in _bonuses(token, shape)]

    leads = [
        Lead(
            each.shape,
            keys[each.exact],
            whole[0] if each.joined == token.head else keys[each.joined],
            each.text.isalpha() and each.text.isupper(),
        )
        for each in token.identifiers
        if each.shape > Shape.LABEL
    ]
    if not leads and len(text) > 5 and text.isascii() and text.isalpha():
        leads = [Lead(Shape.PROSE, keys["=" + text.lower()], keys[token.head], True)]
    return Word(token.head, terms, whole, runs=runs, leads=leads)


def _preamble_parts(text: str, token: Token) -> int:
    preamble = max(
        (each[0] for each in _PREAMBLE.finditer(text, 0, 12) if not each.start()), key=len
    )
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
