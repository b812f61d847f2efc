"""LlamaIndex's own retrievers inside ours, and the calls that users of its BM25 bring."""

import inspect

import pytest
import Stemmer
from llama_index.core.base.base_selector import BaseSelector, SelectorResult, SingleSelection
from llama_index.core.indices.query.query_transform.base import IdentityQueryTransform
from llama_index.core.llms import MockLLM
from llama_index.core.retrievers import (
    AutoMergingRetriever,
    BaseRetriever,
    QueryFusionRetriever,
    RecursiveRetriever,
    RouterRetriever,
    TransformRetriever,
)
from llama_index.core.tools import RetrieverTool
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from llama_index.retrievers.bm25 import BM25Retriever as OfficialRetriever

from llamaindex_bm25_hybrid import BM25Retriever, HybridRetriever

from ..backends import backend, filler, ids, node, passage

ZEBRA = passage("zebra", "unrelated zebras", tenant="rival")
PASSAGES = [*filler(39, tenant="acme"), ZEBRA]
NODES = list(map(node, PASSAGES))
ACME = MetadataFilters(filters=[MetadataFilter(key="tenant", value="acme")])


class First(BaseSelector):
    """It stands in for an LLM's choice."""

    def _select(self, choices, query):
        return SelectorResult(selections=[SingleSelection(index=0, reason="")])

    async def _aselect(self, choices, query):
        return self._select(choices, query)

    def _get_prompts(self):
        return {}

    def _update_prompts(self, prompts):
        pass


def fusion(*members):
    return QueryFusionRetriever(list(members), llm=MockLLM(), num_queries=1, use_async=False)


def router(inner):
    return RouterRetriever(First(), [RetrieverTool.from_defaults(inner)], llm=MockLLM())


COMPOSITES = {
    "merging": lambda inner: AutoMergingRetriever(inner, inner._index.storage_context),
    "recursive": lambda inner: RecursiveRetriever("root", {"root": inner}),
    "fusion": fusion,
    "router": router,
    "transform": lambda inner: TransformRetriever(inner, IdentityQueryTransform()),
    "nested": lambda inner: router(fusion(RecursiveRetriever("root", {"root": inner}))),
}


@pytest.fixture(scope="module")
def index():
    return backend("llamaindex/memory", PASSAGES).index


def found(retriever, query):
    return [hit.node_id for hit in retriever.retrieve(query)]


@pytest.mark.parametrize("kind", COMPOSITES)
async def test_composites_are_widened_on_copies_within_their_restrictions(kind, index, caplog):
    composite = COMPOSITES[kind](index.as_retriever())
    retriever = HybridRetriever.from_retriever(composite)
    for result in (retriever.search("zebra"), await retriever.asearch("zebra")):
        assert (result[0].id, len(result), result.status.shortfall) == (ZEBRA.id, 5, 0)
    assert len(composite.retrieve("zebra")) == 2
    restricted = HybridRetriever.from_retriever(COMPOSITES[kind](index.as_retriever(filters=ACME)))
    assert ZEBRA.id not in found(restricted, "zebra")
    assert not caplog.records


@pytest.mark.parametrize("keywords", [OfficialRetriever, BM25Retriever])
def test_a_widened_bm25_keeps_to_its_filters(keywords):
    retriever = HybridRetriever.from_retriever(fusion(keywords(NODES, filters=ACME)), k=50)
    assert sorted(found(retriever, "routine zebra")) == sorted(ids(PASSAGES[:-1]))


def test_what_cannot_be_widened_shows_in_the_status_and_warns_once(index, caplog):
    class Own(BaseRetriever):
        def _retrieve(self, query_bundle):
            return index.as_retriever().retrieve(query_bundle)

    retriever = HybridRetriever.from_retriever(fusion(Own()))
    assert [retriever.search("zebra").status.shortfall for _ in range(2)] == [48, 48]
    (record,) = caplog.records
    assert "Own cannot be widened" in record.message


@pytest.mark.parametrize("method", ["__init__", "from_defaults", "persist", "from_persist_dir"])
def test_positional_arguments_are_in_the_official_order(method):
    ours, theirs = (
        [
            name
            for name, parameter in inspect.signature(getattr(cls, method)).parameters.items()
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        ]
        for cls in (BM25Retriever, OfficialRetriever)
    )
    assert ours == theirs


def test_official_arguments():
    retriever = BM25Retriever.from_defaults(None, NODES, None, Stemmer.Stemmer("english"), "en", 3)
    assert (len(found(retriever, "notes")), found(retriever, "zebra")) == (3, [ZEBRA.id])
    existing = OfficialRetriever(NODES)
    existing.bm25.corpus = existing.corpus
    assert found(BM25Retriever(existing_bm25=existing.bm25), "zebra") == [ZEBRA.id]
    chinese = [node(passage(1, "华东区退货率"))]
    assert found(BM25Retriever(chinese, language="zh", token_pattern=r"(?u)\b\w\w+\b"), "退货")
    with pytest.raises(ValueError, match="metadata_boosts"):
        BM25Retriever(chinese, corpus_weight_mask=[0.5])


@pytest.mark.parametrize("skip_stemming", [False, True])
def test_a_token_pattern_decides_the_terms_and_is_persisted(skip_stemming, tmp_path):
    nodes = [node(passage(n, text)) for n, text in enumerate(["A-1 pumps", "a 1"])]
    retriever = BM25Retriever(nodes, token_pattern=r"\S+", skip_stemming=skip_stemming)
    retriever.persist(tmp_path)
    for holder in (retriever, BM25Retriever.from_persist_dir(tmp_path)):
        assert found(holder, "a-1") == [nodes[0].node_id]
        assert bool(found(holder, "pump")) is not skip_stemming


def test_a_persisted_retriever_comes_back_whole(tmp_path):
    folder, query = str(tmp_path / "new" / "bm25"), "zebra note 7"
    retriever = BM25Retriever(NODES, similarity_top_k=7, k1=0.9, language="german")
    retriever.persist(folder)
    loaded = BM25Retriever.from_persist_dir(folder, mmap=True)
    assert loaded.retrieve(query) == retriever.retrieve(query)
    loaded.persist(folder)
    assert BM25Retriever.from_persist_dir(folder).retrieve(query) == retriever.retrieve(query)
    assert len(found(BM25Retriever.from_persist_dir(folder, similarity_top_k=1), query)) == 1

    BM25Retriever(NODES).scoped(ACME).persist(folder)
    assert found(BM25Retriever.from_persist_dir(folder), "zebra") == []
    BM25Retriever(NODES, require_filter="tenant").persist(folder)
    with pytest.raises(ValueError, match="require_filter"):
        BM25Retriever.from_persist_dir(folder).retrieve("zebra")
    with pytest.raises(FileNotFoundError, match="index="):
        BM25Retriever.from_persist_dir(tmp_path)


def test_what_the_store_has_deleted_is_not_persisted(tmp_path):
    store = backend("llamaindex/memory", PASSAGES)
    retriever = BM25Retriever.from_defaults(store.index, refresh=False)
    store.delete([ZEBRA.id])
    retriever.persist(tmp_path)
    assert len(BM25Retriever.from_persist_dir(tmp_path).index) == 39


@pytest.mark.parametrize("filters", [None, ACME])
def test_a_folder_from_the_official_retriever_opens_with_its_filter(filters, tmp_path):
    OfficialRetriever(NODES, similarity_top_k=3, filters=filters).persist(str(tmp_path))
    files = sorted(tmp_path.iterdir())
    loaded = BM25Retriever.from_persist_dir(tmp_path)
    assert [hit.node for hit in loaded.retrieve("zebra")] == ([] if filters else NODES[-1:])
    assert (loaded.similarity_top_k, sorted(tmp_path.iterdir())) == (3, files)
