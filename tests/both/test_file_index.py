"""A retriever over a file behaves as one in memory, whatever other writers do meanwhile."""

import pickle

import pytest

from bm25_hybrid import Index

from ..backends import IN_MEMORY, backend, filler, ids, passage, uid

PASSAGES = [
    *filler(70, tenant="acme"),
    passage("rate", "unrelated 华东区退货率上升 ERR_4021", tenant="acme", title="退货"),
    passage("rival", "unrelated 退货率 zebra", tenant="rival"),
    passage("gone", "unrelated 退货率 zebra zebra", tenant="acme"),
    passage("edited", "unrelated zebra 退货", tenant="acme"),
]
EXPECTED = [uid(name) for name in ("rate", "rival", "gone", "edited", "filler3", "never")]


@pytest.fixture(params=IN_MEMORY)
def store(request):
    return backend(request.param, PASSAGES)


def drift(store):
    store.delete([uid("gone"), uid("edited")])
    store.add([passage("edited", "unrelated 退货率 horse", tenant="acme"), passage("new", "zebra")])


@pytest.mark.parametrize("options", [{}, {"filter": {"tenant": "acme"}}, {"candidates": "vector"}])
async def test_a_file_gives_the_same_results_and_explanations(store, options, tmp_path):
    memory, file = store.hybrid(), store.hybrid(index=tmp_path / "kb.db")
    drift(store)
    for query in ("华东区退货率", "zebra ERR_4021", ""):
        assert file.search(query, **options) == memory.search(query, **options)
        for expected in EXPECTED:
            wanted = memory.explain(query, expected, **options)
            assert file.explain(query, expected, **options) == wanted
        assert await file.aexplain(query, expected, **options) == wanted


@pytest.mark.parametrize("expected", EXPECTED[:5])
def test_a_write_between_any_two_stages_shows_wholly_or_not_at_all(
    store, expected, tmp_path, monkeypatch
):
    path, query = tmp_path / "kb.db", "退货率 zebra"
    # Without a timeout the sides take turns, so each moment is the same on every run.
    retriever, other = store.hybrid(index=path, vector_timeout=None), Index(path)
    # Every row is stored anew, and the statistics change.
    rewritten = [*PASSAGES, *(passage(n, f"horse {n}") for n in range(30))]
    drift(store)
    before = retriever.explain(query, expected)
    other.upsert(rewritten)
    after = retriever.explain(query, expected)
    assert before != after

    calls, moment = [], None

    def interrupt(owner, name):
        real = getattr(owner, name)

        def interrupted(*arguments, **options):
            if len(calls) == moment:
                other.upsert(rewritten)
            calls.append(name)
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, interrupted)

    # A search waits for the embedding, and then for each time that it reads the store.
    interrupt(store.embedding.calls, "query")
    if hasattr(store, "index"):
        interrupt(type(store.index.docstore), "get_document")
    else:
        interrupt(store.store, "get_by_ids")
    other.edit(PASSAGES, ids(rewritten))
    assert retriever.explain(query, expected) == before
    assert len(set(calls)) == 2
    # A docstore is read one node at a time, so only some of its reads are tried.
    for moment in {0, *range(len(calls))[:: -max(len(calls) // 8, 1)]}:
        other.edit(PASSAGES, ids(rewritten))
        calls.clear()
        assert retriever.explain(query, expected) in (before, after)
        assert len(calls) > moment


def test_a_pickled_retriever_opens_the_same_file(store, tmp_path):
    retriever = store.hybrid(index=tmp_path / "kb.db")
    scoped = retriever.scoped({"tenant": "rival"})
    copy, scoped_copy = pickle.loads(pickle.dumps((retriever, scoped)))
    assert copy.search("退货率") == retriever.search("退货率")
    assert ids(scoped_copy.search("退货率")) == [uid("rival")]
    copy.upsert([store.native(passage("new", "giraffe"))])
    assert uid("new") in retriever.index
