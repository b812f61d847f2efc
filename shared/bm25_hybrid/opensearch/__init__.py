"""The keyword index on an OpenSearch cluster. Needs the opensearch extra."""

from importlib.util import find_spec

if find_spec("opensearchpy") is None:
    raise ImportError(
        'OpenSearchIndex needs the opensearch extra: pip install "bm25-hybrid[opensearch]"'
    )

from .index import OpenSearchIndex

__all__ = ["OpenSearchIndex"]
