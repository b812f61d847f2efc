"""The OpenSearch server that tests use, if there is one."""

import os

import pytest
from opensearchpy import OpenSearch

VARIABLE = "BM25_HYBRID_OPENSEARCH"
NO_SERVER = f"{VARIABLE} is not set. To get a server: export {VARIABLE}=$(.ci/opensearch start)"


def urls():
    if not os.environ.get(VARIABLE):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(NO_SERVER)
    return os.environ[VARIABLE].split(",")


def connect():
    return OpenSearch(urls())
