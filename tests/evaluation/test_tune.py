import json
import random

import numpy as np
import pytest
from langchain_core.runnables import RunnableLambda

from bm25_hybrid import ByIdentifier, Evaluation, compare
from langchain_bm25_hybrid import HybridRetriever

from .. import internals
from ..backends import backend
from .helpers import Aimed, corpus, lopsided, questions

PASSAGES = corpus()
QUESTIONS = questions(PASSAGES)
FUSION_ONLY = {"k1": [], "b": [], "fetch_k": [], "field_weight": []}


@pytest.mark.parametrize(
    ("name", "make", "options"),
    [
        ("langchain/memory", "hybrid", {"fetch_k": 8}),
        ("langchain/memory", "hybrid", {"candidates": "vector", "filter": {"tenant": "a"}}),
        ("llamaindex/faiss-l2", "hybrid", {"vector_weight": lambda query: len(query) % 3 / 2}),
        ("llamaindex/memory", "reranking", {"fetch_k": 8}),
    ],
)
@pytest.mark.filterwarnings("ignore::bm25_hybrid.UnknownIdWarning")
def test_the_sweep_gives_what_evaluate_gives_and_embeds_each_question_once(name, make, options):
    store = backend(name, PASSAGES)
    retriever, labelled = getattr(store, make)(**options), questions(PASSAGES[::2], 11)
    grid = {"k1": [0.5], "b": [0.1], "fetch_k": [3, 30], "field_weight": [9]}
    result = retriever.tune(labelled, grid=grid)
    assert store.embedding.calls.queries == len(labelled)

    pick = random.Random(0)
    rows = [result.sweep[0], *pick.sample(result.sweep, 4)]
    for key, value in [("vector_weight", 0), ("vector_weight", 1), ("fetch_k", 3), ("k1", 0.5)]:
        rows.append(pick.choice([row for row in result.sweep if row[key] == value]))
    rows.append(pick.choice([row for row in result.sweep if row["fields"]["title"] == 9]))
    for row in rows:
        settings = {key: value for key, value in row.items() if key != "ndcg"}
        report = retriever.evaluate(labelled, **settings)
        assert row["ndcg"] == pytest.approx(report.metrics["hybrid"]["ndcg"]), settings


def test_misleading_keywords_are_switched_off(tmp_path):
    retriever, labelled = lopsided("vectors")
    result = retriever.tune(labelled, grid=FUSION_ONLY)
    assert (result.settings, result.switch_off) == ({"vector_weight": 1}, "bm25")
    assert str(result).startswith("Switch BM25 off")
    assert 0 < result.interval[0] <= result.gain <= result.interval[1]
    tuned = retriever.with_options(**result.settings)
    assert tuned.evaluate(labelled).metrics == result.after.metrics
    assert result.after.metrics["hybrid"]["first_hit"] == 1

    result.save(tmp_path / "tuning.json")
    assert json.loads((tmp_path / "tuning.json").read_bytes())["settings"] == result.settings
    assert Evaluation.load(tmp_path / "tuning.json") == result.after
    assert not compare(result, result.before)
    assert result.to_pandas().iloc[0]["ndcg"] == 1
    curves = {line.get_label(): line for line in result.plot().axes[0].lines}
    assert curves["strength"].get_xydata()[-1].tolist() == [1, 1]


def test_misleading_vectors_are_switched_off():
    retriever, labelled = lopsided("bm25", vector_weight=0.9)
    result = retriever.tune(labelled, grid=FUSION_ONLY)
    assert (result.settings, result.switch_off) == ({"vector_weight": 0}, "vectors")


def test_settings_that_nothing_beats_are_kept():
    retriever, labelled = lopsided("bm25")
    result = retriever.tune(labelled, grid=FUSION_ONLY)
    assert (result.settings, result.gain, result.switch_off) == ({}, 0, None)
    assert result.advice.startswith("Keep the current settings")


def test_routing_is_chosen_where_bm25_helps_only_with_codes():
    names = [f"{a}{b}ium" for a in "bcdf" for b in "aeiou"]
    words = names + [f"E{n:03}" for n in range(20)]
    # Every vector points to the next passage, which is right only for the questions without a code.
    aimed = Aimed({word: f"fault {words[(n + 1) % 40]}" for n, word in enumerate(words)})
    texts, ids = [f"fault {word}" for word in words], list(map(str, range(40)))
    retriever = HybridRetriever.from_texts(texts, aimed, ids=ids)
    labelled = {word: n + (word in names) for n, word in enumerate(words)}
    result = retriever.tune(labelled, grid=FUSION_ONLY)
    assert result.settings == {"vector_weight": ByIdentifier()}
    assert retriever.evaluate(labelled, **result.settings).metrics["hybrid"]["first_hit"] == 1
    assert "tuned (a rule)" in [line.get_label() for line in result.plot().axes[0].lines]


def test_the_luckiest_of_many_equal_settings_is_seldom_believed():
    tried, texts = [{"vector_weight": n / 201} for n in range(1, 201)], list(map(str, range(50)))
    tables = np.random.default_rng(0).random((20, 50, 200))
    assert sum(table.mean(0).max() - table[:, 0].mean() > 0.05 for table in tables) > 15
    assert sum(internals.held_out_gain_floor(table, tried, texts) > 0 for table in tables) <= 3


@pytest.mark.parametrize("repeats", [1, 4])
def test_where_no_setting_is_better_one_run_in_twenty_claims_a_gain(repeats, monkeypatch):
    internals.set_limits(monkeypatch, resamples=100)
    tried = [{"vector_weight": n / 5} for n in range(1, 5)]
    texts = [str(n) for n in range(50) for _ in range(repeats)]
    tables = np.random.default_rng(0).random((400, 50, 4)).repeat(repeats, axis=1)
    assert (
        np.mean([internals.held_out_gain_floor(each, tried, texts) > 0 for each in tables]) <= 0.05
    )


@pytest.mark.parametrize("name", ["langchain/memory", "llamaindex/memory"])
@pytest.mark.parametrize("option", ["vector_weight", "bm25_weight", "k1"])
def test_a_swept_option_is_refused_as_the_settings_would_not_carry_it(name, option):
    with pytest.raises(TypeError, match=f"tune chooses {option} itself"):
        backend(name, PASSAGES[:3]).hybrid().tune(QUESTIONS, **{option: 0.5})


def test_a_grid_that_could_have_no_effect_is_refused():
    retriever, labelled = lopsided("bm25", fields={})
    opaque = HybridRetriever.from_retriever(RunnableLambda(lambda query: []))
    for each, grid in [
        (retriever, {"fusion": [], "rrf_k": [1, 2]}),
        (retriever, {"field_weight": [2]}),
        (opaque, {"fetch_k": [20]}),
    ]:
        with pytest.raises(ValueError, match="would have no effect"):
            each.tune(labelled, grid=grid)


def test_unanswerable_questions_give_a_threshold_that_refuses_them():
    retriever, labelled = lopsided("bm25")
    labelled |= {f"fault of the {word} engine": [] for word in ("red", "old", "big", "wet", "hot")}
    result = retriever.tune(labelled, grid=FUSION_ONLY)
    assert (result.threshold.unanswerable_refused, result.threshold.answerable_refused) == (1, 0)
    assert not any(result.before.unanswerable.values())
    report = retriever.evaluate(labelled, min_strength=result.min_strength)
    assert (list(report.unanswerable.values()), report.refused) == ([True] * 5, 0)


def test_no_threshold_is_suggested_that_would_refuse_many_paraphrases():
    retriever, labelled = lopsided("bm25")
    labelled |= {f"zebra{'!' * n}": str(n) for n in range(10)}
    labelled |= {f"fault of the {word} engine": [] for word in ("red", "old", "big", "wet", "hot")}
    result = retriever.tune(labelled, grid=FUSION_ONLY)
    assert result.min_strength is None
    assert "No min_strength" in str(result)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"grid": {"weight": [1]}}, "Unknown argument 'weight'"),
        ({"grid": {"b": [2]}}, "b must be a number from 0 to 1"),
        ({"grid": {"fusion": "rrf"}}, "must be a list"),
        ({"metric": "map"}, "metric must be one of"),
        ({"confidence": 95}, "confidence must be"),
        ({"questions": {"apple": PASSAGES[0].id}}, "at least 10"),
    ],
)
def test_mistakes_are_caught_before_any_embedding(arguments, message):
    store = backend("langchain/memory", PASSAGES[:3])
    with pytest.raises((TypeError, ValueError), match=message):
        store.hybrid().tune(**{"questions": QUESTIONS} | arguments)
    assert store.embedding.calls.queries == 0
