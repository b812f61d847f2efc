"""BM25 and rank fusion for Chinese and English: the core under both framework adapters."""

from .analyzer import Analyzer
from .errors import ConfirmationError
from .explain.report import Explanation
from .keyword.index import Index
from .passage import Passage
from .results import Hit, SearchResult, Status

__all__ = [
    "Analyzer",
    "ConfirmationError",
    "Explanation",
    "Hit",
    "Index",
    "Passage",
    "SearchResult",
    "Status",
]
