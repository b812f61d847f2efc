"""Under a scope, no handler is shown another tenant's text, wherever it was registered."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.context import collect_runs
from llama_index.core import Settings
from llama_index.core.callbacks import CallbackManager, CBEventType, LlamaDebugHandler
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.event_handlers import BaseEventHandler
from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index.core.llms import MockLLM
from llama_index.core.retrievers import QueryFusionRetriever
from llama_index.core.schema import IndexNode

from ..backends import backend, passage
from .test_local_stores import Pause

ACME = {"tenant": "acme"}
PASSAGES = [
    passage("own", "leave policy", **ACME),
    passage("other", "leave SECRET", tenant="rival"),
]


@pytest.fixture
def seen(monkeypatch):
    """All that LlamaIndex's handlers are shown, as text."""
    lines = []

    class Spans(NullSpanHandler):
        def span_enter(self, id_, bound_args, **_):
            lines.append(f"{id_} {bound_args}")

        def span_exit(self, id_, result=None, **_):
            lines.append(f"{id_} {result!r}")

    class Events(BaseEventHandler):
        def handle(self, event, **_):
            lines.append(repr(event))

    class Callbacks(LlamaDebugHandler):
        def on_event_end(self, event_type, payload=None, **_):
            if event_type == CBEventType.RETRIEVE:
                lines.append(f"callback {payload!r}")

    for name in ("root", "llama_index.core.base.base_retriever"):
        monkeypatch.setattr(get_dispatcher(name), "span_handlers", [Spans()])
        monkeypatch.setattr(get_dispatcher(name), "event_handlers", [Events()])
    monkeypatch.setattr(
        Settings, "_callback_manager", CallbackManager([Callbacks(print_trace_on_end=False)])
    )
    return lines


def fusion(store):
    inner = QueryFusionRetriever(
        [store.index.as_retriever()], llm=MockLLM(), num_queries=1, use_async=False
    )
    return store.adapter.HybridRetriever.from_retriever(inner)


@pytest.mark.parametrize("route", ["hybrid", "reranking", "fusion"])
@pytest.mark.parametrize("call", ["sync", "async", "tool"])
def test_llamaindex_reports_the_search_and_its_embedding_but_no_other_tenant(seen, route, call):
    store = backend("llamaindex/faiss-l2", PASSAGES)
    retriever = (fusion(store) if route == "fusion" else getattr(store, route)()).scoped(ACME)
    seen.clear()
    if call == "tool":
        retriever.as_tools()[0].call(query="leave")
    elif call == "async":
        asyncio.run(retriever.aretrieve("leave"))
    else:
        retriever.retrieve("leave")
    assert not [line for line in seen if "SECRET" in line]
    assert any(line.startswith("EmbeddingEndEvent") for line in seen)
    if call != "tool":
        for start in ("HybridRetriever.", "RetrievalEndEvent", "callback"):
            assert any(line.startswith(start) and "leave policy" in line for line in seen)


def test_another_request_is_traced_meanwhile(seen, monkeypatch):
    store = backend("llamaindex/faiss-l2", PASSAGES)
    retriever = fusion(store).scoped(ACME)
    pause = Pause(monkeypatch, store.embedding.calls, "query")
    with ThreadPoolExecutor(1) as pool:
        scoped = pool.submit(retriever.retrieve, "leave")
        assert pause.reached.wait(30)
        seen.clear()
        store.index.as_retriever().retrieve("leave")
        assert any(line.startswith("RetrievalEndEvent") and "SECRET" in line for line in seen)
        seen.clear()
        pause.released.set()
        scoped.result()
    assert not [line for line in seen if "SECRET" in line]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("route", ["context", "bound", "chain"])
def test_langchain_reports_no_other_tenant(route, is_async):
    shown = []

    class Handler(BaseCallbackHandler):
        def on_retriever_end(self, documents, **_):
            shown.extend(document.page_content for document in documents)

    class Nesting(BaseRetriever):
        def _get_relevant_documents(self, query):
            return inner.invoke(query)

    store = backend("langchain/memory", PASSAGES)
    inner = store.store.as_retriever()
    inner = inner.with_config(callbacks=[Handler()]) if route == "bound" else inner
    retriever = store.adapter.HybridRetriever.from_retriever(Nesting()).scoped(ACME)
    chain = retriever | RunnableLambda(list)
    config = {} if route == "context" else {"callbacks": [Handler()]}
    with collect_runs() as collector:
        asyncio.run(chain.ainvoke("leave", config)) if is_async else chain.invoke("leave", config)
    everything = repr(shown) + repr([vars(run) for run in collector.traced_runs])
    assert "leave policy" in everything
    assert "SECRET" not in everything
    inner.invoke("leave", {"callbacks": [Handler()]})
    assert "leave SECRET" in shown


def test_an_index_node_expands_without_showing_another_tenant(seen):
    inner = backend("llamaindex/memory", PASSAGES).index.as_retriever()
    store = backend("llamaindex/memory")
    store.index.insert_nodes([IndexNode(text="leave", index_id="inner", metadata=ACME)])
    retriever = store.hybrid(object_map={"inner": inner}).scoped(ACME)
    seen.clear()
    for nodes in (retriever.retrieve("leave"), asyncio.run(retriever.aretrieve("leave"))):
        assert [node.text for node in nodes] == ["leave policy"]
    assert not [line for line in seen if "SECRET" in line]
