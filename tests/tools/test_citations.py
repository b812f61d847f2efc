"""The checker, and ids whose passages change."""

import pytest

from ..backends import passage, uid
from .helpers import STEPS, cite, client, step, texts


def test_marks_resolve_to_source_page_and_text(store, index):
    tools = client(store.hybrid(index=index), k=1)
    unseen = tools.best("refunds")
    with tools.run() as run:
        hit = tools.best("水泵堵塞")
    with run:
        other = tools.best("叶轮")
    answer = f"水泵堵了{cite(hit)}。清洗【cite：{other['id'].upper()}，{unseen['id']}】[[cite:1]]"
    first, *rest = checked = run.check(answer)
    assert (first.source, first.page, first.heading, first.text) == (
        "手册.pdf",
        "2",
        "排障",
        STEPS[2],
    )
    assert answer[slice(*first.span)] == cite(hit)
    assert [each.status for each in rest] == ["valid", "not retrieved", "not retrieved"]
    assert [(each.id, each.text) for each in checked.flagged] == [(unseen["id"], None), ("1", None)]
    assert run.retrieved == [hit["id"], other["id"]]
    assert "手册.pdf, page 2" in str(checked)
    assert "not whether the claim is true" in str(checked)
    assert "cites nothing" in str(run.check("No idea [1]."))
    with pytest.raises(TypeError, match="must be a string"):
        run.check([answer])


@pytest.mark.parametrize("synced", [False, True])
def test_a_changed_or_deleted_passage_is_stale(store, index, synced):
    retriever = store.hybrid(index=index)
    tools = client(retriever, filter={"tenant": "acme"})
    with tools.run() as run:
        read = tools("read", source="手册.pdf")["passages"][:5]
        store.delete([uid(f"step{n}") for n in range(5)])
        store.add(
            [step(0, "关闭电源"), step(1, page_label="9"), step(2, tenant="x"), step(4, tag="new")]
        )
        if synced:
            retriever.sync()
        assert all("stale" in tools("neighbors", id=each["id"])["error"] for each in read[:4])
    checked = run.check(cite(*read))
    assert [(each.status, each.text) for each in checked] == [("stale", None)] * 4 + [
        ("valid", STEPS[4])
    ]
    # The id itself shows it, with no run to remember the old text.
    assert "stale" in tools("neighbors", id=read[0]["id"])["error"]


def test_a_hit_that_the_index_lacks_can_be_cited(store):
    tools = client(store.hybrid(refresh=False))
    store.add([passage("late", "zebra crossing", source="late.md")])
    with tools.run() as run:
        hit = tools.best("zebra")
        reply = tools("neighbors", id=hit["id"])
    assert (texts(reply), "not indexed yet" in reply["note"]) == (["zebra crossing"], True)
    assert [(each.source, each.confirmed) for each in run.check(cite(hit))] == [("late.md", True)]


def test_without_an_index_a_citation_is_unconfirmed(store):
    tools = client(store.reranking())
    with tools.run() as run:
        hit = tools.best("叶轮")
    (citation,) = run.check(cite(hit))
    assert (citation.text, citation.confirmed) == ("清洗叶轮", False)
    assert "not confirmed" in str(citation)
