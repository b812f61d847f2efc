"""An index's settings as JSON, and the stamp that says which code made its terms.

JSON cannot hold a user's function, so it holds a fingerprint of the function's output.
"""

from pathlib import Path
from typing import Any

from ..analysis.lexer import Tokenizer, call_tokenizer
from ..analysis.stamp import PROBE, fingerprint
from ..analyzer import Analyzer
from ..errors import IndexFileError
from ..filters.dialect import to_spec
from ..query.vocabulary import Rule
from .settings import Scoring, Settings, parse_boosts

# Raise this with any change to the terms that a text gives. Files then re-index when opened.
ANALYSIS_VERSION = 1

_ROLES = ("tokenizer", "segmenter")


def _function_json(function: Tokenizer) -> dict[str, str]:
    """A function's name, for errors, and the fingerprint of its output for a fixed text."""
    name = getattr(function, "__qualname__", type(function).__name__)
    return {"name": name, "probe": fingerprint(call_tokenizer(function, PROBE))}


def analysis_versions(analyzer: Analyzer) -> str:
    """The versions of the code that makes an analyzer's terms: ours, and that of the libraries."""
    return f"{ANALYSIS_VERSION}, {analyzer._libraries}"


def analysis_stamp(analyzer: Analyzer) -> str:
    """A name for an analyzer's terms. Those stored under another stamp must be made again."""
    return f"{analysis_versions(analyzer)}: {analyzer._sample}"


def to_json(settings: Settings) -> dict[str, Any]:
    """The settings in the form that a file or a cluster stores."""
    analyzer = settings.analyzer.settings
    for name in _ROLES:
        if callable(analyzer[name]):
            analyzer[name] = _function_json(analyzer[name])
    analyzer["synonyms"] = [list(map(list, rule)) for rule in analyzer["synonyms"] or ()]
    analyzer["words"] = list(analyzer["words"] or ())
    scoring = settings.scoring
    return {
        "analyzer": analyzer,
        "analysis": settings.analysis or analysis_stamp(settings.analyzer),
        "scoring": {
            **{name: getattr(scoring, name) for name in ("k1", "b", "idf", "epsilon")},
            "fields": dict(scoring.fields),
            "metadata_boosts": [
                [to_spec(filter), factor] for filter, factor in scoring.metadata_boosts
            ],
        },
        "indexed": list(settings.indexed),
        "mirror": settings.mirror,
        "version": settings.version,
    }


class Functions:
    """The user's own tokenizers and segmenters, as far as this process has been given them."""

    def __init__(self) -> None:
        self._by_probe: dict[str, Tokenizer] = {}

    def learn(self, analyzer: Analyzer) -> None:
        """Remember the functions that an analyzer has."""
        for value in analyzer.settings.values():
            if callable(value):
                self._by_probe[_function_json(value)["probe"]] = value

    def resolve(self, role: str, stored: Any, path: Path, lenient: bool) -> Any:
        """The function that a stored fingerprint stands for. Any other setting is unchanged."""
        if not isinstance(stored, dict):
            return stored
        if stored["probe"] in self._by_probe:
            return self._by_probe[stored["probe"]]
        if lenient:
            return None
        raise IndexFileError(
            f"{path} was built with your own {role}, {stored['name']}, "
            "and a file cannot hold code. "
            f"Open it with analyzer=Analyzer({role}=...) and that same function, or with "
            "reindex=True to do without it."
        )


def from_json(
    data: dict[str, Any], functions: Functions, path: Path, lenient: bool = False
) -> Settings:
    """The settings that `to_json` stored.

    With `lenient`, a missing function is left out and not an error, for a caller about to re-index.
    """
    analyzer, scoring = dict(data["analyzer"]), dict(data["scoring"])
    for role in _ROLES:
        analyzer[role] = functions.resolve(role, analyzer[role], path, lenient)
    analyzer["synonyms"] = [Rule(*map(tuple, rule)) for rule in analyzer["synonyms"]]
    scoring["fields"] = tuple(scoring["fields"].items())
    scoring["metadata_boosts"] = parse_boosts(scoring["metadata_boosts"])
    made = Analyzer(**analyzer)
    is_whole = all(analyzer[role] or not data["analyzer"][role] for role in _ROLES)
    is_current = is_whole and data["analysis"] == analysis_stamp(made)
    return Settings(
        made,
        Scoring(**scoring),
        tuple(data["indexed"]),
        data["mirror"],
        data["version"],
        None if is_current else data["analysis"],
    )
