"""The core's tools as LangChain's."""

from collections.abc import Callable
from typing import Any

from langchain_core.callbacks import Callbacks
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException

from bm25_hybrid.hybrid.calls import Question
from bm25_hybrid.tools import Run, Tools
from bm25_hybrid.tools.specs import Spec
from bm25_hybrid.tools.toolkit import Reply, Request, Toolkit

RUN_KEY = "retrieval_run"

Asker = Callable[[str, RunnableConfig, Callbacks], Question]


class _Tool(StructuredTool):
    def _parse_input(self, tool_input: str | dict[str, Any], tool_call_id: str | None) -> Any:
        # Whole and unchecked: the core words the errors, and no name can clash with LangChain's.
        return {"given": tool_input}


def to_tools(toolkit: Toolkit, ask: Asker) -> Tools[BaseTool]:
    """One LangChain tool for each of the toolkit's."""
    return Tools((_tool(toolkit, spec, ask) for spec in toolkit.specs), toolkit)


def _tool(toolkit: Toolkit, spec: Spec, ask: Asker) -> BaseTool:
    def request(given: Any, config: RunnableConfig, callbacks: Callbacks) -> Request:
        values, named = ((), given) if isinstance(given, dict) else ((given,), {})
        return Request(values, named, lambda query: ask(query, config, callbacks), _runs(config))

    def call(given: Any, config: RunnableConfig, callbacks: Callbacks = None) -> str:
        return _text(toolkit.call(spec, request(given, config, callbacks)))

    async def acall(given: Any, config: RunnableConfig, callbacks: Callbacks = None) -> str:
        return _text(await toolkit.acall(spec, request(given, config, callbacks)))

    return _Tool(
        name=spec.name,
        description=spec.description,
        args_schema=spec.schema(),
        func=call,
        coroutine=acall,
        handle_tool_error=True,
    )


def _runs(config: RunnableConfig) -> list[Run]:
    """The runs that the application passed in the config."""
    given = config.get("configurable", {}).get(RUN_KEY, [])
    runs = given if isinstance(given, list) else [given]
    if not all(isinstance(run, Run) for run in runs):
        raise TypeError(f"{RUN_KEY} takes what tools.run(filter=...) returns, or a list of those.")
    return runs


def _text(reply: Reply) -> str:
    if reply.is_mistake:
        raise ToolException(reply.text)  # It becomes a ToolMessage whose status is "error".
    return reply.text
