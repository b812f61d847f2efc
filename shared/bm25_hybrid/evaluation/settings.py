"""A tuning's settings in a file, for production to load."""

import re
from collections.abc import Mapping
from typing import Any

from ..hybrid.facade import DEFAULTS
from ..hybrid.options import ByIdentifier
from . import report
from .replay import described

_TUNED = ("vector_weight", "fusion", "rrf_k", "fetch_k", "k1", "b", "fields")
_RULE = re.compile(r"ByIdentifier\(present=([\d.e-]+), absent=([\d.e-]+)\)")


def save_settings(
    path: report.FilePath, start: Mapping[str, Any], changes: Mapping[str, Any]
) -> None:
    """Save the changes, and those that the start had, or a second tuning would undo the first."""
    if not _is_data(changes.get("vector_weight")):
        raise TypeError("The best vector_weight is your own function. Set it in your code.")
    earlier = {n: start[n] for n in _TUNED if start[n] != DEFAULTS[n] and _is_data(start[n])}
    report.write(path, {"settings": described(earlier | dict(changes))})


def _is_data(value: object) -> bool:
    return not callable(value) or isinstance(value, ByIdentifier)


def load_settings(path: report.FilePath) -> dict[str, Any]:
    """The settings that a `Tuning` saved, for `retriever.with_options(**settings)`."""
    settings = {n: value for n, value in report.read(path)["settings"].items() if n in _TUNED}
    if rule := _RULE.fullmatch(str(settings.get("vector_weight"))):
        settings["vector_weight"] = ByIdentifier(*map(float, rule.groups()))
    return settings
