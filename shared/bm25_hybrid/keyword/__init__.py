"""The keyword side: postings, BM25, and the index that holds them."""
