"""Headings and file names, as the frameworks' own splitters and loaders write them.

Only the embeddings are fake. Docling's metadata is written out here, as it cannot run without models.
"""

import shutil
from pathlib import Path, PureWindowsPath

import pytest
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_text_splitters import MarkdownHeaderTextSplitter
from llama_index.core import SimpleDirectoryReader, VectorStoreIndex
from llama_index.core.node_parser import MarkdownNodeParser

import langchain_bm25_hybrid
import llamaindex_bm25_hybrid
from bm25_hybrid import Analyzer, Index, Passage
from llamaindex_bm25_hybrid import BM25Retriever

from ..backends import LangChainEmbeddings, LlamaEmbedding, ids
from ..storage.data.make_headings import NODES
from .test_cluster_upgrades import released  # noqa: F401

FILES = {
    "invoices.md": "# Invoices\n\n## INV-20240312-8831\n\nOn hold for a missing order.\n\n"
    "### Notes\n\nCall Li.\n\n## INV-20240312-8832\n\nThis invoice has been paid.",
    "travel_policy.md": "The hotel limit is 600 a night.",
    "events.md": "The hotel limit is 900 a night.",
    "差旅制度.md": "住宿上限为六百元。",
    "会议制度.md": "住宿上限为九百元。",
}
ANSWERS = {
    "Why has invoice INV-20240312-8831 not been paid?": "On hold",
    "travel_policy.md": "600",
    "travel policy hotel limit": "600",
    "差旅制度.md": "六百",
    "差旅住宿上限": "六百",
}
RELEASED_FIELDS = {"title": 2, "heading": 2, "tags": 2}


def indexed(metadata, **options):
    index = Index(**options)
    index.upsert([Passage("a", "some words", metadata), Passage("b", "other words")])
    return index


def found(index):
    """What the sample's heading, file name, hidden file name and hidden title find."""
    return [ids(index.search(query)) for query in ("8831", "travel", "layoffs", "redundancies")]


BY_DEFAULT, BY_CHOICE = [["invoice"], ["travel"], [], []], [[], [], [], ["secret"]]


def test_langchains_splitter(make):
    splitter = MarkdownHeaderTextSplitter([("#" * n, f"Header {n}") for n in (1, 2, 3)])
    store = InMemoryVectorStore(LangChainEmbeddings())
    for name, text in FILES.items():
        for chunk in splitter.split_text(text):
            chunk.metadata["source"] = f"/srv/archive/{name}"
            store.add_documents([chunk])
    retriever = langchain_bm25_hybrid.HybridRetriever.from_vectorstore(store, index=make())
    for question, answer in ANSWERS.items():
        assert answer in retriever.index.search(question)[0].passage.text
        assert retriever.search(question).missing == ()
    assert "On hold" in retriever.invoke("INV-20240312-8831")[0].page_content
    assert not retriever.index.search("archive md")


def test_llamaindexs_reader_and_parser(make, tmp_path):
    (folder := tmp_path / "archive").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text, encoding="utf-8")
    nodes = MarkdownNodeParser()(SimpleDirectoryReader(folder).load_data())
    vectors = VectorStoreIndex(nodes, embed_model=LlamaEmbedding())
    index = llamaindex_bm25_hybrid.HybridRetriever.from_index(vectors, index=make()).index
    for question, answer in list(ANSWERS.items())[1:]:
        assert answer in index.search(question)[0].passage.text
    assert "Call Li" in index.search("8831 notes")[0].passage.text
    assert not index.search("archive md")


@pytest.mark.parametrize(
    "metadata",
    [
        {"Header_3": "Zebra"},
        {"h1": "Top", "h2": "Zebra"},
        {"document_title": "Zebra"},
        {"header_path": " > Top > Zebra > "},
        {"headings": ["Zebra", "Inner"]},
        {"dl_meta": {"headings": ["Zebra"], "origin": {"mimetype": "folder"}}},
        {"filename": "zebra.pdf", "file_directory": "folder"},
        {"source": Path("/folder/zebra.pdf")},
        {"source": PureWindowsPath(r"C:\folder\zebra.pdf")},
        {"source": "/folder/C# zebra.pdf"},
        {"source": "https://host.com/folder/zebra/?from=/folder#folder"},
        {"url": "https://host.com/o/folder%2F%7Aebra.pdf"},
        {"source": "/tmp/3f2a9c1e-77b4-4d0a-9e12-5b6c7d8e9f01_zebra.pdf"},
    ],
    ids=str,
)
def test_a_name_matches_and_what_surrounds_it_does_not(metadata):
    index = indexed(metadata)
    assert ids(index.search("zebra")) == ["a"]
    assert not index.search("folder host pdf 77 absent.pdf")


@pytest.mark.parametrize(
    "metadata",
    [
        {"source": "https://host.com"},
        {"source": "www.host.com/"},
        {"source": "/tmp/tmpab12_x7q.pdf"},
        {"source": 12, "url": None, "dl_meta": "title", "h1": {"title": 12}},
        {"Header 1": "#TITLE#", "header_path": "/"},
    ],
    ids=str,
)
def test_what_is_no_name_is_not_indexed(metadata):
    assert indexed(metadata).search("words")[0].score == indexed({}).search("words")[0].score
    assert not indexed(metadata).search("host 12 title")


@pytest.mark.parametrize(
    ("once", "again"),
    [
        ({"file_name": "zebra.md"}, {"file_path": "/a/zebra.md"}),
        ({"title": "Zebra"}, {"Header 1": "zebra", "document_title": "Zebra"}),
    ],
)
def test_a_name_under_several_keys_counts_once(once, again):
    assert indexed(once).search("zebra")[0].score == indexed(once | again).search("zebra")[0].score


def test_an_extension_takes_nothing_from_a_text_that_says_it():
    index = Index()
    index.upsert(Passage(f"{n}", "some words", {"source": f"guide{n}.pdf"}) for n in range(9))
    index.upsert(
        [Passage("text", "export a PDF"), Passage("name", "x", {"source": "pdf-tips.pdf"})]
    )
    assert sorted(ids(index.search("pdf"))) == ["name", "text"]


def test_hidden_keys_match_only_when_they_are_named(make):
    retriever = BM25Retriever(NODES, index=make())
    index = retriever.index
    assert (
        found(index) == found(retriever.with_options(fields=retriever.fields).index) == BY_DEFAULT
    )
    index.reindex()
    assert found(index) == BY_DEFAULT
    index.reindex(fields={"title": 2, "file_name": 1})
    assert found(index) == [[], ["travel"], ["secret"], ["secret"]]


def test_a_sync_sees_a_key_being_hidden_and_shown(make):
    node = NODES[0].model_copy(deep=True)
    vectors = VectorStoreIndex([node], embed_model=LlamaEmbedding())
    retriever = llamaindex_bm25_hybrid.HybridRetriever.from_index(vectors, index=make())
    for hidden in (["Header 2"], []):
        node.excluded_llm_metadata_keys = hidden
        vectors.docstore.add_documents([node])
        assert retriever.sync().changed == 1
        assert bool(retriever.index.search("8831")) != bool(hidden)
        assert retriever.sync().changed == 0


@pytest.fixture
def sample(tmp_path):
    data = Path(__file__).parents[1] / "storage" / "data"
    return shutil.copy(data / "headings-0.1.0.db", tmp_path / "kb.db")


def test_a_released_file_gains_the_fields(sample):
    fresh = BM25Retriever.from_defaults(nodes=NODES).index
    for read_only in (True, False, True):
        with Index(sample, read_only=read_only) as index:
            assert found(index) == BY_DEFAULT
            assert index.search("travel 8831") == fresh.search("travel 8831")
            # A read-only index would raise if it took any of the nodes for changed.
            BM25Retriever(NODES, index=Index(sample, read_only=True))


def test_a_program_that_names_the_released_fields_keeps_them(sample):
    for read_only in (True, False):
        assert found(Index(sample, read_only=read_only, fields=RELEASED_FIELDS))[:3] == [[]] * 3
    assert found(Index(sample))[:3] == [[]] * 3


def test_a_choice_survives_though_it_was_once_the_default(tmp_path):
    BM25Retriever(NODES, index=tmp_path / "kb.db", fields=RELEASED_FIELDS)
    assert found(Index(tmp_path / "kb.db")) == BY_CHOICE


@pytest.mark.usefixtures("released")
def test_a_released_cluster_gains_the_fields(cluster):
    index = cluster()
    BM25Retriever(NODES, index=index)
    assert found(cluster()) == BY_DEFAULT


def test_scores_that_are_meant_to_equal_rank_bm25s_ignore_file_names():
    options = {"idf": "okapi", "analyzer": Analyzer(tokenizer=str.split)}
    assert not indexed({"source": "zebra"}, **options).search("zebra")
    assert indexed({"source": "zebra"}, analyzer=options["analyzer"]).search("zebra")


@pytest.mark.parametrize(
    ("metadata", "spans"),
    [
        ({"header_path": "/Top/A zebra/"}, {"header_path": [(7, 12)]}),
        ({"source": Path("/zebra/zebra notes.md")}, {"source": [(7, 12)]}),
        ({"url": "https://a.com/my%20zebra"}, {"url": [(14, 24)]}),
        ({"headings": ["Top", "Zebra"]}, {"headings[1]": [(0, 5)]}),
    ],
)
def test_an_explanation_points_into_the_real_value(metadata, spans):
    assert indexed(metadata).explain("zebra").hits[0].words[0].field_spans == spans


def test_a_search_sees_a_key_being_hidden_before_any_sync():
    node = NODES[0].model_copy(deep=True)
    vectors = VectorStoreIndex([node], embed_model=LlamaEmbedding())
    retriever = llamaindex_bm25_hybrid.HybridRetriever.from_index(vectors, refresh=False)
    node.excluded_llm_metadata_keys = ["Header 2"]
    vectors.docstore.add_documents([node])
    assert retriever.search("8831")[0].bm25_score == 0
