"""A replaced search binds BM25, unless it provably only watches or its class says so."""

import logging
import time
from functools import partial, wraps
from typing import ClassVar

import pytest
import wrapt
from langchain_core.vectorstores import InMemoryVectorStore
from llama_index.core.vector_stores import SimpleVectorStore, VectorStoreQueryResult

from ..backends import backend, filler, ids, passage

HIDDEN = passage("hidden", "unrelated ECONNRESET")
SHOWN = filler(6)
logger = logging.getLogger(__name__)


def is_shown(document):
    return document.id != HIDDEN.id


def only_shown(search):
    @wraps(search)
    def restricted(self, query, **options):
        return search(self, query, **options | {"filter": is_shown})

    return restricted


def narrow(query):
    query.node_ids = ids(SHOWN)


class NeverCallsItsParent(InMemoryVectorStore):
    def similarity_search_with_score(self, query, k=4, **options):
        return [(document, 0.5) for document in self.get_by_ids(ids(SHOWN))]


class CopiesTheDocstring(InMemoryVectorStore):
    @wraps(InMemoryVectorStore.similarity_search_with_score)
    def similarity_search_with_score(self, query, k=4, **options):
        return super().similarity_search_with_score(query, k, filter=is_shown)


class Decorated(InMemoryVectorStore):
    similarity_search_with_score = only_shown(InMemoryVectorStore.similarity_search_with_score)


class ByDefault(InMemoryVectorStore):
    def similarity_search_with_score(self, query, k=4, filter=is_shown):
        return super().similarity_search_with_score(query, k, filter=filter)


class ThroughAHelper(InMemoryVectorStore):
    def search_shown(self, query, k):
        return super().similarity_search_with_score(query, k, filter=is_shown)

    def similarity_search_with_score(self, query, k=4, **options):
        return self.search_shown(query, k)


class Logs(InMemoryVectorStore):
    calls = 0

    def similarity_search_with_score(self, query, k=4, **options):
        self.calls += 1
        started = time.perf_counter()
        hits = InMemoryVectorStore.similarity_search_with_score(self, query, k, **options)
        logger.debug("%d hits in %f s", len(hits), time.perf_counter() - started)
        return hits


class Inherits(InMemoryVectorStore):
    pass


class PlainSearchAlone(InMemoryVectorStore):
    def similarity_search(self, query, k=4):
        return super().similarity_search(query, k, filter=is_shown)

    def similarity_search_with_score(self, query, k=4, **options):
        return super().similarity_search_with_score(query, k, **options)


class InAModuleNamedLikeTheFramework(NeverCallsItsParent):
    __module__ = "langchain_helpers"

    def similarity_search_with_score(self, query, k=4, **options):
        return [(document, 0.5) for document in self.get_by_ids(ids(SHOWN))]


class Listed(SimpleVectorStore):
    def query(self, query, **options):
        return VectorStoreQueryResult(similarities=[0.5] * len(SHOWN), ids=ids(SHOWN))


class ChangesItsArgument(SimpleVectorStore):
    def query(self, query, **options):
        narrow(query)
        return super().query(query, **options)


class Retries(SimpleVectorStore):
    def query(self, query, **options):
        for attempt in range(3):
            try:
                return super().query(query, **options)
            except ConnectionError:
                if attempt == 2:
                    raise
                time.sleep(1)
        return None

    async def aquery(self, query, **options):
        return self.query(query, **options)


class Rescales(SimpleVectorStore):
    restricts_search: ClassVar[bool] = False

    def query(self, query, **options):
        result = super().query(query, **options)
        result.similarities = [score / 2 for score in result.similarities]
        return result


class RestrictsAfterAll(Rescales):
    def query(self, query, **options):
        narrow(query)
        return super().query(query, **options)


def trace(cls, name, monkeypatch):
    # This stands in for an instrumentor, which is known by the module of its code.
    tracer = eval("lambda call, _, args, kw: call(*args, **kw)", {"__name__": "opentelemetry.x"})
    monkeypatch.setattr(cls, name, wrapt.FunctionWrapper(getattr(cls, name), tracer))


def app_of(cls):
    framework = "langchain" if issubclass(cls, InMemoryVectorStore) else "llamaindex"
    app = backend(f"{framework}/memory", [*SHOWN, HIDDEN])
    object.__setattr__(app.store, "__class__", cls)
    return app


@pytest.mark.parametrize(
    "cls",
    [
        NeverCallsItsParent,
        CopiesTheDocstring,
        Decorated,
        ByDefault,
        ThroughAHelper,
        PlainSearchAlone,
        InAModuleNamedLikeTheFramework,
        Listed,
        ChangesItsArgument,
        RestrictsAfterAll,
    ],
)
async def test_any_restriction_binds_both_sides(cls):
    retriever = app_of(cls).hybrid()
    for result in (retriever.search("ECONNRESET"), await retriever.asearch("ECONNRESET")):
        assert len(result) == 5
        assert HIDDEN.id not in ids(result)
        assert "restricts_search = False" in result.status.reason


@pytest.mark.parametrize("cls", [Logs, Retries, Rescales])
def test_a_search_that_hides_nothing_keeps_both_sides(cls):
    assert ids(app_of(cls).hybrid(k=1, fetch_k=1).search("ECONNRESET")) == [HIDDEN.id]


def test_a_restriction_that_is_patched_onto_a_store_holds():
    app = app_of(InMemoryVectorStore)
    search = app.store.similarity_search_with_score
    app.store.similarity_search_with_score = partial(search, filter=is_shown)
    assert HIDDEN.id not in ids(app.hybrid().search("ECONNRESET"))


@pytest.mark.parametrize(
    ("cls", "name"),
    [
        (InMemoryVectorStore, "similarity_search"),
        (SimpleVectorStore, "query"),
        (Inherits, "similarity_search"),  # Datadog patches each subclass as it is defined.
        (Logs, "similarity_search_with_score"),
    ],
)
def test_a_tracers_patch_is_no_restriction(cls, name, monkeypatch):
    trace(cls, name, monkeypatch)
    retriever = app_of(cls).hybrid(fetch_k=1)
    assert ids(retriever.search("ECONNRESET", k=1)) == [HIDDEN.id]
    assert retriever.search("ECONNRESET", k=2)[1].vector_score is not None


@pytest.mark.parametrize("cls", [CopiesTheDocstring, Decorated, ByDefault])
@pytest.mark.parametrize("name", ["similarity_search", "similarity_search_with_score"])
def test_a_restriction_holds_under_a_tracers_patch(cls, name, monkeypatch):
    trace(cls, name, monkeypatch)
    assert HIDDEN.id not in ids(app_of(cls).hybrid().search("ECONNRESET"))


@pytest.mark.parametrize(
    "wrap",
    [
        only_shown,
        wrapt.decorator(lambda call, _, args, kw: call(*args, **kw | {"filter": is_shown})),
    ],
)
def test_a_restriction_that_looks_like_a_tracers_patch_holds(wrap, monkeypatch):
    name = "similarity_search_with_score"
    monkeypatch.setattr(InMemoryVectorStore, name, wrap(vars(InMemoryVectorStore)[name]))
    assert HIDDEN.id not in ids(app_of(InMemoryVectorStore).hybrid().search("ECONNRESET"))


def test_a_restriction_that_copies_a_traced_searchs_docstring_holds(monkeypatch):
    trace(InMemoryVectorStore, "similarity_search", monkeypatch)

    class Restricted(InMemoryVectorStore):
        similarity_search = only_shown(InMemoryVectorStore.similarity_search)

    assert HIDDEN.id not in ids(app_of(Restricted).hybrid().search("ECONNRESET"))
