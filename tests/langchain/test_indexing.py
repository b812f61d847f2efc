"""LangChain's indexing API, and writes to stores that have no reader of their own."""

import faiss
import pytest
from langchain_core.documents import Document
from langchain_core.indexing import InMemoryRecordManager, aindex, index
from langchain_core.vectorstores import VectorStore
from langchain_tests.integration_tests import indexer

from bm25_hybrid import WriteError
from langchain_bm25_hybrid import BM25Retriever, HybridRetriever

from ..backends import SIZE, LangChainEmbeddings, backend, passage, texts, uid


@pytest.fixture(params=["memory", "faiss-l2", "bm25"])
def destination(request, tmp_path):
    if request.param == "bm25":
        return BM25Retriever.from_index(tmp_path / "kb.db")
    return backend(f"langchain/{request.param}").hybrid(index=tmp_path / "kb.db")


class TestDocumentIndex(indexer.DocumentIndexerTestSuite):
    @pytest.fixture
    def index(self, destination):
        return destination


class TestAsyncDocumentIndex(indexer.AsyncDocumentIndexTestSuite):
    @pytest.fixture
    def index(self, destination):
        return destination


@pytest.mark.filterwarnings("ignore:Using SHA-1")
@pytest.mark.parametrize("kind", ["memory", "chroma", "faiss-l2", "qdrant"])
@pytest.mark.parametrize(
    ("cleanup", "left"),
    [
        (None, ["old", "other"]),
        ("incremental", ["other"]),
        ("scoped_full", ["other"]),
        ("full", []),
    ],
)
async def test_each_cleanup_mode_keeps_both_sides_up_to_date(kind, cleanup, left):
    store = backend(f"langchain/{kind}")
    retriever, records = store.hybrid(), InMemoryRecordManager("kb")
    options = {"cleanup": cleanup, "source_id_key": "source"}
    first = [store.chunk("kept", "a"), store.chunk("old", "a"), store.chunk("other", "b")]
    index(first, records, retriever, **options)
    await aindex([first[0], store.chunk("new", "a")], records, retriever, **options)
    assert texts(store.held()) == texts(retriever.index) == ["kept", "new", *left]
    assert store.embedding.calls.passages == 4


@pytest.mark.filterwarnings("ignore:Using SHA-1")
def test_a_failed_write_is_not_recorded_as_done():
    store = backend("langchain/memory")
    retriever, records = store.hybrid(), InMemoryRecordManager("kb")
    store.embedding.calls.refuses = "new"
    with pytest.raises(WriteError):
        index([Document("new")], records, retriever)
    assert records.list_keys() == []


class Appending(VectorStore):
    """Keeps both versions of an id that is added twice."""

    def __init__(self):
        self.rows, self.model = [], LangChainEmbeddings()

    embeddings = property(lambda self: self.model)
    from_texts = None

    def add_documents(self, documents, ids):
        self.model.embed_documents([each.page_content for each in documents])
        self.rows += documents
        return ids

    def delete(self, ids):
        self.rows = [each for each in self.rows if each.id not in ids]

    def similarity_search(self, query, k):
        return self.rows[:k]


def test_an_unknown_store_keeps_the_old_text_until_the_new_can_be_embedded():
    store = Appending()
    retriever = HybridRetriever.from_vectorstore(store, documents=[])
    retriever.upsert([Document("old", id="a")])
    store.model.calls.refuses = "new"
    with pytest.raises(WriteError):
        retriever.upsert([Document("new", id="a")])
    assert store.rows == [Document("old", id="a")]
    store.model.calls.refuses = None
    retriever.upsert([Document("new", id="a")])
    assert store.rows == retriever.get(["a"]) == [Document("new", id="a")]


def test_a_faiss_graph_index_refuses_to_replace():
    store = backend("langchain/faiss-l2")
    store.store.index = faiss.IndexHNSWFlat(SIZE, 8)
    store.add([passage("a", "old")])
    with pytest.raises(TypeError, match="IndexHNSWFlat"):
        store.hybrid().upsert([Document("new", id=uid("a"))])
    assert texts(store.held()) == ["old"]
