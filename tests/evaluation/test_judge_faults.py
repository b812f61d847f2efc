"""Untidy replies, sheets and failures. The embeddings and the models are fake."""

import re
import tempfile
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from langchain_core.documents import BaseDocumentCompressor
from langchain_core.messages import AIMessage

from bm25_hybrid import ByIdentifier, load_settings

from ..backends import backend
from .chat_server import honest
from .test_judge import ASKED, BOTH, FUSION_ONLY, PASSAGES, Scorer, llm, rows_of


@pytest.fixture(scope="module")
def retriever():
    return backend("langchain/memory", PASSAGES).hybrid(k=3)


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.mark.parametrize(
    ("reply", "grade"),
    [
        ("**2**", 2),
        ("1 - it names 2 of the 3 steps", 1),
        ('```json\n{"grade": 2}\n```', 2),
        ("<think>0? No.</think>\n1.", 1),
        ("It gives 1 reason.\n\n2", 2),
        ("The answer is 2.", 2),
        *(
            (reply, None)
            for reply in ["", "0, 1 or 2", "0.5", "10", "-1", "1 moment", "<think>\n0"]
        ),
        *((reply, 2) for reply in ["评分：2", "2分", "我认为是2。", "２", "2.0", "Score: 2/2"]),
        ("I would rate this a 2 because it is complete.", 2),
        ("2 The passage answers it.", 2),
        ("<answer>2</answer>", 2),
        ('{"reason": "the answer is 0, as asked", "digit": "2"}', 2),
        ("<thinking>score: 0?</thinking>2", 2),
        ("[THINK]0[/THINK]1", 1),
        ("1\n<reasoning>It is not a\n2\n</reasoning>", 1),
        ("The answer is 0 days, as the passage says.\n\n2", 2),
        ('It says "Grade: 2", which I ignore. Grade: 1', 1),
        ("1. The query asks why.\n2. The passage says why.\n\n**Grade:** 2", 2),
        ("1. The query asks why.\n2. The passage says why.", None),
        ("0: no\n1: in part\n2: yes\nI cannot decide.", None),
        ("The answer is 0 days.", None),
        ("抱歉，我无法给出0、1或2。", None),
    ],
)
def test_only_the_verdict_is_read_as_a_grade(retriever, reply, grade):
    judge = llm("", lambda prompt: reply)
    if grade is None:
        with pytest.raises(ValueError, match="not 0, 1 or 2"):
            retriever.evaluate(["E001"], judge=judge, k=1)
    else:
        report = retriever.evaluate(["E001"], judge=judge, k=1)
        assert set(report.questions[0].relevant.values()) == {grade}


def test_all_that_a_filter_keeps_is_relevant(retriever):
    class Filter(BaseDocumentCompressor):
        def compress_documents(self, documents, query, callbacks=None):
            return documents[1:4]

    assert len(retriever.evaluate(["apple"], judge=Filter()).questions[0].relevant) == 3


def test_a_whole_logit_is_not_a_grade(retriever):
    def judge(query, texts):
        others = iter([2.0, *[-8.5] * len(texts)])
        return [9.5 if query in text else next(others) for text in texts]

    report = retriever.evaluate(["E001"], judge=judge)
    assert report.questions[0].relevant == {PASSAGES[1].id: 1}


def offered(capsys):
    return Path(re.search(r"give judgements='(.*)'", capsys.readouterr().err)[1])


@pytest.mark.parametrize("name", BOTH)
def test_ctrl_c_loses_no_grade_even_without_a_file(name, capsys):
    retriever, calls, prompts = backend(name, PASSAGES).hybrid(k=3), count(), []

    def interrupted(prompt):
        if next(calls) == 5:
            raise KeyboardInterrupt
        prompts.append(prompt)
        return honest(prompt)

    with pytest.raises(KeyboardInterrupt):
        retriever.evaluate(ASKED, judge=llm(name, interrupted))
    path = offered(capsys)
    assert "E00" not in path.read_text()
    retriever.evaluate(ASKED, judge=llm(name, interrupted), judgements=path)
    assert len(prompts) == len(set(prompts))


def test_too_few_answers_to_tune_lose_no_grade(retriever, capsys):
    asked, judge = [*ASKED[:9], "zebra"], Scorer()
    with pytest.raises(ValueError, match="at least 10"):
        retriever.tune(asked, judge=judge, grid=FUSION_ONLY)
    retriever.evaluate(asked, judge=judge, judgements=offered(capsys))
    assert len(judge.calls) == 10


def test_a_file_that_is_locked_for_a_while_costs_no_call(retriever, tmp_path):
    path, aside, scorer = tmp_path / "grades.csv", tmp_path / "aside", Scorer()

    def judge(query, texts):
        if not scorer.calls:  # A folder refuses writes on every system, and for root too.
            path.rename(aside)
            path.mkdir()
        elif len(scorer.calls) == 2:
            path.rmdir()
            aside.rename(path)
        return scorer(query, texts)

    retriever.evaluate(ASKED[:3], judge=judge, judgements=path, concurrency=1)
    assert len(scorer.calls) == 3
    assert sum(bool(row["grade"]) for row in rows_of(path)) == len(scorer.pairs)


@pytest.mark.parametrize(
    "reply",
    [
        '```json\n{"question": "为何？"}\n```',
        "```text\n为何？\n```",
        "Sure! Here is one.\n\n为何？\n\nWould you like another?",
        "关键词：为何？",
        "Search query: 为何？",
        AIMessage("为何？"),
    ],
)
def test_only_the_question_is_kept(retriever, reply):
    async def write(prompt):
        return reply

    assert retriever.generate_questions(write, n=1) == ["为何？"]


@pytest.mark.parametrize("reply", ["I'm sorry, I can't help with that.", "抱歉，我无法回答。"])
def test_a_refusal_is_no_question(retriever, reply):
    with pytest.raises(ValueError, match="not one question"):
        retriever.generate_questions(lambda prompt: reply, n=1)


def test_a_sheet_may_have_a_title_and_a_stray_quote_but_needs_its_column(retriever, tmp_path):
    (path := tmp_path / "asked.csv").write_text('Log\nQuestion\n"Why E001\nE002\n')
    report = retriever.evaluate(path, judge=Scorer())
    assert [question.text for question in report.questions] == ['"Why E001', "E002"]
    path.write_text("id,text\n1,E001\n")
    for sheet in path, pd.DataFrame({"day": [1], "text": ["E001"]}):
        with pytest.raises(ValueError, match="name one 'question'"):
            retriever.evaluate(sheet, judge=Scorer())


def test_a_rule_of_numpy_weights_is_saved(retriever, tmp_path):
    rule = ByIdentifier(*np.linspace(0.25, 1, 2))
    grid = FUSION_ONLY | {"vector_weight": [], "fusion": []}
    result = retriever.with_options(vector_weight=rule).tune(ASKED, judge=Scorer(), grid=grid)
    result.save_settings(tmp_path / "settings.json")
    assert load_settings(tmp_path / "settings.json") == {"vector_weight": rule}
