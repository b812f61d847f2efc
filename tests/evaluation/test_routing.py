import copy
import pickle

import pytest
from langchain_core.runnables import ConfigurableField

from bm25_hybrid import ByIdentifier, has_identifier

from ..backends import IN_MEMORY, backend
from .helpers import corpus

PASSAGES = corpus(12)


@pytest.mark.parametrize(
    "query",
    [
        "显示Ｅ０３",
        "第二十三条",
        "got ECONNRESET",
        "用getUserById查",
        "max_pool_size",
        "os.path",
        "close()",
        "use --force",
        "/oauth/token",
    ],
)
def test_identifiers(query):
    assert has_identifier(query)


@pytest.mark.parametrize(
    "query", ["一起退货怎么办", "Is DNA e.g. in McDonald's iPhone?", "and/or well-known"]
)
def test_prose(query):
    assert not has_identifier(query)


@pytest.mark.parametrize("name", IN_MEMORY)
async def test_a_rule_is_asked_once_for_each_search(name):
    plain, asked = backend(name, PASSAGES).hybrid(), []
    routed = plain.with_options(vector_weight=ByIdentifier())
    assert routed.search("apple E003") == plain.search("apple E003")
    assert await routed.asearch("apple") == plain.search("apple", vector_weight=1)
    assert routed.search("apple") != plain.search("apple")

    routed.bm25_weight = lambda query: asked.append(query) or 0.25
    assert routed.explain("apple").hits == plain.explain("apple", vector_weight=0.75).hits
    assert asked == ["apple"]
    routed.vector_weight = 0.5
    assert routed.bm25_weight == 0.5


def test_rules_survive_configuring_copying_and_pickling():
    plain = backend("langchain/memory", PASSAGES).hybrid()
    routed = plain.with_options(vector_weight=ByIdentifier())
    assert routed.vector_weight == ByIdentifier()
    for each in (copy.deepcopy(routed), pickle.loads(pickle.dumps(routed)), routed.model_copy()):
        assert each.invoke("apple") == plain.invoke("apple", vector_weight=1)
    for start, given, weight in [
        (plain, ByIdentifier(), 1),
        (routed, 0.4, 0.4),
        (routed, ByIdentifier(absent=0.6), 0.6),
    ]:
        configurable = start.configurable_fields(vector_weight=ConfigurableField("w"))
        found = configurable.invoke("apple", {"configurable": {"w": given}})
        assert found == plain.invoke("apple", vector_weight=weight)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vector_weight": lambda query: 7}, "What vector_weight returns must be a number from 0"),
        ({"vector_weight": ByIdentifier(), "bm25_weight": 0.7}, "Give only"),
        ({"bm25_weight": ByIdentifier()}, "Pass it as vector_weight"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(ValueError, match=message):
        backend("langchain/memory", PASSAGES).hybrid().search("apple", **options)
