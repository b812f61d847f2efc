"""Use each named part of an installed copy for real: `smoke.py core langchain ...`.

Every extra that lower_bounds.py installs needs a check here. Only the embeddings and the language
model are fakes.
"""

import asyncio
import io
import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import redirect_stderr
from pathlib import Path

from bm25_hybrid import Analyzer, Index, Passage

os.environ |= {"ANONYMIZED_TELEMETRY": "False", "LANGSMITH_TRACING": "false"}

OWN, RIVAL = "华东区退货率为3.5%", "华东区退货率为9%"
PASSAGES = [
    Passage("own", OWN, {"tenant": "acme", "source": "sales.md"}),
    Passage("rival", RIVAL, {"tenant": "rival", "source": "rival.md"}),
    Passage("pump", "Cleaning blocked pumps", {"tenant": "acme", "source": "pumps.md"}),
]
ACME = {"tenant": "acme"}


def documents():
    from langchain_core.documents import Document

    return [Document(p.text, id=p.id, metadata=dict(p.metadata)) for p in PASSAGES]


def embeddings():
    from langchain_core.embeddings import DeterministicFakeEmbedding

    return DeterministicFakeEmbedding(size=8)


def langchain_retriever(**options):
    from langchain_core.vectorstores import InMemoryVectorStore

    from langchain_bm25_hybrid import HybridRetriever

    store = InMemoryVectorStore(embeddings())
    store.add_documents(documents())
    return store, HybridRetriever.from_vectorstore(store, **options)


def llama_retriever(store=None):
    from llama_index.core import MockEmbedding, StorageContext, VectorStoreIndex
    from llama_index.core.schema import TextNode

    from llamaindex_bm25_hybrid import HybridRetriever

    nodes = [TextNode(id_=p.id, text=p.text, metadata=dict(p.metadata)) for p in PASSAGES]
    storage = StorageContext.from_defaults(vector_store=store)
    index = VectorStoreIndex(nodes, storage_context=storage, embed_model=MockEmbedding(8))
    return index, HybridRetriever.from_index(index)


def ids(hits):
    return [hit.id for hit in hits]


def check_core():
    Index("smoke.db").upsert(PASSAGES)
    index = Index("smoke.db")
    assert ids(index.search("華東區退貨率", filter=ACME)) == ["own"]
    assert ids(index.search("clean pump")) == ["pump"]
    index.delete(["pump"])
    assert not index.search("clean pump")

    def slowly():
        time.sleep(2.1)  # No bar is drawn for quicker work.
        yield from PASSAGES

    terminal = io.StringIO()
    terminal.isatty = lambda: True
    with redirect_stderr(terminal):
        Index().upsert(slowly())
    assert "Indexing" in terminal.getvalue()


def check_jieba():
    index = Index(analyzer=Analyzer(segmenter="jieba"))
    index.upsert(PASSAGES)
    assert ids(index.search("退货率是多少", filter=ACME)) == ["own"]


def check_langchain():
    from langchain.chains import RetrievalQA
    from langchain_core.documents import Document
    from langchain_core.language_models import FakeListLLM
    from langchain_core.runnables import ConfigurableField
    from langchain_core.utils.function_calling import convert_to_openai_tool

    from langchain_bm25_hybrid import BM25Reranker, BM25Retriever, HybridRetriever

    store, retriever = langchain_retriever()
    for found in (
        retriever.invoke("退货率", filter=ACME),
        asyncio.run(retriever.ainvoke("退货率", filter=ACME)),
        retriever.scoped(ACME).batch(["退货率"])[0],
        retriever.configurable_fields(filter=ConfigurableField("filter")).invoke(
            "退货率", {"configurable": {"filter": ACME}}
        ),
        HybridRetriever.from_retriever(store.as_retriever()).invoke("退货率", filter=ACME),
    ):
        assert ids(found) == ["own", "pump"], found
    assert ids(BM25Retriever.from_documents(documents()).invoke("pump", k=1)) == ["pump"]
    assert BM25Reranker().compress_documents(documents(), "pump")[0].id == "pump"
    assert retriever.search("退货率").status.vector == "answered"
    assert "退货率" in str(retriever.explain("退货率"))

    chain = RetrievalQA.from_chain_type(
        FakeListLLM(responses=["3.5%"]),
        retriever=retriever.scoped(ACME),
        return_source_documents=True,
    )
    assert ids(chain.invoke("退货率")["source_documents"]) == ["own", "pump"]

    retriever.upsert([Document("E4031 is a blocked filter", id="new")])
    assert retriever.invoke("E4031")[0].id == store.get_by_ids(["new"])[0].id
    retriever.delete(["new"])
    assert "new" not in ids(retriever.invoke("E4031") + store.get_by_ids(["new"]))
    store.add_documents([Document("E4032 is a leak", id="direct")])
    retriever.sync()
    assert retriever.search("E4032").status.bm25 == "matched"

    tools = retriever.as_tools()
    search, read = (next(t for t in tools if t.name == name) for name in ("search", "read"))
    assert "query" in convert_to_openai_tool(search)["function"]["parameters"]["properties"]
    call = {"type": "tool_call", "id": "1", "name": "search", "args": {"query": "退货率"}}
    with tools.run(filter=ACME) as run:
        reply = search.invoke(call).content
        assert OWN in read.invoke({"source": "sales.md"})
        assert search.invoke(call | {"args": {}}).status == "error"
    config = {"configurable": {"retrieval_run": run}}
    for text in (reply, asyncio.run(search.ainvoke(call, config)).content):
        assert OWN in text
        assert RIVAL not in text
    assert run.check(f"[[cite:{json.loads(reply)['passages'][0]['id']}]]")[0].status == "valid"


def check_llamaindex():
    from llama_index.core.llms import MockLLM
    from llama_index.core.query_engine import RetrieverQueryEngine
    from llama_index.core.schema import TextNode

    from llamaindex_bm25_hybrid import HybridRetriever

    index, retriever = llama_retriever()
    for scoped in (
        retriever.scoped(ACME),
        HybridRetriever.from_retriever(index.as_retriever()).scoped(ACME),
    ):
        for found in (scoped.retrieve("退货率"), asyncio.run(scoped.aretrieve("退货率"))):
            assert [hit.node_id for hit in found] == ["own", "pump"], found
    assert asyncio.run(retriever.asearch("退货率")).status.vector == "answered"
    engine = RetrieverQueryEngine.from_args(retriever.scoped(ACME), llm=MockLLM())
    assert OWN in str(engine.query("退货率"))

    retriever.upsert([TextNode(id_="new", text="E4031 is a blocked filter")])
    assert retriever.search("E4031")[0].id == "new"
    retriever.delete(["new"])
    assert "new" not in ids(retriever.search("E4031"))

    tools = retriever.as_tools()
    with tools.run(filter=ACME):
        reply = asyncio.run(tools[0].acall(query="退货率")).content
    assert OWN in reply
    assert RIVAL not in reply


def check_chroma():
    import chromadb
    from langchain_chroma import Chroma
    from llama_index.vector_stores.chroma import ChromaVectorStore

    from langchain_bm25_hybrid import HybridRetriever

    client = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
    store = Chroma.from_documents(documents(), embeddings(), client=client)
    _, llama = llama_retriever(ChromaVectorStore(client.create_collection("llama")))
    # This Chroma stores no lists, so `$contains` matches nothing. It must not raise, though.
    either = {"$or": [{"readers": {"$contains": "acme"}}, ACME]}
    for retriever in (HybridRetriever.from_vectorstore(store), llama):
        result = retriever.search("退货率", filter=either)
        assert (ids(result), result.status.vector) == (["own", "pump"], "answered"), result


def check_opensearch():
    from opensearchpy import OpenSearch

    from bm25_hybrid.opensearch import OpenSearchIndex

    client = OpenSearch(os.environ["BM25_HYBRID_OPENSEARCH"].split(","))
    index = OpenSearchIndex(client, f"smoke-{uuid.uuid4().hex}", replicas=0)
    try:
        index.upsert(PASSAGES)
        index.delete(["pump"])
        index.reindex()
        assert ids(index.search("退货率 pump", filter=ACME)) == ["own"]
    finally:
        index.drop()


def check_prometheus():
    from prometheus_client import CollectorRegistry

    from bm25_hybrid.prometheus import PrometheusObserver

    registry = CollectorRegistry()
    langchain_retriever(observer=PrometheusObserver(registry))[1].invoke("退货率")
    labels = {"status": "ok", "version": "live"}
    assert registry.get_sample_value("bm25_hybrid_searches_total", labels) == 1


def check_reports():
    import pandas as pd

    from langchain_bm25_hybrid import HybridRetriever

    codes = [f"E{number:02}" for number in range(20)]
    retriever = HybridRetriever.from_texts(
        [f"故障码 {code}" for code in codes], embeddings(), ids=codes
    )
    questions = pd.DataFrame({"question": codes, "relevant": codes})
    assert not retriever.evaluate(questions).to_pandas().empty
    tuning, picture = retriever.tune(questions), io.BytesIO()
    assert not tuning.to_pandas().empty
    tuning.plot().savefig(picture, format="png")
    assert picture.getvalue().startswith(b"\x89PNG")


def check_demo():
    import docx

    shutil.copytree(Path(__file__).parent.parent / "examples", "examples")
    Path("files").mkdir()
    word = docx.Document()
    word.add_heading("Errors", 1)
    word.add_paragraph("E42 is a blocked pump.")
    word.save("files/manual.docx")
    command = [sys.executable, "-m", "examples.demo", "files", "What is E42?", "--index", "saved"]
    output = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    assert output.count("E42 is a blocked pump.") == 3, output


for name in sys.argv[1:]:
    globals()[f"check_{name}"]()
    print(f"{name}: working", flush=True)
