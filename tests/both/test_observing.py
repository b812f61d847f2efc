"""Observers hear of every search, and never of its text."""

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from bm25_hybrid import Analyzer
from bm25_hybrid.prometheus import PrometheusObserver

from ..backends import IN_MEMORY, backend, filler, passage


@pytest.fixture(params=IN_MEMORY)
def store(request):
    return backend(request.param, [*filler(60), passage("a", "unrelated zebra")])


def test_prometheus_counts_by_outcome(store):
    registry = CollectorRegistry()
    retriever = store.hybrid(observer=PrometheusObserver(registry))
    store.retrieve(retriever, "zebra")
    retriever.search("zebra", min_strength=5)
    store.embedding.calls.error = ConnectionError("zebra")
    retriever.search("zebra")
    with pytest.raises(ConnectionError):
        retriever.search("zebra", on_vector_error="raise")

    def value(name, **labels):
        return registry.get_sample_value(f"bm25_hybrid_{name}", {"version": "live", **labels})

    for status in ("ok", "refused", "fallback", "failed"):
        assert value("searches_total", status=status) == 1
    assert (value("empty_results_total"), value("index_passages")) == (1, 61)
    counts = {"total": 4, "vector": 4, "bm25": 4, "fuse": 3, "confirm": 3}
    assert {stage: value("stage_seconds_count", stage=stage) for stage in counts} == counts
    assert b"zebra" not in generate_latest(registry)


async def test_one_event_for_each_search(store):
    def tokenizer(text):
        return 1 / 0 if text == "breaks the keyword side" else text.split()

    events = []
    retriever = store.hybrid(observer=events.append, analyzer=Analyzer(tokenizer=tokenizer))
    result = await retriever.asearch("zebra")
    assert [(each.outcome, each.hits, each.status) for each in events] == [("ok", 5, result.status)]
    assert "zebra" not in repr(events)

    # The errors are kept, as an error tracker would keep them.
    with pytest.raises(ZeroDivisionError) as _first:
        retriever.search("breaks the keyword side")
    with pytest.raises(ZeroDivisionError) as _second:
        await retriever.asearch("breaks the keyword side")
    assert [each.outcome for each in events[1:]] == ["failed", "failed"]


def test_a_broken_observer_fails_no_search_and_logs_no_query(store, caplog):
    query = "zebra"
    retriever = store.hybrid(observer=lambda event: 1 / 0)
    assert len(retriever.search(query)) == 5
    store.embedding.calls.error = ValueError(f"cannot embed {query}")
    with pytest.raises(ValueError, match="cannot embed"):
        retriever.search(query)
    assert caplog.text.count("The observer failed") == 2
    assert query not in caplog.text
