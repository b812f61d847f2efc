"""A store without a reader whose client belongs to the first event loop that uses it."""

import asyncio

from llama_index.core import MockEmbedding, VectorStoreIndex
from llama_index.core.schema import TextNode
from llama_index.core.vector_stores.types import BasePydanticVectorStore, VectorStoreQueryResult

from llamaindex_bm25_hybrid import HybridRetriever

NODES = [TextNode(id_=f"p{number}", text=f"passage w{number}") for number in range(9)]


class BoundStore(BasePydanticVectorStore):
    stores_text: bool = True
    loop: object = None
    client = add = delete = property(lambda self: None)

    def query(self, query, **options):
        return asyncio.get_event_loop().run_until_complete(self.aquery(query))

    async def aquery(self, query, **options):
        return VectorStoreQueryResult(await self.aget_nodes(["p0", "p1"]), [0.9, 0.8])

    def get_nodes(self, node_ids=None, filters=None):
        return asyncio.get_event_loop().run_until_complete(self.aget_nodes(node_ids))

    async def aget_nodes(self, node_ids=None, filters=None):
        self.loop = self.loop or asyncio.get_running_loop()
        assert self.loop is asyncio.get_running_loop()
        return [node for node in NODES if node.node_id in node_ids]


def test_it_is_searched_and_confirmed_under_the_defaults():
    index = VectorStoreIndex.from_vector_store(BoundStore(), MockEmbedding(embed_dim=4))
    with asyncio.Runner() as runner:
        runner.get_loop()
        attached = HybridRetriever.from_index(index, NODES)
        wrapped = HybridRetriever.from_retriever(index.as_retriever())
        for retriever, number in ((attached, 7), (wrapped, 1)):
            for result in (
                retriever.search(f"w{number}"),
                runner.run(retriever.asearch(f"w{number}")),
            ):
                assert (result[0].id, result.status.vector) == (f"p{number}", "answered")
