"""Subclasses of the local stores whose own search restricts them, or only watches."""

from dataclasses import replace

import pytest
from langchain_chroma import Chroma
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters, SimpleVectorStore

from ..backends import backend, filler, ids, passage

RIVAL = passage("rival", "unrelated ECONNRESET", tenant="rival")
ACME = {"tenant": "acme"}
ONLY_ACME = MetadataFilters(filters=[MetadataFilter(key="tenant", value="acme")])
seen = []


class Passes(Chroma):
    def similarity_search_with_score(self, query, k=4, filter=None):
        return super().similarity_search_with_score(query, k, filter=ACME)


class Defaults(Chroma):
    def similarity_search_with_score(self, query, **options):
        options.setdefault("filter", ACME)
        return super().similarity_search_with_score(query, **options)


class Drops(Chroma):
    def similarity_search_with_score(self, query, **options):
        hits = super().similarity_search_with_score(query, **options)
        return [hit for hit in hits if hit[0].metadata["tenant"] == "acme"]


def is_acme(document):
    return document.metadata["tenant"] == "acme"


class Delegates(Chroma):
    def visible(self, hits):
        return [hit for hit in hits if is_acme(hit[0])]

    def similarity_search_with_score(self, query, **options):
        return self.visible(super().similarity_search_with_score(query, **options))


class Spreads(Chroma):
    fixed = {"filter": ACME}  # noqa: RUF012

    def similarity_search_with_score(self, query, k=4, **options):
        return super().similarity_search_with_score(query, k, **self.fixed)


class Replaces(SimpleVectorStore):
    def query(self, query, **options):
        return super().query(replace(query, filters=query.filters or ONLY_ACME), **options)


class Hides(Chroma):
    def similarity_search_with_score(self, query, **options):
        hits = super().similarity_search_with_score(query, **options)
        return [hit for hit in hits if hit[0].id != RIVAL.id]


class Removes(Chroma):
    def similarity_search_with_score(self, query, **options):
        hits = super().similarity_search_with_score(query, **options)
        for hit in list(hits):
            if "unrelated" in hit[0].page_content:
                hits.remove(hit)
        return hits


class Positional(Chroma):
    def similarity_search_with_score(self, query, k=4, filter=None):
        return super().similarity_search_with_score(query, k, ACME)


class Watches(Chroma):
    def similarity_search_with_score(self, query, k=4, filter=None):
        self.last_filter = filter
        seen.append({"filter": filter})
        return super().similarity_search_with_score(query, k, filter=filter)


def hybrid(cls):
    name = "langchain/chroma" if issubclass(cls, Chroma) else "llamaindex/memory"
    app = backend(name, [*filler(6, **ACME), RIVAL])
    store = app.store if issubclass(cls, Chroma) else app.index.vector_store
    object.__setattr__(store, "__class__", cls)
    return app.hybrid()


@pytest.mark.parametrize(
    "cls", [Passes, Defaults, Drops, Delegates, Spreads, Replaces, Hides, Removes, Positional]
)
async def test_a_restriction_in_the_scored_search_binds_both_sides(cls):
    retriever = hybrid(cls)
    for result in (retriever.search("ECONNRESET"), await retriever.asearch("ECONNRESET")):
        assert len(result) == 5
        assert RIVAL.id not in ids(result)
        assert cls.__name__ in result.status.reason
    assert not retriever.search("ECONNRESET", filter={"tenant": "rival"})


def test_a_subclass_that_only_watches_keeps_both_sides():
    assert hybrid(Watches).search("ECONNRESET", filter=ACME).status.candidates == "union"
    assert seen[-1]["filter"]
