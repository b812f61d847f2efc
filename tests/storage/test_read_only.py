import os
import tempfile
from pathlib import Path

import pytest

from bm25_hybrid import Index, IndexFileError, Passage

from .. import internals
from .helpers import answers, corpus, in_child, make

NOBODY = 65534


@pytest.fixture
def path():
    """Outside pytest's own folder, which another user cannot enter."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "kb.db")


def assert_refuses_writes(index):
    for write in (
        lambda: index.upsert([Passage("a", "text")]),
        lambda: index.delete(["p1"]),
        lambda: index.configure(k1=1),
        lambda: index.backup("v2"),
        lambda: index.switch("v1"),
        lambda: index.delete_version("v1"),
        index.reindex,
        index.pin_statistics,
    ):
        with pytest.raises(PermissionError, match="read-only"):
            write()


@pytest.mark.parametrize(
    ("file_mode", "folder_mode"), [(0o444, 0o555), (0o444, 0o777), (0o666, 0o555)]
)
def test_a_file_that_cannot_be_written_can_be_searched(path, file_mode, folder_mode):
    with Index(path) as index:
        index.upsert(corpus(20))
        index.backup("v1")
        right = answers(index)
    before = path.read_bytes(), sorted(path.parent.rglob("*"))
    path.chmod(file_mode)
    path.parent.chmod(folder_mode)

    def search():
        if os.geteuid() == 0:
            os.setuid(NOBODY)
        index = Index(path)
        assert index.is_read_only
        assert answers(index) == answers(index.open_version("v1")) == right
        assert_refuses_writes(index)
        with pytest.raises(IndexFileError, match="with_options"):
            Index(path, k1=1)

    in_child(search)
    assert (path.read_bytes(), sorted(path.parent.rglob("*"))) == before


def test_a_read_only_index_keeps_its_state_while_a_writer_comes_and_goes(path):
    make(path, old := corpus(50))
    with Index(path) as index:
        index.backup("v1")
    reader = Index(path, read_only=True)
    assert_refuses_writes(reader)
    with internals.reading(reader) as passages:
        make(path, new := corpus(50, seed=1))
        assert passages() == old
    assert list(reader) == new


def test_a_reader_that_cannot_lock_notices_a_write_under_it(path, monkeypatch):
    make(path, corpus(50))
    with monkeypatch.context() as unprivileged:
        unprivileged.setattr(os, "access", lambda *_: False)
        reader = Index(path)
    with pytest.raises(IndexFileError, match="written during this read"), internals.reading(reader):
        make(path, new := corpus(500, seed=1))
    assert list(reader) == new
