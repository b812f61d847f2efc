"""Copies and thresholds on every keyword index."""

from ..backends import backend, ids, passage


def test_every_index_is_read_past_a_flood_of_copies(make):
    footers = [passage(f"footer{n}", "Ask about a refund.") for n in range(300)]
    others = [passage(n, f"unrelated refund rule E{n}00 for late goods") for n in range(6)]
    store = backend("langchain/memory", [*footers, *others])
    retriever = store.hybrid(index=make(), vector_weight=0, refresh=False)
    store.delete(ids(footers[:10]))
    result = retriever.search("refund")
    assert len({hit.passage.text for hit in result}) == 5
    assert sorted([result[0].id, *result[0].copies]) == sorted(ids(footers[10:]))
    assert retriever.explain("refund", result[0].copies[-1]).expected.reason == "copy"
    vouched = retriever.search("refund E300", min_similarity=2, min_strength=0.3)
    assert ids(vouched) == [others[3].id]
