import pytest

from bm25_hybrid import Index


@pytest.fixture
def path(tmp_path):
    return tmp_path / "kb.db"


@pytest.fixture(params=["memory", "file"])
def index(request, path):
    with Index(path if request.param == "file" else None) as index:
        yield index
