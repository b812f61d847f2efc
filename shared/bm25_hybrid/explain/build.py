"""Turn a finished search into an explanation, down to each word's score and place in the text."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..analysis.terms import pair_key
from ..filters import Filter
from ..keyword.reader import field_weights
from ..keyword.searcher import Searcher
from ..keyword.weight import Variant, Weight
from ..passage import Passage
from ..query.model import Term, Word
from ..results import REFUSED, Hit, SearchResult
from ..segments.segment import field_places
from .render import Span, merged
from .report import Expected, Explanation, HitExplanation, Reason, Trust, WordScore

_Places = Mapping[int, list[tuple[str | None, Span]]]
"""Where each term key stands: in the text (None), or in a named metadata value."""

# So many pairs settle where a word stands. Following all of a long one's would be quadratic.
_MOST_PAIRS = 16


def word_scores(searcher: Searcher, id: str) -> tuple[float, list[WordScore]]:
    """A hit's metadata boost, and the score of each query word that it holds."""
    scorer, row = searcher.scorer.locate([id])[id]
    weight, accumulator, rows = searcher.weight, scorer.accumulator, np.array([row])
    boost = 1.0 if scorer.reader.boosts is None else float(scorer.reader.boosts[row])
    bonuses: dict[int, float] = defaultdict(float)
    for (position, _), term in zip(weight.query.bonuses, weight.bonuses, strict=True):
        if accumulator.postings[term].freqs_in(rows)[0]:
            bonuses[position] += weight.term_weights[term]
    scored: dict[int, tuple[Variant, float]] = {}
    for position in range(len(weight.query.words)):
        variants = weight.variants(position)
        if len(variants) == 1:
            scores = [sum(accumulator.term_scores(term, rows).item() for term in variants[0].terms)]
        else:
            scores = [float(accumulator.variant_scores(variant)[row]) for variant in variants]
        best = variants[scores.index(max(scores))]
        is_held = any(accumulator.postings[term].freqs_in(rows)[0] for term in best.terms)
        if is_held or bonuses[position]:
            scored[position] = best, max(scores) + bonuses[position]

    # The search added in single precision. Sharing out its rounding makes the parts add up.
    total = sum(score for _, score in scored.values())
    factor = scorer.scores(rows).item() / total if total else boost
    places = _places(searcher, scorer.passages([row])[0])
    typed_words, words = weight.query.typed(list(scored)), []
    for typed, (position, (variant, score)) in zip(typed_words, scored.items(), strict=True):
        spans = _spans([weight.terms[term] for term in variant.terms], places)
        words.append(
            WordScore(
                word=typed,
                synonym=variant.synonym or searcher.spelling(position, [id]),
                score=factor * score,
                frequency=_frequency(variant.word, places),
                idf=_mean_idf(variant, weight),
                doc_count=weight.statistics[variant.terms[0]].size,
                spans=spans.pop(None, []),
                field_spans={name: found for name, found in spans.items() if name is not None},
                bonus=factor * bonuses[position],
            )
        )
    return boost, words


def _mean_idf(variant: Variant, weight: Weight) -> float:
    """The weighted mean idf of a word's terms, leaving out those that are only a bonus."""
    terms = weight.terms
    required = [
        term for term in variant.terms if not (terms[term].is_cross_word or terms[term].optional)
    ]
    counted = required or variant.terms
    total = sum(weight.term_weights[term] for term in counted)
    return variant.scale * total / sum(terms[term].weight for term in counted)


def _places(searcher: Searcher, passage: Passage) -> _Places:
    """Where the query's terms stand in the passage."""
    settings = searcher.corpus.settings
    wanted = {key for term in searcher.weight.terms for form in term.indexed_forms for key in form}
    places = defaultdict(list)
    for name in field_weights(settings):
        for key, label, span in field_places(passage, name, settings):
            if key in wanted:
                places[key].append((label, span))
    return places


def _frequency(word: Word, places: _Places) -> int:
    """How often the passage holds the word whole."""
    if word.tokens or len(word.units) < 3:
        return max(
            min(len(places.get(key, ())) for key in form) for form in word.terms[0].indexed_forms
        )
    # Each pair must begin inside the one before: 退货多，到货率低 does not say 退货率.
    pairs_of_word = map(pair_key, word.units[:_MOST_PAIRS], word.units[1:])
    first, *rest = (places.get(key, []) for key in pairs_of_word)
    ends = {(label, end) for label, (_, end) in first}
    for pairs in rest:
        ends = {(label, end) for label, (start, end) in pairs if (label, start + 1) in ends}
    return len(ends)


def _spans(terms: list[Term], places: _Places) -> dict[str | None, list[Span]]:
    """Where the word's most telling terms stand: stray characters only if no pair is there."""
    found = [term for term in terms if not term.is_cross_word and term.key in places]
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


# How many characters of a missed passage are shown as analysed words.
_MOST_SHOWN = 2000


class Searched(NamedTuple):
    """A finished search, with what it takes to explain it."""

    result: SearchResult
    searcher: Searcher
    candidates: Sequence[Hit]
    """Every candidate, in the final order."""
    filter: Filter | None
    passed_over: tuple[Reason, str] | None = None
    """Why the expected passage has no place, where that is not for its score."""
    trust: Trust | None = None


def explain(
    query: str,
    searched: Searched,
    expected: str | None,
    passage: Passage | None,
    has_index: bool = True,
    source: str | None = None,
) -> Explanation:
    """The explanation of a search, and of what became of the id `expected`.

    `passage` is the expected one, or None if it is absent or must seem so. `source` is what
    it was chosen from, if the caller named a source.
    """
    result, parsed = searched.result, searched.searcher.weight.query
    verdict = (
        None if expected is None else _explain_expected(expected, passage, searched, has_index)
    )
    return Explanation(
        query,
        parsed.typed(parsed.read),
        [parsed.words[position].form for position in parsed.read],
        [_explain_hit(hit, searched) for hit in result],
        result.strength,
        list(result.missing),
        result.status,
        verdict and replace(verdict, source=source),
        searched.trust,
        result.read_as,
    )


def _explain_hit(hit: Hit, searched: Searched) -> HitExplanation:
    boost, coverage = 1.0, 0.0
    words: list[WordScore] = []
    if hit.id in searched.searcher.scores([hit.id]):
        boost, words = word_scores(searched.searcher, hit.id)
        coverage = searched.searcher.scorer.matches([hit.id]).coverage.item()
    return HitExplanation(
        hit.id,
        hit.passage.text,
        hit.score,
        **hit.sides(),
        boost=boost,
        coverage=coverage,
        words=words,
    )


def _explain_expected(
    id: str, passage: Passage | None, searched: Searched, has_index: bool
) -> Expected:
    """The first reason that accounts for where the expected passage ended up."""
    result, searcher, candidates, filter, passed_over, _ = searched
    if passage is None and not has_index:
        return Expected(
            id, "not a candidate", "The vector side did not return it, and there is no index."
        )
    if passage is None:
        message = "No passage has this id or source: it was never indexed, or was deleted."
        return Expected(id, "not indexed", message)
    if filter is not None and not filter.admits(passage.metadata):
        return Expected(id, "filtered out", "Its metadata does not pass the filter.")

    ranked = ((rank, hit) for rank, hit in enumerate(candidates, 1) if hit.id == id)
    rank, hit = next(ranked, (None, None))
    changed = searcher.include([passage])
    score = searcher.scores([id]).get(id)
    bm25_rank = None if score is None else (hit and hit.bm25_rank) or searcher.rank(score)
    if hit is None or changed:
        rank, hit = None, Hit(passage, 0.0, bm25_rank=bm25_rank, bm25_score=score or 0.0)
    sides = _ranked("BM25", bm25_rank)
    if result.status.vector == "answered":
        sides = f"{_ranked('The vector side', hit.vector_rank)}; {sides}"

    reason: Reason
    words = None
    if any(returned.id == id for returned in result):
        reason, message = "returned", f"It is hit {rank}. {sides}."
    elif changed:
        reason, message = "not indexed", "The store holds a newer version than the index does."
    elif passed_over:
        reason, message = passed_over[0], f"{passed_over[1]} {sides}."
    elif score is None:
        reason, message = "no word in common", f"It shares no content word with the query. {sides}."
        parsed = searcher.corpus.settings.analyzer.parse(passage.text[:_MOST_SHOWN])
        words = [word.form for word in parsed.words]
    elif result.status.refused:
        reason, message = "refused", f"{REFUSED} {sides}."
    elif rank is None and result.status.candidates == "vector":
        reason = "not a candidate"
        message = f"Only vector hits count ({result.status.reason}). {sides}."
    else:
        together = f"; together they rank it {hit.fused_rank or rank}" if rank else ""
        reason, message = "outranked", f"{sides}{together}."
    return Expected(
        id, reason, message, rank, hit.vector_rank, bm25_rank, words, _explain_hit(hit, searched)
    )


def _ranked(side: str, rank: int | None) -> str:
    return f"{side} ranks it {rank}" if rank else f"{side} did not find it"
