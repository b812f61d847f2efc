"""Everything that tests reach for behind the public names, each with its reason.

A test uses this only where no public route exists at a bearable cost, so a refactor changes this
file and no test. Private modules are imported on use: a stale path fails only the tests that need it.
"""

import time
from collections import Counter
from contextlib import contextmanager

LIMITS = {
    # A real segment is too large to fill many times over.
    "write_rows": "index.embedded.MOST_SEGMENT_ROWS",
    "write_units": "index.embedded.MOST_SEGMENT_UNITS",
    "merge_rows": "segments.snapshot.MOST_SEGMENT_ROWS",
    "merge_units": "segments.snapshot.MOST_SEGMENT_UNITS",
    "block_bytes": "segments.sqlite.segment._BLOCK_BYTES",
    # Only a large file is checked as it is read, and tests damage a file hundreds of times.
    "small_file_bytes": "segments.sqlite.file._SMALL_FILE_BYTES",
    # Tests would sit out these waits.
    "fork_wait_seconds": "segments.sqlite.gate._WAIT_SECONDS",
    "probe_seconds": "concurrency.threads._PROBE_SECONDS",
    "quiet_seconds": "display._QUIET_SECONDS",
    # The real bounds take hundreds of hung threads.
    "overdue_calls": "concurrency.threads._MOST_OVERDUE",
    "overdue_calls_in_process": "concurrency.threads._MOST_OVERDUE_IN_PROCESS",
    # The real bounds take a corpus that is slow to build.
    "remembered_chunks": "analysis.lexer._MOST_CHUNKS",
    "cluster_aggregated": "opensearch.reader._MOST_AGGREGATED",
    "cluster_copied_passages": "opensearch.index.MOST_PASSAGES",
    "postgres_page": "stores.backends.postgres._PAGE",
    "tool_depth": "tools.searching.DEEPEST",
    # A false-positive rate takes hundreds of tunings.
    "resamples": "evaluation.metrics._RESAMPLES",
}


def set_limits(monkeypatch, **limits):
    """Give fixed limits, named as in LIMITS, other values."""
    for name, value in limits.items():
        monkeypatch.setattr(f"bm25_hybrid.{LIMITS[name]}", value)


def age_vector_calls(monkeypatch, seconds):
    """Move the deadlines' clock on, since a cancelled call takes a minute to become overdue."""
    monkeypatch.setattr(
        "bm25_hybrid.concurrency.threads.monotonic", lambda: time.monotonic() + seconds
    )


def tick_cluster_clock(monkeypatch, clock):
    """Replace the clock of a cluster search, whose deadline is too long to sit out."""
    for module in ("searcher", "reader"):
        monkeypatch.setattr(f"bm25_hybrid.opensearch.{module}.monotonic", clock)


# Other versions of the analysis, since two cannot be installed at once.

_VERSIONS = {
    "stemmer": "analysis.stamp.STEMMER",
    "opencc": "analysis.stamp.OPENCC",
    "unicode": "analysis.stamp.UNICODE",
    "analysis": "segments.settings.ANALYSIS_VERSION",
}


def pretend_version(monkeypatch, part, version):
    """Make this process report another version of one thing that shapes the terms."""
    monkeypatch.setattr(f"bm25_hybrid.{_VERSIONS[part]}", version)


def pretend_next_analysis(monkeypatch):
    """Make this process stand for a later release, which a cluster tells from an earlier one."""
    from bm25_hybrid.segments.settings import ANALYSIS_VERSION

    pretend_version(monkeypatch, "analysis", ANALYSIS_VERSION + 1)


# Retrievers


def _pipeline(retriever):
    return getattr(retriever, "pipeline", None) or retriever._pipeline


def constructor_arguments(retriever):
    """LangChain's standard suite calls the constructor, which users never do."""
    return {"pipeline": _pipeline(retriever)}


def patch_lookup(retriever, replacement):
    """Put `replacement(real_lookup, ids)` before the store: a docstore has no call for many ids."""
    store = _pipeline(retriever).mirror.store
    real = store.lookup
    store.lookup = lambda ids: replacement(real, ids)


def patch_listing(monkeypatch, retriever, passages):
    """Make stores of this kind list `passages()`: those in memory have no listing call to break."""
    monkeypatch.setattr(type(_pipeline(retriever).mirror.store), "passages", lambda _: passages())


def limit_vector_depth(retriever, depth):
    """Stop deeper fetches, which would hide a filter that the store did not apply."""
    _pipeline(retriever).source.depth = depth


def count_source_reads(monkeypatch):
    """A list that grows as the tools read a passage's source, which otherwise shows only as time."""
    from bm25_hybrid.tools.labels import Labeller

    reads, source = [], Labeller.source
    monkeypatch.setattr(Labeller, "source", lambda *given: reads.append(1) or source(*given))
    return reads


def held_out_gain_floor(table, tried, texts):
    """The low end of a tuning's interval for a table of scores, as real tunings are too slow."""
    from bm25_hybrid.evaluation.tune import CONFIDENCE, decide

    return decide(table, tried, texts, CONFIDENCE)[2][0]


# Indexes


def digests(index):
    """The stored digest of each passage by id, which only a sync with a vector store reads."""
    return index._digests()


def with_texts(index, texts):
    """The passages with these texts, which only a store without ids asks for."""
    return index._with_texts(texts)


def k1(index):
    """The k1 in force, which scores give only indirectly."""
    return index._settings.scoring.k1


def have_same_settings(index, other):
    """Whether every setting agrees, including those that no sample query shows."""
    return index._settings.same_as(other._settings)


@contextmanager
def reading(index):
    """Hold a read open, as no public call does, and yield a function that lists what it sees."""
    with index._reading() as reader:
        yield lambda: reader.snapshot.passages(reader.snapshot.live_rows())


def count_pinned(index, filter):
    """How many pinned passages a filter admits, removed ones included, which no call returns."""
    from bm25_hybrid.filters import parse_filter

    with index._reading() as reader:
        pinned = reader.snapshot.replace(parts=reader.snapshot.pinned, pinned=None)
        return int((pinned.mask(parse_filter(filter)) & pinned.live()).sum())


def after_hiding(index, query, *batches):
    """The missing words and the size of the top 1 after each batch of ids is hidden from a search.

    A retriever hides a few at a time, as its store disowns them, and shows only the outcome.
    """
    seen = []
    with index._searching(query, None, 1) as matches:
        for ids in batches:
            matches.hide(ids)
            seen.append((matches.missing(), len(matches.top_k(1)[0])))
    return seen


def half_done_search(index, query):
    """Begin a cluster search. Return its next step, and the error that makes a search start over.

    A public search starts over by itself, so it never shows that error.
    """
    from bm25_hybrid.errors import IndexReplacedError

    return index._start_search(query, None, 5)().indexed, IndexReplacedError


def admits(filter):
    """A filter as a test of one passage's metadata: the plain rule that every index must match."""
    from bm25_hybrid.filters import parse_filter

    parsed = parse_filter(filter)
    return parsed.admits if parsed else lambda metadata: True


def sqlite_uri(path):
    """The URI that opens a path, as an Index takes a Windows path only on Windows."""
    from bm25_hybrid.segments.sqlite.connections import uri

    return uri(path)


# Analysis has a quick route for batches and a general one. Searches show too little of their
# terms to prove that the two agree.


def lexer(language):
    from bm25_hybrid.analysis.lexer import Lexer

    return Lexer(language)


def batch_terms(analyzer, texts):
    """By the quick route, the count of each (text number, term) and each text's length."""
    keys, owners, lengths = analyzer.occurrences(texts)
    return Counter(zip(owners.tolist(), keys.tolist(), strict=True)), lengths.tolist()


def located_terms(analyzer, text):
    """By the general route, each term with its start and end."""
    return list(analyzer.locate(text))


def text_length(lexer, text):
    """By the general route, the length that BM25 gives a text."""
    from bm25_hybrid.analysis.normalize import fold

    return len(list(lexer.units(fold(text))))


def remembers_more_than(lexer, chunks):
    return lexer._chunks.exceeds(chunks)


def tokens(text):
    from bm25_hybrid.analysis.normalize import fold
    from bm25_hybrid.analysis.tokenizer import TOKEN

    return TOKEN.findall(fold(text))


def folded_lengths(text):
    """The length of the folded text, by the route that keeps offsets and by the other."""
    from bm25_hybrid.analysis.normalize import fold, origins

    return len(origins(text)[0]), len(fold(text))


def keys_both_ways(terms):
    from bm25_hybrid.analysis.terms import word_key, word_keys

    return word_keys(terms).tolist(), list(map(word_key, terms))


def stems_both_ways(language, words):
    from bm25_hybrid.analysis.stemming import Stemming

    stemming = Stemming(language)
    return stemming.terms(words), [stemming.stems(word)[0] for word in words]


def plain_words_both_ways(monkeypatch, candidates):
    """The terms of those that are plain words: as such, and taken apart like any other token."""
    from bm25_hybrid.analysis import tokenizer as tokens
    from bm25_hybrid.analysis.stemming import Stemming

    stemming, words = Stemming("english"), list(filter(tokens.is_word, candidates))
    quick = [tokens.analyse_token(word, stemming)[:4] for word in words]
    monkeypatch.setattr(tokens, "is_word", lambda text: False)
    return quick, [tokens.analyse_token(word, stemming)[:4] for word in words]


def parts_both_ways(candidates):
    """The parts of each token without an apostrophe: piece by piece, and from the whole."""
    from bm25_hybrid.analysis import word_delimiter as delimiter

    texts = [text for text in map(delimiter.tidy, candidates) if "'" not in text]
    whole = [delimiter._parts_of_atoms(delimiter._ATOM.findall(text)) or [text] for text in texts]
    return [delimiter.delimit(text)[0] for text in texts], whole
