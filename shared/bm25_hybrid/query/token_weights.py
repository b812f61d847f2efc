"""The weighted terms of a word, number or identifier of a spaced script."""

import re
from collections.abc import Mapping
from itertools import pairwise

from ..analysis.terms import pair_key
from ..analysis.tokenizer import SHORT_HASH, Role, Shape, Token, is_hash
from .model import CONTENT, FUNCTION, Evidence, Lead, Term, Word, any_form
from .term_weights import STOP_WORD, WORD

_NONE, _WEAK, _STRONG = Evidence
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
