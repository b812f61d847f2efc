"""No filter leaks, and none loses a passage that it admits."""

import operator
import random

import pytest

from ..backends import EVERY, IN_MEMORY, backend, filler, ids, passage, uid

VALUES = {
    "tenant": ["acme", "Acme", "rival", "", "o'neil", "华东"],
    "level": [0, 1, 2, 2.0, 2.5, -1.5, 7, "2", True],
    "a.b": ["x", "y"],
    "tags": [["red"], ["red", "blue"], ["green"], "red"],
}
ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def corpus(with_lists):
    rng = random.Random(0)
    for n in range(150):
        metadata = {key: rng.choice(values) for key, values in VALUES.items() if rng.random() < 0.8}
        # LlamaIndex's Chroma store takes only flat metadata.
        flat = {
            key: each for key, each in metadata.items() if with_lists or not isinstance(each, list)
        }
        yield passage(n, f"refund {n} {rng.choice(['', 'unrelated'])}", **flat)


def random_filter(rng, depth=2):
    if depth and rng.random() < 0.5:
        name = rng.choice(["$and", "$or", "$not"])
        parts = [random_filter(rng, depth - 1) for _ in range(rng.randint(0, 3))]
        return {name: random_filter(rng, depth - 1) if name == "$not" else parts}
    key = rng.choice(list(VALUES))
    scalars = [each for each in VALUES[key] if not isinstance(each, list)]
    name = rng.choice(["$eq", "$eq", "$ne", "$in", "$nin", "$contains", "$empty", *ORDERINGS])
    if name in ("$in", "$nin"):
        return {key: {name: rng.choices(scalars, k=rng.randint(0, 3))}}
    if name in ORDERINGS:
        return {key: {name: rng.choice([each for each in scalars if each is not True])}}
    return {key: {name: rng.random() < 0.5 if name == "$empty" else rng.choice(scalars)}}


def verdict(filter, metadata):
    """The truth table, written apart from the product's code. None is "cannot be compared"."""
    ((key, spec),) = filter.items()
    if key == "$not":
        return None if (inner := verdict(spec, metadata)) is None else not inner
    if key in ("$and", "$or"):
        parts, decisive = [verdict(each, metadata) for each in spec], key == "$or"
        return decisive if decisive in parts else None if None in parts else not decisive
    ((name, value),) = spec.items()
    stored = metadata.get(key)
    if name in ORDERINGS:
        if stored is None:
            return False
        fits = type(stored) is str if type(value) is str else type(stored) in (int, float)
        return ORDERINGS[name](stored, value) if fits else None
    if name == "$empty":
        return (stored in (None, "", [])) == value
    if name == "$contains":
        return isinstance(stored, list) and value in stored
    wanted = value if name in ("$in", "$nin") else [value]
    equal = any(stored == each and (stored is True) == (each is True) for each in wanted)
    return equal == (name in ("$eq", "$in"))


@pytest.mark.parametrize("name", EVERY)
def test_random_filters_admit_exactly_what_they_should(name, tmp_path):
    passages = list(corpus(with_lists=name != "llamaindex/chroma"))
    store = backend(name, passages)
    hybrid, reranking, rng = store.hybrid(), store.reranking(), random.Random(name)
    on_file = store.hybrid(index=tmp_path / "kb.db")
    for turn in range(60):
        filter = random_filter(rng)
        admitted = {each.id for each in passages if verdict(filter, each.metadata)}
        # "zzz" leaves it all to the vector side, and so tests what is pushed down.
        assert set(ids(reranking.search("zzz", k=150, filter=filter))) == admitted, filter
        retriever = on_file if turn % 2 else hybrid
        for error in (ConnectionError(), None):
            store.embedding.calls.error = error
            result = retriever.search("refund", k=7, fetch_k=7, filter=filter)
            assert result.status.is_fallback == bool(error)
            assert set(ids(result)) <= admitted, filter
            assert (len(result), result.status.shortfall) == (min(7, len(admitted)), 0), filter


@pytest.mark.parametrize("name", EVERY)
@pytest.mark.parametrize(
    "filter", [{"tenant": "small"}, {"tenant": {"$ne": "big"}}], ids=["pushed", "not pushed"]
)
def test_a_small_tenant_is_not_crowded_out(name, filter):
    own = [passage(n, f"unrelated {n}", tenant="small") for n in range(4)]
    store = backend(name, [*filler(600, tenant="big"), *own])
    for retriever in (store.hybrid(), store.reranking()):
        assert set(ids(store.retrieve(retriever.scoped(filter), "routine note"))) == set(ids(own))


@pytest.fixture(params=IN_MEMORY)
def grid(request):
    rows = [(t, y, k) for t in ("acme", "rival") for y in (2023, 2024) for k in ("faq", "law")]
    return backend(
        request.param,
        [passage(row, "refund", tenant=row[0], year=row[1], kind=row[2]) for row in rows],
    )


def test_constructor_scope_and_call_filters_are_anded(grid):
    retriever = grid.hybrid(filter={"tenant": "acme"}, k=20).scoped({"year": 2024})
    assert ids(retriever.search("refund", filter={"kind": "faq"})) == [uid(("acme", 2024, "faq"))]


def test_nothing_widens_a_scope(grid):
    filter = {"tenant": "acme"}
    scoped = grid.hybrid(k=20).scoped(filter)
    filter["tenant"] = "rival"
    for wider in (None, {}, {"$or": [{"tenant": "rival"}, {"tenant": "acme"}]}):
        for result in (
            scoped.search("refund", filter=wider),
            scoped.with_options(filter=wider).search("refund"),
        ):
            assert [hit.passage.metadata["tenant"] for hit in result] == ["acme"] * 4
    assert scoped.scoped({"tenant": "rival"}).search("refund") == []
    with pytest.raises(AttributeError, match="index"):
        scoped.with_options(k=1).index  # noqa: B018
    for empty in (None, {}):
        with pytest.raises(ValueError, match="empty scope"):
            scoped.scoped(empty)
