"""Evaluation and tuning where there are copies, and the thresholds that tuning suggests."""

from pathlib import Path

import pytest

from bm25_hybrid import Evaluation, compare

from ..backends import IN_MEMORY, Passage, backend, filler, ids, passage
from .helpers import corpus, lopsided, questions

NOTHING = {name: [] for name in ("vector_weight", "fusion", "rrf_k", "fetch_k", "k1", "b")}
NOTHING["field_weight"] = []


@pytest.mark.parametrize("name", IN_MEMORY)
def test_a_labelled_copy_is_no_miss(name):
    copies = [passage(n, "refunds take five days") for n in range(6)]
    retriever = backend(name, [*copies, *filler(9)]).hybrid()
    labelled = {f"refunds{'?' * n}": [copy.id] for n, copy in enumerate(copies)}
    report = retriever.evaluate(labelled | {"five days": ids(copies)})
    for system in ("hybrid", "bm25", "rerank only"):
        assert set(report.metrics[system].values()) == {1}


@pytest.mark.parametrize("options", [{}, {"max_per_source": 1}, {"diversity": 0.4}])
def test_the_sweep_agrees_with_real_searches(options):
    distinct = [
        Passage(given.id, given.text, given.metadata | {"source": f"{n % 7}.md"})
        for n, given in enumerate(corpus(24))
    ]
    copies = [passage(f"copy{n}", distinct[n % 2].text) for n in range(40)]
    retriever = backend("langchain/faiss-l2", [*distinct, *copies]).hybrid(fetch_k=10, **options)
    labelled = questions(distinct, 10)
    grid = NOTHING | {"vector_weight": [0, 1], "fetch_k": [20]}
    for row in retriever.tune(labelled, grid=grid).sweep:
        settings = {name: value for name, value in row.items() if name != "ndcg"}
        report = retriever.evaluate(labelled, **settings)
        assert report.metrics["hybrid"]["ndcg"] == pytest.approx(row["ndcg"])
        for question in report.questions:
            found = retriever.search(question.text, **settings)
            assert question.outcomes["hybrid"].ids == ids(found)


@pytest.mark.parametrize("name", ["langchain/faiss-l2", "llamaindex/memory"])
def test_the_pair_keeps_paraphrases_and_codes_and_refuses_the_rest(name):
    # A text of marks has no word, so only its vector can find it.
    meant = [passage(n, "?" * n) for n in range(1, 9)]
    codes = [passage(f"code{n}", f"unrelated E{n}00") for n in range(8)]
    retriever = backend(name, [*meant, *codes]).hybrid()
    labelled = {given.text.split()[-1]: [given.id] for given in (*meant, *codes)}
    nonsense = {f"zebra {'x' * n}": [] for n in range(2, 12)}
    result = retriever.tune(labelled | nonsense, grid=NOTHING)
    assert result.min_strength is None
    assert (result.pair.unanswerable_refused > 0.7, result.pair.answerable_refused) == (True, 0)
    assert "min_similarity=" in str(result)
    report = retriever.with_options(**result.thresholds).evaluate(labelled | nonsense)
    assert all(report.unanswerable.values())
    assert report.metrics["hybrid"]["recall"] == 1
    # One question could be luck.
    few = dict.fromkeys(list(nonsense)[:1], ())
    assert retriever.tune(labelled | few, grid=NOTHING).thresholds == {}


def test_field_weights_are_tried_where_a_splitter_wrote_the_headings():
    chunks = [passage(n, f"fault E{n:03}", **{"Header 2": "Pumps"}) for n in range(10)]
    retriever = backend("langchain/memory", chunks).hybrid()
    labelled = {chunk.text: [chunk.id] for chunk in chunks}
    assert len(retriever.tune(labelled, grid=NOTHING | {"field_weight": [4]}).sweep) == 2


def test_a_report_saved_by_the_first_release_loads_and_compares():
    path = Path(__file__).parent / "data" / "tuning-0.1.0.json"
    assert "10 questions" in str(Evaluation.load(path))
    retriever, labelled = lopsided("bm25", count=10, k=1)
    assert compare(path, retriever.evaluate(labelled))
