"""A store that can be asked by id, but whose hits have none, as LangChain's Redis store is."""

from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore, VectorStore

from langchain_bm25_hybrid import HybridRetriever


class Nameless(VectorStore):
    from_texts = similarity_search = None

    def __init__(self, documents):
        self.inner = InMemoryVectorStore.from_documents(
            documents, DeterministicFakeEmbedding(size=8)
        )

    def similarity_search_with_score(self, query, k=4):
        hits = self.inner.similarity_search_with_score(query, k)
        return [(Document(hit.page_content, metadata=hit.metadata), score) for hit, score in hits]

    def get_by_ids(self, ids):
        return self.inner.get_by_ids(ids)


async def test_each_hit_joins_the_indexed_passage_with_its_content():
    documents = [
        Document(f"passage w{number}", id=f"{tenant}{number}", metadata={"tenant": tenant})
        for tenant in "ab"
        for number in range(5)
    ]
    retriever = HybridRetriever.from_vectorstore(Nameless(documents), documents, k=10).scoped(
        {"tenant": "b"}
    )
    for result in (retriever.search("w3"), await retriever.asearch("w3")):
        assert (result[0].id, result[0].bm25_rank, bool(result[0].vector_rank)) == ("b3", 1, True)
        assert sorted(hit.id for hit in result) == ["b0", "b1", "b2", "b3", "b4"]
