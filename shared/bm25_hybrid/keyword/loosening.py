"""Let a query find passages that write a part of it in another way, at a discount.

Some spellings follow from the query alone. Others are found in the corpus, and only for what it
lacks: a typo's correction, or the long word, number or name that was typed in part. Terms are
hashed, so there is no vocabulary to search. Near spellings are looked up one by one, and longer
forms are read from a few passages that hold their first or last characters.

The spellings of one stretch become one term, which the typed form holds too. So a passage that has
it as typed scores both the typed words and that term, and any other spelling only the term.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from string import ascii_lowercase

from ..analysis.lexer import Lexer
from ..analysis.markup import HAS_MARKUP, markup_term
from ..analysis.normalize import HAN, fold_all, to_text
from ..analysis.terms import word_key, word_keys
from ..analysis.tokenizer import TOKEN, Shape
from ..analysis.word_delimiter import DIGITS_EDGE, LETTERS_EDGE, LONG_NUMBER, edges
from ..query import term_weights
from ..query.model import LIGHT, NAME, Evidence, Lead, Term, Word, any_form
from ..query.spellings import Reading, readings
from ..query.word_lists import is_english
from ..segments.segment import field_texts
from .weight import FEW_HOLDERS, Weight

# The new term's share of the typed words' weight, where the corpus has them and where it has not.
_BESIDE_TYPED, _IN_PLACE_OF_TYPED = 0.4, 0.8
_MOST_SPELLINGS = 12
# So many absent words of a query are looked into, in so many passages, of which so much is read.
_MOST_ABSENT, _SAMPLE, _LONGEST_READ = 4, 32, 10_000
_SHORTEST_TYPO, _LONGEST_TYPO = 5, 24

_CODE = re.compile(
    r"(?<![\w.-])(?:\+?\(?[0-9][0-9 ()-]{5,24}[0-9]|\d{3}\.\d{3}\.\d{4})(?![A-Za-z0-9]|[.-][0-9])",
    re.ASCII,
)
_LAST_DIGITS = re.compile(r"([A-Za-z0-9/_-]*?)([0-9]+)")
_CONSONANT = r"([^aeiouy])\1?"
_HAN_WORD = re.compile(f"[{HAN}]{{2,5}}")


def loosen(weight: Weight) -> bool:
    """Add a term for each part that the corpus spells otherwise, and return whether any is."""
    query, corpus = weight.query, weight.corpus
    if (lexer := query.lexer) is None:
        return False
    found = [*readings(query), *_from_corpus(weight, lexer), *_in_markup(weight)]
    spelled = [
        (reading, text, _term(text, lexer)) for reading in found for text in reading.spellings
    ]
    by_place: dict[tuple[int, int], tuple[Reading, Term, dict[Term, str]]] = {}
    for (reading, text, term), it in zip(
        spelled, corpus.find([term for _, _, term in spelled]), strict=True
    ):
        if it.size and term != (typed := _term(query.folded[reading.start : reading.end], lexer)):
            by_place.setdefault(reading[:2], (reading, typed, {}))[2].setdefault(term, text)
    taken = set(query.synonyms)
    for reading, typed, spellings in by_place.values():
        positions = query.overlapping(reading.start, reading.end)
        if positions and taken.isdisjoint(positions):
            taken.update(positions)
            _add(weight, reading, positions, typed, dict(list(spellings.items())[:_MOST_SPELLINGS]))
    return bool(query.spellings)


def _term(text: str, lexer: Lexer) -> Term:
    """The term, of no weight, that a passage holds if it has this spelling."""
    keys = [key for phrase in text.split("|") for key in lexer.phrase_keys(phrase)]
    return any_form([tuple(keys) or (0,)], 0.0, Evidence.NONE, optional=True)


def _add(
    weight: Weight, reading: Reading, positions: list[int], typed: Term, spellings: dict[Term, str]
) -> None:
    """Move a share of the typed words' weight to a new word, which any of the spellings holds."""
    query = weight.query
    is_held = bool(weight.corpus.find([typed])[0].size)
    share = _BESIDE_TYPED if is_held else _IN_PLACE_OF_TYPED
    total = sum(term.weight for n in positions for term in query.terms[n] if not term.is_cross_word)
    total = max(total, term_weights.ARTICLE) if reading.is_number else total
    forms = [form for term in (typed, *spellings) for form in term.indexed_forms]
    whole = any_form(forms, share * total, Evidence.STRONG)
    # A phrase is rarer than its words, but worth no more: "file name" as filename.
    if not reading.is_number and (idf := weight.corpus.find([whole])[0].idf) > 0:
        whole = whole._replace(weight=share * min(total, sum(map(weight.worth, positions)) / idf))
    shapes = [lead.shape for position in positions for lead in query.words[position].leads]
    shape = Shape.PROSE if is_held else max([reading.shape, *shapes])
    for position in positions:
        query.terms[position] = term_weights.scaled(query.terms[position], 1 - share)
        query.covered[position] = len(query.words)
    # A term's own mark is not shown, and a passage that has the typed form has no other spelling.
    shown = [text.strip("#~<>").replace("|", " ") for text in spellings.values()]
    query.spellings[len(query.words)] = ["", *shown]
    leads = (Lead(shape, whole, whole, needs_exact=False),) if shape else ()
    query.words.append(Word(" / ".join(shown), (whole, typed, *spellings), LIGHT, leads=leads))
    query.terms.append(query.words[-1].terms)
    query.offsets.append((reading.start, reading.end))


def _in_markup(weight: Weight) -> Iterator[Reading]:
    query = weight.query
    if weight.corpus.find([Term(word_key(HAS_MARKUP), 0.0, Evidence.NONE)])[0].size:
        for word, (start, end) in zip(query.words, query.offsets, strict=True):
            if word.tokens and word.word_class <= NAME:
                yield Reading(start, end, [markup_term(query.folded[start:end])])


def _from_corpus(weight: Weight, lexer: Lexer) -> Iterator[Reading]:
    """The spellings that the corpus has for the query's absent words and its rare numbers."""
    query, folded = weight.query, weight.query.folded
    for match in list(_CODE.finditer(folded))[:_MOST_ABSENT]:
        yield Reading(*match.span(), _longer_codes(match[0], weight), True, Shape.NAME)
    absent = []
    for position in weight.content_words():
        text = folded[slice(*query.offsets[position])]
        # A few digits or an abbreviation may stand in some passages and yet be short for more.
        is_short_form = text.isdigit() or (_HAN_WORD.fullmatch(text) and len(text) > 2)
        if weight.of_word(position).size <= (FEW_HOLDERS if is_short_form else 0):
            absent.append((text, *query.offsets[position]))
    for text, start, end in absent[:_MOST_ABSENT]:
        if _HAN_WORD.fullmatch(text):
            yield Reading(start, end, _full_names(text, weight))
        elif code := _LAST_DIGITS.fullmatch(text):
            # PO-731 is PO-000731, though no other digit may differ.
            digits = code[2].lstrip("0") or "0"
            padded = [code[1] + digits.zfill(size) for size in range(len(digits), 9)]
            is_code = code[1] or len(code[2]) > 2
            yield Reading(
                start, end, padded * bool(is_code) + _longer_codes(text, weight), True, Shape.NAME
            )
        elif text.isalpha() and _SHORTEST_TYPO <= len(text) <= _LONGEST_TYPO:
            word = text.lower()
            spellings = _parts(word) + _longer_words(word, weight)
            yield Reading(start, end, spellings + _corrections(word, weight, lexer))


def _corrections(word: str, weight: Weight, lexer: Lexer) -> list[str]:
    """The commonest word of the corpus that a word, which is in no dictionary, is a slip for."""
    if is_english(word):
        return []
    letters = sorted(set(ascii_lowercase + word))
    near = [word[1::-1] + word[2:]]
    # The first letter is seldom wrong, and changing it finds other words.
    for head, tail in ((word[:cut], word[cut:]) for cut in range(1, len(word) + 1)):
        near += [head + tail[1:], head + tail[1::-1] + tail[2:]]
        near += [head + letter + rest for letter in letters for rest in (tail, tail[1:])]
    # A long word that is spelt by ear may be further off: maintainance, acomodation.
    if len(word) > 7:
        near += _with_runs(word, "[aeiouy]+", lambda run: "aeiou")
        for other in _with_runs(word, _CONSONANT, _redoubled):
            near += _with_runs(other, _CONSONANT, _redoubled)
    keys = word_keys(lexer.stems(near)).tolist()
    if not (sizes := weight.corpus.sizes(list(set(keys)))):
        return []
    best = max(sorted(sizes), key=sizes.__getitem__)
    return [
        max((other for other, key in zip(near, keys, strict=True) if key == best), key=is_english)
    ]


def _with_runs(word: str, pattern: str, others: Callable[[str], Iterable[str]]) -> list[str]:
    """The words in which one match of a pattern, after the first letter, is replaced."""
    runs = re.compile(pattern).finditer(word, 1)
    return [word[: run.start()] + new + word[run.end() :] for run in runs for new in others(run[0])]


def _redoubled(run: str) -> list[str]:
    return [run[0] if run[1:] else 2 * run]


def _parts(word: str) -> list[str]:
    """The two parts that a long compound may have, which can stand apart: Kündigung(s)frist."""
    cuts = range(4, len(word) - 3) if len(word) > 9 and not is_english(word) else ()
    heads = ((head, cut) for cut in cuts for head in (word[:cut], word[:cut].removesuffix("s")))
    return [f"{head}|{word[cut:]}" for head, cut in heads]


def _longer_words(word: str, weight: Weight) -> list[str]:
    """The compounds that begin or end with a word: Elasticsearch, Urlaubsantrag."""
    text, found = _sample(weight, [[term] for term in edges(word, LETTERS_EDGE)]), []
    for token in re.findall(r"[^\W\d_]+", text) if word in text.lower() else ():
        if (rest := token.lower().removeprefix(word)) == token.lower():
            rest = rest.removesuffix(word)
        if 1 < len(rest) < len(token):
            found.append((token, rest))
    # "Plantation" is not a kind of plant.
    return [
        token
        for token, rest in dict.fromkeys(found)
        if not is_english(token) or (len(rest) > 3 and is_english(rest))
    ]


def _longer_codes(code: str, weight: Weight) -> list[str]:
    """The code as passages group its digits, or the long numbers that it begins or ends."""
    characters = re.findall("[A-Za-z0-9]", code)
    digits = "".join(filter(str.isdigit, characters))
    # Passages may leave out the country, whose length varies.
    country = "[0-9]{0,5}" * code.startswith("+")
    characters = characters[-9:] if country else characters
    if len(digits) < DIGITS_EDGE or (digits.endswith("000") and len(digits) < 9):
        return []
    is_long = len(digits) >= LONG_NUMBER
    anchors = [[term] for term in edges(re.findall("[0-9]+", code)[-1], DIGITS_EDGE)]
    if is_long:
        anchors += [[digits[-size:]] for size in range(4, 9)]
        anchors += [[digits[-size:], digits[-2 * size : -size]] for size in (2, 3)]
    gap = "[ ()/_-]{0,2}" if is_long else "(?:(?<![0-9])[ _-])?"
    body = country + gap.join(characters)
    # One digit more is a near miss, so it takes two to make a part of a longer number.
    more = f"[0-9]{{{max(2, LONG_NUMBER - len(re.findall('[0-9]+', code)[-1]))},}}"
    pattern = rf"(?i)(?<![0-9])(?:(?:{more})?{body}|{body}{more})(?![0-9]|\.[0-9])"
    found = [f"{digits[-10:-7]}.{digits[-7:-4]}.{digits[-4:]}"] * (len(digits) >= 10)
    text = _sample(weight, anchors)
    for match in islice(re.finditer(pattern, text), 4 * _SAMPLE) if text else ():
        # The spelling is whole tokens, as only those are indexed: SN88427105, not 88427105.
        around = TOKEN.finditer(text, max(match.start() - 40, 0), match.end() + 40)
        spans = [
            it.span() for it in around if it.start() < match.end() and match.start() < it.end()
        ]
        found.append(text[spans[0][0] : spans[-1][1]])
    return found


def _full_names(word: str, weight: Weight) -> list[str]:
    """The names that a word abbreviates, with its characters in order: 民诉法, 北大."""
    segmenter, names = weight.corpus.settings.analyzer.segmenter, []
    # Two characters stand in order in too many phrases, so their name must be in the dictionary.
    is_short = len(word) == 2
    pattern = r"\w{0,4}?".join(word) + r"\w?" * is_short
    text = _sample(weight, [list(word)])
    for match in re.finditer(pattern, text) if text else ():
        is_known = not is_short or (len(match[0]) > 3 and segmenter.knows(match[0]))
        if is_known and match[0] not in names and segmenter.is_phrase(text, *match.span()):
            names.append(match[0])
    return names


def _sample(weight: Weight, anchors: Iterable[Sequence[str]]) -> str:
    """The folded texts and fields of a few passages that hold all the terms of any one anchor."""
    forms = [
        tuple(ord(it) if _is_character(it) else word_key(it) for it in terms) for terms in anchors
    ]
    term, corpus = any_form(forms, 0.0, Evidence.NONE), weight.corpus
    passages = corpus.sample(term, _SAMPLE) if corpus.find([term])[0].size else []
    texts = [passage.text for passage in passages]
    names = list(corpus.settings.field_weights)
    texts += (
        text for it in passages if it.metadata for name in names for text in field_texts(it, name)
    )
    return to_text(fold_all([text[:_LONGEST_READ] for text in texts])[0]) if texts else ""


def _is_character(term: str) -> bool:
    return len(term) == 1 and not term.isascii()
