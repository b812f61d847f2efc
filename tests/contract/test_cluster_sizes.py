"""Large records, and servers that limit the size of a request."""

import json

import pytest

from bm25_hybrid import Index, PartialWriteError, Passage

from ..backends import ids
from .test_index import assert_alike, filled


def bulky(count, size):
    return [Passage(f"p{n}", f"note {n}", {"page": "x" * size}) for n in range(count)]


def test_requests_and_answers_are_sized_in_bytes(cluster, proxy):
    sent, received = [], []

    def measure(path, body, forward):
        status, answer = forward(body)
        sent.append(len(body))
        received.append(len(json.dumps(answer)))
        return status, answer

    corpus, proxy.intercept = bulky(100, 200_000), measure
    index = filled(cluster(proxy.client()), corpus)
    assert index.get(ids(corpus)) == corpus
    assert_alike(index, filled(Index(), corpus), "note 7", k=40)
    assert (max(sent) < 6e6, max(received) < 18e6) == (True, True)


def test_a_lower_limit_is_found_and_one_passage_over_it_is_named(cluster, proxy):
    refusals = []

    def limit(path, body, forward):
        if len(body) <= 100_000:
            return forward(body)
        refusals.append(path)
        return 413, {"message": "Request size exceeded"}

    index, proxy.intercept = cluster(proxy.client()), limit
    corpus = bulky(40, 10_000)
    with pytest.raises(PartialWriteError, match=r"'huge'.*bytes.*max_content_length") as raised:
        index.upsert([*corpus[:20], Passage("huge", "note", {"page": "x" * 100_000}), *corpus[20:]])
    assert (list(raised.value.failed), index.get(ids(corpus))) == (["huge"], corpus)
    refusals.clear()
    index.reindex()
    assert (refusals, len(index)) == ([], len(corpus))
