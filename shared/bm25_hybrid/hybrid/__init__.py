"""One hybrid search: fetch, join, confirm, fuse and rerank."""
