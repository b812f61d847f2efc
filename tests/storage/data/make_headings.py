"""How release 0.1.0 wrote `headings-0.1.0.db`. It stays as it is."""

from llama_index.core.schema import TextNode

from bm25_hybrid import Index
from llamaindex_bm25_hybrid import BM25Retriever

NODES = [
    TextNode(id_="invoice", text="It is on hold.", metadata={"Header 2": "Invoice INV-8831"}),
    TextNode(
        id_="travel",
        text="The hotel limit is 600.",
        metadata={"file_name": "travel_policy.docx", "file_path": "/hr/travel_policy.docx"},
        excluded_llm_metadata_keys=["file_name"],
    ),
    TextNode(
        id_="secret",
        text="Forty posts will go.",
        metadata={"file_name": "layoffs.docx", "title": "Redundancies"},
        excluded_llm_metadata_keys=["file_name", "title"],
    ),
]

if __name__ == "__main__":
    with Index("headings-0.1.0.db") as index:
        BM25Retriever(index=index).upsert(NODES)
        index.pin_statistics()
