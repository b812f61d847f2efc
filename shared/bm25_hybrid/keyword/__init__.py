"""BM25 over a snapshot: posting lists, term weights, scoring and the top k."""
