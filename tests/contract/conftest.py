import uuid

import pytest

from bm25_hybrid import Index
from bm25_hybrid.opensearch import OpenSearchIndex

from ..opensearch import connect
from .proxy import Proxy


@pytest.fixture
def client():
    with connect() as client:
        yield client


@pytest.fixture
def name(client):
    """One of our own, so that nothing else on the server is touched."""
    name = f"test-{uuid.uuid4().hex}"
    yield name
    for index in client.indices.get(index=f"{name}*"):
        client.indices.delete(index=index)


@pytest.fixture
def cluster(client, name):
    """Opens this test's index. Each call stands for another worker."""
    return lambda through=client, **options: OpenSearchIndex(
        through, name, **{"shards": 2, "replicas": 0} | options
    )


@pytest.fixture
def proxy(client):
    with Proxy() as proxy:
        yield proxy


@pytest.fixture(params=["memory", "file", "opensearch"])
def make(request, tmp_path):
    if request.param == "opensearch":
        return request.getfixturevalue("cluster")
    return lambda **options: Index(
        tmp_path / "kb.db" if request.param == "file" else None, **options
    )
