"""Under any filter, a search is that of an index which holds only the admitted passages."""

import random

import pytest

from bm25_hybrid import Analyzer, Index, Passage

from ..backends import IN_MEMORY, backend, ids, passage

WORDS = [
    "华东区",
    "退货率",
    "发票",
    "和服",
    "产品和服务",
    "人工智能",
    "的",
    "refund",
    "refunds",
    "pump",
    "door",
    "the",
    "cycle",
    "AI",
]
CODES = ["E4031", "INV-20240312-8831", "getUserById", "第23条", "ECONNRESET"]
# Each with its meaning, written apart from the product's code.
FILTERS = [
    ({"tenant": "a"}, lambda m: m["tenant"] == "a"),
    ({"tenant": {"$in": ["a", "b"]}}, lambda m: m["tenant"] in "ab"),
    ({"tenant": {"$ne": "c"}, "year": {"$gt": 2022}}, lambda m: m["tenant"] != "c" and m["year"] > 2022),
    ({"$not": {"year": {"$gte": 2023}}}, lambda m: m["year"] < 2023),
    ({"path": {"$substring": "b/1"}}, lambda m: "b/1" in m["path"]),
    ({"$or": [{"acl": {"$contains": g}} for g in range(2, 300)]}, lambda m: max(m["acl"]) >= 2),
    ({"tenant": "nobody"}, lambda m: m["tenant"] == "nobody"),
]  # fmt: skip
SETTINGS = [
    {},
    {
        "analyzer": Analyzer(synonyms=[["AI", "人工智能"]]),
        "metadata_boosts": [({"year": 2024}, 1.5)],
        "fields": {"title": 0.5},
    },
]


def corpus(rng, size, prefix="p"):
    """The tenants differ in length and in how often they hold each code."""
    made = []
    for n in range(size):
        tenant = rng.choice("abccc")
        words = rng.choices(WORDS, k=rng.randint(2, 60 if tenant == "c" else 8))
        words += rng.sample(CODES[tenant != "c" :], 2) * (
            rng.random() < (0.7 if tenant == "c" else 0.1)
        )
        metadata = {
            "tenant": tenant,
            "year": rng.randint(2021, 2024),
            "path": f"{tenant}/{n}",
            "acl": rng.sample(range(3), rng.randint(1, 2)),
            "title": rng.choice(WORDS),
        }
        made.append(passage(f"{prefix}{n}", " ".join(words), **metadata))
    return made


def question(rng):
    return " ".join(rng.sample(WORDS, rng.randint(1, 4)) + rng.sample(CODES, rng.randint(0, 1)))


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(rounded, value))
    return pytest.approx(value, rel=1e-5, abs=1e-6) if isinstance(value, float) else value


def assert_same(searcher, alone, query, filter, expected=None):
    """An explanation holds the hits, scores, strength, missing words and status."""
    found = searcher.explain(query, expected, filter=filter).to_dict()
    assert found == rounded(alone.explain(query, expected).to_dict()), (query, filter)
    result = searcher.search(query, filter=filter)
    assert ids(result) == [hit["id"] for hit in found["hits"]]
    assert (result.strength, list(result.missing)) == (found["strength"], found["missing"])


def index_of(passages, **settings):
    index = Index(**settings)
    index.upsert(passages)
    return index


@pytest.mark.parametrize("seed", range(len(SETTINGS)))
def test_other_passages_change_nothing(make, seed):
    rng, index, held = random.Random(seed), make(**SETTINGS[seed]), {}
    for size in (250, 60):  # The second round replaces some, often under another tenant.
        added, removed = corpus(rng, size), rng.sample(sorted(held), len(held) // 8)
        index.edit(added, removed)
        held = {id: p for id, p in held.items() if id not in removed} | {p.id: p for p in added}
        for filter, admits in FILTERS:
            own = [p for p in held.values() if admits(p.metadata)]
            alone = index_of(own, **SETTINGS[seed])
            for _ in range(4):
                expected = rng.choice(own).id if own else None
                assert_same(index, alone, question(rng), filter, expected)


@pytest.mark.parametrize("idf", ["lucene", "okapi"])
def test_a_large_tenant_scores_to_the_last_bit_as_it_would_alone(idf):
    rng = random.Random(2)
    passages = corpus(rng, 3000)
    index = index_of(passages, idf=idf)
    for filter, admits in FILTERS[:3]:
        alone = index_of([p for p in passages if admits(p.metadata)], idf=idf)
        for query in (question(rng) for _ in range(10)):
            assert index.search(query, 20, filter=filter) == alone.search(query, 20)


@pytest.mark.parametrize("in_file", [False, True])
def test_pinned_statistics_are_those_of_the_admitted_passages_at_the_pinning(tmp_path, in_file):
    rng = random.Random(3)
    before, after = corpus(rng, 150), corpus(rng, 60) + corpus(rng, 100, "new")
    after += [passage("late", "refund E4031", tenant="nobody", year=2021, path="", acl=[0])]
    removed = ids(before[100:])
    index = Index(tmp_path / "kb.db" if in_file else None)
    index.upsert(before)
    index.pin_statistics()
    index.edit(after, removed)
    worker = Index(tmp_path / "kb.db") if in_file else index
    for filter, admits in FILTERS:
        alone = index_of([p for p in before if admits(p.metadata)])
        alone.pin_statistics()
        alone.edit([p for p in after if admits(p.metadata)], removed + ids(after))
        for _ in range(4):
            assert_same(worker, alone, question(rng), filter)


@pytest.mark.parametrize("framework", IN_MEMORY)
def test_the_hybrid_obeys_the_same_law(make, framework):
    rng = random.Random(4)
    passages = corpus(rng, 200)
    retriever = backend(framework, passages).hybrid(index=make())
    for filter, admits in FILTERS[:3]:
        alone = backend(framework, [p for p in passages if admits(p.metadata)]).hybrid()
        for _ in range(3):
            assert_same(retriever, alone, question(rng), filter)
            stranger = next(p.id for p in passages if not admits(p.metadata))
            assert_same(retriever.scoped(filter), alone, question(rng), None, stranger)


def test_a_code_leads_however_many_other_tenants_hold_it(make):
    answer = "E4031: drain pump blocked. Clean the filter."
    near = (
        "If the washing machine stopped in the spin cycle and the display flashes E50{}, open it."
    )
    texts = [answer, *map(near.format, range(8)), *(f"Lunch menu {n}" for n in range(100))]
    index = make()
    index.upsert(Passage(f"a{n}", text, {"tenant": "a"}) for n, text in enumerate(texts))
    index.upsert(Passage(f"o{n}", answer, {"tenant": f"other{n}"}) for n in range(30))
    query = "My washing machine stopped in the spin cycle and the display flashes E4031"
    assert index.search(query, filter={"tenant": "a"})[0].id == "a0"
