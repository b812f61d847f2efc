"""Milvus Lite, and a stand-in for the rules that only a Milvus server has."""

from itertools import count

import pytest
from milvus_lite.server_manager import server_manager_instance
from pymilvus import DataType, MilvusClient, MilvusException

MIXED = ["a", "b", "1", 'q"\\', 0, 1, -3, 1.5, True, False, None, "missing", ["a", 1], {"a": 1}]
DYNAMIC = dict.fromkeys(["x", "部门", "a-b", "like"], MIXED)
_names = count()


def name():
    return f"kb{next(_names)}"


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("milvus") / "kb.db")
    yield server_manager_instance.start_and_get_uri(path)
    client = MilvusClient(server_manager_instance.start_and_get_uri(path))
    for collection in client.list_collections():  # Closing would first index them all.
        client.drop_collection(collection)
    server_manager_instance.release_server(path)


@pytest.fixture(autouse=True)
def server_rules(monkeypatch):
    """Refuse what a server refuses, and any read that a server might answer from the past."""
    query, search, upsert = MilvusClient.query, MilvusClient.search, MilvusClient.upsert
    rules = {"rekeys": False, "levels": set()}

    def checked(method):
        def call(*arguments, **options):
            limit = options.get("limit", 0) + options.get("offset", 0)
            parameters = (options.get("search_params") or {}).get("params", {})
            is_ours = "consistency_level" in options
            if limit > 16_384 or (is_ours and parameters.get("ef", limit) < limit):
                raise MilvusException(1100, "invalid max query result window, or ef")
            rules["levels"].add(options.get("consistency_level"))
            return method(*arguments, **options)

        return call

    def rekeying(client, collection, rows):
        """Under auto_id, a server's upsert deletes the old key and assigns another."""
        if not rules["rekeys"]:
            return upsert(client, collection, rows)
        keys = [row.pop("pk") for row in rows]
        client._get_connection().delete(collection, f"pk in {keys}")
        return {"ids": client._get_connection().insert_rows(collection, rows).primary_keys}

    monkeypatch.setattr(MilvusClient, "query", checked(query))
    monkeypatch.setattr(MilvusClient, "search", checked(search))
    monkeypatch.setattr(MilvusClient, "upsert", rekeying)
    return rules


def numbered(uri, key, vector, auto_id=False):
    """The name of a new collection with integer keys, made without a framework."""
    client, collection = MilvusClient(uri), name()
    schema = client.create_schema(auto_id=auto_id, enable_dynamic_field=True)
    schema.add_field(key, DataType.INT64, is_primary=True)
    schema.add_field("text", DataType.VARCHAR, max_length=200)
    schema.add_field(vector, DataType.FLOAT_VECTOR, dim=8)
    index = client.prepare_index_params()
    index.add_index(vector, index_type="FLAT", metric_type="L2")
    client.create_collection(collection, schema=schema, index_params=index)
    rows = [{"text": f"note {n}", vector: [n / 9] * 8, "tenant": "t"} for n in range(3)]
    client.insert(collection, rows if auto_id else [row | {key: n} for n, row in enumerate(rows)])
    return collection
