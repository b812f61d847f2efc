"""A piece of a long source costs only its own size, and still follows every write."""

import json

from langchain_core.documents import Document

from bm25_hybrid import Passage
from langchain_bm25_hybrid import HybridRetriever

from ..backends import LangChainEmbeddings


def chunk(number, text="line", **metadata):
    place = {"source": "book.pdf", "page": number // 4, "chunk_index": number}
    return Document(f"{text} {number} " * 40, id=str(number), metadata=place | metadata)


def test_a_piece_reads_few_of_its_sources_passages(tmp_path, monkeypatch):
    retriever = HybridRetriever.from_documents(
        map(chunk, range(600)), LangChainEmbeddings(), refresh=False, index=tmp_path / "kb.db"
    )
    *_, read, read_page, neighbors = retriever.as_tools()
    id = json.loads(read.invoke({"source": "book.pdf"}))["passages"][3]["id"]
    made, init = [], Passage.__init__
    monkeypatch.setattr(Passage, "__init__", lambda *a, **k: made.append(init(*a, **k)))
    assert "line 300 " in read.invoke({"source": "book.pdf", "offset": 300})
    assert "line 400 " in read_page.invoke({"source": "book.pdf", "page": "100"})
    assert "line 5 " in neighbors.invoke({"id": id})
    assert 0 < len(made) < 400


def test_the_order_follows_writes_and_filters():
    retriever = HybridRetriever.from_documents(
        [chunk(n, even=n % 2 == 0) for n in (1, 2, 3)], LangChainEmbeddings()
    )

    def numbers(retriever):
        reply = json.loads(retriever.as_tools()[2].invoke({"source": "book.pdf"}))
        return [int(entry["text"].split()[1]) for entry in reply["passages"]]

    assert numbers(retriever.scoped({"even": True})) == [2]
    assert numbers(retriever) == [1, 2, 3]
    retriever.upsert([chunk(0), chunk(1, page=7)])
    assert numbers(retriever) == [0, 2, 3, 1]
