"""BM25 re-ranking as a node postprocessor."""

from typing import Any

from llama_index.core.bridge.pydantic import Field, PrivateAttr
from llama_index.core.callbacks import CBEventType, EventPayload
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import NodeWithScore, QueryBundle

from bm25_hybrid.hybrid.pipeline import Pipeline
from bm25_hybrid.stores.protocol import GivenHits

from .convert import core_options, to_hits, to_nodes


class BM25Reranker(BaseNodePostprocessor):
    """Fuses the scores of the nodes it is given with BM25, and keeps the best `top_n`."""

    top_n: int = 5
    options: dict[str, Any] = Field(default_factory=dict, frozen=True)
    """The other arguments, kept so that `to_dict` and `from_dict` lose none."""
    _pipeline: Pipeline = PrivateAttr()

    def __init__(self, **options: Any) -> None:
        fields: dict[str, Any] = (
            {"callback_manager": options.pop("callback_manager")}
            if "callback_manager" in options
            else {}
        )
        options = options.pop("options", {}) | options
        pipeline = Pipeline.build(GivenHits(), **core_options(options))
        others = {
            name: value
            for name, value in options.items()
            if name not in ("k", "top_n", "similarity_top_k")
        }
        fields.update(top_n=pipeline.options.k, options=others)
        super().__init__(**fields)
        self._pipeline = pipeline

    @classmethod
    def class_name(cls) -> str:
        return "BM25Reranker"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        if query_bundle is None:
            raise ValueError("BM25Reranker needs the query: pass query_str= or query_bundle=.")
        text = query_bundle.query_str
        payload: dict[str, Any] = {
            EventPayload.NODES: nodes,
            EventPayload.QUERY_STR: text,
            EventPayload.TOP_K: self.top_n,
        }
        with self.callback_manager.event(CBEventType.RERANKING, payload=payload) as event:
            ranked = to_nodes(
                self._pipeline.with_options(k=self.top_n).rerank(text, to_hits(nodes))
            )
            event.on_end(payload={EventPayload.NODES: ranked})
        return ranked
