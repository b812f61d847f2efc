"""BM25 and rank fusion for Chinese and English: the core under both framework adapters."""

from .analyzer import Analyzer
from .errors import ConfirmationError, IndexFileError, SyncError, WriteError
from .evaluation.comparison import Comparison, compare
from .evaluation.questions import LabelledQuestion
from .evaluation.reading import read_questions
from .evaluation.replay import UnknownIdWarning
from .evaluation.report import Evaluation
from .evaluation.tuning import Tuning
from .explain.report import Explanation
from .keyword.index import Index
from .mirror.changes import Changes
from .observing import SearchEvent
from .passage import Passage
from .ranking.routing import ByIdentifier, has_identifier
from .results import Hit, SearchResult, Status

__all__ = [
    "Analyzer",
    "ByIdentifier",
    "Changes",
    "Comparison",
    "ConfirmationError",
    "Evaluation",
    "Explanation",
    "Hit",
    "Index",
    "IndexFileError",
    "LabelledQuestion",
    "Passage",
    "SearchEvent",
    "SearchResult",
    "Status",
    "SyncError",
    "Tuning",
    "UnknownIdWarning",
    "WriteError",
    "compare",
    "has_identifier",
    "read_questions",
]
