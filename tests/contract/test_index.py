"""What every keyword index must do. Where scores matter, the index in memory is the reference."""

import random
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest

from bm25_hybrid import Analyzer, Index, Passage

from .. import internals
from ..backends import ids

ACME = {"tenant": "acme"}
CORPUS = [
    Passage("east", "华东区退货率为3.5%，高于上季度", ACME | {"title": "季度报告"}),
    Passage("south", "华南区退货流程已经简化", ACME | {"type": "faq"}),
    Passage("ai", "人工智能审核发票", ACME | {"tags": ["财务", "automation"]}),
    Passage("worker", "工人智慧与能力", ACME),
    Passage("law", "第二十三条 报销应当在三十日内提出", ACME | {"title": "报销制度"}),
    Passage("reset", "The call failed with ECONNRESET after a retry", ACME),
    Passage("retry", "Why a call fails, and when to retry the call", ACME),
    Passage("service", "产品和服务", ACME),
    Passage("kimono", "她穿着和服", {"tenant": "rival"}),
    Passage("secret", "BLUEFIN 并购后退货率翻倍", {"tenant": "rival"}),
]
QUERIES = [
    "华东区的退货率是多少",
    "退货",
    "AI 发票",
    "第23条",
    "why does my call fail with ECONNRESET",
    "季度报告",
    "财务 automation",
    "和服",
    "BLUEFIN 退货率",
    "的",
    "量子计算",
    "",
    'title:* OR "(" \\ \ud800',
]


def filled(index, passages=CORPUS):
    index.upsert(passages)
    return index


def assert_alike(index, reference, query, **options):
    found, wanted = index.search(query, **options), reference.search(query, **options)
    assert ids(found) == ids(wanted), query
    assert [hit.score for hit in found] == pytest.approx([hit.score for hit in wanted], rel=1e-5)
    assert found.strength == pytest.approx(wanted.strength, rel=1e-5)
    assert (found.missing, found.status) == (wanted.missing, wanted.status), query


def test_writes_show_at_once(make):
    index = make()
    assert (len(index), index.search("退货率")) == (0, [])
    index.upsert(CORPUS)
    assert index.search("华东区退货率")[0].id == "east"
    index.upsert([Passage("east", "草稿"), Passage("east", "华北区库存")])
    assert index.search("库存")[0].passage == Passage("east", "华北区库存")
    assert "east" not in ids(index.search("退货率"))
    assert index.delete(["east", "east", "unknown"]) == 1
    assert (len(index), "east" in index, "ai" in index) == (len(CORPUS) - 1, False, True)
    assert index.get(["law", "east", "ai"]) == [CORPUS[4], CORPUS[2]]
    assert sorted(ids(index)) == sorted(ids(CORPUS[1:]))
    assert internals.with_texts(index, ["产品和服务", "absent"]) == [CORPUS[7]]
    assert internals.digests(index) == internals.digests(filled(Index(), CORPUS[1:]))


def test_passages_come_back_as_they_went_in(make):
    metadata = {"when": datetime(2024, 3, 1, tzinfo=UTC), "price": Decimal("1.10"), 7: (1, {2})}
    odd = [
        Passage("长/" * 400 + "\ud800", "line\nbreak \udfff\0", metadata | {"path": Path("a")}),
        Passage("_id", "", {"a.b": 1, "a": {"b": "x"}, "": None, "long": "x" * 50_000}),
    ]
    assert filled(make(), odd).get(ids(odd)) == odd


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"analyzer": Analyzer(synonyms=[["AI", "人工智能"]], boosts={"退货": 2}), "k1": 0.9},
        {"fields": {"title": 5, "tags": 0}, "metadata_boosts": [({"type": "faq"}, 3)], "b": 0.3},
    ],
    ids=["plain", "synonyms", "fields"],
)
def test_scores_are_those_of_a_fresh_build(make, options):
    index = filled(make(**options), [*CORPUS, Passage("gone", "退货率 退货率 ECONNRESET")])
    index.delete(["gone"])
    reference = filled(Index(**options))
    for query in QUERIES:
        assert_alike(index, reference, query)
        assert_alike(index, reference, query, filter=ACME)


def test_the_best_of_many_are_found(make):
    rng = random.Random(0)
    words = [f"w{chr(97 + n % 26)}{chr(97 + n // 26)}x" for n in range(120)]
    weights = [1 / (1 + n) for n in range(120)]
    corpus = [
        Passage(f"p{n}", " ".join(rng.choices(words, weights, k=rng.randint(3, 60))), {"n": n})
        for n in range(600)
    ] + [Passage(f"tie{n}", f"equal match {n}") for n in range(300)]
    boosts = [({"n": {"$lt": 20}}, 4)]
    index = filled(make(metadata_boosts=boosts), corpus)
    reference = filled(Index(metadata_boosts=boosts), corpus)
    for query in ["equal", *(" ".join(rng.sample(words[:50], 4)) for _ in range(8))]:
        assert_alike(index, reference, query, k=10)
    far = reference.search(words[0], k=200)[-1].id
    assert index.explain(words[0], far).expected.bm25_rank == (
        reference.explain(words[0], far).expected.bm25_rank
    )


def test_a_query_of_thousands_of_terms(make):
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 1500)))
    corpus = [Passage("all", text), Passage("half", text[:700]), *CORPUS]
    assert_alike(filled(make(), corpus), filled(Index(), corpus), text, k=2)


MOMENT = datetime(2024, 3, 1, 12, tzinfo=UTC)
SCALARS = [
    *(0, -0.0, 1, 1.0, -2.5, 2**70, 2**70 + 1, 10**400, float("inf"), Decimal("1.5"), True, False),
    *("", "1", "acme", "Acme 公司", "x" * 80 + "a", "x" * 80 + "b", "\ud800", "😀", "\uffff"),
    *(date(2024, 3, 1), datetime(2024, 3, 1), MOMENT, MOMENT + timedelta(microseconds=1)),
    *(MOMENT.astimezone(timezone(timedelta(hours=8))), UUID(int=1), b"acme", {"a": 1}),
]
VALUES = [*SCALARS, None, float("nan"), [], ["acme", 1], ("acme", True), [["acme"]]]


def test_filters_keep_their_truth_table(make):
    corpus = [Passage(f"p{n}", "退货率", {"v": value}) for n, value in enumerate(VALUES)]
    index = filled(make(), corpus := [*corpus, Passage("bare", "退货率")])
    ordered = [v for v in SCALARS if not isinstance(v, bool | UUID | bytes | dict)]
    conditions = [
        *({"$eq": value} for value in [*SCALARS, ["acme", 1.0], []]),
        *({("$gt", "$lte", "$gte", "$lt")[n % 4]: value} for n, value in enumerate(ordered)),
        *({"$contains": value} for value in ("acme", 1, True)),
        *({"$in": []}, {"$in": [1, "acme"]}, {"$empty": True}),
        *({"$substring": "cme"}, {"$isubstring": "ACME"}),
    ]
    filters = [each for c in conditions for each in ({"v": c}, {"$not": {"v": c}})]
    filters += [{"$or": []}, {"$or": [{"v": n} for n in range(1, 1500)]}]
    filters += [{"$or": [{"v": "acme"}, {"v": {"$gt": 0, "$lt": 2}}]}]
    for filter in filters:
        admits = internals.admits(filter)
        assert ids(index.where(filter)) == [p.id for p in corpus if admits(p.metadata)], filter


def test_a_filter_applies_before_the_cut_and_hides_words(make):
    corpus = [Passage(f"r{n}", "退货率 BLUEFIN", {"path": f"rival/{n}"}) for n in range(300)]
    corpus += [Passage("ours", "上季度各区域的退货率和库存情况汇总", {"path": "acme/1"})]
    index, ours = filled(make(), corpus), {"path": {"$substring": "acme"}}
    result = index.search("退货率 BLUEFIN", filter=ours)
    assert (ids(result), result.missing) == (["ours"], ("BLUEFIN",))
    assert not index.search("BLUEFIN 存货", filter=ours)


def test_a_word_outside_the_best_is_not_missing(make):
    corpus = [Passage(f"a{n}", "alpha beta") for n in range(100)]
    corpus += [Passage(f"g{n}", "gamma " + "padding " * 50) for n in range(200)]
    assert filled(make(), corpus).search("alpha beta gamma delta", k=1).missing == ("delta",)


def test_explanations(make):
    analyzer = Analyzer(synonyms=[["AI", "人工智能"]])
    index, reference = filled(make(analyzer=analyzer)), filled(Index(analyzer=analyzer))
    for expected in ("ai", "secret", "reset", "unknown"):
        for filter in (None, ACME):
            found, wanted = (
                each.explain("AI 退货率", expected, k=2, filter=filter)
                for each in (index, reference)
            )
            assert str(found) == str(wanted)
            assert [w.doc_count for hit in found.hits for w in hit.words] == [
                w.doc_count for hit in wanted.hits for w in hit.words
            ]


def test_views_and_reindexing(make):
    index = filled(make())
    view = index.with_options(analyzer=Analyzer(synonyms=[["AI", "人工智能"]]))
    assert (ids(view.search("AI")), index.search("AI")) == (["ai"], [])
    with pytest.raises(ValueError, match="reindex"):
        index.configure(fields={"type": 1})
    index.reindex(fields={"type": 1})
    assert ids(index.search("faq")) == ids(view.search("faq")) == ["south"]
    assert index.where(ACME) == CORPUS[:8]


def test_versions(make):
    index = filled(make())
    index.backup("第1版")
    index.configure(analyzer=Analyzer(synonyms=[["AI", "人工智能"]]))
    index.delete(["east"])
    saved = index.open_version("第1版")
    assert ("east" in saved, saved.search("AI"), saved.version) == (True, [], "第1版")
    with pytest.raises(PermissionError):
        saved.delete(["ai"])

    index.switch("第1版")
    assert index.search("华东区").status.version == "第1版"
    assert ("east" in index, index.search("AI")) == (True, [])
    index.delete(["law"])
    assert "law" in saved
    index.switch("previous")
    assert ("east" in index, ids(index.search("AI"))) == (False, ["ai"])
    index.backup("第1版", overwrite=True)
    assert "east" not in index.open_version("第1版")
    assert index.versions() == ["previous", "第1版"]
    index.delete_version("第1版")
    assert index.versions() == ["previous"]


@pytest.mark.parametrize("query", ["alpha gamma", "退货"])
def test_hiding_some_holders_of_a_word_leaves_the_others(make, query):
    corpus = [Passage(f"a{n}", "alpha 货 货 退 退") for n in range(100)]
    corpus += [Passage(f"g{n}", "gamma 退货 " + "padding " * 200) for n in range(200)]
    most = [f"g{n}" for n in range(199)]
    one_left, (missing, _) = internals.after_hiding(filled(make(), corpus), query, most, ["g199"])
    assert one_left == ((), 1)
    assert missing == (query.split()[-1],)
