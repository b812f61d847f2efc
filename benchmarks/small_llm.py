"""A small real LLM as question writer and judge: python -m benchmarks.small_llm SET"""

import argparse
import random
from pathlib import Path

from langchain_core.runnables import RunnableLambda
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from bm25_hybrid import read_questions
from langchain_bm25_hybrid import HybridRetriever

from .beir import read_set
from .stores import Stores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path, help="a folder in BEIR layout, with vectors.npz")
    parser.add_argument("--model", default="google/flan-t5-base")
    parser.add_argument("--questions", type=int, default=16)
    arguments = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForSeq2SeqLM.from_pretrained(arguments.model)
    grades = []

    def reply(prompt: str) -> str:
        tokens = model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=24)
        return tokenizer.decode(tokens[0], skip_special_tokens=True)

    llm = RunnableLambda(lambda prompt: grades.append(reply(prompt)) or grades[-1])
    retriever = HybridRetriever.from_vectorstore(Stores(read_set(arguments.set)).langchain, k=3)
    print(retriever.generate_questions(reply, arguments.questions, concurrency=1), flush=True)
    labelled = random.Random(0).sample(read_questions(arguments.set), arguments.questions)
    try:
        result = retriever.tune(labelled, judge=llm, concurrency=1)
    finally:
        print("Replies:", {grade: grades.count(grade) for grade in set(grades)})
    truth = {question.text: question.relevant for question in labelled}
    right = [id in truth[each.text] for each in result.before.questions for id in each.relevant]
    print(result, f"\nOf {len(right)} passages judged relevant, {sum(right)} are.")


if __name__ == "__main__":
    main()
