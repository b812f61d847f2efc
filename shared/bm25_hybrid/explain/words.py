"""Break a passage's BM25 score down by the query's own words, and find them in its text."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from ..keyword.layer import Layer
from ..keyword.matches import Matches
from ..keyword.scoring import holders, impacts_at, member_scores
from ..keyword.segment import field_texts
from ..keyword.weighting import Member
from ..query.model import Word
from .report import WordScore
from .spans import Span, merged

# For each key, where it stands: in the text (None) or in a metadata value.
Places = Mapping[int, list[tuple[str | None, Span]]]


def word_scores(matches: Matches, id: str, with_counts: bool) -> tuple[float, list[WordScore]]:
    """The passage's metadata boost, and the score of each word that has one."""
    layer, row = matches.locate([id])[id]
    boost = 1.0 if layer.reader.boosts is None else float(layer.reader.boosts[row])
    places = _places(matches, layer, row)
    words = []
    for group in matches.query.groups:
        typed = group[0]
        best, score = _best(group, layer, row)
        if not any(_impact(layer, term.key, row) for term in best.terms):
            continue
        spans = _spans(best.word, places)
        own = {term.key for term in best.word.terms if not (term.is_bridge or term.optional)}
        terms = [term for term in best.terms if term.key in own] or best.terms
        words.append(
            WordScore(
                word=typed.word.text,
                synonym=None if best is typed else best.word.text,
                score=boost * score,
                frequency=_frequency(best.word, places),
                idf=sum(t.weight * t.idf for t in terms) / sum(t.weight for t in terms),
                doc_count=len(holders(best, matches.corpus.decoded)) if with_counts else None,
                spans=spans.pop(None, []),
                field_spans={name: each for name, each in spans.items() if name is not None},
            )
        )
    return boost, words


def _impact(layer: Layer, key: int, row: int) -> float:
    return float(impacts_at(layer.decoded[key], np.array([row]))[0])


def _best(group: list[Member], layer: Layer, row: int) -> tuple[Member, float]:
    if len(group) == 1:
        return group[0], sum(t.weight * t.idf * _impact(layer, t.key, row) for t in group[0].terms)
    scores = member_scores(group, layer.decoded, len(layer.scores))[:, row]
    return group[scores.argmax()], float(scores.max())


def _places(matches: Matches, layer: Layer, row: int) -> Places:
    passage = layer.passages([row])[0]
    places = defaultdict(list)
    for name in layer.reader.weights:
        texts = field_texts(passage, name)
        is_list = name is not None and not isinstance(passage.metadata.get(name), str | int | float)
        for at, text in enumerate(texts):
            label = f"{name}[{at}]" if is_list else name
            for key, start, end in matches.analyzer.locate(text):
                if key in layer.decoded:
                    places[key].append((label, (start, end)))
    return places


def _forms(word: Word) -> tuple[tuple[int, ...], ...]:
    """The sets of indexed terms, any of which is the word whole."""
    return next((run.forms for run in word.runs if (run.key,) == word.whole), (word.whole,))


def _frequency(word: Word, places: Places) -> int:
    if not any(run.spelling for run in word.runs):
        return max(min(len(places.get(key, ())) for key in form) for form in _forms(word))
    # Each pair must begin inside the one before: 退货多，到货率低 does not say 退货率.
    first, *rest = (places.get(key, []) for key in word.whole)
    ends = {(label, end) for label, (_, end) in first}
    for pairs in rest:
        ends = {(label, end) for label, (start, end) in pairs if (label, start + 1) in ends}
    return len(ends)


def _spans(word: Word, places: Places) -> dict[str | None, list[Span]]:
    """Where the word's most telling terms stand: stray characters only if no pair is there."""
    found = [term for term in word.terms if not term.is_bridge and term.key in places]
    strongest = max((term.evidence for term in found), default=None)
    keys = {term.key for term in found if term.evidence == strongest}
    keys = next((set(form) for form in _forms(word) if all(key in places for key in form)), keys)
    by_label = defaultdict(list)
    for key in keys:
        for label, span in places[key]:
            by_label[label].append(span)
    return {label: merged(spans) for label, spans in by_label.items()}
