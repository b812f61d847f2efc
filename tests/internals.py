"""Everything that tests reach for behind the public names, each with its reason.

A test uses this only where no public route exists at a bearable cost, so a refactor changes this
file and no test. Private modules are imported on use: a stale path fails only the tests that need it.
"""

import time

LIMITS = {
    # A real segment is too large to fill many times over.
    "write_rows": "keyword.index.MOST_SEGMENT_ROWS",
    "write_units": "keyword.index.MOST_SEGMENT_UNITS",
    "merge_rows": "keyword.merging.MOST_SEGMENT_ROWS",
    "merge_units": "keyword.merging.MOST_SEGMENT_UNITS",
    "block_bytes": "storage.blocks._BLOCK_BYTES",
    # Only a large file is checked as it is read, and tests damage a file hundreds of times.
    "small_file_bytes": "storage.file._SMALL_FILE_BYTES",
    # Tests would sit out these waits.
    "fork_wait_seconds": "storage.forks._WAIT_SECONDS",
    "probe_seconds": "vector.deadline._PROBE_SECONDS",
    "quiet_seconds": "progress._QUIET_SECONDS",
    # The real bounds take hundreds of hung threads.
    "overdue_calls": "vector.deadline._MOST_OVERDUE",
    "overdue_calls_in_process": "vector.deadline._MOST_OVERDUE_IN_PROCESS",
    # The real bounds take a corpus that is slow to build.
    "remembered_chunks": "analysis.lexer._MOST_CHUNKS",
    "cluster_aggregated": "opensearch.reader._MOST_AGGREGATED",
    "cluster_copied_passages": "opensearch.memory_copy.MOST_PASSAGES",
    "postgres_page": "postgres.listing._PAGE",
    "tool_depth": "tools.tiers.DEEPEST",
    # A false-positive rate takes hundreds of tunings.
    "resamples": "evaluation.statistics._RESAMPLES",
}


def set_limits(monkeypatch, **limits):
    """Give fixed limits, named as in LIMITS, other values."""
    for name, value in limits.items():
        monkeypatch.setattr(f"bm25_hybrid.{LIMITS[name]}", value)


def age_vector_calls(monkeypatch, seconds):
    """Move the deadlines' clock on, since a cancelled call takes a minute to become overdue."""
    monkeypatch.setattr("bm25_hybrid.vector.deadline.monotonic", lambda: time.monotonic() + seconds)
