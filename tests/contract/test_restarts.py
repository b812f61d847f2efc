"""What a constructor puts into an index that outlives it, and what it takes out."""

import pytest

from ..backends import IN_MEMORY, backend, ids, passage, texts

pytestmark = pytest.mark.parametrize("framework", IN_MEMORY)

ACME, RIVAL = {"tenant": "acme"}, {"tenant": "rival"}
OURS, THEIRS = passage("a", "acme's plan", **ACME), passage("b", "rival's secret", **RIVAL)


def keyword(framework, index, passages, with_ids=True, **options):
    """The start-up line of an application that has no vector store."""
    store = backend(framework)
    if framework.startswith("langchain"):
        columns = [[getattr(p, name) for p in passages] for name in ("text", "metadata", "id")]
        return store.adapter.BM25Retriever.from_texts(
            *columns[: 2 + with_ids], index=index, **options
        )
    nodes = [store.native(p) if with_ids else store.chunk(p.text, "a.md") for p in passages]
    return store.adapter.BM25Retriever.from_defaults(nodes=nodes, index=index, **options)


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_restart_removes_what_is_no_longer_given_and_keeps_what_was_upserted(
    make, framework, with_ids
):
    index = make()
    old = [passage(1, "年假为五天"), passage(2, "已废止：报销上限 900 元"), passage(3, "病假")]
    old.append(passage(4, "replaced by an upsert"))
    first = keyword(framework, index, old, with_ids)
    first.upsert([backend(framework).native(passage(4, "the only copy"))])
    keyword(framework, index, [passage(5, "新增")], with_ids, reconcile=False)
    assert len(index) == 6 - with_ids
    retriever = keyword(framework, index, [passage(1, "年假为十天"), old[2]], with_ids)
    assert texts(index) == ["the only copy", "年假为十天", "病假"]
    assert [hit.passage.text for hit in retriever.search("年假 报销", k=1)] == ["年假为十天"]
    keyword(framework, index, [], with_ids)
    assert len(index) == 3


def test_a_keyword_retriever_indexes_only_what_its_filter_admits(make, framework):
    index = make()
    index.upsert([THEIRS])  # As a release that indexed every given passage left it.
    keyword(framework, index, [OURS, THEIRS], filter=ACME)
    assert ids(index) == [OURS.id]
    for other in (RIVAL, None):
        with pytest.raises(ValueError, match="mirrors the subset"):
            keyword(framework, index, [OURS, THEIRS], filter=other)
    assert ids(index) == [OURS.id]
    assert ids(backend(framework, [OURS, THEIRS]).hybrid(index=index, filter=ACME).index) == [
        OURS.id
    ]


def test_an_empty_index_belongs_to_the_first_filter(make, framework):
    store, index = backend(framework), make()
    store.hybrid(index=index, filter=ACME)
    for other in (RIVAL, None):
        with pytest.raises(ValueError, match="mirrors the subset"):
            store.hybrid(index=index, filter=other)
    store.hybrid(index=index, filter=ACME).upsert([store.native(OURS)])
    assert ids(index) == [OURS.id]
