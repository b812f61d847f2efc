"""Terms and weights as queries. Only hashed tokens are sent, so no text can become syntax."""

import math

from ..keyword.bm25 import Corpus
from ..keyword.weight import Variant, Weight
from ..query.model import Term
from ..segments.settings import Settings
from .cluster import Json
from .documents import tokens
from .filter_tokens import MOST_CLAUSES, push

# indices.query.bool.max_clause_count is 1,024. The filter and the boosts each have a share.
_MOST_SCORED = 1000 - 2 * MOST_CLAUSES
_MOST_FORMS, _MOST_FORM_KEYS = 20, 16


def all_of(*queries: Json) -> Json:
    """A query for the passages that match all of these, without a score."""
    return {"bool": {"filter": list(queries)}}


def holding(term: Term, settings: Settings) -> Json:
    """A query for the passages that hold a term in a field that counts, however it is spelt."""
    counted = settings.field_weights
    unused = [field for field, name in enumerate(settings.indexed, 1) if name not in counted]
    used = [field for field in range(len(settings.indexed) + 1) if field not in unused]

    def having(token: str) -> Json:
        query = {"term": {"terms": token}}
        if not unused:
            return query
        inside, outside = (
            {"terms": {"places": [f"{field} {token}" for field in fields]}}
            for fields in (used, unused)
        )
        only_unused = {"bool": {"filter": outside, "must_not": inside}}
        return {"bool": {"filter": query, "must_not": only_unused}}

    forms = [
        all_of(*map(having, form)) if len(form) > 1 else having(*form) for form in _forms(term)
    ]
    return forms[0] if len(forms) == 1 else {"bool": {"should": forms}}


def ranking(weight: Weight, whole: Corpus, filter: Json) -> Json | None:
    """A query that scores nearly as the core does, to find candidates. None if none can match."""
    terms, kept = weight.terms, _heaviest_terms(weight)
    plain = [number for number in kept if not terms[number].forms]
    in_whole = dict(zip(plain, whole.find([terms[number] for number in plain]), strict=True))

    def clause(number: int, scale: float) -> Json:
        term, term_weight = terms[number], weight.term_weights[number] * scale
        if term.forms or number in weight.bonuses:
            forms = [all_of(*({"term": {"terms": key}} for key in form)) for form in _forms(term)]
            # This is what one occurrence scores there: Lucene leaves out BM25's factor of k1 + 1.
            boost = term_weight / (whole.settings.scoring.k1 + 1)
            return {"constant_score": {"filter": {"bool": {"should": forms}}, "boost": boost}}
        # The cluster multiplies by its own idf, which is the whole index's.
        boost = term_weight / in_whole[number].idf
        return {"term": {"terms": {"value": tokens([term.key]).strip(), "boost": boost}}}

    def clauses(variant: Variant) -> list[Json]:
        return [clause(number, variant.scale) for number in variant.terms if number in kept]

    should: list[Json] = []
    matching: list[int] = []
    for position in range(len(weight.query.words)):
        typed, *synonyms = weight.variants(position)
        synonyms = [synonym for synonym in synonyms if synonym.terms[0] in kept]
        matching += (number for number in typed.terms if number in kept and terms[number].evidence)
        matching += (synonym.terms[0] for synonym in synonyms)
        if not synonyms:
            should += clauses(typed)
            continue
        # A synonym counts only where it is whole, and a group scores as its best variant.
        group = [{"bool": {"must": word, "should": rest}} for word, *rest in map(clauses, synonyms)]
        group += [{"bool": {"should": as_typed}}] if (as_typed := clauses(typed)) else []
        should.append({"dis_max": {"queries": group}})
    bonuses = [number for number in weight.bonuses if number in kept]
    should += (clause(number, 1.0) for number in bonuses)
    matching += bonuses
    if not matching:
        return None
    first_keys = sorted({form[0] for number in matching for form in _forms(terms[number])})
    filters = [filter, {"terms": {"terms": first_keys}}]
    query = {"bool": {"should": should, "minimum_should_match": 1, "filter": filters}}
    return _boosted(query, whole.settings)


def _forms(term: Term) -> list[list[str]]:
    """The tokens of each form. Some keys of a very long word settle it as well as all would."""
    return [
        tokens(form[:: math.ceil(len(form) / _MOST_FORM_KEYS)]).split()
        for form in term.indexed_forms[:_MOST_FORMS]
    ]


def _heaviest_terms(weight: Weight) -> set[int]:
    """The numbers of the terms that fit under the clause limit, content words first."""
    terms, kept, room = weight.terms, set(), _MOST_SCORED
    held = [number for number, found in enumerate(weight.statistics) if found.doc_freq]
    held.sort(key=lambda number: (not terms[number].evidence, -weight.term_weights[number]))
    for number in held:
        cost = sum(map(len, _forms(terms[number]))) if terms[number].forms else 1
        if cost <= room:
            kept.add(number)
            room -= cost
    return kept


def _boosted(query: Json, settings: Settings) -> Json:
    """The query with those metadata boosts that the cluster can apply."""
    functions, room = [], MOST_CLAUSES
    for filter, factor in settings.scoring.metadata_boosts:
        pushed = push(filter)
        # A weaker filter may lift too many passages, but must never push the wrong ones down.
        if (pushed.is_exact or factor > 1) and (room := room - pushed.clauses) >= 0:
            functions.append({"filter": pushed.query, "weight": factor})
    return {"function_score": {"query": query, "functions": functions}} if functions else query
