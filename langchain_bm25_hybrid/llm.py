"""LangChain's language models as a judge or a question writer."""

from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import Runnable

from bm25_hybrid.evaluation.models import Llm


def prompted(model: Runnable[str, Any]) -> Llm:
    """A model, or a chain such as `model.with_retry()`, as a function of a prompt."""

    def reply_to(prompt: str) -> Any:
        reply = model.invoke(prompt)
        return StrOutputParser().invoke(reply) if isinstance(reply, BaseMessage) else reply

    return reply_to
