"""How much each term of a query word weighs. docs/ranking.md gives the reasons."""

from collections.abc import Mapping, Sequence

from ..analysis.lexer import Unit
from ..analysis.numbers import Kind, Number
from ..analysis.terms import pair_key
from ..analysis.tokens import Shape
from .model import Evidence, Lead, Run, Term, Word
from .segmentation import Use

CHARACTER = 1.0
PAIR = 0.5
WORD = 2.0
WORD_PAIR = 0.4
ARTICLE = 6.0
DATE = 4.0
WHOLE = 0.5
STRETCH = 0.5
CHINESE_FUNCTION = 0.2
STOP_WORD = 0.1

_NONE, _WEAK, _STRONG = Evidence


def characters(units: Sequence[Unit], use: Use) -> Word:
    """A word of an unspaced script."""
    spelling = "".join(unit.text for unit in units)
    scale = CHINESE_FUNCTION if use in (Use.FUNCTION, Use.GRAMMAR) else 1.0
    is_content = use in (Use.CONTENT, Use.NAME)
    is_alone = len(units) == 1 and is_content
    single = _NONE if use is Use.FUNCTION else _STRONG if is_alone else _WEAK
    pairs = tuple(unit.pair for unit in units[1:] if unit.pair is not None)
    terms = [Term(unit.key, CHARACTER * scale, single) for unit in units]
    terms += [Term(key, PAIR * scale, _NONE if use is Use.FUNCTION else _STRONG) for key in pairs]
    word = Word(spelling, terms, pairs or tuple(unit.key for unit in units), not is_content)
    if pairs and is_content:
        word.runs.append(run := Run.of([pairs], spelling))
        if use is Use.NAME:
            word.leads.append(Lead(Shape.PROSE, run.key, run.key, False))
    return word


def bridge(left: Unit, right: Unit, touches_function: bool) -> Term:
    """The pair across the boundary of two neighbouring words."""
    key = pair_key(left.key, right.key)
    if left.token or right.token:
        weight = WORD_PAIR * (STOP_WORD if touches_function else 1.0)
        return Term(key, weight, _NONE, optional=True, is_bridge=True)
    if touches_function:
        return Term(key, PAIR * CHINESE_FUNCTION, _NONE, is_bridge=True)
    return Term(key, PAIR, _STRONG, is_bridge=True)


def reward_whole(words: Sequence[Word]) -> None:
    """A bonus for holding a word whole: decisive in a query of one word, slight in a long one."""
    share = WHOLE / max(sum(not word.is_function for word in words), 1)
    for member in (each for word in words for each in (word, *word.synonyms)):
        member.terms += [
            Term(run.key, share * len(run.spelling), _STRONG, True)
            for run in member.runs
            if run.spelling
        ]


def reward_stretch(words: Sequence[Word], units: Sequence[Unit], run: Run, share: float) -> None:
    """A bonus for holding neighbouring words as typed: 年假申请, a name that the segmenter cut.

    `share` is how much of the query's content they are.
    """
    weight = sum(WORD if unit.token else CHARACTER for unit in units) * STRETCH * share**2
    scale = STOP_WORD if all(word.is_function for word in words) else 1.0
    words[0].runs.append(run)
    words[0].terms.append(Term(run.key, weight * scale, _NONE, optional=True, is_bridge=True))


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
