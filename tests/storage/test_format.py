"""Files of released formats open; all others get a clear error and stay as they are."""

import random
import re
import shutil
from contextlib import suppress
from pathlib import Path
from zlib import crc32

import pytest

from bm25_hybrid import Analyzer, Index, IndexFileError, Passage

from .. import internals
from .data.make_format import PASSAGES, current_format, fill
from .helpers import answers, corpus, ids, make, run_sql

DATA = Path(__file__).with_name("data")


def assert_refused(path, message):
    before = path.read_bytes()
    with pytest.raises(IndexFileError, match=message):
        Index(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("version", range(1, current_format() + 1))
def test_the_sample_of_each_format_opens_whole(path, version, read_only):
    shutil.copy(DATA / f"format-{version}.db", path)
    index, fresh = Index(path, read_only=read_only), fill(None)
    index.verify()
    assert list(index) == PASSAGES
    assert index.is_pinned
    assert internals.have_same_settings(index, fresh)
    assert internals.digests(index) == internals.digests(fresh)
    assert ids(index.search("AI")) == ["c"]
    assert index.get(["d", "gone", "a"]) == fresh.get(["d", "a"])
    assert index.search("退货 refunds") == fresh.search("退货 refunds")
    for pinned in (Index(path), fresh):
        pinned.release_statistics()
    assert answers(index) == answers(fresh)
    for passage in PASSAGES:
        assert index.search(passage.text) == fresh.search(passage.text)


def test_a_newer_file(path):
    make(path, corpus(3))
    run_sql(path, f"PRAGMA user_version={current_format() + 1}")
    assert_refused(path, "newer bm25-hybrid.*Upgrade")


@pytest.mark.parametrize("content", [b"x", b"some notes\n" * 500, bytes(8192)], ids=len)
def test_a_file_that_is_no_database(path, content):
    path.write_bytes(content)
    assert_refused(path, "not a bm25-hybrid index")


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE TABLE t (a)",
        "PRAGMA journal_mode=WAL; CREATE TABLE state (a)",
        "PRAGMA application_id=5",
        "CREATE TABLE t (a); DROP TABLE t",
    ],
)
def test_a_database_of_another_program(path, sql):
    run_sql(path, sql)
    assert_refused(path, "not a bm25-hybrid index")


@pytest.fixture(params=["checked when opened", "checked as it is read"])
def checking(request, monkeypatch):
    if request.param == "checked as it is read":
        internals.set_limits(monkeypatch, small_file_bytes=0)


@pytest.mark.usefixtures("checking")
def test_a_truncated_file(path):
    make(path, corpus(200))
    whole = path.read_bytes()
    for size in (1, 50, 600, 8192, 3 * 8192, len(whole) // 2, len(whole) - 8192, len(whole) - 1):
        path.write_bytes(whole[:size])
        assert_refused(path, "damaged")


@pytest.mark.usefixtures("checking")
def test_a_changed_byte_gives_an_error_or_the_right_answer(path):
    def read():
        with Index(path) as index:
            return answers(index, 3), list(index), internals.digests(index)

    make(path, corpus(30))
    whole, right, rng = path.read_bytes(), read(), random.Random(0)
    used = [offset for offset, byte in enumerate(whole) if byte]
    page_heads = [page + offset for page in range(0, len(whole), 8192) for offset in range(12)]
    refused = 0
    for offset in [*range(16, 108, 3), *rng.sample(page_heads, 40), *rng.sample(used, 250)]:
        changed = bytearray(whole)
        changed[offset] ^= rng.choice([1, 4, 0x80, 0xFF])
        path.write_bytes(changed)
        try:
            assert read() == right, offset
        except IndexFileError:
            refused += 1
        assert path.read_bytes() == changed, offset
    assert refused > 50


@pytest.mark.parametrize(
    "call",
    [
        lambda index: index.delete(["doc-17"]) == 1 and not index.search("17"),
        lambda index: ids(index.get(["doc-17"])) == ["doc-17"],
        lambda index: "doc-17" in index,
        lambda index: index.upsert([Passage("doc-17", "new")]) or len(index) == 30,
    ],
    ids=["delete", "get", "in", "upsert"],
)
def test_a_changed_byte_in_an_id_never_hides_its_passage(path, monkeypatch, call):
    internals.set_limits(monkeypatch, small_file_bytes=0)
    make(path, [Passage(f"doc-{number}", f"code{number}") for number in range(30)])
    whole = path.read_bytes()
    copies = list(re.finditer(b"doc-17", whole))
    assert len(copies) == 2  # In the table, and in SQLite's index of it.
    for found in copies:
        for place in range(found.start() - 4, found.end() + 1):
            path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x40]) + whole[place + 1 :])
            with suppress(IndexFileError), Index(path) as index:
                assert call(index), place


def test_ids_with_one_hash_stay_apart(path):
    assert crc32(b"plumless") == crc32(b"buckeroo")
    index = Index(path)
    index.upsert([Passage("plumless", "one")])
    assert "buckeroo" not in index
    index.upsert([Passage("buckeroo", "two")])
    assert (index.delete(["plumless"]), ids(index.get(["plumless", "buckeroo"]))) == (
        1,
        ["buckeroo"],
    )


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE segments SET header = x'00'",
        "UPDATE state SET manifest = x'00'",
        "DELETE FROM settings",
        "DELETE FROM blocks WHERE id = 1",
        "UPDATE texts SET text = x'41' WHERE num = 2",
    ],
)
def test_verify_and_backup_find_damage_done_since_opening(path, sql):
    index = Index(path)
    index.upsert(corpus(10))
    index.backup("good")
    right = answers(index)
    run_sql(path, sql)
    with pytest.raises(IndexFileError, match="damaged"):
        index.verify()
    with pytest.raises(IndexFileError, match="damaged"):
        index.backup("good", overwrite=True)
    index.switch("good")
    index.verify()
    assert answers(Index(path)) == right


def test_a_lost_row_is_not_taken_for_a_deleted_one(path):
    index = Index(path)
    index.upsert(corpus(10))
    run_sql(path, "DELETE FROM passages WHERE num = 2")
    for read in (lambda: internals.digests(index), lambda: index.where({"group": 1})):
        with pytest.raises(IndexFileError, match="a passage is missing"):
            read()


@pytest.mark.parametrize("read_only", [False, True])
def test_a_released_file_knows_the_users_tokenizer(path, read_only):
    """Release 0.1.0 wrote the sample, with this analyzer."""
    shutil.copy(DATA / "format-1-tokenizer.db", path)
    index = Index(path, analyzer=Analyzer(tokenizer=str.split), read_only=read_only)
    assert (ids(index.search("Running")), index.search("running")) == (["a"], [])
