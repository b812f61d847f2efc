"""Both frameworks' LanceDB stores, in their default mode, "overwrite"."""

import lancedb
import pytest
from lancedb.table import LanceTable
from langchain_community.vectorstores import LanceDB
from langchain_core.documents import Document
from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from llama_index.vector_stores.lancedb import LanceDBVectorStore

import langchain_bm25_hybrid
import llamaindex_bm25_hybrid

from ..backends import LangChainEmbeddings, LlamaEmbedding, vector
from . import tables
from .tables import notes, texts

pytestmark = pytest.mark.filterwarnings("ignore")


def langchain(path, **options):
    return tables.LangChain(LanceDB(embedding=LangChainEmbeddings(), uri=str(path), **options))


def llamaindex(path, **options):
    return tables.LlamaIndex(LanceDBVectorStore(str(path), **options), LlamaEmbedding())


both = pytest.mark.parametrize("opened", [langchain, llamaindex])


@pytest.mark.parametrize(
    ("opened", "options"),
    [
        (langchain, {}),
        (langchain, {"id_key": "key", "text_key": "Body", "vector_key": "my_vector"}),
        (llamaindex, {}),
        (llamaindex, {"text_key": "Body", "vector_column_name": "my_vector", "doc_id_key": "file"}),
        (llamaindex, {"query_type": "hybrid"}),
    ],
)
def test_life_cycle(opened, options, tmp_path):
    app = opened(tmp_path, **options)
    app.add(notes(app))
    tables.check_life_cycle(app)


@both
def test_awkward_text_in_a_table_that_the_first_write_makes(opened, tmp_path):
    tables.check_awkward_text(opened(tmp_path))


@both
def test_filters(opened, tmp_path):
    values = {
        "部门": ["a", "1", 'q"\\', None, "missing"],
        "Whole": [1, -3, 300, "missing"],
        "a-b": [1.5, 1.0, None],
        "select": [True, False, "missing"],
        "empty": [None],
    }
    lists = {"tags": [["a"], ["b", "1"], [], "missing"]} if opened is langchain else {}
    tables.check_filters(opened(tmp_path), values | lists)


@both
def test_a_small_tenant(opened, tmp_path):
    tables.check_small_tenant(opened(tmp_path), 10_100)


@both
async def test_another_writer(opened, tmp_path):
    await tables.check_other_writer(opened(tmp_path), opened(tmp_path))


@both
def test_failures(opened, tmp_path, monkeypatch):
    tables.check_failures(opened(tmp_path), monkeypatch, LanceTable, ["_do_merge", "delete"])


@pytest.mark.parametrize("first", [{}, {"page": None}, {"page": None, "year": 1}])
@pytest.mark.parametrize("is_ours", [False, True])
@both
def test_new_keys_widen_the_table(opened, first, is_ours, tmp_path):
    app = opened(tmp_path)
    old = (
        Document("old", metadata=first)
        if opened is langchain
        else TextNode(text="old", metadata=first)
    )
    app.hybrid().upsert([old]) if is_ours else app.add([old])
    retriever = app.hybrid()
    retriever.upsert([app.item("new", page=2, tenant="t")])
    assert texts(retriever.search("zzz", filter={"page": 2, "tenant": "t"})) == ["new"]
    for value in ("2", 2.5):
        with pytest.raises(ValueError, match="'page'"):
            retriever.upsert([app.item("refused", page=value)])
    assert app.held() == ["new", "old"]


def test_the_users_own_restrictions_hold(tmp_path):
    chain, llama = langchain(tmp_path), llamaindex(tmp_path)
    chain.add(notes(chain, 9)), llama.add(notes(llama, 9))
    where = "metadata.year = 2021 OR metadata.year > 2025"
    filters = MetadataFilters(filters=[MetadataFilter(key="year", value=2025, operator=">")])
    wrap = llamaindex_bm25_hybrid.HybridRetriever.from_retriever
    for retriever in (
        chain.hybrid(search_kwargs={"filter": where}),
        chain.hybrid(search_kwargs={"filter": {"text": "note 6"}}),
        langchain_bm25_hybrid.HybridRetriever.from_retriever(
            chain.store.as_retriever(search_type="mmr", search_kwargs={"filter": where})
        ),
        llama.hybrid(vector_store_kwargs={"where": where}),
        wrap(llama.target.as_retriever(filters=filters)),
    ):
        assert texts(retriever.search("note", filter={"tenant": "t0"})) == ["note 6"]
    filters.filters[0].value = 3000
    assert wrap(llama.target.as_retriever(filters=filters)).retrieve("note") == []


def test_a_table_that_was_made_elsewhere_keeps_its_other_columns(tmp_path):
    rows = [{"id": n, "text": f"note {n}", "vector": vector(str(n)), "owner": "x"} for n in (1, 2)]
    connection = lancedb.connect(tmp_path)
    connection.create_table("vectorstore", rows)
    app = langchain(tmp_path)
    app.hybrid().upsert([app.item("edited", "1")])
    assert app.held() == ["edited", "note 2"]
    assert connection.open_table("vectorstore").count_rows("owner = 'x'") == 2


@pytest.mark.parametrize("key", ["tenant", "metadata.tenant"])
def test_search_kwargs_takes_a_plain_filter_or_the_stores_own(key, tmp_path):
    app = langchain(tmp_path)
    app.add(notes(app))
    retriever = app.hybrid(search_kwargs={"filter": {key: "t0"}})
    assert sorted(texts(retriever.search("note"))) == ["note 0", "note 3"]
