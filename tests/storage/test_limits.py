import pytest

from bm25_hybrid import Index, Passage

from .helpers import ids, make


def nested(depth):
    filter = {"group": 1}
    for _ in range(depth):
        filter = {"$and": [filter, {"group": {"$ne": 2}}]}
    return filter


def test_a_ten_megabyte_passage_and_a_pasted_stack_trace_work(path):
    text = "华东区退货率上升。" * 380_000 + "ECONNRESET"
    assert len(text.encode()) > 10_000_000
    make(path, [Passage("big", text), Passage("small", "File line in handler")])
    trace = "".join(
        f'  File "/app/m{line}.py", line {line}, in handler_{line}\n' for line in range(500)
    )
    (hit, _) = Index(path).search(trace + "ECONNRESET")
    assert hit.passage.text == text


def test_deep_filters_work(index):
    index.upsert([Passage("a", "text", {"group": 1}), Passage("b", "text")])
    assert ids(index.search("text", filter=nested(63))) == ["a"]


def test_beyond_a_limit_input_is_refused_by_name(index):
    with pytest.raises(ValueError, match="query has 200,001 characters; the limit is 200,000"):
        index.search("a" * 200_001)
    with pytest.raises(ValueError, match=r"'huge' has 20,000,001 .* limit is 20,000,000"):
        Passage("huge", "a" * 20_000_001)
    for depth in (65, 5000):
        with pytest.raises(ValueError, match="filter nests more than 64"):
            index.search("text", filter=nested(depth))
