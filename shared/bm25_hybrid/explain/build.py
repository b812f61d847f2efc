"""Turn a finished search into an explanation."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..analysis.terms import pair_key
from ..filters import Filter
from ..keyword.scorer import Scorer
from ..keyword.searcher import Searcher
from ..keyword.weight import Member
from ..passage import Passage
from ..query.model import Term, Word
from ..results import Hit, SearchResult
from ..segments.segment import field_texts
from .report import Expected, Explanation, HitExplanation, Reason, WordScore
from .spans import Span, merged

_MOST_SHOWN = 2000


class Searched(NamedTuple):
    result: SearchResult
    searcher: Searcher
    candidates: Sequence[Hit]
    """All of them, in their final order."""
    filter: Filter | None


def explain(
    query: str,
    searched: Searched,
    expected: str | None,
    passage: Passage | None,
    has_index: bool = True,
) -> Explanation:
    """`passage` is the expected one, or None if it is absent or must seem so."""
    result, parsed = searched.result, searched.searcher.query
    return Explanation(
        query,
        parsed.typed(range(len(parsed.words))),
        [word.form for word in parsed.words],
        [_explain_hit(hit, searched) for hit in result],
        result.strength,
        list(result.missing),
        result.status,
        None if expected is None else _explain_expected(expected, passage, searched, has_index),
    )


def _explain_hit(hit: Hit, searched: Searched) -> HitExplanation:
    boost = 1.0
    words: list[WordScore] = []
    if hit.id in searched.searcher.scores([hit.id]):
        boost, words = word_scores(searched.searcher, hit.id)
    return HitExplanation(
        hit.id, hit.passage.text, hit.score, **hit.sides(), boost=boost, words=words
    )


def _explain_expected(
    id: str, passage: Passage | None, searched: Searched, has_index: bool
) -> Expected:
    result, searcher, candidates, filter = searched
    if passage is None and not has_index:
        return Expected(
            id, "not a candidate", "The vector side did not return it, and there is no index."
        )
    if passage is None:
        return Expected(
            id, "not indexed", "No passage has this id: it was never indexed, or was deleted."
        )
    if filter is not None and not filter.admits(passage.metadata):
        return Expected(id, "filtered out", "Its metadata does not pass the filter.")

    rank, hit = next(
        ((at, each) for at, each in enumerate(candidates, 1) if each.id == id), (None, None)
    )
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
    if any(each.id == id for each in result):
        reason, message = "returned", f"It is hit {rank}. {sides}."
    elif changed:
        reason, message = "not indexed", "The store holds a newer version than the index does."
    elif score is None:
        reason, message = "no word in common", f"It shares no content word with the query. {sides}."
        words = [word.form for word in searcher.analyzer.parse(passage.text[:_MOST_SHOWN]).words]
    elif result.status.refused:
        reason, message = "refused", f"The best match is weaker than min_strength. {sides}."
    elif rank is None and result.status.candidates == "vector":
        reason, message = (
            "not a candidate",
            f"Only vector hits count ({result.status.reason}). {sides}.",
        )
    else:
        reason, message = (
            "outranked",
            f"{sides}{f'; together they rank it {hit.fused_rank or rank}' if rank else ''}.",
        )
    return Expected(
        id, reason, message, rank, hit.vector_rank, bm25_rank, words, _explain_hit(hit, searched)
    )


def _ranked(side: str, rank: int | None) -> str:
    return f"{side} ranks it {rank}" if rank else f"{side} did not find it"


# Break a passage's BM25 score down by the query's own words, and find them in its text.

# For each key, where it stands: in the text (None) or in a metadata value.
Places = Mapping[int, list[tuple[str | None, Span]]]


def word_scores(searcher: Searcher, id: str) -> tuple[float, list[WordScore]]:
    """The passage's metadata boost, and the score of each word that has one."""
    layer, row = searcher.locate([id])[id]
    boost = 1.0 if layer.reader.boosts is None else float(layer.reader.boosts[row])
    places = _places(searcher, layer, row)
    plan, only = searcher.plan, np.array([row])
    scored: list[tuple[int, Member, float]] = []
    for at in range(len(searcher.query.words)):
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
        searcher.query.typed([at for at, _, _ in scored]), scored, strict=True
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


def _places(searcher: Searcher, layer: Scorer, row: int) -> Places:
    passage = layer.passages([row])[0]
    wanted = {key for term in searcher.plan.terms for form in term.indexed_forms for key in form}
    places = defaultdict(list)
    for name in layer.reader.weights:
        texts = field_texts(passage, name)
        is_list = name is not None and not isinstance(passage.metadata.get(name), str | int | float)
        for at, text in enumerate(texts):
            label = f"{name}[{at}]" if is_list else name
            for key, start, end in searcher.analyzer.locate(text):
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
