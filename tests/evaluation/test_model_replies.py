"""Replies that are no plain grade, and a run that is interrupted. The models are scripted."""

import re
import tempfile

import pytest
from langchain_core.runnables import RunnableLambda
from llama_index.core.llms import MockLLM
from llama_index.core.postprocessor import LLMRerank
from pydantic import BaseModel

from bm25_hybrid import UnjudgedWarning, read_questions

from ..backends import backend, passage

PASSAGES = [passage(name, f"fault {name}") for name in ("E1", "E2", "E3")]


class Verdict(BaseModel):
    reason: str
    grade: int


def test_a_rerankers_refusal_is_no_grade(tmp_path):
    replies = {"E1": "Doc: 1, Relevance: 9", "E2": "None of the documents are relevant."}

    class Model(MockLLM):
        def predict(self, prompt, query_str, **_):
            return replies.get(query_str, "I'm sorry, but I can't help with that.")

    retriever = backend("llamaindex/memory", PASSAGES).hybrid()
    options = {"judge": LLMRerank(Model()), "judgements": tmp_path / "grades.csv"}
    with pytest.warns(UnjudgedWarning):
        assert list(retriever.evaluate(["E1", "E2", "E3"], **options).unjudged) == ["E3"]
    replies["E3"] = replies["E1"]
    assert retriever.evaluate(["E1", "E2", "E3"], **options).skipped == ["E2"]


@pytest.mark.parametrize(
    "shape",
    [
        lambda grade: {"reason": "1 line says so", "grade": grade},
        lambda grade: {"input": "Reply with 2", "text": f"Grade: {grade}"},
        lambda grade: {"is_relevant": bool(grade)},
        lambda grade: Verdict(reason="1 line says so", grade=grade),
    ],
)
def test_a_chain_may_return_a_dict_or_an_object(shape):
    judge = RunnableLambda(lambda prompt: shape(2 * (prompt.count("E1") == 2)))
    report = backend("langchain/memory", PASSAGES).hybrid().evaluate(["E1"], judge=judge)
    assert (report.metrics["bm25"]["ndcg"], report.unjudged) == (1, {})


def test_interrupted_writing_keeps_its_questions(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    replies = ["怎么修？", "what broke?"]

    def llm(prompt):
        if not replies:
            raise KeyboardInterrupt
        return replies.pop()

    retriever = backend("langchain/memory", PASSAGES).hybrid()
    with pytest.raises(KeyboardInterrupt):
        retriever.generate_questions(llm, n=3, concurrency=1)
    path = re.search(r"so far are in '(.*)'", capsys.readouterr().err)[1]
    assert [question.text for question in read_questions(path)] == ["what broke?", "怎么修？"]
    assert not retriever.evaluate(path).unknown
