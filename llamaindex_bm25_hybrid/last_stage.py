"""LlamaIndex's node postprocessors as `reranker=`."""

from collections.abc import Sequence

from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import NodeWithScore, QueryBundle

from bm25_hybrid import Passage
from bm25_hybrid.hybrid.rerank import Ranked, Reranker, Scores, returning_all, scores_from_order

from .convert import to_node


class PostprocessorStage(Reranker):
    """Scores passages by the order in which a postprocessor returns them."""

    def __init__(self, postprocessor: BaseNodePostprocessor) -> None:
        self._postprocessor = postprocessor

    def scores(self, query: str, passages: Sequence[Passage]) -> Scores:
        postprocessor = returning_all(self._postprocessor, len(passages))
        nodes = [NodeWithScore(node=to_node(passage)) for passage in passages]
        given = list(map(_ranked, nodes))
        returned = postprocessor.postprocess_nodes(nodes, QueryBundle(query))
        return scores_from_order(given, map(_ranked, returned))


def _ranked(hit: NodeWithScore) -> Ranked:
    return Ranked(hit.node_id, hit.get_content(), hit.score)
