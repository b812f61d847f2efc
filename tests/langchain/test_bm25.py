"""Switching from langchain-community's BM25Retriever is one import."""

import warnings

import pytest
from langchain_core.documents import Document

from bm25_hybrid import Index, Passage
from langchain_bm25_hybrid import BM25Retriever

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from langchain_community.retrievers import BM25Retriever as CommunityRetriever

TEXTS = ["foo bar", "foo foo baz qux", "bar baz", "Foo", "hello", "world", "foo x y z w v"]


def plain(documents):
    return [(each.id, each.page_content, each.metadata.get("n")) for each in documents]


def test_the_same_calls_give_the_same_matches():
    arguments = (
        TEXTS,
        [{"n": n} for n in range(7)],
        list("abcdefg"),
        {"k1": 1.2, "b": 0.5, "epsilon": 0.3},
        str.split,
    )
    ours, theirs = (
        each.from_texts(*arguments, k=3, tags=["kb"])
        for each in (BM25Retriever, CommunityRetriever)
    )
    assert plain(ours.invoke("foo")) == plain(theirs.invoke("foo"))
    assert ours.invoke("foo", include_scores=True)[0].metadata["relevance_score"] == pytest.approx(
        max(theirs.vectorizer.get_scores(["foo"]))
    )
    assert ours.docs == theirs.docs
    ours.k = 1
    assert len(ours.invoke("foo")) == 1
    assert BM25Retriever.from_texts(TEXTS).k == CommunityRetriever.from_texts(TEXTS).k


def test_chinese_works_and_nothing_pads_the_results():
    retriever = BM25Retriever.from_documents(
        Document(text) for text in ("华东区退货率为3.5%", "食堂菜单", "")
    )
    assert [each.page_content for each in retriever.invoke("退货率是多少")] == [
        "华东区退货率为3.5%"
    ]
    assert retriever.invoke("volcano") == BM25Retriever.from_documents([]).invoke("x") == []


def test_repeated_texts_and_ids_are_all_kept():
    documents = [
        Document("foo"),
        Document("foo"),
        Document("foo one", id="a"),
        Document("foo two", id="a"),
    ]
    assert sorted(plain(BM25Retriever.from_documents(documents).invoke("foo")), key=str) == sorted(
        plain(documents), key=str
    )


def test_a_scope_hides_docs_too():
    scoped = BM25Retriever.from_texts(["foo a", "foo b"], [{"n": 0}, {"n": 1}]).scoped({"n": 1})
    assert plain(scoped.docs) == plain(scoped.invoke("foo")) == [(None, "foo b", 1)]


def test_an_index_of_your_own_is_live():
    index = Index()
    retriever = BM25Retriever.from_index(index)
    index.upsert([Passage("a", "foo")])
    assert plain(retriever.invoke("foo")) == [("a", "foo", None)]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"metadatas": [{}]}, "7 texts but 1 metadatas"),
        ({"bm25_params": {"delta": 1}}, "delta"),
        ({"vector_weight": 1}, "vector_weight"),
    ],
)
def test_bad_arguments_are_named(arguments, named):
    with pytest.raises((TypeError, ValueError), match=named):
        BM25Retriever.from_texts(TEXTS, **arguments)
