"""Chroma Cloud's quotas and Qdrant's strict mode.

Neither service can run here. These tests use the real clients on local data, behind wrappers that
enforce the documented limits.
"""

import re

import httpx
import pytest
from chromadb.api.models.Collection import Collection
from chromadb.errors import QuotaError
from qdrant_client import models
from qdrant_client.http.exceptions import UnexpectedResponse

from bm25_hybrid import SyncError

from ..backends import backend, filler, ids, passage, uid, vector

frameworks = pytest.mark.parametrize("framework", ["langchain", "llamaindex"])


def predicates(where):
    return sum(sum(map(predicates, part)) if key[0] == "$" else 1 for key, part in where.items())


def apply_quotas(monkeypatch, after_get=lambda: None):
    def limited(name, method):
        def call(self, ids=None, **named):
            results = named.get("limit") or named.get("n_results") or 0
            if max(results, len(ids or ())) > 300 or predicates(named.get("where") or {}) > 8:
                raise QuotaError("Quota exceeded")
            if name != "get":
                return method(self, ids=ids, **named)
            reply = method(self, ids=ids, **named | {"limit": results or 300})
            if ids is None and not results:
                after_get()
            return reply

        return call

    for name in ("get", "query", "add", "upsert", "update", "delete"):
        monkeypatch.setattr(Collection, name, limited(name, getattr(Collection, name)))


@frameworks
async def test_chroma_within_the_clouds_quotas(framework, monkeypatch):
    store = backend(f"{framework}/chroma")
    apply_quotas(monkeypatch)
    notes = [passage(n, f"note w{n}", n=n, t=f"t{n}") for n in range(320)]
    store.hybrid().upsert(map(store.native, notes))
    retriever = store.hybrid()
    assert len(retriever.index) == 320
    odd = await retriever.asearch("zzz", filter={"n": {"$in": [1, 3, 5, 7, 9]}})
    assert set(ids(odd)) == {uid(n) for n in (1, 3, 5, 7, 9)}
    assert store.embedding.calls.queries == 1
    assert store.hybrid().search("w7", filter={"t": {"$substring": "t7"}})[0].id == uid(7)
    assert len(store.reranking(fetch_k=400).search("w7")) == 5

    # Deletions between pages shift the offsets.
    monkeypatch.undo()
    doomed = [ids(notes[:5])]
    apply_quotas(monkeypatch, lambda: doomed and store.delete(doomed.pop()))
    assert len(store.hybrid().index) == 315
    retriever.delete(ids(notes))
    assert not store.hybrid().index


def test_a_chroma_listing_that_ends_early_is_refused(monkeypatch):
    store, get = backend("langchain/chroma", filler(5)), Collection.get
    monkeypatch.setattr(Collection, "get", lambda self, **named: get(self, **named | {"limit": 1}))
    with pytest.raises(SyncError, match="1 of 5"):
        store.hybrid()


def make_strict(client, indexed):
    strict = models.StrictModeConfigOutput(
        enabled=True, max_query_limit=20, filter_max_conditions=3
    )
    describe = client.get_collection

    def get_collection(*arguments, **named):
        info = describe(*arguments, **named)
        info.config.strict_mode_config = strict
        return info

    def checked(method):
        def call(*arguments, **named):
            keys = re.findall(r"key='([^']+)'", repr((arguments, named)))
            refusals = [
                f'Index required but not found for \\"{key}\\"'
                for key in keys
                if key not in indexed
            ]
            if named["limit"] > 20 or len(keys) > 3:
                refusals.append("Limit exceeded")
            if refusals:
                raise UnexpectedResponse(400, "Bad Request", refusals[0].encode(), httpx.Headers())
            return method(*arguments, **named)

        return call

    client.get_collection = get_collection
    client.scroll, client.query_points = checked(client.scroll), checked(client.query_points)


@frameworks
async def test_qdrant_in_strict_mode(framework, caplog):
    notes = [passage(n, f"note w{n}", n=n, odd=str(n % 2), t="a") for n in range(30)]
    store = backend(f"{framework}/qdrant", notes)
    make_strict(store.store.client, indexed={"n", "metadata.n", "doc_id"})
    retriever = store.hybrid()
    assert len(retriever.index) == 30
    assert (await retriever.asearch("w7", filter={"odd": "1", "t": "a"}))[0].id == uid(7)
    assert caplog.text.count("no payload index") == 2
    assert store.embedding.calls.queries == 1
    found = store.reranking().search("zzz", filter={"n": {"$in": [1, 3, 5]}})
    assert set(ids(found)) == {uid(1), uid(3), uid(5)}
    for text in ("old", "new"):
        retriever.upsert([store.chunk(text, "a.md")], replace_sources=True)
    assert store.store.client.count("kb").count == 31
    retriever.delete(**{store.source_key: "a.md"})
    assert store.store.client.count("kb").count == 30


@frameworks
def test_a_qdrant_point_with_null_text_is_skipped(framework):
    store = backend(f"{framework}/qdrant", filler(3))
    null = models.PointStruct(
        id=1, vector=vector("note"), payload={"page_content": None, "text": None}
    )
    store.store.client.upsert("kb", [null])
    retriever = store.hybrid()
    for found in (retriever.index, retriever.search("note"), store.reranking().search("note")):
        assert sorted(ids(found)) == sorted(ids(filler(3)))
    assert not retriever.search("note").status.behind
