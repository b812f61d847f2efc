"""An option that is put where LangChain's config goes is refused, since it would be ignored."""

import pytest

from langchain_bm25_hybrid import BM25Retriever


@pytest.mark.parametrize("mistake", [{"filter": {"tenant": "acme"}}, {"k": 1}])
async def test_an_option_in_place_of_the_config_is_refused(mistake):
    retriever = BM25Retriever.from_texts(["refund"], [{"tenant": "rival"}])
    with pytest.raises(TypeError, match="by name"):
        retriever.invoke("refund", mistake)
    with pytest.raises(TypeError, match="by name"):
        await retriever.ainvoke("refund", mistake)
    assert retriever.invoke("refund", {"tags": ["mine"]})
