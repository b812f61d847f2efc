"""BM25 and rank fusion for Chinese and English: the core under both framework adapters."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .analyzer import Analyzer
from .errors import (
    ClusterError,
    ClusterUnavailableError,
    ConfirmationError,
    IndexFileError,
    PartialWriteError,
    SyncError,
    WriteError,
)
from .index.base import KeywordIndex
from .index.embedded import Index
from .passage import Passage
from .results import Hit, SearchResult, Status

if TYPE_CHECKING:
    from .evaluation.comparison import Comparison, compare
    from .evaluation.generation import GeneratedQuestions
    from .evaluation.judging import UnjudgedWarning
    from .evaluation.questions import LabelledQuestion, read_questions
    from .evaluation.replay import UnknownIdWarning
    from .evaluation.report import Evaluation
    from .evaluation.settings import load_settings
    from .evaluation.tuning import Tuning
    from .explain.report import Explanation
    from .hybrid.options import ByIdentifier, has_identifier
    from .hybrid.side_by_side import SideBySide
    from .observing import SearchEvent
    from .stores.mirror import Changes
    from .stores.reader import StoreReader, StoreState, register_reader

# A process that only searches a file never needs these, and is some megabytes smaller without them.
_ON_DEMAND = {
    "Comparison": ".evaluation.comparison",
    "compare": ".evaluation.comparison",
    "GeneratedQuestions": ".evaluation.generation",
    "UnjudgedWarning": ".evaluation.judging",
    "load_settings": ".evaluation.settings",
    "LabelledQuestion": ".evaluation.questions",
    "read_questions": ".evaluation.questions",
    "UnknownIdWarning": ".evaluation.replay",
    "Evaluation": ".evaluation.report",
    "Tuning": ".evaluation.tuning",
    "Explanation": ".explain.report",
    "ByIdentifier": ".hybrid.options",
    "has_identifier": ".hybrid.options",
    "SideBySide": ".hybrid.side_by_side",
    "SearchEvent": ".observing",
    "Changes": ".stores.mirror",
    "StoreReader": ".stores.reader",
    "StoreState": ".stores.reader",
    "register_reader": ".stores.reader",
}

__all__ = [
    "Analyzer",
    "ByIdentifier",
    "Changes",
    "ClusterError",
    "ClusterUnavailableError",
    "Comparison",
    "ConfirmationError",
    "Evaluation",
    "Explanation",
    "GeneratedQuestions",
    "Hit",
    "Index",
    "IndexFileError",
    "KeywordIndex",
    "LabelledQuestion",
    "PartialWriteError",
    "Passage",
    "SearchEvent",
    "SearchResult",
    "SideBySide",
    "Status",
    "StoreReader",
    "StoreState",
    "SyncError",
    "Tuning",
    "UnjudgedWarning",
    "UnknownIdWarning",
    "WriteError",
    "compare",
    "has_identifier",
    "load_settings",
    "read_questions",
    "register_reader",
]


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_ON_DEMAND[name], __name__), name)
