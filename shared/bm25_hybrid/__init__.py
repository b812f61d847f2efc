"""BM25 and rank fusion for Chinese and English: the core under both framework adapters."""

from .analyzer import Analyzer
from .errors import ConfirmationError, IndexFileError, SyncError, WriteError
from .explain.report import Explanation
from .keyword.index import Index
from .mirror.changes import Changes
from .observing import SearchEvent
from .passage import Passage
from .results import Hit, SearchResult, Status

__all__ = [
    "Analyzer",
    "Changes",
    "ConfirmationError",
    "Explanation",
    "Hit",
    "Index",
    "IndexFileError",
    "Passage",
    "SearchEvent",
    "SearchResult",
    "Status",
    "SyncError",
    "WriteError",
]
