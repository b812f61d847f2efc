"""Break a passage's BM25 score down by the query's own words, and find them in its text."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from ..analysis.terms import pair_key
from ..keyword.scorer import Layer
from ..keyword.searcher import Matches
from ..keyword.weight import Member
from ..query.model import Term, Word
from ..segments.segment import field_texts
from .report import WordScore
from .spans import Span, merged

# For each key, where it stands: in the text (None) or in a metadata value.
Places = Mapping[int, list[tuple[str | None, Span]]]


def word_scores(matches: Matches, id: str) -> tuple[float, list[WordScore]]:
    """The passage's metadata boost, and the score of each word that has one."""
    layer, row = matches.locate([id])[id]
    boost = 1.0 if layer.reader.boosts is None else float(layer.reader.boosts[row])
    places = _places(matches, layer, row)
    plan, only = matches.plan, np.array([row])
    scored: list[tuple[int, Member, float]] = []
    for at in range(len(matches.query.words)):
        members = plan.members(at)
        if len(members) == 1:
            own = range(members[0].start, members[0].stop)
            scores = [sum(layer.sums.of_term(term, only).item() for term in own)]
        else:
            scores = [float(layer.sums.of_member(each)[row]) for each in members]
        best = members[scores.index(max(scores))]
        if any(each.at(only)[0] for each in layer.holders[best.start : best.stop]):
            scored.append((at, best, max(scores)))

    # The search added in single precision. Sharing out its rounding makes the parts add up.
    total = sum(score for _, _, score in scored)
    factor = layer.scores(only).item() / total if total else boost
    words = []
    for typed, (_, member, score) in zip(
        matches.query.typed([at for at, _, _ in scored]), scored, strict=True
    ):
        terms = plan.terms[member.start : member.stop]
        pairs = list(zip(terms, plan.gains[member.start : member.stop], strict=True))
        own_pairs = [pair for pair in pairs if not (pair[0].is_bridge or pair[0].optional)] or pairs
        spans = _spans(terms, places)
        words.append(
            WordScore(
                word=typed,
                synonym=member.synonym,
                score=factor * score,
                frequency=_frequency(member.word, places),
                idf=member.level
                * sum(gain for _, gain in own_pairs)
                / sum(term.weight for term, _ in own_pairs),
                doc_count=plan.holders[member.start].size,
                spans=spans.pop(None, []),
                field_spans={name: each for name, each in spans.items() if name is not None},
            )
        )
    return boost, words


def _places(matches: Matches, layer: Layer, row: int) -> Places:
    passage = layer.passages([row])[0]
    wanted = {key for term in matches.plan.terms for form in term.indexed_forms for key in form}
    places = defaultdict(list)
    for name in layer.reader.weights:
        texts = field_texts(passage, name)
        is_list = name is not None and not isinstance(passage.metadata.get(name), str | int | float)
        for at, text in enumerate(texts):
            label = f"{name}[{at}]" if is_list else name
            for key, start, end in matches.analyzer.locate(text):
                if key in wanted:
                    places[key].append((label, (start, end)))
    return places


def _frequency(word: Word, places: Places) -> int:
    if word.tokens or len(word.units) < 3:
        return max(
            min(len(places.get(key, ())) for key in form) for form in word.terms[0].indexed_forms
        )
    # Each pair must begin inside the one before: 退货多，到货率低 does not say 退货率.
    first, *rest = (places.get(key, []) for key in map(pair_key, word.units, word.units[1:]))
    ends = {(label, end) for label, (_, end) in first}
    for pairs in rest:
        ends = {(label, end) for label, (start, end) in pairs if (label, start + 1) in ends}
    return len(ends)


def _spans(terms: list[Term], places: Places) -> dict[str | None, list[Span]]:
    """Where the word's most telling terms stand: stray characters only if no pair is there."""
    found = [term for term in terms if not term.is_bridge and term.key in places]
    strongest = max((term.evidence for term in found), default=None)
    keys = {term.key for term in found if term.evidence == strongest}
    keys = next(
        (set(form) for form in terms[0].indexed_forms if all(key in places for key in form)), keys
    )
    by_label = defaultdict(list)
    for key in keys:
        for label, span in places[key]:
            by_label[label].append(span)
    return {label: merged(spans) for label, spans in by_label.items()}
