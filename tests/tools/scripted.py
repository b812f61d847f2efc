"""Fake models for both frameworks' real agents.

A script takes the last question and the tools' replies since then. It returns a tool's name with
its arguments, or the answer.
"""

import json
from collections.abc import Callable

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from llama_index.core.base.llms.types import ChatMessage, ToolCallBlock
from llama_index.core.llms.mock import MockFunctionCallingLLM

from .helpers import cite


def search_and_cite(question, replies):
    if not replies:
        return "search", {"query": question}
    return f"See {cite(*json.loads(replies[0]).get('passages', []))}"


def _move(script, turns):
    asked = max(place for place, (role, _) in enumerate(turns) if role in ("human", "user"))
    return script(turns[asked][1], [text for role, text in turns[asked:] if role == "tool"])


class Chat(BaseChatModel):
    script: Callable = search_and_cite
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        move = _move(self.script, [(message.type, message.content) for message in messages])
        if isinstance(move, str):
            message = AIMessage(move)
        else:
            call = {"name": move[0], "args": move[1], "id": str(len(messages))}
            message = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=message)])


def llama_llm(script=search_and_cite):
    def reply(messages, **kwargs):
        move = _move(script, [(message.role, message.content) for message in messages])
        if isinstance(move, str):
            return ChatMessage(role="assistant", content=move)
        call = ToolCallBlock(
            tool_call_id=str(len(messages)), tool_name=move[0], tool_kwargs=move[1]
        )
        return ChatMessage(role="assistant", blocks=[call])

    return MockFunctionCallingLLM(response_generator=reply, is_chat_model=True)
