"""MetadataFilters mean here what they mean in LlamaIndex's own evaluator, on every store."""

import pytest
from llama_index.core.vector_stores import FilterOperator, MetadataFilter, MetadataFilters
from llama_index.core.vector_stores.utils import build_metadata_filter_fn

from ..backends import KINDS, backend, ids, passage

ROWS = [
    {"name": "Acme Corp", "year": 2023, "tags": ["red", "blue"]},
    {"name": "acme", "year": 2024, "tags": ["red"]},
    {"name": "", "year": 2025, "tags": []},
    {"name": "Rival", "tags": "reddish"},
    {},
]
CONDITIONS = [
    MetadataFilter(key=key, operator=operator, value=value)
    for key, operator, value in [
        ("name", "==", "acme"),
        ("name", "!=", "acme"),
        ("year", ">", 2024),
        ("year", ">=", 2024),
        ("year", "<", 2024.5),
        ("year", "<=", 2023),
        ("year", "in", [2023, 2025]),
        ("name", "nin", ["acme", "Rival"]),
        ("tags", "contains", "red"),
        ("tags", "any", ["blue", "dish"]),
        ("tags", "all", ["red", "blue"]),
        ("name", "text_match", "cme C"),
        ("name", "text_match_insensitive", "ACME"),
        ("name", "is_empty", None),
        ("tags", "is_empty", None),
    ]
]


def test_every_operator_is_covered():
    assert {each.operator for each in CONDITIONS} == set(FilterOperator)


@pytest.mark.parametrize("kind", KINDS)
def test_filters_agree_with_llamaindex(kind):
    rows = [
        {key: each for key, each in row.items() if kind != "chroma" or not isinstance(each, list)}
        for row in ROWS
    ]
    passages = {
        each.id: each
        for each in (passage(at, f"refund {at}", **row) for at, row in enumerate(rows))
    }
    retriever = backend(f"llamaindex/{kind}", passages.values()).hybrid()

    def expected(filters):
        return set(
            filter(build_metadata_filter_fn(lambda id: passages[id].metadata, filters), passages)
        )

    for at, condition in enumerate(CONDITIONS):
        for joined, parts in [
            ("and", [condition]),
            *((each, [condition, CONDITIONS[at - 3]]) for each in ("and", "or", "not")),
        ]:
            filters = MetadataFilters(filters=parts, condition=joined)
            for query in ("refund", "zzz"):
                assert set(ids(retriever.search(query, filters=filters))) == expected(filters), (
                    filters
                )

    either = MetadataFilters(filters=[CONDITIONS[0], CONDITIONS[2]], condition="or")
    nested = MetadataFilters(filters=[either, CONDITIONS[4]])
    assert ids(retriever.search("zzz", filters=nested)) == [list(passages)[1]]
    assert len(retriever.search("zzz", filters=MetadataFilters(filters=[], condition="or"))) == 5
