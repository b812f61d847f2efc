"""Random histories, against a naive BM25 and against the index in memory."""

import math
import random

import pytest

from bm25_hybrid import Analyzer, Index, Passage

from .. import internals
from .helpers import answers, corpus

VOCABULARY = [f"w{number}" for number in range(40)]
FILTERS = [
    (None, lambda metadata: True),
    ({"group": 1}, lambda metadata: metadata["group"] == 1),
    ({"group": {"$gte": 2}}, lambda metadata: metadata["group"] >= 2),
    ({"$not": {"group": {"$in": [0, 3]}}}, lambda metadata: metadata["group"] in (1, 2)),
]


@pytest.fixture(params=["large segments", "small segments"], autouse=True)
def segment_limits(request, monkeypatch):
    if request.param == "small segments":
        internals.set_limits(
            monkeypatch,
            block_bytes=60,
            write_rows=7,
            merge_rows=7,
            write_units=300,
            merge_units=300,
        )


def naive_scores(passages, counted, query, k1, b=0.75):
    texts = [passage.text.split() for passage in counted.values()]
    average = sum(map(len, texts)) / max(len(texts), 1)
    scores = {}
    for term in query.split():
        holders = sum(term in text for text in texts)
        idf = math.log(1 + (len(texts) - holders + 0.5) / (holders + 0.5))
        for id, passage in passages.items():
            words = passage.text.split()
            if count := words.count(term):
                norm = k1 * (1 - b + b * len(words) / average)
                scores[id] = scores.get(id, 0) + idf * count * (k1 + 1) / (count + norm)
    return scores


@pytest.mark.parametrize("seed", range(2))
def test_random_history_matches_naive_bm25(path, seed):
    rng = random.Random(seed)

    def opened():
        return Index(path, analyzer=Analyzer(tokenizer=str.split))

    def passage():
        text = " ".join(rng.choices(VOCABULARY, range(40, 0, -1), k=rng.randint(1, 15)))
        return Passage(str(rng.randrange(60)), text, {"group": rng.randrange(4)})

    # Two handles, so that each must notice the other's writes through its caches.
    handles = [opened(), opened()]
    held, pinned, k1, saved = {}, None, 1.5, {}
    restored = None  # The saved state that is live, until something is written.
    for _ in range(120):
        index = rng.choice(handles)
        step = rng.choice(["edit"] * 6 + ["reopen", "backup", "switch", "pin", "k1", "reindex"])
        if step in ("pin", "k1", "reindex"):
            restored = None
        match step:
            case "edit":
                added = [passage() for _ in range(rng.choice([0, 1, 3, 25]))]
                removed = {str(rng.randrange(60)) for _ in range(rng.choice([0, 2, 30]))}
                assert index.edit(added, removed) == len(removed & held.keys())
                restored = None if added or removed & held.keys() else restored
                held = {id: passage for id, passage in held.items() if id not in removed}
                held |= {passage.id: passage for passage in added}
            case "reopen":
                handles.pop(0).close()
                handles.append(opened())
            case "backup":
                index.backup(name := rng.choice("ab"), overwrite=True)
                saved[name] = held, pinned, k1
            case "switch" if saved:
                index.switch(name := rng.choice(sorted(saved)))
                if saved[name] is not restored:
                    saved["previous"], restored = restored or (held, pinned, k1), saved[name]
                    held, pinned, k1 = restored
            case "pin" if pinned is None:
                index.pin_statistics()
                pinned = held
            case "pin":
                index.release_statistics()
                pinned = None
            case "k1":
                index.configure(k1=(k1 := rng.choice([0.9, 1.2, 2.0])))
            case "reindex":
                index.reindex()
        index = rng.choice(handles)
        assert {passage.id: passage for passage in index} == held
        query, (filter, admits) = " ".join(rng.sample(VOCABULARY, 3)), rng.choice(FILTERS)
        admitted, counted = (
            {id: passage for id, passage in passages.items() if admits(passage.metadata)}
            for passages in (held, pinned or {})
        )
        expected = naive_scores(admitted, counted or admitted, query, k1)
        hits = index.search(query, 100, filter=filter)
        assert {hit.id: hit.score for hit in hits} == pytest.approx(expected)
        assert [hit.score for hit in hits] == pytest.approx(sorted(expected.values(), reverse=True))
        assert index.search(query, 3, filter=filter) == hits[:3]
    handles[0].verify()


@pytest.mark.parametrize("idf", ["lucene", "okapi"])
def test_a_file_answers_exactly_as_memory_does(path, idf):
    rng, file, held = random.Random(1), Index(path, idf=idf), {}
    for step in range(10):
        added, removed = (
            rng.sample(corpus(80, step), 20),
            [f"p{rng.randrange(80)}" for _ in range(15)],
        )
        file.edit(added, removed)
        held = {id: passage for id, passage in held.items() if id not in removed} | {
            passage.id: passage for passage in added
        }
        memory = Index(idf=idf)
        memory.upsert(held.values())
        assert answers(file) == answers(memory)
    file.close()
    assert answers(Index(path)) == answers(memory)
    assert internals.digests(file) == internals.digests(memory)
