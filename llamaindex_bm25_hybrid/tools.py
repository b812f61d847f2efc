"""The core's tools as LlamaIndex's."""

from collections.abc import Callable
from typing import Any

from llama_index.core.schema import NodeRelationship
from llama_index.core.tools import FunctionTool, ToolMetadata
from pydantic import Field, create_model

from bm25_hybrid import Passage
from bm25_hybrid.hybrid.calls import Question
from bm25_hybrid.tools import Tools
from bm25_hybrid.tools.labels import Extras
from bm25_hybrid.tools.specs import Spec
from bm25_hybrid.tools.toolkit import Request, Toolkit

from .convert import Origin
from .filters import to_core_filter

_LINKS = (NodeRelationship.SOURCE, NodeRelationship.PREVIOUS, NodeRelationship.NEXT)


def to_tools(toolkit: Toolkit, ask: Callable[[str], Question]) -> Tools[FunctionTool]:
    """One LlamaIndex tool for each of the toolkit's."""
    return Tools((_tool(toolkit, spec, ask) for spec in toolkit.specs), toolkit, to_core_filter)


def extras(passage: Passage) -> Extras:
    """A passage's links and hidden keys, from its node or the dict that a file keeps of that."""
    origin = passage.origin
    if not isinstance(origin, Origin | dict):
        return Extras()
    fields = vars(origin.node) if isinstance(origin, Origin) else origin["__data__"]
    links = (fields["relationships"].get(kind) for kind in _LINKS)
    document, previous, next = (
        link["node_id"] if isinstance(link, dict) else getattr(link, "node_id", None)
        for link in links
    )
    hidden = fields["excluded_llm_metadata_keys"]
    return Extras(hidden, document, fields.get("start_char_idx"), previous, next)


def _tool(toolkit: Toolkit, spec: Spec, ask: Callable[[str], Question]) -> FunctionTool:
    def call(*values: Any, **named: Any) -> str:
        return toolkit.call(spec, Request(values, named, ask)).text

    async def acall(*values: Any, **named: Any) -> str:
        return (await toolkit.acall(spec, Request(values, named, ask))).text

    fields: dict[str, Any] = {
        parameter.name: (
            parameter.kind,
            Field(
                ... if parameter.default is None else parameter.default,
                description=parameter.description,
            ),
        )
        for parameter in spec.parameters
    }
    metadata = ToolMetadata(spec.description, spec.name, create_model(spec.name, **fields))
    return FunctionTool(call, metadata, acall)
