"""Three columns for one question, and explanations of a source. Only the embeddings are fake."""

import unicodedata

import pytest

from ..backends import IN_MEMORY, backend, filler, ids, passage, uid

pytestmark = pytest.mark.parametrize("name", IN_MEMORY)

PASSAGES = [
    passage("best", "unrelated refund refund policy", source="kb/hr/faq.md", tenant="acme"),
    passage("next", "unrelated refund of a meal", source="kb/hr/faq.md", tenant="acme"),
    passage("menu", "unrelated lunch", source="kb/hr/faq.md", tenant="acme"),
    passage("rival", "secret refund policy", source="kb/rival.md", tenant="rival"),
    *filler(60, tenant="acme", source="kb/notes.md"),
]


def width(line):
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in line)


async def test_each_column_is_its_side_and_the_query_is_embedded_once(name):
    store = backend(name, PASSAGES)
    retriever = store.hybrid(reranker=lambda query, texts: list(map(len, texts)))
    found = retriever.side_by_side("refund policy", k=4)
    assert store.embedding.calls.queries == 1
    assert [hit.vector_rank for hit in found.vector] == [1, 2, 3, 4]
    assert ids(found.bm25) == ids(retriever.index.search("refund policy", 4))
    assert found.hybrid == retriever.search("refund policy", k=4)
    assert await retriever.aside_by_side("refund policy", k=4) == found

    refused = retriever.side_by_side("refund zebra", min_strength=5)
    assert refused.vector
    assert refused.bm25
    assert not refused.hybrid
    assert "min_strength" in str(refused)
    assert not retriever.side_by_side(" ").vector

    store.embedding.calls.error = ConnectionError()
    down = retriever.side_by_side("refund")
    assert down.bm25
    assert not down.vector
    assert down.vector.status.is_fallback
    assert "did not answer" in str(down)


def test_no_column_shows_what_is_deleted_or_out_of_scope(name):
    store = backend(name, PASSAGES)
    retriever = store.hybrid(require_filter="tenant", refresh=False)
    store.delete([uid("best")])
    with pytest.raises(ValueError, match="require_filter"):
        retriever.side_by_side("refund")
    found = retriever.scoped({"tenant": "acme"}).side_by_side("refund policy", k=100)
    assert ids(found.bm25) == [uid("next")]
    assert not {uid("best"), uid("rival")} & set(ids(found.vector + found.hybrid))


def test_a_wrapped_retriever_is_reranked(name):
    store = backend(name, PASSAGES[:10])
    retriever = store.reranking()
    found = retriever.side_by_side("refund policy", filter={"tenant": "acme"})
    assert store.embedding.calls.queries == 1
    assert ids(found.bm25) == [uid("best"), uid("next")]
    assert "BM25 (re-ranking)" in str(found)
    assert retriever.explain("refund policy", "faq.md").expected.id == uid("best")
    assert retriever.explain("refund policy", "none.md").expected.reason == "not a candidate"


@pytest.mark.parametrize("columns", [20, 60, 81, 200])
def test_columns_line_up_and_text_stays_text(name, columns, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns))
    markup = "<img src=x>\x1b[2J\u202e"
    texts = [f"{markup}华东区退货率为{n}%，ＡＢＣ。" * (1 + 9 * n) for n in range(3)]
    store = backend(name, [passage(t, t, source=markup, heading=markup) for t in texts])
    found = store.hybrid().side_by_side(f"退货率 {markup} zebra")
    lines = str(found).split("\n")
    assert max(map(width, lines)) <= columns
    assert "".join(lines).isprintable()
    rows = {tuple(map(width, line.split("|")[:2])) for line in lines if "|" in line}
    assert len(rows) == (columns > 20)
    assert "<img" not in found._repr_html_()
    assert "&lt;img" in found._repr_html_()


async def test_a_source_is_explained_by_its_best_passage_that_still_exists(name):
    store = backend(name, PASSAGES)
    retriever = store.hybrid(refresh=False)
    for source in ("kb/hr/faq.md", "faq.md", "./hr/faq.md", "hr\\faq.md"):
        report = retriever.explain("refund policy", source)
        assert (report.expected.id, report.expected.source) == (uid("best"), "kb/hr/faq.md")
    assert f"kb/hr/faq.md, whose best passage is {uid('best')}: returned" in str(report)
    assert store.embedding.calls.queries == 4
    assert retriever.explain("refund", "aq.md").expected.reason == "not indexed"
    outside = retriever.explain("meal", "faq.md", candidates="vector").expected
    assert (outside.id, outside.reason) == (uid("next"), "not a candidate")

    store.delete([uid("best")])
    assert (await retriever.aexplain("refund policy", "faq.md")).expected.id == uid("next")
    store.delete([uid("next"), uid("menu")])
    gone = retriever.explain("refund policy", "faq.md").expected
    assert (gone.id, gone.reason, gone.source, gone.hit) == ("faq.md", "not indexed", None, None)


def test_a_source_beyond_a_scope_seems_not_to_exist(name):
    store = backend(name, PASSAGES)
    retriever, acme = store.hybrid(), {"tenant": "acme"}
    assert retriever.explain("refund", "rival.md", filter=acme).expected.reason == "filtered out"
    hidden, absent = (retriever.scoped(acme).explain("refund", s) for s in ("rival.md", "other.md"))
    assert str(hidden.to_dict()) == str(absent.to_dict()).replace("other.md", "rival.md")

    retriever.upsert([store.chunk("unrelated refund form", "doc-7", uid("form"))])
    assert retriever.explain("refund", "doc-7").expected.id == uid("form")
