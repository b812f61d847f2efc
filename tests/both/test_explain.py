import json

import pytest

from bm25_hybrid import Analyzer

from ..backends import IN_MEMORY, backend, filler, ids, passage, uid

CORPUS = [
    *filler(60, tenant="acme", kind="note"),
    passage("answer", "unrelated 华东区退货率", tenant="acme", kind="faq"),
    passage("second", "unrelated 华东区周报", tenant="acme", kind="note"),
    passage("other", "unrelated lunch", tenant="acme", kind="note"),
    passage("secret", "华东区退货率 takeover", tenant="rival", kind="faq"),
]


@pytest.fixture(params=IN_MEMORY)
def store(request):
    return backend(request.param, CORPUS)


async def test_an_explanation_agrees_with_the_search_and_adds_up(store):
    for retriever in (store.hybrid(), store.reranking(), store.hybrid(fusion="rrf")):
        report = retriever.explain("华东区退货率 note 7")
        assert report == await retriever.aexplain("华东区退货率 note 7")
        assert [(hit.id, hit.score) for hit in report.hits] == [
            (hit.id, hit.score) for hit in retriever.search("华东区退货率 note 7")
        ]
        for hit in report.hits:
            assert hit.vector_share + hit.bm25_share == pytest.approx(hit.score)
            assert sum(word.score for word in hit.words) == pytest.approx(hit.bm25_score)
        assert json.dumps(report.to_dict())


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("answer", {}, "returned"),
        ("nothing", {}, "not indexed"),
        ("second", {"filter": {"kind": "faq"}}, "filtered out"),
        ("other", {}, "no word in common"),
        ("second", {"k": 1}, "outranked"),
        ("answer", {"candidates": "vector"}, "not a candidate"),
    ],
)
def test_why_a_passage_was_missed(store, name, options, reason):
    expected = store.hybrid().explain("华东区退货率", uid(name), **options).expected
    assert expected.reason == reason
    if reason == "outranked":
        assert (expected.vector_rank, expected.bm25_rank) == (None, 3)


def test_a_scope_shows_no_trace_of_what_is_outside(store):
    scoped = store.hybrid().scoped({"tenant": "acme"})
    outside, unknown = (
        scoped.explain("华东区 takeover", uid(name)).to_dict() for name in ("secret", "nothing")
    )
    assert json.dumps(outside).replace(uid("secret"), uid("nothing")) == json.dumps(unknown)
    assert outside["missing"] == ["takeover"]
    assert {word["doc_count"] for hit in outside["hits"] for word in hit["words"]} == {2}
    assert (
        scoped.explain("华东区", uid("second"), filter={"kind": "faq"}).expected.reason
        == "filtered out"
    )


def test_min_strength_returns_nothing_rather_than_the_best_of_a_bad_lot(store):
    for retriever in (store.hybrid(min_strength=0.5), store.reranking(min_strength=0.5)):
        assert store.retrieve(retriever, "volcano telescope number") == []
        assert len(store.retrieve(retriever, "routine note")) == 5


def test_synonyms_change_without_a_reindex(store):
    analyzer = Analyzer(synonyms=[["return rate", "退货率"]])
    retriever = store.hybrid().scoped({"tenant": "acme"}).with_options(analyzer=analyzer)
    assert ids(store.retrieve(retriever, "return rate"))[0] == uid("answer")
