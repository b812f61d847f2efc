"""`min_similarity`, alone and with `min_strength`. The embeddings are fake."""

import pytest
from llama_index.core.schema import NodeWithScore

import langchain_bm25_hybrid as langchain
import llamaindex_bm25_hybrid as llamaindex

from ..backends import EVERY, IN_MEMORY, backend, document, filler, ids, node, passage

# A text of marks has no word, so only its vector can find it.
MEANT = passage("meant", "???")
INVOICE = passage("invoice", "unrelated INV-20240312-8831 paid")
CORPUS = [MEANT, INVOICE, *filler(12)]
CODE = "INV-20240312-8831"


def between_the_best_two(retriever):
    first, second = retriever.search(MEANT.text, k=2)
    return 0.99 * first.vector_score + 0.01 * second.vector_score


@pytest.mark.parametrize("name", [*EVERY, "langchain/qdrant-euclid", "llamaindex/qdrant-euclid"])
def test_a_passage_is_kept_if_either_side_vouches_for_it(name):
    store = backend(name, CORPUS)
    for plain in (store.hybrid(), store.reranking()):
        alone = plain.with_options(min_similarity=between_the_best_two(plain))
        paired = alone.with_options(min_strength=0.5)
        assert ids(alone.search(MEANT.text)) == ids(paired.search(MEANT.text)) == [MEANT.id]
        assert ids(paired.search(f"{CODE} note")) == [INVOICE.id]
        for result in (alone.search(CODE), paired.search("zebra quartz violin note")):
            assert (result, result.status.refused) == ([], True)
        assert alone.explain(CODE, INVOICE.id).expected.reason == "refused"
        assert plain.search(MEANT.text, min_strength=0.5).status.refused
        assert len(plain.search(CODE, min_strength=0.5)) == 5


@pytest.mark.parametrize("name", IN_MEMORY)
def test_in_an_outage_only_good_keyword_matches_are_kept(name):
    store = backend(name, CORPUS)
    retriever = store.hybrid(min_similarity=0.99)
    store.embedding.calls.error = ConnectionError()
    assert ids(retriever.search(f"{CODE} note")) == [INVOICE.id]
    status = retriever.search("zebra quartz violin note").status
    assert (status.refused, status.is_fallback) == (True, True)


def test_the_direction_is_read_from_the_order_and_remembered_for_a_single_hit():
    def kept(reranker, *scores):
        nodes = [NodeWithScore(node=node(CORPUS[n]), score=s) for n, s in enumerate(scores)]
        return len(reranker.postprocess_nodes(nodes, query_str="zebra"))

    similar, near = (llamaindex.BM25Reranker(min_similarity=0.5) for _ in range(2))
    assert [kept(similar, *scores) for scores in ([0.9], [0.1], [0.9, 0.2], [])] == [1, 0, 1, 0]
    assert [kept(near, *scores) for scores in ([0.1, 0.4, 2], [0.1], [2, 2])] == [2, 1, 0]


def test_a_source_without_scores_is_an_error():
    store = backend("langchain/memory", CORPUS).store
    wrapped = langchain.HybridRetriever.from_retriever(store.as_retriever(search_type="mmr"))
    with pytest.raises(ValueError, match="needs the vector side's scores"):
        wrapped.search(CODE, min_similarity=0.5)
    with pytest.raises(ValueError, match="needs the vector side's scores"):
        langchain.BM25Reranker(min_similarity=0.5).compress_documents([document(MEANT)], CODE)
