"""A run that is misused raises, rather than showing more than its filter admits."""

import pytest

from ..backends import backend, passage

ACME = {"tenant": "acme"}


@pytest.fixture
def retriever():
    passages = [
        passage(tenant, f"refund for {tenant}", tenant=tenant) for tenant in ("acme", "rival")
    ]
    return backend("langchain/memory", passages).hybrid()


def search(tools, run=None):
    return tools[0].invoke(
        {"query": "refund"}, {"configurable": {"retrieval_run": run} if run else {}}
    )


def test_a_run_of_another_set_of_tools(retriever):
    run = retriever.as_tools().run(ACME)
    with pytest.raises(PermissionError, match="another set"):
        search(retriever.as_tools(), run)
    with run, pytest.raises(PermissionError, match="another set"):
        search(retriever.as_tools())


def test_an_earlier_run_does_not_replace_the_filter_around_it(retriever):
    tools = retriever.as_tools()
    early = tools.run()
    with tools.run(ACME):
        with early, pytest.raises(PermissionError, match="outside"):
            search(tools)
        with pytest.raises(PermissionError, match="outside"):
            search(tools, early)
        with tools.run(), tools.run({"tenant": {"$ne": "other"}}):
            reply = search(tools)
    assert "acme" in reply
    assert "rival" not in reply


def test_a_filter_of_none_is_refused(retriever):
    with pytest.raises(ValueError, match="None"):
        retriever.as_tools().run(filter=None)
