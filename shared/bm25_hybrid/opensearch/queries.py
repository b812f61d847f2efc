"""Terms and plans as queries. Only hashed tokens are sent, so no text can become syntax."""

from collections.abc import Sequence

from ..keyword.weight import Corpus, Member, Weight
from ..query.model import Term
from ..segments.settings import Settings
from .connection import Json
from .documents import tokens
from .filter_tokens import MOST_CLAUSES, push

# indices.query.bool.max_clause_count is 1,024. The filter and the boosts each have a share.
_MOST_SCORED = 1000 - 2 * MOST_CLAUSES
_MOST_FORMS, _MOST_FORM_KEYS = 8, 16


def all_of(*queries: Json) -> Json:
    return {"bool": {"filter": list(queries)}}


def holding(term: Term, settings: Settings) -> Json:
    """The passages that hold a term in a field that counts. Its spelling is not checked."""
    counted = {name for name, weight in settings.scoring.fields if weight}
    unused = [at for at, name in enumerate(settings.indexed, 1) if name not in counted]
    used = [at for at in range(len(settings.indexed) + 1) if at not in unused]

    def one(word: str) -> Json:
        query = {"term": {"terms": word}}
        if not unused:
            return query
        inside, outside = (
            {"terms": {"places": [f"{at} {word}" for at in each]}} for each in (used, unused)
        )
        only_unused = {"bool": {"filter": outside, "must_not": inside}}
        return {"bool": {"filter": query, "must_not": only_unused}}

    forms = [all_of(*map(one, form)) if len(form) > 1 else one(*form) for form in _forms(term)]
    return forms[0] if len(forms) == 1 else {"bool": {"should": forms}}


def _forms(term: Term) -> list[list[str]]:
    # So many keys of a very long word settle it as well as all of them would.
    return [
        tokens(form[:: -(-len(form) // _MOST_FORM_KEYS)]).split()
        for form in term.indexed_forms[:_MOST_FORMS]
    ]


def ranking(plan: Weight, whole: Corpus, settings: Settings, filter: Json) -> Json | None:
    """Scores close to the plan's, to find candidates by. None if nothing can match."""
    kept = _weightiest(plan)
    indexed = [at for at in kept if not plan.terms[at].forms]
    in_whole = dict(zip(indexed, whole.find([plan.terms[at] for at in indexed]), strict=True))

    def scored(at: int, level: float) -> Json:
        term, gain = plan.terms[at], plan.gains[at] * level
        if term.forms:
            forms = [all_of(*({"term": {"terms": w}} for w in form)) for form in _forms(term)]
            # What one occurrence scores there: Lucene leaves out BM25's factor of k1 + 1.
            boost = gain / (settings.scoring.k1 + 1)
            return {"constant_score": {"filter": {"bool": {"should": forms}}, "boost": boost}}
        # The cluster multiplies by its own idf, which is the whole index's.
        boost = gain / in_whole[at].idf
        return {"term": {"terms": {"value": tokens([term.key]).strip(), "boost": boost}}}

    def parts(member: Member) -> list[Json]:
        return [scored(at, member.level) for at in range(member.start, member.stop) if at in kept]

    should: list[Json] = []
    evidence: list[int] = []
    for word in range(len(plan.query.words)):
        typed, *synonyms = plan.members(word)
        synonyms = [each for each in synonyms if each.start in kept]
        evidence += (at for at in range(typed.start, typed.stop) if plan.terms[at].evidence)
        evidence += (each.start for each in synonyms)
        if not synonyms:
            should += parts(typed)
            continue
        # A synonym counts only where it is whole, and a group scores as its best member.
        members = [{"bool": {"must": own[0], "should": own[1:]}} for own in map(parts, synonyms)]
        members += [{"bool": {"should": own}}] if (own := parts(typed)) else []
        should.append({"dis_max": {"queries": members}})
    if not (telling := [plan.terms[at] for at in evidence if at in kept]):
        return None
    query = {"should": should, "minimum_should_match": 1, "filter": [filter, _any_key(telling)]}
    return _boosted({"bool": query}, settings)


def _weightiest(plan: Weight) -> set[int]:
    """The places of the terms that fit under the clause limit."""
    held = [at for at, each in enumerate(plan.holders) if each.count]
    kept, room = set(), _MOST_SCORED
    for at in sorted(held, key=lambda at: (not plan.terms[at].evidence, -plan.gains[at])):
        cost = sum(map(len, _forms(plan.terms[at]))) if plan.terms[at].forms else 1
        if cost <= room:
            kept.add(at)
            room -= cost
    return kept


def _any_key(terms: Sequence[Term]) -> Json:
    return {"terms": {"terms": sorted({form[0] for term in terms for form in _forms(term)})}}


def _boosted(query: Json, settings: Settings) -> Json:
    functions, room = [], MOST_CLAUSES
    for filter, factor in settings.scoring.metadata_boosts:
        pushed = push(filter)
        # A weaker filter may lift too many passages, but must never push the wrong ones down.
        if (pushed.is_exact or factor > 1) and (room := room - pushed.clauses) >= 0:
            functions.append({"filter": pushed.query, "weight": factor})
    return {"function_score": {"query": query, "functions": functions}} if functions else query
