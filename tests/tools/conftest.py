import pytest

from ..backends import IN_MEMORY, backend
from .helpers import CORPUS


@pytest.fixture(params=IN_MEMORY)
def name(request):
    return request.param


@pytest.fixture
def store(name):
    return backend(name, CORPUS)


@pytest.fixture(params=["in memory", "on a file"])
def index(request, tmp_path):
    return tmp_path / "kb.db" if request.param == "on a file" else None
