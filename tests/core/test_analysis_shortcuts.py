"""Each shortcut of indexing, held to the general rule on seeded random text."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bm25_hybrid.analysis import lexer, outline, tokens
from bm25_hybrid.analysis.folding import fold, to_codes
from bm25_hybrid.analysis.lexer import Lexer
from bm25_hybrid.analysis.repeats import without_repeats
from bm25_hybrid.analysis.stemming import Stemming
from bm25_hybrid.analysis.terms import word_key, word_keys

ASCII = [chr(code) for code in range(128)]
JOINERS = [*"-_./:,%#+'@\\&)]> ", "://", "::", "->", "++", ":\\", "-\n", "- \r\n ", " %", "'s"]
WORDS = [*"aAs019", "get", "Users", "IDs", "running", "123", "1,250", "9fceb02d", "a1b2c3d", "1.50", "2024-03-12"]  # fmt: skip
OTHERS = [*"退第条二十年月日点，。éß①𠀀", "百分之", "Дома", "Kündigung", "x" * 201]
PIECES = [JOINERS + WORDS, JOINERS + WORDS * 3 + ASCII, JOINERS + WORDS + OTHERS * 2]


def random_texts(seed, count):
    rng = random.Random(seed)
    return ["".join(rng.choices(rng.choice(PIECES), k=rng.randrange(12))) for _ in range(count)]


def random_tokens(seed):
    return [
        token for text in random_texts(seed, 2000) for token in tokens.TOKEN.findall(fold(text))
    ]


def in_arrays(own, texts):
    keys, owners, lengths = own.occurrences(texts)
    return Counter(zip(owners.tolist(), keys.tolist(), strict=True)), lengths.tolist()


def one_by_one(own, texts):
    keys = Counter((at, key) for at, text in enumerate(texts) for key, _, _ in own.locate(text))
    return keys, [len(list(own.units(fold(text)))) for text in texts]


@pytest.mark.parametrize(
    ("language", "size"), [("english", 2000), ("german", 50), ("porter", 3), (None, 1)]
)
def test_batches_give_the_terms_and_lengths_of_single_texts(language, size):
    own, texts = Lexer(language), random_texts(size, 2000 if size > 3 else 400)
    for start in range(0, len(texts), size):
        batch = texts[start : start + size]
        assert in_arrays(own, batch) == one_by_one(own, batch)


@pytest.mark.parametrize("mark", ASCII)
def test_no_chunk_is_cut_where_a_token_needs_the_mark(mark):
    frames = ["a?b", "a??b", "a?.b", "a:?/b", "a-?b", "a? b", "c?", "1?", "?123,4", "?2024-03?1"]
    own, texts = Lexer("english"), [frame.replace("?", mark) for frame in frames]
    assert in_arrays(own, texts) == one_by_one(own, texts)


def test_threads_share_a_table_that_is_emptied_under_them(monkeypatch):
    monkeypatch.setattr(lexer, "_MOST_CHUNKS", 200)
    shared, batches = Lexer("english"), [random_texts(seed % 20, 30) for seed in range(80)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda texts: in_arrays(shared, texts), batches))
    assert found == [in_arrays(Lexer("english"), texts) for texts in batches]
    assert not shared._chunks.exceeds(200)


def test_a_repeat_stands_only_for_its_equal():
    rng = random.Random(0)
    words = ["".join(rng.choices("abšɡ", [9, 9, 1, 1], k=rng.randint(1, 10))) for _ in range(5000)]
    sizes = np.array(list(map(len, words)))
    read, which = without_repeats(to_codes("".join(words)), sizes.cumsum() - sizes, sizes.cumsum())
    assert [words[at] for at in read[which]] == words
    assert len(read) < len(words) * 0.8


def test_many_keys_are_those_of_one_at_a_time():
    terms = ["", "\ud800", *random_tokens(1)]
    assert word_keys(terms).tolist() == list(map(word_key, terms))
    assert word_keys([]).tolist() == []


@pytest.mark.parametrize("language", ["english", "porter", "russian", None])
def test_many_stems_are_those_of_one_at_a_time(language):
    stemming, words = Stemming(language), [*random_tokens(2), "x" * 200 + "ing"]
    assert stemming.terms(words) == [stemming.stems(word)[0] for word in words]
    assert stemming.terms(["=running", "~4.20"]) == ["=running", "~4.20"]


def test_a_plain_word_has_the_terms_that_taking_it_apart_would_give(monkeypatch):
    stemming, words = Stemming("english"), list(filter(tokens.is_word, random_tokens(3)))
    quick = [tokens.analyse_token(word, stemming)[:4] for word in words]
    monkeypatch.setattr(tokens, "is_word", lambda text: False)
    assert quick == [tokens.analyse_token(word, stemming)[:4] for word in words]


def test_the_parts_of_the_pieces_are_the_parts_of_the_whole():
    for text in map(outline.tidy, random_tokens(4)):
        parts = outline._parts_of_atoms(outline._ATOM.findall(text)) or [text]
        if "'" not in text:
            assert outline.outline(text)[0] == parts
