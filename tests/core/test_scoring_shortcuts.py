"""Whatever the scorer skips or caches, its results are those of BM25 worked out the slow way."""

import gc
import math
import random
import tracemalloc
from collections import Counter

import numpy as np
import pytest

from bm25_hybrid import Analyzer, Index, Passage

WORDS = [f"w{rank}" for rank in range(300)]
ZIPF = [1 / (rank + 1) for rank in range(300)]
SETTINGS = {
    "default": {},
    "no saturation": {"k1": 0},
    "fractional field": {"fields": {"title": 0.5}, "b": 1},
    "boosted": {"metadata_boosts": [({"third": 0}, 4), ({"third": 1}, 0.5)]},
}


def words(rng, most):
    return " ".join(rng.choices(WORDS, ZIPF, k=rng.randint(1, most)))


def passage(rng, number):
    # Some frequencies need more than a byte.
    text = words(rng, 40) + (" w0 w90" * 300 if number % 500 == 7 else "")
    title = {"title": words(rng, 3)} if number % 2 else {}
    return Passage(str(number), text, {"third": number % 3, **title})


def slow_scorer(passages, k1=1.5, b=0.75, fields=None, metadata_boosts=()):
    weight, counts = (fields or {"title": 2})["title"], {}
    for each in passages:
        counts[each.id] = own = Counter(each.text.split())
        for word in each.metadata.get("title", "").split():
            own[word] += weight
    lengths = {id: own.total() for id, own in counts.items()}
    average = sum(lengths.values()) / len(lengths)
    holders = Counter(word for own in counts.values() for word in own)
    factors = {filter["third"]: factor for filter, factor in metadata_boosts}

    def score(each, query):
        own, norm = counts[each.id], k1 * (1 - b + b * lengths[each.id] / average)
        return factors.get(each.metadata["third"], 1) * sum(
            math.log(1 + (len(counts) - holders[word] + 0.5) / (holders[word] + 0.5))
            * (k1 + 1)
            * own[word]
            / (own[word] + norm)
            for word in query
            if word in own
        )

    return score


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("in_file", [False, True])
def test_the_top_is_that_of_scoring_every_passage(tmp_path, name, in_file):
    """The corpus is large and skewed, so that a scorer has reason to skip its common words."""
    rng = random.Random(name)
    passages = [passage(rng, number) for number in range(2400)]
    index = Index(
        tmp_path / "kb.db" if in_file else None,
        analyzer=Analyzer(tokenizer=str.split),
        cache_mb=0.05 if in_file else 64,
        **SETTINGS[name],
    )
    for start, stop in ((0, 2000), (2000, 2380), (2380, 2400)):
        index.upsert(passages[start:stop])
    index.delete(each.id for each in passages[::11])
    del passages[::11]
    corpora = {None: passages, 2: [each for each in passages if each.metadata["third"] == 2]}
    scorers = {third: slow_scorer(own, **SETTINGS[name]) for third, own in corpora.items()}

    for _ in range(30):
        query = list(dict.fromkeys(f"{words(rng, 8)} {rng.choice(WORDS)}".split()))
        k, third = rng.choice([1, 5, 50]), rng.choice([None, 2])
        expected = {each.id: scorers[third](each, query) for each in corpora[third]}
        hits = index.search(" ".join(query), k, filter=third and {"third": third})
        best = sorted(filter(None, expected.values()), reverse=True)[:k]
        assert [hit.score for hit in hits] == pytest.approx(best, rel=1e-4)
        assert [expected[hit.id] for hit in hits] == pytest.approx(best, rel=1e-4)


def test_a_common_term_can_still_decide_the_order():
    texts = ["rare pad pad pad", "rare common common common pad", *["common pad", "pad"] * 900]
    index = Index(analyzer=Analyzer(tokenizer=str.split), b=0.1)
    index.upsert(Passage(str(at), text) for at, text in enumerate([*texts, *["common"] * 3000]))
    assert [hit.id for hit in index.search("rare", 1)] == ["0"]
    assert [hit.id for hit in index.search("rare common", 1)] == ["1"]


def test_searches_keep_no_more_memory_than_cache_mb(tmp_path):
    rng, analyzer = random.Random(0), Analyzer(tokenizer=str.split)
    with Index(tmp_path / "kb.db", analyzer=analyzer) as index:
        index.upsert(Passage(str(n), " ".join(rng.sample(WORDS, 60))) for n in range(1500))

    def kept_mb(cache_mb):
        with Index(tmp_path / "kb.db", analyzer=analyzer, cache_mb=cache_mb) as index:
            index.search(WORDS[0], 1)
            tracemalloc.start()
            try:
                for word in WORDS:
                    index.search(word, 1)
                gc.collect()
                return tracemalloc.get_traced_memory()[0] / 2**20
            finally:
                tracemalloc.stop()

    # The margin is for what is not postings, such as parsed words.
    assert kept_mb(0.1) < 0.5 < kept_mb(64)


def test_without_saturation_every_frequency_ties():
    index = Index(k1=0)
    index.upsert(Passage(str(n), "cat " * n if n < 13 else "dog") for n in range(1, 26))
    assert len({hit.score for hit in index.search("cat", 12)}) == 1


@pytest.mark.parametrize("name", ["k1", "b", "epsilon"])
def test_a_numpy_setting_scores_as_its_python_twin(name):
    passages = [Passage(str(n), "cat dog" if n else "a few other words") for n in range(6)]
    results = []
    for value in (np.float32(0.25), 0.25):
        index = Index(idf="okapi", **{name: value})
        index.upsert(passages)
        results.append([hit.score for hit in index.search("cat")])
    assert len(results[0]) == 5
    assert results[0] == results[1]


def test_fractional_fields_score_as_in_a_fresh_build():
    rng = random.Random(0)
    texts = [words(rng, 30) + " " for _ in range(2400)]
    passages = [
        Passage(str(at), text, {"title": text * (1 + at % 7), "tags": text * (1 + at % 5)})
        for at, text in enumerate(texts)
    ]
    edited, fresh = (
        Index(analyzer=Analyzer(tokenizer=str.split), fields={"title": 0.3, "tags": 1.7})
        for _ in range(2)
    )
    edited.upsert(passages)
    edited.delete(each.id for each in passages[:600])
    fresh.upsert(passages[600:])
    for word in WORDS[:100]:
        assert edited.search(word, 200) == fresh.search(word, 200)


@pytest.fixture(scope="module")
def crowd():
    """An index so large that common terms are looked up in a few rows, and not added to all."""
    rng = np.random.default_rng(0)
    characters = np.array(
        list("的了是在退货率华东区年假申请" + "".join(map(chr, range(0x5000, 0x5100))))
    )
    shares = 1 / np.arange(2, len(characters) + 2)
    drawn = rng.choice(characters, (56_000, 12), p=shares / shares.sum())
    texts = ["".join(row[: 3 + number % 10]) for number, row in enumerate(drawn.tolist())]
    index = Index(analyzer=Analyzer(synonyms=[["年假", "华东"]]))
    index.upsert(Passage(str(n), text, {"ninth": n % 9}) for n, text in enumerate(texts))
    index.delete(map(str, range(0, 56_000, 40)))
    return index, texts


@pytest.mark.parametrize("options", [{}, {"metadata_boosts": [({"ninth": 0}, 3)]}, {"k1": 0}])
def test_a_short_top_begins_the_whole_ranking_of_a_large_index(crowd, options):
    index, texts = crowd
    index, rng = index.with_options(**options), random.Random(0)
    for query in ["的退货率", "年假的申请", *("".join(rng.sample(texts, 2)) for _ in range(6))]:
        # So long a top leaves no row out.
        whole = [(hit.id, hit.score) for hit in index.search(query, 4000)]
        for k in (1, 5, 50):
            assert [(hit.id, hit.score) for hit in index.search(query, k)] == whole[:k]


@pytest.mark.parametrize("name", ["default", "fractional field"])
@pytest.mark.parametrize("in_file", [False, True])
def test_what_was_cached_before_a_write_gives_a_fresh_builds_scores(tmp_path, name, in_file):
    rng, options = random.Random(name), SETTINGS[name] | {"analyzer": Analyzer(tokenizer=str.split)}
    index = Index(tmp_path / "kb.db" if in_file else None, **options)
    index.upsert(passage(rng, number) for number in range(1100))
    index.backup("first")
    for step in range(24):
        numbers = rng.sample(range(1300), rng.choice([2, 2, 6, 300]))
        index.edit([passage(rng, number) for number in numbers[::2]], map(str, numbers[1::2]))
        if step == 12:  # Deleted rows come back.
            index.switch("first")
        queries = [words(rng, 12) for _ in range(3)]
        found = [[(hit.id, hit.score) for hit in index.search(query, 20)] for query in queries]
        if step % 3 == 0:
            fresh = Index(**options)
            fresh.upsert(index)
            assert found == [[(hit.id, hit.score) for hit in fresh.search(q, 20)] for q in queries]


def test_a_large_file_corrects_typos(tmp_path):
    """A file sifts near spellings before it reads their blocks, and must lose none that it has."""
    rng = random.Random(0)
    names = ["".join(rng.choices("bcdfgklmnprstvz", k=8)) for _ in range(9000)]
    with Index(tmp_path / "kb.db") as index:
        index.upsert(Passage(str(n), " ".join(names[n : n + 9])) for n in range(0, 9000, 9))
    with Index(tmp_path / "kb.db") as index:
        for name in names[::300]:
            typo = name[:4] + "x" + name[5:]
            assert index.search(typo).read_as == {typo: name}


def test_a_typo_is_read_as_the_commonest_word_however_many_slips_lead_to_another():
    index = Index()
    texts = ["vrakoste"] * 2 + ["vrakosten"] * 3
    index.upsert(Passage(str(n), f"{text} {n}") for n, text in enumerate(texts))
    assert index.search("vrakostee").read_as == {"vrakostee": "vrakosten"}
