"""LangChain's language models as a judge or a question writer."""

from typing import Any

from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import Runnable

from bm25_hybrid.evaluation.models import Llm


def prompted(model: Runnable[str, Any]) -> Llm:
    """A model, or a chain such as `model.with_retry()`, as a function from a prompt to text."""
    return lambda prompt: StrOutputParser().invoke(model.invoke(prompt))
