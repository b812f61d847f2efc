"""Terms that other versions of the analysis made, in every stored form.

Two versions of a library cannot be installed at once, so `other_stemmer` stands in for one.
"""

import os
import pickle
import random
import shutil
import subprocess
import sys
from contextlib import contextmanager, nullcontext

import pytest
import Stemmer

from bm25_hybrid import Analyzer, Index, Passage

from .. import internals
from .helpers import answers, corpus, ids, make


@contextmanager
def other_stemmer():
    """It differs only on words that the stamp's sample text lacks."""
    real = Stemmer.Stemmer

    class Other:
        def __init__(self, *arguments):
            self.real = real(*arguments)

        def stemWord(self, word):
            return "repay" if word.startswith("refund") else self.real.stemWord(word)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stemmer, "Stemmer", Other)
        internals.pretend_version(patch, "stemmer", "PyStemmer 0")
        yield


def fill(index):
    """With pinned passages that have since been replaced or deleted, and a version."""
    index.upsert(corpus(30))
    index.pin_statistics()
    index.edit(corpus(8, seed=1), ["p20", "p21"])
    index.backup("v1")
    return index


@pytest.fixture
def right():
    return answers(fill(Index()))


def test_a_file_is_reindexed_once_as_it_opens(path, right):
    with other_stemmer():
        fill(Index(path)).close()
    before = path.read_bytes()
    with Index(path) as index:
        assert answers(index) == right
    after = path.read_bytes()
    with Index(path) as index:
        assert answers(index) == right
    assert before != after == path.read_bytes()


def test_a_read_only_file_and_a_version_answer_rightly_and_stay_as_they_are(path, right, caplog):
    with other_stemmer():
        fill(Index(path)).close()
    files = [path, path.with_name("kb.db.versions") / "v1.db"]
    before = [file.read_bytes() for file in files]
    index = Index(path, read_only=True)
    assert answers(index) == answers(index.open_version("v1")) == right
    assert [file.read_bytes() for file in files] == before
    assert "makes its own in memory" in caplog.text


def test_a_switch_reindexes_and_is_still_known_to_be_a_repeat(path, right):
    with other_stemmer(), fill(Index(path)) as old:
        old.upsert([Passage("only", "refunds")])
        old.switch("v1")
    index = Index(path)
    for name in ("v1", "previous", "v1", "v1"):
        index.switch(name)
    assert (answers(index), index.versions()) == (right, ["previous", "v1"])
    assert "only" in ids(index.open_version("previous").search("refund", 100))


def test_a_pickled_index_and_its_versions(right):
    with other_stemmer():
        pickled = pickle.dumps(fill(Index()))
    index = pickle.loads(pickled)
    assert answers(index) == answers(index.open_version("v1")) == right


def test_a_reindex_keeps_the_statistics_of_the_pinned_passages(index):
    analyzer = Analyzer(language=None)
    fill(index).reindex(analyzer=analyzer)
    assert answers(index) == answers(fill(Index(analyzer=analyzer)))


def test_workers_on_different_versions_share_a_file(path):
    rng, workers = random.Random(0), []
    for versions in (other_stemmer, nullcontext):
        with versions():
            workers.append((versions, Index(path), Index(path, read_only=True), Index()))
    writes = [
        *[lambda index, seed: index.edit(corpus(seed % 23, seed), [f"p{seed}"])] * 4,
        lambda index, seed: index.pin_statistics(),
        lambda index, seed: index.release_statistics(),
        lambda index, seed: index.reindex(),
        lambda index, seed: index.backup("v1", overwrite=True),
        lambda index, seed: index.versions() and index.switch("v1"),
    ]
    for seed in range(36):
        write, chosen = rng.choice(writes), rng.choice(workers)
        with chosen[0]():
            write(chosen[1], seed)
        written = path.read_bytes()
        for versions, writer, reader, model in workers:
            with versions():
                write(model, seed)
                found = [index.search("refund 发票", 30) for index in (writer, reader, model)]
                assert found[0] == found[1] == found[2], seed
        assert path.read_bytes() == written  # Neither undoes the other's work.
    Index(path).verify()


@pytest.mark.parametrize(
    ("part", "shapes"),
    [
        ("stemmer", [True, False, False]),
        ("opencc", [True, True, False]),
        ("unicode", [True, True, True]),
        ("analysis", [True, True, True]),
    ],
)
def test_only_what_shapes_the_terms_causes_a_reindex(tmp_path, part, shapes):
    reindexed = []
    for number, settings in enumerate([{}, {"language": None}, {"tokenizer": str.split}]):
        make(path := tmp_path / f"{number}.db", corpus(2), analyzer=Analyzer(**settings))
        before = path.read_bytes()
        with pytest.MonkeyPatch.context() as patch:
            internals.pretend_version(patch, part, "other")
            Index(path, analyzer=Analyzer(**settings)).close()
        reindexed.append(path.read_bytes() != before)
    assert reindexed == shapes


def test_the_stemmers_version_is_the_one_that_its_installer_recorded(path, tmp_path):
    (tmp_path / "site" / "pystemmer-99.0.dist-info").mkdir(parents=True)
    shutil.copy(Stemmer.__file__, tmp_path / "site")
    code = "import sys, bm25_hybrid; bm25_hybrid.Index(sys.argv[1]).close()"
    search_path = os.pathsep.join([str(tmp_path / "site"), *sys.path])
    subprocess.run(
        [sys.executable, "-c", code, path], env=os.environ | {"PYTHONPATH": search_path}, check=True
    )
    assert b"PyStemmer 99.0" in path.read_bytes()
