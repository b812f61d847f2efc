"""Real agents with scripted models that go search, neighbors, read, cited answer."""

import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.base.llms.types import ChatMessage, ToolCallBlock
from llama_index.core.llms.mock import MockFunctionCallingLLM

from ..backends import backend
from .helpers import CORPUS, STEPS, cite

QUESTION = {"messages": [("user", "E42")]}
EXPECTED = {
    "acme": [("手册.pdf", STEPS[2]), ("手册.pdf", STEPS[4]), ("手册.pdf", STEPS[6])],
    "rival": [("merger.md", "E42 recall, codename BLUEFIN")] * 3,
}


def script(results):
    """A tool with its arguments, or the answer. It knows only what the tools have returned."""
    replies = list(map(json.loads, results))
    if not replies:
        return "search", {"question": "E42"}
    assert "query" in replies[0]["error"]
    match [each["passages"] for each in replies[1:]]:
        case []:
            return "search", {"query": "E42"}
        case [hits]:
            return "neighbors", {"id": hits[0]["id"]}
        case [hits, _]:
            return "read", {"source": hits[0]["source"]}
        case [hits, around, whole]:
            return f"See {cite(hits[0], around[-1], whole[-1])} [[cite:0123456789-abcdef]]"


class ScriptedChat(BaseChatModel):
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        move = script([each.text for each in messages if each.type == "tool"])
        if isinstance(move, str):
            message = AIMessage(move)
        else:
            call = {"name": move[0], "args": move[1], "id": str(len(messages))}
            message = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=message)])


def scripted_reply(messages, **kwargs):
    move = script([each.content for each in messages if each.role == "tool"])
    if isinstance(move, str):
        return ChatMessage(role="assistant", content=move)
    call = ToolCallBlock(tool_call_id=str(len(messages)), tool_name=move[0], tool_kwargs=move[1])
    return ChatMessage(role="assistant", blocks=[call])


def assert_cited(run, answer, tenant):
    *valid, invented = run.check(answer)
    assert [(each.source, each.text) for each in valid] == EXPECTED[tenant]
    assert invented.status == "not retrieved"


@pytest.fixture
def langchain():
    tools = backend("langchain/faiss-l2", CORPUS).hybrid().as_tools(k=1)
    return tools, create_agent(ScriptedChat(), tools, system_prompt=tools.instructions)


def test_langchain_agent(langchain):
    tools, agent = langchain
    traced = []

    class Trace(BaseCallbackHandler):
        def on_retriever_end(self, documents, **kwargs):
            traced.extend(each.metadata["tenant"] for each in documents)

    with tools.run({"tenant": "acme"}) as run:
        messages = agent.invoke(QUESTION, {"callbacks": [Trace()]})["messages"]
    assert_cited(run, messages[-1].text, "acme")
    assert [each.status for each in messages if each.type == "tool"] == ["error"] + ["success"] * 3
    assert "acme" not in str([each.content for each in messages])
    assert set(traced) == {"acme"}


async def test_one_langchain_agent_serves_runs_given_in_the_config(langchain):
    tools, agent = langchain
    for is_async in (False, True):
        runs = {tenant: tools.run({"tenant": tenant}) for tenant in EXPECTED}
        batch = [QUESTION] * 2, [{"configurable": {"retrieval_run": run}} for run in runs.values()]
        states = await agent.abatch(*batch) if is_async else agent.batch(*batch)
        for (tenant, run), state in zip(runs.items(), states, strict=True):
            assert_cited(run, state["messages"][-1].text, tenant)
    with pytest.raises(TypeError, match=r"tools\.run"):
        tools[0].invoke("E42", {"configurable": {"retrieval_run": {"tenant": "acme"}}})


def test_a_run_goes_with_a_checkpointed_stream_and_a_lost_one_is_refused(langchain):
    tools, stateless = langchain
    agent = create_agent(ScriptedChat(), tools, checkpointer=InMemorySaver())
    run = tools.run({"tenant": "acme"})
    config = {"configurable": {"thread_id": "1", "retrieval_run": run}}
    *_, state = agent.stream(QUESTION, config, stream_mode="values")
    assert_cited(run, state["messages"][-1].text, "acme")
    with run:
        stream = stateless.stream(QUESTION)
    with pytest.raises(PermissionError, match="read its stream"):
        list(stream)


async def test_one_llamaindex_agent_serves_concurrent_runs(tmp_path):
    index = tmp_path / "kb.db"
    tools = backend("llamaindex/faiss-l2", CORPUS).hybrid(index=index).as_tools(similarity_top_k=1)
    llm = MockFunctionCallingLLM(response_generator=scripted_reply, is_chat_model=True)
    agent = FunctionAgent(tools=tools, llm=llm, system_prompt=tools.instructions, streaming=False)

    async def user(tenant):
        with tools.run({"tenant": tenant}) as run:
            assert_cited(run, str(await agent.run("E42")), tenant)

    await asyncio.gather(*map(user, EXPECTED))


def test_both_frameworks_show_the_model_the_same_tools():
    def shown(tool):
        function, schema = tool["function"], tool["function"]["parameters"]
        types = {name: each["type"] for name, each in schema["properties"].items()}
        return function["name"], function["description"], types, schema.get("required", [])

    ours, theirs = (
        backend(name).hybrid().as_tools(description="Pump manuals.")
        for name in ("langchain/memory", "llamaindex/memory")
    )
    search, *_ = tools = [shown(convert_to_openai_tool(each)) for each in ours]
    assert tools == [shown(each.metadata.to_openai_tool()) for each in theirs]
    assert search[1].endswith("Pump manuals.")
    assert search[2:] == ({"query": "string", "offset": "integer"}, ["query"])
