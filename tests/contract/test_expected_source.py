"""Both indexes explain a source by its best passage."""

from pathlib import Path

from bm25_hybrid import Passage


def test_a_source_is_explained_by_its_best_passage(make):
    index = make()
    index.upsert(
        [
            *(Passage(f"top{n}", f"refund refund {n}", {"source": "top.md"}) for n in range(80)),
            Passage("menu", "lunch", {"source": "C:\\kb\\faq.md", "year": 1}),
            Passage("best", "a refund takes five working days", {"source": "C:\\kb\\faq.md"}),
            Passage("path", "lunch", {"file_path": Path("kb/menu.md")}),
            Passage("top.md", "lunch"),
        ]
    )
    expected = index.explain("refund", "faq.md").expected
    assert (expected.id, expected.reason, expected.bm25_rank) == ("best", "outranked", 81)
    assert expected.source == "C:\\kb\\faq.md"
    assert index.explain("refund", "faq.md", filter={"year": 1}).expected.id == "menu"
    assert index.explain("refund", "faq.md", filter={"year": 2}).expected.reason == "filtered out"
    assert index.explain("refund", Path("menu.md")).expected.id == "path"
    assert index.explain("refund", "top.md").expected.id == "top.md"  # An id comes first.
    assert index.explain("refund", "none.md").expected.reason == "not indexed"
