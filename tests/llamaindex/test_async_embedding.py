"""Where an async search embeds its query. The embedding models are fakes."""

import asyncio
import threading

import pytest
from llama_index.core import MockEmbedding, VectorStoreIndex
from llama_index.core.schema import TextNode

from llamaindex_bm25_hybrid import HybridRetriever

threads = []


class Blocking(MockEmbedding):
    def _get_query_embedding(self, query):
        threads.append(threading.current_thread())
        return [1.0, 0.0]

    async def _aget_query_embedding(self, query):
        # There is nothing to await.
        return self._get_query_embedding(query)


class Awaiting(Blocking):
    async def _aget_query_embedding(self, query):
        await asyncio.sleep(0)
        return self._get_query_embedding(query)


@pytest.mark.parametrize(("model", "is_on_the_loop"), [(Blocking, False), (Awaiting, True)])
def test_only_a_model_that_awaits_runs_on_the_event_loop(model, is_on_the_loop):
    threads.clear()
    index = VectorStoreIndex([TextNode(text="zebra", embedding=[1, 0])], embed_model=model(2))
    nodes = asyncio.run(HybridRetriever.from_index(index).aretrieve("zebra"))
    assert [node.text for node in nodes] == ["zebra"]
    assert [thread is threading.current_thread() for thread in threads] == [is_on_the_loop]
