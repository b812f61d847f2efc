"""How much each term of a query word weighs. docs/ranking.md gives the reasons."""

from collections.abc import Mapping, Sequence

from ..analysis.lexer import Unit
from ..analysis.numbers import Kind, Number
from ..analysis.terms import pair_key, word_key
from ..analysis.tokens import Role, Shape, Token
from . import stopwords
from .model import Evidence, Lead, Run, Term, Word

CHARACTER = 1.0
PAIR = 0.5
WORD = 2.0
WORD_PAIR = 0.4
ARTICLE = 6.0
DATE = 4.0
WHOLE = 0.5
CHINESE_FUNCTION = 0.2
STOP_WORD = 0.1

_NONE, _WEAK, _STRONG = Evidence


def characters(units: Sequence[Unit], is_function: bool) -> Word:
    """A word of an unspaced script."""
    spelling = "".join(unit.text for unit in units)
    scale = CHINESE_FUNCTION if is_function else 1.0
    single = _NONE if is_function else _STRONG if len(units) == 1 else _WEAK
    if single is _STRONG and spelling in stopwords.CHINESE_LIGHT:
        return Word(
            spelling, [Term(units[0].key, CHARACTER, _WEAK)], (units[0].key,), is_function=True
        )
    pairs = tuple(unit.pair for unit in units[1:] if unit.pair is not None)
    terms = [Term(unit.key, CHARACTER * scale, single) for unit in units]
    terms += [Term(key, PAIR * scale, _NONE if is_function else _STRONG) for key in pairs]
    word = Word(spelling, terms, pairs or tuple(unit.key for unit in units), is_function)
    if pairs and not is_function:
        word.run = Run(word_key(" " + spelling), pairs, spelling)
    return word


def add_runs(words: Sequence[Word]) -> None:
    """A bonus for holding a word whole: decisive in a query of one word, slight in a long one."""
    share = WHOLE / max(sum(not word.is_function for word in words), 1)
    for word in words:
        for each in (word, *word.synonyms):
            if each.run:
                each.terms.append(Term(each.run.key, share * len(each.run.spelling), _STRONG, True))


def bridge(left: Unit, right: Unit, touches_function: bool) -> Term:
    """The pair across the boundary of two neighbouring words."""
    key = pair_key(left.key, right.key)
    if left.token or right.token:
        weight = WORD_PAIR * (STOP_WORD if touches_function else 1.0)
        return Term(key, weight, _NONE, optional=True, is_bridge=True)
    if touches_function:
        return Term(key, PAIR * CHINESE_FUNCTION, _NONE, is_bridge=True)
    return Term(key, PAIR, _STRONG, is_bridge=True)


def token(
    text: str, parsed: Token, keys: Mapping[str, int], is_function: bool, stop: frozenset[str]
) -> Word:
    """A word, number or identifier of a spaced script."""
    lowered = text.casefold()
    is_identifier = bool(parsed.identifiers) and len(parsed.parts) > 1
    # However many parts an identifier has, together they weigh no more than one and a half words.
    part_weight = WORD * min(0.5, 1.5 / len(parsed.parts)) if is_identifier else WORD

    terms = []
    for part, stems in parsed.parts:
        minor = is_function or (len(parsed.parts) > 1 and part.casefold() in stop)
        weight = part_weight * (STOP_WORD if minor else 1.0) / len(stems)
        terms += [Term(keys[stem], weight, _NONE if minor else _STRONG) for stem in stems]

    inner = [term for term, role in parsed.others.items() if role is Role.INNER]
    for term, role in parsed.others.items():
        if role is Role.EXACT and is_function and text.isupper():
            terms.append(Term(keys[term], WORD, _STRONG, optional=True))  # IT, WHO
        elif is_function:
            continue
        elif role is Role.EXACT:
            is_name = any(each.shape > Shape.LABEL for each in parsed.identifiers)
            terms.append(Term(keys[term], WORD if is_name else WORD / 4, _STRONG, optional=True))
        elif role is Role.JOINED:
            weight = WORD if is_identifier else WORD / 4
            terms.append(Term(keys[term], weight, _STRONG, optional=not is_identifier))
        elif role is Role.INNER:
            weight = WORD * min(0.125, 0.5 / len(inner))
            terms.append(Term(keys[term], weight, _STRONG, optional=True))
    for part, _ in parsed.parts:
        if "." in part:
            terms.append(Term(keys["~" + part], WORD / 4, _STRONG, optional=True))  # 4.2 in 4.2.11
    if parsed.identifiers and len(parsed.parts) == 1 and len(text) >= 7 and not text.isalpha():
        terms.append(Term(keys["~" + lowered[:7]], WORD / 2, _STRONG, optional=True))  # short hash

    leads = [
        Lead(each.shape, keys[each.exact], keys[each.joined], _is_capitals(each.text))
        for each in parsed.identifiers
        if each.shape > Shape.LABEL and not is_function
    ]
    if not leads and not is_function and len(text) > 5 and text.isascii() and text.isalpha():
        leads = [Lead(Shape.PROSE, keys["=" + lowered], keys[parsed.head], True)]
    whole = [parsed.head] if is_identifier else [stems[0] for _, stems in parsed.parts]
    return Word(
        " ".join(whole), terms, tuple(keys[term] for term in whole), is_function, leads=leads
    )


def _is_capitals(text: str) -> bool:
    return text.isalpha() and text.isupper()


def number(found: Number, keys: Mapping[str, int]) -> Word:
    """An article number, date or percentage, the same however it was spelt."""
    whole, *parts = (keys[term] for term in found.terms)
    form = found.terms[0].removeprefix("#")
    if found.kind is Kind.GUESS:
        return Word(form, [Term(whole, WORD, _STRONG, optional=True)], (whole,))
    weight = {Kind.ARTICLE: ARTICLE, Kind.DATE: DATE, Kind.PERCENTAGE: WORD}[found.kind]
    terms = [Term(whole, weight, _STRONG), *(Term(key, CHARACTER, _STRONG) for key in parts)]
    leads = [Lead(Shape.NAME, whole, whole, False)] if found.kind is Kind.ARTICLE else []
    return Word(form, terms, (whole,), leads=leads)
