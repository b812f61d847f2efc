"""When the vector side fails, BM25 answers; when the caller errs, nothing does."""

import asyncio
import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx
import openai
import pytest
from langchain_community.embeddings import OllamaEmbeddings
from langchain_openai import OpenAIEmbeddings
from llama_index.embeddings.openai import OpenAIEmbedding

from bm25_hybrid import Analyzer, ByIdentifier, ConfirmationError

from .. import internals
from ..backends import IN_MEMORY, backend, filler, ids, passage, uid
from ..embedding_server import EmbeddingServer
from ..tools.helpers import client

PASSAGES = [
    *filler(5, tenant="acme"),
    passage("own", "zebra crossing", tenant="acme"),
    passage("gone", "zebra zebra", tenant="acme"),
    passage("rival", "zebra", tenant="rival"),
]


@pytest.fixture
def server():
    with EmbeddingServer() as server:
        yield server


@pytest.fixture(params=["sync", "async"])
def search(request):
    async def search(retriever, query="zebra", **options):
        if request.param == "sync":
            return retriever.search(query, **options)
        return await retriever.asearch(query, **options)

    return search


@pytest.fixture(params=IN_MEMORY)
def store(request):
    return backend(request.param, PASSAGES)


@pytest.fixture
def hung(store, monkeypatch):
    """The embedding calls that have begun. None of them ends before the test does."""
    begun, release = [], threading.Event()

    def hang(text):
        begun.append(threading.current_thread())
        release.wait()
        raise ConnectionError

    monkeypatch.setattr(store.embedding.calls, "query", hang)
    yield begun
    release.set()
    for thread in begun:
        thread.join()


def served(name, server):
    # No proxy from the environment, and no certificates to load.
    plain = {"trust_env": False, "verify": False}
    sync, asynchronous = httpx.Client(**plain), httpx.AsyncClient(**plain)
    common = {"api_key": "unused", "max_retries": 0, "http_client": sync}
    if name.startswith("langchain"):
        model = OpenAIEmbeddings(
            base_url=server.url,
            check_embedding_ctx_length=False,
            http_async_client=asynchronous,
            **common,
        )
    else:
        model = OpenAIEmbedding(api_base=server.url, async_http_client=asynchronous, **common)
    return backend(name, PASSAGES, model)


@pytest.mark.parametrize("name", [*IN_MEMORY, "langchain/chroma", "llamaindex/qdrant"])
async def test_bm25_covers_for_an_outage_until_it_ends(name, server, search, caplog):
    store = served(name, server)
    retriever = store.hybrid().scoped({"tenant": "acme"})
    store.delete([uid("gone")])
    for fault, status in (
        (429, "error"),
        (500, "error"),
        ("hang up", "error"),
        ("stall", "timeout"),
    ):
        server.fault = fault
        caplog.clear()
        result = await search(retriever, vector_timeout=0.3 if fault == "stall" else 30)
        assert ids(result) == [uid("own")]
        assert (result.status.vector, result.status.candidates) == (status, "bm25")
        assert result.status.confirmed
        assert "answering from BM25" in caplog.text
        assert "zebra" not in caplog.text
    server.fault = None
    result = await search(retriever)
    assert (result.status.vector, result[0].id, len(result)) == ("answered", uid("own"), 5)


@pytest.mark.parametrize("name", IN_MEMORY)
async def test_what_does_not_fall_back(name, server, search):
    store = served(name, server)
    hybrid, server.fault = store.hybrid(), 500
    for retriever in (hybrid.with_options(on_vector_error="raise"), store.reranking()):
        with pytest.raises(openai.InternalServerError):
            await search(retriever)
    with pytest.raises(ValueError, match=r"\$near"):
        await search(hybrid, filter={"tenant": {"$near": 1}})
    for server.fault in (400, 401, 404):
        with pytest.raises(openai.APIStatusError):
            await search(hybrid)
    server.fault = "stall"
    with pytest.raises(TimeoutError, match="vector_timeout"):
        await search(hybrid, on_vector_error="raise", vector_timeout=0.05)


@pytest.mark.filterwarnings("ignore:The class `OllamaEmbeddings`")
async def test_a_client_that_wraps_everything_in_value_error(server, search, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    store = backend("langchain/memory", PASSAGES)
    store.store.embedding = OllamaEmbeddings(base_url=server.url)
    for server.fault in ("hang up", 429, 503):
        assert (await search(store.hybrid())).status.vector == "error"
    for server.fault in (401, 404):
        with pytest.raises(ValueError, match=f"HTTP code: {server.fault}"):
            await search(store.hybrid())


@pytest.mark.filterwarnings("ignore:The class `OllamaEmbeddings`")
@pytest.mark.parametrize("seconds", [30, None])
def test_an_error_that_the_application_is_handling_is_not_a_cause(server, seconds, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    store = backend("langchain/memory", PASSAGES)
    retriever = store.hybrid(vector_timeout=seconds)
    store.embedding.calls.error = ValueError("wrong dimensions")
    try:
        raise ConnectionError("an earlier attempt")
    except ConnectionError:
        with pytest.raises(ValueError, match="dimensions"):
            retriever.search("zebra")
        store.store.embedding, server.fault = OllamaEmbeddings(base_url=server.url), "hang up"
        assert retriever.search("zebra").status.vector == "error"


async def test_grpc_codes(store, search, monkeypatch):
    def refuse(request, context):
        context.abort(grpc.StatusCode[request.decode()], "refused")

    service = grpc.server(ThreadPoolExecutor(1))
    methods = {"embed": grpc.unary_unary_rpc_method_handler(refuse)}
    service.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("model", methods)])
    address = f"127.0.0.1:{service.add_insecure_port('127.0.0.1:0')}"
    service.start()
    try:
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            embed = channel.unary_unary("/model/embed", str.encode)
            monkeypatch.setattr(store.embedding.calls, "query", embed)
            for code in ("UNAVAILABLE", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED", "INTERNAL"):
                assert (await search(store.hybrid(), code)).status.vector == "error"
            for code in ("UNAUTHENTICATED", "PERMISSION_DENIED", "INVALID_ARGUMENT", "NOT_FOUND"):
                with pytest.raises(grpc.RpcError):
                    await search(store.hybrid(), code)
    finally:
        service.stop(None).wait()


class ClientError(Exception):
    """Stands in for botocore's, which the tests do not install."""

    def __init__(self, status, code):
        self.response = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}


class NoCredentialsError(Exception):
    """Stands in for botocore's too."""


async def test_wrong_or_missing_credentials_raise(store, search):
    retriever, calls = store.hybrid(), store.embedding.calls
    for calls.error in (
        ClientError(403, "AccessDeniedException"),
        NoCredentialsError(),
        openai.OpenAIError("Missing credentials. Please pass an `api_key`."),
        PermissionError(13, "Permission denied", "key.json"),
    ):
        with pytest.raises(type(calls.error)):
            await search(retriever)
    for calls.error in (
        ClientError(400, "ThrottlingException"),
        ClientError(503, "ServiceUnavailableException"),
        ConnectionError("Could not embed 'status code 401: authentication failed'"),
    ):
        assert (await search(retriever)).status.vector == "error"


async def test_a_bug_or_a_stores_own_filter_is_not_covered_for(store, search):
    store.embedding.calls.error = ValueError("wrong dimensions")
    with pytest.raises(ValueError, match="dimensions"):
        await search(store.hybrid())
    store.embedding.calls.error = ConnectionError()
    own = "search_kwargs" if store.source_key == "source" else "vector_store_kwargs"
    with pytest.raises(ConnectionError):
        await search(store.hybrid(**{own: {"namespace": "acme"}}))


async def test_with_the_store_down_too_nothing_unconfirmed_is_returned(search, monkeypatch):
    store = backend("langchain/memory", PASSAGES)
    retriever = store.hybrid()

    def down(*arguments):
        raise ConnectionError

    monkeypatch.setattr(store.store, "get_by_ids", down)
    monkeypatch.setattr(store.embedding.calls, "query", down)
    with pytest.raises(ConfirmationError):
        await search(retriever)
    result = await search(retriever, allow_unconfirmed=True)
    assert (len(result), result.status.vector, result.status.confirmed) == (3, "error", False)


async def test_the_sides_overlap(store, search, monkeypatch):
    query, embed = "zebra today", store.embedding.calls.query
    analysing, embedding, met = threading.Event(), threading.Event(), []

    def meet(arrived, other):
        arrived.set()
        met.append(other.wait(20))

    def tokenizer(text):
        if text == query:
            meet(analysing, embedding)
        return text.split()

    retriever = store.hybrid(vector_timeout=30, analyzer=Analyzer(tokenizer=tokenizer))
    monkeypatch.setattr(
        store.embedding.calls, "query", lambda text: meet(embedding, analysing) or embed(text)
    )
    assert (await search(retriever, query)).status.vector == "answered"
    assert set(met) == {True}


@pytest.mark.parametrize("name", ["langchain/chroma", "llamaindex/chroma"])
async def test_no_timeout_keeps_a_store_on_the_callers_thread(name, search, monkeypatch):
    store = backend(name, [*PASSAGES, passage("far", "unrelated giraffe")])
    retriever, threads = store.hybrid(vector_timeout=None, fetch_k=5), {}
    collection = type(store.store._collection)
    for method in ("query", "get"):

        def recording(*arguments, method=method, real=getattr(collection, method), **options):  # noqa: B008
            threads[method] = threading.get_ident()
            return real(*arguments, **options)

        monkeypatch.setattr(collection, method, recording)
    await search(retriever, "giraffe")
    assert threads == dict.fromkeys(("query", "get"), threading.get_ident())


async def test_hung_calls_do_not_pile_up(store, hung, search, monkeypatch, caplog):
    caplog.set_level(logging.ERROR)
    internals.set_limits(monkeypatch, probe_seconds=0, overdue_calls=10)
    retriever = store.hybrid(vector_timeout=0.01, allow_unconfirmed=True)
    for _ in range(25):
        assert (await search(retriever.with_options(k=1))).status.vector == "timeout"
    assert len(hung) <= 10


async def test_nor_do_they_with_a_new_retriever_for_each_request(store, hung, search, monkeypatch):
    internals.set_limits(monkeypatch, overdue_calls_in_process=5)
    for _ in range(12):
        with pytest.raises(TimeoutError):
            await search(store.reranking(vector_timeout=0.01))
    assert len(hung) <= 5


async def hang_up(request, begun):
    """Cancel a request once it has added itself to `begun`. False if it ended without that."""
    task, before = asyncio.ensure_future(request), len(begun)
    while len(begun) == before and not task.done():
        await asyncio.sleep(0.001)
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    return len(begun) > before


@pytest.mark.parametrize("seconds", [30, None])
async def test_clients_that_hang_up_leave_the_vector_side_on(store, hung, seconds):
    retriever = store.hybrid(vector_timeout=seconds)
    tools = client(retriever)
    for _ in range(10):
        assert await hang_up(retriever.asearch("zebra"), hung)
        assert await hang_up(tools.acall("search", query="zebra"), hung)


@pytest.mark.parametrize("name", ["langchain/chroma", "llamaindex/chroma"])
async def test_and_they_leave_look_ups_on(name, monkeypatch):
    store, begun, release = backend(name, PASSAGES), [], threading.Event()
    retriever = store.hybrid(vector_timeout=30)
    store.embedding.calls.error = ConnectionError()
    try:
        with monkeypatch.context() as patch:
            collection = type(store.store._collection)
            patch.setattr(collection, "get", lambda *_, **__: (begun.append(1), release.wait()))
            for _ in range(10):
                assert await hang_up(retriever.asearch("zebra"), begun)
        assert (await retriever.asearch("zebra")).status.confirmed
    finally:
        release.set()


@pytest.mark.parametrize("seconds", [30, None])
async def test_a_cancelled_call_is_overdue_after_its_deadline(store, hung, seconds, monkeypatch):
    internals.set_limits(monkeypatch, overdue_calls=3)
    retriever = store.hybrid(vector_timeout=seconds, on_vector_error="raise")
    for _ in range(4):
        assert await hang_up(retriever.asearch("zebra"), hung)
    internals.age_vector_calls(monkeypatch, 61)
    with pytest.raises(TimeoutError, match="4 earlier calls"):
        await asyncio.wait_for(retriever.asearch("zebra"), 20)


async def test_a_hung_local_model_does_not_block_the_loop(store, hung):
    task = asyncio.ensure_future(store.hybrid(vector_timeout=30).asearch("zebra"))
    while not hung:
        await asyncio.sleep(0.001)
    assert hung != [threading.current_thread()]
    task.cancel()


HANGING = """
import asyncio, threading
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.runnables import RunnableLambda
from langchain_core.vectorstores import InMemoryVectorStore
from llama_index.core import MockEmbedding, VectorStoreIndex
from llama_index.core.schema import TextNode
import langchain_bm25_hybrid as lc, llamaindex_bm25_hybrid as li

def hang(*arguments):
    threading.Event().wait()

class Hanging(DeterministicFakeEmbedding):
    def embed_query(self, text):
        hang()

class LlamaHanging(MockEmbedding):
    def _get_query_embedding(self, query):
        hang()
    async def _aget_query_embedding(self, query):
        hang()

store = InMemoryVectorStore.from_texts(["zebra"], Hanging(size=4))
index = VectorStoreIndex([TextNode(text="zebra", embedding=[1, 0])], embed_model=LlamaHanging(2), transformations=[hang])
for retriever in (
    lc.HybridRetriever.from_vectorstore(store),
    lc.HybridRetriever.from_retriever(store.as_retriever(search_type="mmr").with_config(tags=["a"])),
    lc.HybridRetriever.from_retriever(RunnableLambda(lambda query: hang())),
    li.HybridRetriever.from_index(index),
):
    retriever = retriever.with_options(vector_timeout=0.05, on_vector_error="raise")
    for search in (retriever.search, lambda query: asyncio.run(retriever.asearch(query))):
        try:
            search("zebra")
        except TimeoutError:
            print("timeout")
"""


def test_hung_calls_do_not_block_exit():
    child = subprocess.run(
        [sys.executable, "-c", HANGING], capture_output=True, text=True, timeout=120
    )
    assert (child.returncode, child.stdout.split()) == (0, ["timeout"] * 8), child.stderr


@pytest.mark.parametrize("vector_weight", [1.0, ByIdentifier()])
async def test_bm25_answers_an_outage_even_where_it_has_no_weight(store, search, vector_weight):
    retriever = store.hybrid(vector_weight=vector_weight)
    store.embedding.calls.error = ConnectionError("down")
    result = await search(retriever)
    assert result.status.is_fallback
    assert len(result) == 3
    assert ids(result) == ids(await search(retriever, vector_weight=0.3))
